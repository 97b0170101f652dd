"""Copying and broadcasting NumPy buffers at the least cost."""

import math
import weakref

import numpy as np

from pullback.core.types import Shape, Value

_LARGE_BYTES = 1 << 15
_WORTH_ALIGNING_BYTES = 1 << 17
_XLA_ALIGNMENT = 64

_snapshots: "weakref.WeakValueDictionary[object, Value]" = weakref.WeakValueDictionary()


def private_copy(value: Value) -> Value:
    """A copy, aligned if it is large so that XLA can use it without copying again."""
    size = value.nbytes
    if size < _WORTH_ALIGNING_BYTES:
        return value.copy()
    padded = np.empty(size + _XLA_ALIGNMENT, np.uint8)
    offset = -padded.ctypes.data % _XLA_ALIGNMENT
    copy = np.ndarray(value.shape, value.dtype, padded, offset)
    copy[...] = value
    return copy


def is_aligned(value: Value) -> bool:
    """Whether XLA may use the memory as it is."""
    return value.flags.c_contiguous and value.ctypes.data % _XLA_ALIGNMENT == 0


def snapshot(value: Value) -> Value:
    """A copy that nothing will write to.

    A loop that keeps the same large matrix at every step gets the same copy each time, as long
    as the matrix has not changed.
    """
    if value.nbytes < _LARGE_BYTES:
        return value.copy()
    place = (value.ctypes.data, value.shape, value.strides, value.dtype)
    copy = _snapshots.get(place)
    if copy is None or not _same_bits(copy, value):
        copy = _snapshots[place] = private_copy(value)
    return copy


def _same_bits(a: Value, b: Value) -> bool:
    if a.dtype.kind == "c":
        return _same_bits(a.real, b.real) and _same_bits(a.imag, b.imag)
    bits = f"u{a.itemsize}"
    return bool((a.view(bits) == b.view(bits)).all())


def broadcast(value: Value, shape: Shape) -> Value:
    """`value` stretched to `shape`. Making a view costs more than filling a small array."""
    if math.prod(shape) * value.itemsize >= _LARGE_BYTES:
        return np.broadcast_to(value, shape)
    result = np.empty(shape, value.dtype)
    result[...] = value
    return result
