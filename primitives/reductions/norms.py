"""The Euclidean norm, which is accurate whenever the answer is representable."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import FUSIBLE, Primitive, Tangent
from pullback.core.quiet import quiet, quietly
from pullback.core.types import ArrayType, Axes, DType, Value, real_dtype
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.arithmetic import div, mul, neg
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.elementwise.casts import cast, imag, real
from pullback.primitives.elementwise.magnitudes import MagnitudeOf, real_product
from pullback.primitives.rules import Primals
from pullback.primitives.structural.layout import after_batch
from pullback.primitives.structural.sums import reduced_type, summed, unreduced

# Shorter rows are not worth a call to BLAS each.
_LONG_ROW = 64


def _abstract(x: ArrayType, axes: Axes) -> ArrayType:
    if x.dtype.char not in "fdFD":
        raise TypeError(f"norm: does not take {x.dtype.name} operands.")
    return reduced_type(x, axes).with_dtype(real_dtype(x.dtype))


@cache
def _least_safe_sum(dtype: DType) -> float:
    """A sum of squares above this has lost no digit to underflow."""
    return float(np.finfo(dtype).tiny / np.finfo(dtype).eps)


def _sum_of_squares(x: Value, axes: Axes) -> Value:
    if axes == (x.ndim - 1,) and x.shape[-1] >= _LONG_ROW and x.flags.c_contiguous:
        total: Value = np.vecdot(x, x).real
    elif x.dtype.kind == "c":
        total = _sum_of_squares(x.real, axes) + _sum_of_squares(x.imag, axes)
    else:
        every = range(x.ndim)
        total = np.einsum(x, every, x, every, [axis for axis in every if axis not in axes])
    return total


@quiet
def _rescaled_norm(rows: Value) -> Value:
    """The norm of each row, with its largest entry scaled to about 1."""
    sizes = np.abs(rows)
    _, exponent = np.frexp(sizes.max(-1, initial=0, keepdims=True))
    scaled = np.sqrt(np.square(np.ldexp(sizes, -exponent)).sum(-1))
    result: Value = np.ldexp(scaled, exponent[..., 0])
    return result


def _numpy(x: Value, axes: Axes) -> Value:
    least = _least_safe_sum(x.dtype)
    if len(axes) == x.ndim:
        flat = x.ravel("K")
        total = np.vdot(flat, flat).real
        length: Value = np.sqrt(total) if least < total < math.inf else _rescaled_norm(flat)
        return length
    totals = quietly(_sum_of_squares, x, axes)
    result: Value = np.sqrt(totals)
    if x.size and not (least < totals.min() and totals.max() < math.inf):
        unsafe = ~((least < totals) & (totals < math.inf))
        rows = np.moveaxis(x, axes, range(-len(axes), 0))[unsafe]
        result[unsafe] = _rescaled_norm(rows.reshape(len(rows), -1))
    return result


def _xla(x: jax.Array, axes: Axes) -> jax.Array:
    parts = [x.real, x.imag] if x.dtype.kind == "c" else [x]

    def squares(scale: jax.Array | float) -> jax.Array:
        return jnp.sum(sum(lax.square(part * scale) for part in parts), axes)

    def rescaled() -> jax.Array:
        # Whichever way a plain sum left the range, one fixed power of two brings it back.
        step = jnp.asarray(2.0 ** (np.finfo(x.dtype).maxexp * 3 // 4), plain.dtype)
        scale = jnp.where(plain <= least, step, jnp.where(plain == math.inf, 1 / step, 1))
        return lax.sqrt(squares(lax.expand_dims(scale, axes))) / scale

    plain, least = squares(1.0), _least_safe_sum(x.dtype)
    safe = jnp.all((plain > least) & (plain < math.inf))
    result: jax.Array = lax.cond(safe, lambda: lax.sqrt(plain), rescaled)
    return result


def _numpy_normalised(x: Value, length: Value) -> Value:
    if length.shape or not 0 < length < math.inf:
        length = np.where(length == 0, math.inf, np.where(length < math.inf, length, math.nan))
    result: Value = x / length
    return result


def _xla_normalised(x: jax.Array, length: jax.Array) -> jax.Array:
    # XLA may multiply by the reciprocal, which it flushes to zero for the largest lengths.
    scale = jnp.where(length > 1, 0.25, jnp.ones_like(length))
    divisor = jnp.where(length == 0, 1, jnp.where(length < math.inf, length * scale, math.nan))
    return x * scale / divisor


# `x / length`, for a vector's entries and its norm. At zero it is zero, and its derivative is NaN.
# It is NaN too if the norm has overflowed.
normalised = Elementwise(
    "normalised",
    numpy=widening(_numpy_normalised),
    xla=widening(_xla_normalised),
    partials=[
        lambda t, x, length, z: div(t, length),
        lambda t, x, length, z: mul(t, div(neg(z), length)),
    ],
    kinds="f",
)


def _jvp(primals: Primals, tangents: Sequence[Array], axes: Axes) -> tuple[Array, Tangent]:
    (x,), (t,) = primals, tangents
    result = norm(x, axes=axes)
    length = unreduced(result, x.shape, axes)
    if x.dtype.kind != "c":
        return result, summed(mul(t, normalised(x, length)), axes)
    shares = [mul(part(t), normalised(part(x), length)) for part in (real, imag)]
    return result, summed(add(*shares), axes)


# The axes are sorted.
norm: Primitive = Primitive(
    "norm",
    abstract=_abstract,
    numpy=_numpy,
    xla=_xla,
    jvp=_jvp,
    batch=lambda size, xs, batched, axes: norm(xs[0], axes=after_batch(axes)),
    follower=MagnitudeOf(lambda xs, ys, axes: summed(real_product(xs[0], ys[0]), axes)),
    hints=FUSIBLE,
)


def euclidean_norm(x: Array, axes: Axes) -> Array:
    """`sqrt(sum(abs(x) ** 2))` over sorted `axes`, for any float or complex dtype.

    At zero its gradient is zero, and its higher derivatives are NaN.
    """
    if x.dtype.itemsize < 4:
        return cast(norm(cast(x, np.dtype(np.float32)), axes=axes), x.dtype)
    return norm(x, axes=axes)
