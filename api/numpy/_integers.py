"""Shifting, counting and packing bits, and common divisors."""

from typing import SupportsIndex

import numpy as np

from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import one_axis
from pullback._frontend.boundary import public
from pullback._frontend.operations import binary, unary
from pullback.core.array import Array
from pullback.core.concrete import Filled, HostArray
from pullback.core.types import BOOL, is_inexact
from pullback.numpy._elementwise import apply, numeric
from pullback.primitives.elementwise import bits
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import move_axis, reshaped
from pullback.primitives.structural.sums import summed

__all__ = [
    "bitwise_count", "bitwise_left_shift", "bitwise_right_shift", "gcd", "lcm", "left_shift",
    "packbits", "right_shift", "unpackbits",
]  # fmt: skip

_BYTE = np.dtype(np.uint8)


@binary
def left_shift(x: Array, y: Array, /) -> Array:
    """`x << y`."""
    return apply(bits.shift_left, "left_shift", x, y, adjust=numeric)


@binary
def right_shift(x: Array, y: Array, /) -> Array:
    """`x >> y`, which keeps the sign."""
    return apply(bits.shift_right, "right_shift", x, y, adjust=numeric)


@unary
def _bitwise_count(x: Array, /) -> Array:
    return apply(bits.bit_count, "bitwise_count", x, adjust=numeric)


@public
def bitwise_count(x: ArrayLike, /) -> Array:
    """How many bits of `abs(x)` are ones, as uint8."""
    return _bitwise_count(x)._with_weak_type(False)


@binary
def gcd(x: Array, y: Array, /) -> Array:
    """The greatest common divisor."""
    return apply(bits.gcd, "gcd", x, y)


@binary
def lcm(x: Array, y: Array, /) -> Array:
    """The least common multiple."""
    return apply(bits.lcm, "lcm", x, y)


def _places(bitorder: str, name: str) -> Array:
    """How far each of eight successive bits is shifted in their byte."""
    if bitorder not in ("big", "little"):
        raise ValueError(f"{name}: bitorder must be 'big' or 'little', not {bitorder!r}.")
    return HostArray(np.arange(8, dtype=_BYTE)[:: -1 if bitorder == "big" else 1])


def _axis_last(x: Array, axis: SupportsIndex | None, name: str) -> tuple[Array, int]:
    if axis is None or not x.ndim:
        x = reshaped(x, (x.size,))
    position = one_axis(axis or 0, x.ndim, name)
    return move_axis(x, position, x.ndim - 1), position


def _with_length(x: Array, length: int) -> Array:
    """`x`, cut short or padded with zeros along its last axis."""
    missing = length - x.shape[-1]
    if missing <= 0:
        return x[..., :length]
    return concatenate(x, Filled(x.type.with_shape((*x.shape[:-1], missing)), 0), axis=x.ndim - 1)


@public
def packbits(a: ArrayLike, axis: SupportsIndex | None = None, bitorder: str = "big") -> Array:
    """Each eight truth values along `axis`, or of the flattened array, as one uint8.

    >>> pnp.packbits(pnp.array([1, 0, 1]), bitorder="little")
    Array([5], dtype=uint8)
    """
    x = as_array(a, "packbits")
    if is_inexact(x.dtype):
        raise TypeError(f"packbits: expected integers or booleans, but got {x.type}.")
    x, position = _axis_last(cast(cast(x, BOOL), _BYTE), axis, "packbits")
    count = -(-x.shape[-1] // 8)
    groups = reshaped(_with_length(x, 8 * count), (*x.shape[:-1], count, 8))
    packed = summed(left_shift(groups, _places(bitorder, "packbits")), (x.ndim,))
    return move_axis(packed, x.ndim - 1, position)


@public
def unpackbits(
    a: ArrayLike, axis: SupportsIndex | None = None, count: int | None = None, bitorder: str = "big"
) -> Array:
    """The bits of uint8 entries, along `axis`. `count` keeps so many, or if negative drops them."""
    x = as_array(a, "unpackbits")
    if x.dtype != _BYTE:
        raise TypeError(f"unpackbits: expected uint8, but got {x.type}.")
    x, position = _axis_last(x, axis, "unpackbits")
    length = 8 * x.shape[-1]
    digits = right_shift(x[..., None], _places(bitorder, "unpackbits")) & 1
    digits = reshaped(digits, (*x.shape[:-1], length))
    if count is not None:
        if count < -length:
            raise ValueError(f"unpackbits: cannot drop {-count} of {length} bits.")
        digits = _with_length(digits, count if count >= 0 else length + count)
    return move_axis(digits, x.ndim - 1, position)


bitwise_left_shift, bitwise_right_shift = left_shift, right_shift
