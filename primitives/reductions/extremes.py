"""The reductions that are not linear: products, extremes and their positions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, lax
from pullback.core.primitive import FUSIBLE, JvpRule, NumpyRule, Primitive, Tangent, XlaRule
from pullback.core.types import BOOL, INDEX, Axes
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.arithmetic import div, mul
from pullback.primitives.elementwise.casts import cast, widened
from pullback.primitives.elementwise.kinks import attains
from pullback.primitives.elementwise.logic import keep
from pullback.primitives.elementwise.pinning import pinned
from pullback.primitives.reductions.cumulative import product_of_others
from pullback.primitives.rules import Primals, without_derivative
from pullback.primitives.structural.layout import after_batch, permuted, reshaped
from pullback.primitives.structural.sums import reduced_type, summed, unreduced
from pullback.primitives.xla_cpu import xla_extremum


def _reduction(name: str, numpy: NumpyRule, xla: XlaRule, jvp: JvpRule) -> Primitive:
    primitive: Primitive = Primitive(
        name,
        abstract=reduced_type,
        numpy=numpy,
        xla=xla,
        jvp=jvp,
        batch=lambda size, xs, batched, axes: primitive(xs[0], axes=after_batch(axes)),
        hints=FUSIBLE,
    )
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


def _position(name: str, numpy: NumpyRule, xla: XlaRule) -> Primitive:
    primitive: Primitive = Primitive(
        name,
        abstract=lambda x, axis: reduced_type(x, (axis,)).with_dtype(INDEX),
        numpy=numpy,
        xla=xla,
        jvp=without_derivative(lambda: primitive),
        batch=lambda size, xs, batched, axis: primitive(xs[0], axis=axis + 1),
        hints=FUSIBLE,
    )
    return primitive


argmax = _position("argmax", np.argmax, lambda x, axis: lax.argmax(x, axis, INDEX))
argmin = _position("argmin", np.argmin, lambda x, axis: lax.argmin(x, axis, INDEX))
