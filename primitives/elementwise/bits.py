"""Integers and the bits that numbers are made of. Nothing here has a derivative."""

from __future__ import annotations

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import FUSIBLE, Primitive
from pullback.core.types import ArrayType, DType, Value
from pullback.primitives.elementwise.base import Elementwise
from pullback.primitives.rules import without_derivative


def _xla_shift_right(x: jax.Array, y: jax.Array) -> jax.Array:
    shift = lax.shift_right_logical if x.dtype.kind == "u" else lax.shift_right_arithmetic
    return shift(x, y)


shift_left = Elementwise(
    "shift_left", numpy=np.left_shift, xla=lambda x, y: lax.shift_left(x, y), kinds="ui"
)
# It fills with the sign bit, which for an unsigned integer is zero.
shift_right = Elementwise("shift_right", numpy=np.right_shift, xla=_xla_shift_right, kinds="ui")

# The ones in the absolute value.
bit_count = Elementwise(
    "bit_count",
    numpy=np.bitwise_count,
    xla=lambda x: jnp.bitwise_count(x),
    dtype=lambda dtype: np.dtype(np.uint8),
    kinds="ui",
)


def _magnitude(x: jax.Array) -> jax.Array:
    """Unsigned: the least integer has no signed absolute value, and `jnp.gcd` hangs on it."""
    return jnp.abs(x).astype(f"u{x.dtype.itemsize}")


def _xla_gcd(x: jax.Array, y: jax.Array) -> jax.Array:
    return jnp.gcd(_magnitude(x), _magnitude(y)).astype(x.dtype)


def _xla_lcm(x: jax.Array, y: jax.Array) -> jax.Array:
    a, b = _magnitude(x), _magnitude(y)
    return (a // jnp.maximum(jnp.gcd(a, b), 1) * b).astype(x.dtype)


gcd = Elementwise("gcd", numpy=np.gcd, xla=_xla_gcd, kinds="ui")
lcm = Elementwise("lcm", numpy=np.lcm, xla=_xla_lcm, kinds="ui")


def _bitcast_abstract(x: ArrayType, dtype: DType) -> ArrayType:
    if {x.dtype.kind, dtype.kind} & set("bc"):
        raise TypeError(f"bitcast: takes integers and real floats, not {x.dtype} to {dtype}.")
    old, new = x.dtype.itemsize, dtype.itemsize
    if new <= old:
        return ArrayType(x.shape if new == old else (*x.shape, old // new), dtype)
    if x.shape[-1:] != (new // old,):
        raise ShapeError(f"bitcast: to make {dtype}, the last axis of {x} must be {new // old}.")
    return ArrayType(x.shape[:-1], dtype)


def _numpy_bitcast(x: Value, dtype: DType) -> Value:
    if x.dtype.itemsize == dtype.itemsize:
        return x.view(dtype)
    shape = _bitcast_abstract(ArrayType(x.shape, x.dtype), dtype).shape
    return np.ravel(x).view(dtype).reshape(shape)


# The same bits in another dtype. A narrower one adds a last axis, and a wider one consumes it.
bitcast: Primitive = Primitive(
    "bitcast",
    abstract=_bitcast_abstract,
    numpy=_numpy_bitcast,
    xla=lambda x, dtype: lax.bitcast_convert_type(x, dtype),
    jvp=without_derivative(lambda: bitcast),
    batch=lambda size, xs, batched, dtype: bitcast(xs[0], dtype=dtype),
    view=True,
    hints=FUSIBLE,
)
