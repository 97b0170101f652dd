"""The reductions that are not linear: products, extremes and their positions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import JvpRule, NumpyRule, Primitive, Tangent, XlaRule
from pullback.core.types import BOOL, INDEX, Axes, Value
from pullback.primitives.accumulation import widening
from pullback.primitives.arithmetic import div, mul
from pullback.primitives.casts import cast, widened
from pullback.primitives.cpu import xla_extremum
from pullback.primitives.cumulative import product_of_others
from pullback.primitives.helpers import Primals, without_derivative
from pullback.primitives.kinks import attains
from pullback.primitives.layout import after_batch, permuted, reshaped
from pullback.primitives.logic import keep
from pullback.primitives.pinning import pinned
from pullback.primitives.sums import reduced_type, summed, unreduced


def _reduction(name: str, numpy: NumpyRule, xla: XlaRule, jvp: JvpRule) -> Primitive:
    primitive: Primitive = Primitive(
        name,
        abstract=reduced_type,
        numpy=numpy,
        xla=xla,
        jvp=jvp,
        batch=lambda size, xs, batched, axes: primitive(xs[0], axes=after_batch(axes)),
    )
    primitive.fusible = True
    return primitive


def _prod_jvp(primals: Primals, tangents: Sequence[Array], axes: Axes) -> tuple[Array, Tangent]:
    """Each tangent times the product of the other entries."""
    (x,), (t,) = primals, tangents
    y = reduce_prod(x, axes=axes)
    if len(axes) == 1:
        (axis,) = axes
    else:
        axis = y.ndim
        order = (*(a for a in range(x.ndim) if a not in axes), *axes)
        shape = (*y.shape, math.prod(x.shape[a] for a in axes))
        t, x = (reshaped(permuted(array, order), shape) for array in (t, x))
    return y, summed(mul(t, product_of_others(x, axis=axis)), (axis,))


reduce_prod: Primitive = _reduction(
    "prod",
    widening(lambda x, axes: np.multiply.reduce(x, axes, x.dtype)),
    widening(lambda x, axes: lax.reduce_prod(x, axes)),
    _prod_jvp,
)


def _extremum(name: str, ufunc: np.ufunc, xla: XlaRule) -> Primitive:
    def jvp(primals: Primals, tangents: Sequence[Array], axes: Axes) -> tuple[Array, Tangent]:
        """The mean of the tangents of the entries that tie for first place."""
        x, t = pinned(primals[0]), widened(tangents[0])
        y = primitive(x, axes=axes)
        winners = attains(x, unreduced(y, x.shape, axes))
        mean = div(summed(keep(winners, t), axes), summed(cast(winners, t.dtype), axes))
        return y, cast(mean, y.dtype)

    primitive = _reduction(name, lambda x, axes: ufunc.reduce(x, axes, x.dtype), xla, jvp)
    return primitive


def _xla_max(x: jax.Array, axes: Axes) -> jax.Array:
    return lax.reduce_or(x, axes) if x.dtype == BOOL else xla_extremum(lax.reduce_max, x, axes)


def _xla_min(x: jax.Array, axes: Axes) -> jax.Array:
    return lax.reduce_and(x, axes) if x.dtype == BOOL else xla_extremum(lax.reduce_min, x, axes)


reduce_max = _extremum("max", np.maximum, _xla_max)
reduce_min = _extremum("min", np.minimum, _xla_min)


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
