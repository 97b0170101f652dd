"""The reductions that are not linear: products, extremes and their positions."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import NumpyRule, Primitive, Tangent, XlaRule
from pullback.core.types import BOOL, INDEX, Axes, Value
from pullback.primitives.arithmetic import div, mul
from pullback.primitives.casts import cast
from pullback.primitives.cumulative import product_of_others
from pullback.primitives.helpers import Primals, without_derivative
from pullback.primitives.kinks import attains
from pullback.primitives.layout import after_batch, permuted, reshaped
from pullback.primitives.logic import keep
from pullback.primitives.sums import reduced_type, summed, unreduced


def _reduction(
    name: str,
    ufunc: np.ufunc,
    xla: XlaRule,
    tangent: Callable[[Array, Array, Array, Axes], Tangent],
) -> Primitive:
    def jvp(primals: Primals, tangents: Sequence[Array], axes: Axes) -> tuple[Array, Tangent]:
        result = primitive(primals[0], axes=axes)
        return result, tangent(tangents[0], primals[0], result, axes)

    primitive: Primitive = Primitive(
        name,
        abstract=reduced_type,
        numpy=lambda x, axes: ufunc.reduce(x, axes, x.dtype),
        xla=xla,
        jvp=jvp,
        batch=lambda size, xs, batched, axes: primitive(xs[0], axes=after_batch(axes)),
    )
    primitive.fusible = True
    return primitive


def _prod_tangent(t: Array, x: Array, y: Array, axes: Axes) -> Tangent:
    """Each tangent times the product of the other entries."""
    if len(axes) == 1:
        (axis,) = axes
    else:
        axis = y.ndim
        order = (*(a for a in range(x.ndim) if a not in axes), *axes)
        shape = (*y.shape, math.prod(x.shape[a] for a in axes))
        t, x = (reshaped(permuted(array, order), shape) for array in (t, x))
    return summed(mul(t, product_of_others(x, axis=axis)), (axis,))


def _extremum_tangent(t: Array, x: Array, y: Array, axes: Axes) -> Tangent:
    """The mean of the tangents of the entries that tie for first place."""
    winners = attains(x, unreduced(y, x.shape, axes))
    return div(summed(keep(winners, t), axes), summed(cast(winners, t.dtype), axes))


def _xla_max(x: jax.Array, axes: Axes) -> jax.Array:
    return lax.reduce_or(x, axes) if x.dtype == BOOL else lax.reduce_max(x, axes)


def _xla_min(x: jax.Array, axes: Axes) -> jax.Array:
    return lax.reduce_and(x, axes) if x.dtype == BOOL else lax.reduce_min(x, axes)


reduce_prod = _reduction(
    "prod", np.multiply, lambda x, axes: lax.reduce_prod(x, axes), _prod_tangent
)
reduce_max = _reduction("max", np.maximum, _xla_max, _extremum_tangent)
reduce_min = _reduction("min", np.minimum, _xla_min, _extremum_tangent)


def _positions(name: str, numpy: NumpyRule, xla: XlaRule, reduces: bool) -> Primitive:
    primitive: Primitive = Primitive(
        name,
        abstract=lambda x, axis: reduced_type(x, (axis,) if reduces else ()).with_dtype(INDEX),
        numpy=numpy,
        xla=xla,
        jvp=without_derivative(lambda: primitive),
        batch=lambda size, xs, batched, axis: primitive(xs[0], axis=axis + 1),
    )
    # XLA's kernels cannot sort.
    primitive.fusible = reduces
    return primitive


argmax = _positions("argmax", np.argmax, lambda x, axis: lax.argmax(x, axis, INDEX), reduces=True)
argmin = _positions("argmin", np.argmin, lambda x, axis: lax.argmin(x, axis, INDEX), reduces=True)


def _numpy_argsort(x: Value, axis: int) -> Value:
    """NumPy's unstable sort is much quicker than its stable one, and ties are soon mended."""
    x = x if x.dtype.kind in "buifc" else x.astype(np.float32)
    length = x.shape[axis]
    if x.size < 2048 or not 16 < length < 2**31 or x.itemsize <= 2 or x.dtype.kind == "c":
        return np.argsort(x, axis, stable=True)
    x = x.swapaxes(axis, -1)
    order, ordered = np.argsort(x), np.sort(x)
    rises = (ordered[..., 1:] != ordered[..., :-1]) & (ordered[..., :-1] == ordered[..., :-1])
    if not rises.all():
        ranks = np.cumsum(rises, -1) << 32
        order[..., 1:] |= ranks
        order.sort()
        order[..., 1:] ^= ranks
    return order.swapaxes(axis, -1)


argsort = _positions(
    "argsort",
    _numpy_argsort,
    lambda x, axis: jnp.argsort(x, axis, stable=True).astype(INDEX),
    reduces=False,
)
