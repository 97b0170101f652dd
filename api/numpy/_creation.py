"""Making arrays, and changing their dtype."""

import math
import operator
from collections.abc import Callable
from typing import Literal, SupportsIndex, overload

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.arrays import (
    ArrayLike,
    as_array,
    broadcast_to,
    broadcast_together,
    converted,
    from_sequence,
    promoted,
)
from pullback._frontend.axes import Ints, as_shape, one_axis
from pullback._frontend.boundary import public, sharing
from pullback._frontend.devices import Device, placed
from pullback._frontend.operations import operation
from pullback._frontend.trees import checked
from pullback.core.array import Array
from pullback.core.concrete import AcceleratorArray, Borrowed, Concrete, Filled, HostArray
from pullback.core.trace import Tracer, active
from pullback.core.types import (
    INDEX,
    ArrayType,
    DType,
    Shape,
    Value,
    accumulation_dtype,
    is_inexact,
)
from pullback.interpreters.backends.xla import put
from pullback.numpy._elementwise import clip, floor, where
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast, stop_gradient
from pullback.primitives.elementwise.logic import equal
from pullback.primitives.parallel.replication import varying_like
from pullback.primitives.structural.layout import iota, move_axis, reshaped

__all__ = [
    "arange", "array", "asarray", "astype", "empty", "empty_like", "eye", "full", "full_like",
    "identity", "linspace", "ones", "ones_like", "result_type", "zeros", "zeros_like",
]  # fmt: skip


def _dtype_or(dtype: DTypeLike | None, otherwise: DType, name: str) -> DType:
    return otherwise if dtype is None else dtypes.resolve(dtype, name)


@operation
def _astype(x: Array, /, *, dtype: DType) -> Array:
    return converted(x, dtype)


@public
def astype(
    x: ArrayLike, dtype: DTypeLike | None, /, *, copy: bool = False, device: Device = None
) -> Array:
    """The array in another dtype. A gradient comes back in the original one."""
    return placed(_astype(x, dtype=_dtype_or(dtype, dtypes.default("f"), "astype")), device)


def _convert(a: object, dtype: DTypeLike | None, name: str) -> Array:
    if dtype is not None and isinstance(a, list | tuple):
        # Python's integers may not fit a default dtype on the way.
        return from_sequence(a, name, dtypes.resolve(dtype, name))
    x = checked(as_array(a, name))
    if dtype is None:
        return x
    return converted(x, dtypes.resolve(dtype, name))._with_weak_type(False)


@public
def array(
    object: ArrayLike,
    dtype: DTypeLike | None = None,
    copy: bool | None = True,
    order: str | None = "K",
    ndmin: int = 0,
    *,
    device: Device = None,
) -> Array:
    """An array with a copy of the data, which may be nested lists of numbers, arrays or tracers.

    >>> pnp.array([[1, 2]], dtype=pnp.float32)
    Array([[1., 2.]], dtype=float32)
    """
    x = _convert(object, dtype, "array")
    if copy and x is object:
        x = x._duplicate()
    return placed(
        reshaped(x, (1,) * (ndmin - x.ndim) + x.shape)._kept()._with_weak_type(x.weak_type), device
    )


@sharing
def asarray(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    order: str | None = None,
    *,
    copy: bool | None = None,
    device: Device = None,
) -> Array:
    """An array that shares the memory of a NumPy array, and so shows any later change to it.

    No other result does. Wherever Pullback has to keep the data, it copies it, as it would the
    NumPy array. `array` makes that copy once and for all.
    """
    if copy:
        return array(a, dtype, device=device)
    x = _convert(a, dtype, "asarray")
    if copy is False and x is not a and type(x) is not Borrowed:
        raise ValueError("asarray: this conversion needs a copy, but copy=False was given.")
    return placed(x, device)


@public
def full(
    shape: Ints, fill_value: ArrayLike, dtype: DTypeLike | None = None, *, device: Device = None
) -> Array:
    """An array of this shape, filled with a value."""
    x = _convert(fill_value, dtype, "full")._kept()
    return placed(
        broadcast_to(x, as_shape(shape, "full"), "full")._with_weak_type(x.weak_type), device
    )


def _filled(name: str, shape: Ints, number: int, dtype: DTypeLike | None) -> Array:
    resolved = _dtype_or(dtype, dtypes.default("f"), name)
    return Filled(ArrayType(as_shape(shape, name), resolved), number)


@public
def zeros(shape: Ints, dtype: DTypeLike | None = None, *, device: Device = None) -> Array:
    """An array of zeros."""
    return placed(_filled("zeros", shape, 0, dtype), device)


@public
def ones(shape: Ints, dtype: DTypeLike | None = None, *, device: Device = None) -> Array:
    """An array of ones."""
    return placed(_filled("ones", shape, 1, dtype), device)


@public
def empty(shape: Ints, dtype: DTypeLike | None = None, *, device: Device = None) -> Array:
    """An array of zeros: an immutable array cannot be left to be filled in later."""
    return placed(_filled("empty", shape, 0, dtype), device)


@public
def full_like(
    a: ArrayLike,
    fill_value: ArrayLike,
    dtype: DTypeLike | None = None,
    shape: Ints | None = None,
    *,
    device: Device = None,
) -> Array:
    """An array filled with a value, with the shape and dtype of `a` unless they are given."""
    if hasattr(a, "shape") and hasattr(a, "dtype") and not hasattr(a, "__array__"):
        # Such as a `ShapeDtypeStruct`.
        a = zeros(a.shape, a.dtype)
    like = as_array(a, "full_like")
    result = full(
        like.shape if shape is None else shape,
        fill_value,
        _dtype_or(dtype, like.dtype, "full_like"),
    )
    if device is None and type(like) is AcceleratorArray and not active.trace.staging:
        sharding = like.buffer.sharding
        if isinstance(result, Concrete) and (
            result.shape == like.shape or sharding.num_devices == 1
        ):
            result = put(result, sharding)
    if active.axes:
        result = varying_like(result, like)
    return placed(result._with_weak_type(like.weak_type and dtype is None), device)


@public
def zeros_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    shape: Ints | None = None,
    *,
    device: Device = None,
) -> Array:
    """Zeros, with the shape and dtype of `a` unless they are given."""
    return full_like(a, 0, dtype, shape, device=device)


@public
def ones_like(
    a: ArrayLike,
    dtype: DTypeLike | None = None,
    shape: Ints | None = None,
    *,
    device: Device = None,
) -> Array:
    """Ones, with the shape and dtype of `a` unless they are given."""
    return full_like(a, 1, dtype, shape, device=device)


@public
def empty_like(
    prototype: ArrayLike,
    dtype: DTypeLike | None = None,
    shape: Ints | None = None,
    *,
    device: Device = None,
) -> Array:
    """The same as `zeros_like`."""
    return full_like(prototype, 0, dtype, shape, device=device)


def diagonal_offset(k: Array, shape: Shape, name: str) -> Array:
    """A traced diagonal's number, limited to those at and inside the corners of a matrix."""
    if k.shape or k.dtype.kind not in "iu":
        raise TypeError(f"{name}: k must be one integer, but is {k.type}.")
    return clip(cast(k, INDEX), -shape[0], shape[1])


@public
def eye(
    N: SupportsIndex,
    M: SupportsIndex | None = None,
    k: SupportsIndex = 0,
    dtype: DTypeLike | None = None,
    *,
    device: Device = None,
) -> Array:
    """An `N` by `M` matrix with ones on the diagonal that lies `k` above the main one."""
    shape = as_shape((N, N if M is None else M), "eye")
    rows, columns = (iota(shape=shape, axis=axis, dtype=INDEX) for axis in (0, 1))
    if isinstance(k, Tracer):
        rows = add(rows, broadcast_to(cast(diagonal_offset(k, shape, "eye"), INDEX), shape, "eye"))
    elif k:
        rows = add(rows, min(max(operator.index(k), -shape[0]), shape[1]))
    diagonal = equal(rows, columns)
    return placed(cast(diagonal, _dtype_or(dtype, dtypes.default("f"), "eye")), device)


@public
def identity(n: SupportsIndex, dtype: DTypeLike | None = None) -> Array:
    """The `n` by `n` identity matrix."""
    return eye(n, dtype=dtype)


@public
def arange(
    start: ArrayLike,
    stop: ArrayLike | None = None,
    step: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
    *,
    device: Device = None,
) -> Array:
    """Numbers from `start` (or 0) up to but not including `stop`."""
    bounds = (0, start, step) if stop is None else (start, stop, step)
    values = [x._peek("index()") if isinstance(x, Array) else x for x in bounds]
    make: Callable[..., Value] = np.arange
    numbers = make(*values, dtype=None if dtype is None else dtypes.resolve(dtype, "arange"))
    result: Array = HostArray(numbers.astype(dtypes.narrowed(numbers.dtype), copy=False))
    if is_inexact(result.dtype) and any(isinstance(x, Tracer) for x in bounds):
        # The values stay NumPy's, and get the derivative of `start + step * n`.
        first, stride = (as_array(1 if x is None else x, "arange") for x in bounds[::2])
        line = (first + stride * arange(result.size)).astype(result.dtype)
        result = result + (line - stop_gradient(line))
    return placed(result, device)


@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: Literal[False] = False,
    dtype: DTypeLike | None = None,
    axis: SupportsIndex = 0,
    *,
    device: Device = None,
) -> Array: ...
@overload
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    *,
    retstep: Literal[True],
    dtype: DTypeLike | None = None,
    axis: SupportsIndex = 0,
    device: Device = None,
) -> tuple[Array, Array]: ...
@public
def linspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: SupportsIndex = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: DTypeLike | None = None,
    axis: SupportsIndex = 0,
    *,
    device: Device = None,
) -> Array | tuple[Array, Array]:
    """`num` evenly spaced numbers, differentiable in `start` and `stop`."""
    (count,) = as_shape(num, "linspace")
    ends = promoted([as_array(end, "linspace") for end in (start, stop)], dtypes.quotient)
    common = ends[0].dtype
    ends = [cast(x, accumulation_dtype(common)) for x in broadcast_together(ends, "linspace")]
    first, last = (x._with_weak_type(False) for x in ends)
    intervals = count - endpoint
    step = (last - first) / intervals if intervals > 0 else full((), math.nan, first.dtype)
    positions = iota(shape=(count, *first.shape), axis=0, dtype=INDEX)
    points = first + cast(positions, first.dtype) * (step if intervals > 0 else 0)
    if endpoint and count > 1:
        points = where(equal(positions, intervals), last, points)
    resolved = _dtype_or(dtype, common, "linspace")
    points = cast(points if is_inexact(resolved) else floor(points), resolved)
    points = placed(move_axis(points, 0, one_axis(axis, points.ndim, "linspace")), device)
    return (points, cast(step, common)) if retstep else points


@public
def result_type(*args: ArrayLike | DTypeLike) -> DType:
    """The dtype that promotion gives to these arrays, numbers and dtypes."""
    arrays = [
        zeros((), x) if isinstance(x, str | type | np.dtype) else as_array(x, "result_type")
        for x in args
    ]
    return dtypes.result_dtype(arrays)
