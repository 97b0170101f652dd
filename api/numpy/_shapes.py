"""Changing shapes, and joining and padding arrays."""

import math
import operator
from collections.abc import Sequence
from typing import SupportsIndex, overload

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend import arrays as _arrays
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, common_shape, describe, promoted
from pullback._frontend.axes import (
    Ints,
    as_ints,
    as_shape,
    distinct_axes,
    one_axis,
    optional_ints,
    refuse,
)
from pullback._frontend.boundary import public
from pullback._frontend.known_values import known_value
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import INDEX, Axes, DType, Shape
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.indexing.gather import gather
from pullback.primitives.structural import joining, slicing
from pullback.primitives.structural.layout import iota, move_axis, permuted, reshaped

__all__ = [
    "atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays", "broadcast_shapes",
    "broadcast_to", "concat", "concatenate", "expand_dims", "flip", "fliplr", "flipud",
    "matrix_transpose", "moveaxis", "ndim", "permute_dims", "ravel", "reshape", "roll", "rollaxis",
    "rot90", "shape", "size", "squeeze", "stack", "swapaxes", "transpose",
]  # fmt: skip


@public
def shape(a: ArrayLike) -> Shape:
    """The length of each axis."""
    return as_array(a, "shape").shape


@public
def ndim(a: ArrayLike) -> int:
    """The number of axes."""
    return as_array(a, "ndim").ndim


@public
def size(a: ArrayLike, axis: Ints | None = None) -> int:
    """The number of entries, in all or along `axis`."""
    x = as_array(a, "size")
    axes = range(x.ndim) if axis is None else distinct_axes(as_ints(axis), x.ndim, "size")
    return math.prod(x.shape[position] for position in axes)


@operation
def _reshape(x: Array, /, *, shape: Shape, order: str) -> Array:
    if order not in ("C", "F"):
        raise ValueError(f"reshape: order must be 'C' or 'F', not {order!r}.")
    given = math.prod(length for length in shape if length != -1)
    inferred = given and shape.count(-1) == 1
    target = tuple(x.size // given if length == -1 and inferred else length for length in shape)
    if math.prod(target) != x.size or min(target, default=0) < 0:
        raise ShapeError(
            f"reshape: the {x.size} entries of {x.type} do not fill shape {shape}. "
            "One length may be -1, to be worked out from the others."
        )
    if order == "F":
        return transpose(reshaped(transpose(x), target[::-1]))
    return reshaped(x, target)


@public
def reshape(a: ArrayLike, shape: Ints, order: str = "C", *, copy: bool | None = None) -> Array:
    """The same entries in another shape, one of whose lengths may be -1.

    Arrays are immutable, so `copy` makes no difference that a program could see.
    """
    return _reshape(a, shape=as_ints(shape), order=order)


@public
def ravel(a: ArrayLike, order: str = "C") -> Array:
    """The entries along one axis."""
    return _reshape(a, shape=(-1,), order=order)


@operation
def _transpose(x: Array, /, *, axes: Axes | None) -> Array:
    order = tuple(range(x.ndim))[::-1] if axes is None else distinct_axes(axes, x.ndim, "transpose")
    if len(order) != x.ndim:
        raise ShapeError(f"transpose: {axes} must name each of the axes of {x.type}.")
    return permuted(x, order)


@public
def transpose(a: ArrayLike, axes: Ints | None = None) -> Array:
    """The array with its axes in the order `axes`, or reversed."""
    return _transpose(a, axes=optional_ints(axes))


@operation
def _swapaxes(x: Array, /, *, axes: Axes) -> Array:
    first, second = (one_axis(axis, x.ndim, "swapaxes") for axis in axes)
    order = list(range(x.ndim))
    order[first], order[second] = second, first
    return permuted(x, tuple(order))


@public
def swapaxes(a: ArrayLike, axis1: SupportsIndex, axis2: SupportsIndex) -> Array:
    """The array with two axes exchanged."""
    return _swapaxes(a, axes=as_ints((axis1, axis2)))


@public
def matrix_transpose(x: ArrayLike, /) -> Array:
    """The array with its last two axes exchanged."""
    return _swapaxes(x, axes=(-2, -1))


@operation
def _moveaxis(x: Array, /, *, source: Axes, destination: Axes) -> Array:
    if len(source) != len(destination):
        raise ValueError(f"moveaxis: {source} and {destination} must name as many axes.")
    source, destination = (
        distinct_axes(axes, x.ndim, "moveaxis") for axes in (source, destination)
    )
    moved = dict(zip(destination, source))
    others = (axis for axis in range(x.ndim) if axis not in source)
    return permuted(x, tuple(moved[n] if n in moved else next(others) for n in range(x.ndim)))


@public
def moveaxis(a: ArrayLike, source: Ints, destination: Ints) -> Array:
    """The array with the `source` axes at the positions `destination`."""
    return _moveaxis(a, source=as_ints(source), destination=as_ints(destination))


@public
def rollaxis(a: ArrayLike, axis: SupportsIndex, start: SupportsIndex = 0) -> Array:
    """The array with `axis` moved to stand before the axis `start`."""
    rank, before = ndim(a), operator.index(start)
    source = one_axis(axis, rank, "rollaxis")
    before = before if before == rank else one_axis(before, rank, "rollaxis")
    return moveaxis(a, source, before - (source < before))


@operation
def _expand_dims(x: Array, /, *, axes: Axes) -> Array:
    rank = x.ndim + len(axes)
    new, lengths = distinct_axes(axes, rank, "expand_dims"), iter(x.shape)
    return reshaped(x, tuple(1 if axis in new else next(lengths) for axis in range(rank)))


@public
def expand_dims(a: ArrayLike, axis: Ints) -> Array:
    """The array with new axes of length 1."""
    return _expand_dims(a, axes=as_ints(axis))


@operation
def _squeeze(x: Array, /, *, axes: Axes | None) -> Array:
    ones = [axis for axis, length in enumerate(x.shape) if length == 1]
    dropped = ones if axes is None else distinct_axes(axes, x.ndim, "squeeze")
    if not set(dropped) <= set(ones):
        raise ShapeError(f"squeeze: only axes of length 1 can go, not {axes} of {x.type}.")
    return reshaped(x, tuple(n for axis, n in enumerate(x.shape) if axis not in dropped))


@public
def squeeze(a: ArrayLike, axis: Ints | None = None) -> Array:
    """The array without the given axes of length 1, or without all of them."""
    return _squeeze(a, axes=optional_ints(axis))


def with_rank(x: Array, rank: int) -> Array:
    """The array with as many new leading axes as it needs to have `rank`."""
    return x if x.ndim >= rank else _reshape(x, shape=(1,) * (rank - x.ndim) + x.shape, order="C")


def _at_least(rank: int, arrays: Sequence[ArrayLike]) -> Array | list[Array]:
    results = []
    for a in arrays:
        x = with_rank(as_array(a, f"atleast_{rank}d")._kept(), min(rank, 2))
        results.append(x[..., None] if x.ndim < rank else x)
    return results[0] if len(results) == 1 else results


@overload
def atleast_1d(array: ArrayLike, /) -> Array: ...
@overload
def atleast_1d(a: ArrayLike, b: ArrayLike, /, *others: ArrayLike) -> list[Array]: ...
@public
def atleast_1d(*arys: ArrayLike) -> Array | list[Array]:
    """Each array, with a scalar made a vector. One array is not returned in a list."""
    return _at_least(1, arys)


@overload
def atleast_2d(array: ArrayLike, /) -> Array: ...
@overload
def atleast_2d(a: ArrayLike, b: ArrayLike, /, *others: ArrayLike) -> list[Array]: ...
@public
def atleast_2d(*arys: ArrayLike) -> Array | list[Array]:
    """Each array, with a scalar or a vector made a matrix of one row."""
    return _at_least(2, arys)


@overload
def atleast_3d(array: ArrayLike, /) -> Array: ...
@overload
def atleast_3d(a: ArrayLike, b: ArrayLike, /, *others: ArrayLike) -> list[Array]: ...
@public
def atleast_3d(*arys: ArrayLike) -> Array | list[Array]:
    """Each array as `atleast_2d` gives it, and with a new last axis if that is a matrix."""
    return _at_least(3, arys)


@operation
def _broadcast_to(x: Array, /, *, shape: Shape) -> Array:
    return _arrays.broadcast_to(x, shape, "broadcast_to")


@public
def broadcast_to(array: ArrayLike, shape: Ints) -> Array:
    """The array repeated along new leading axes and along axes of length 1."""
    return _broadcast_to(array, shape=as_shape(shape, "broadcast_to"))


@public
def broadcast_shapes(*shapes: Ints) -> Shape:
    """The shape that arrays of these shapes broadcast to."""
    return common_shape([as_shape(s, "broadcast_shapes") for s in shapes], "broadcast_shapes")


@public
def broadcast_arrays(*args: ArrayLike) -> tuple[Array, ...]:
    """The arrays, broadcast to one shape."""
    target = common_shape(map(shape, args), "broadcast_arrays")
    return tuple(_broadcast_to(x, shape=target) for x in args)


@operation
def _join(*arrays: Array, name: str, axis: int | None, dtype: DType | None) -> Array:
    parts = [cast(x, dtype) for x in arrays] if dtype else promoted(arrays)
    if axis is None:
        parts = [reshaped(x, (x.size,)) for x in parts]
    stacking = name == "stack"
    if not stacking and not all(x.ndim for x in parts):
        raise ShapeError(f"{name}: scalars have no axis to join along. Use stack.")
    axis = one_axis(axis or 0, parts[0].ndim + stacking, name)
    if stacking:
        parts = [reshaped(x, (*x.shape[:axis], 1, *x.shape[axis:])) for x in parts]
    if len({(x.ndim, x.shape[:axis], x.shape[axis + 1 :]) for x in parts}) > 1:
        rule = "have one shape" if stacking else f"agree on every axis but {axis}"
        raise ShapeError(f"{name}: the arrays must {rule}, but are {describe(arrays)}.")
    return joining.concatenate(*parts, axis=axis) if len(parts) > 1 else parts[0]


def array_list(arrays: Sequence[ArrayLike] | Array, name: str) -> list[Array]:
    """A user's list of one array or more."""
    _require_list(arrays, name)
    return [as_array(x, name) for x in arrays]


def _require_list(arrays: object, name: str) -> None:
    if not isinstance(arrays, Sequence | Array | np.ndarray) or isinstance(arrays, str):
        raise TypeError(f"{name}: expected a list of arrays, but got a {type(arrays).__name__}.")
    if not len(arrays):
        raise ValueError(f"{name}: needs at least one array.")


def joined(
    name: str,
    arrays: Sequence[ArrayLike] | Array,
    axis: SupportsIndex | None,
    dtype: DTypeLike | None,
) -> Array:
    _require_list(arrays, name)
    position = None if axis is None else operator.index(axis)
    resolved = None if dtype is None else dtypes.resolve(dtype, name)
    return _join(*arrays, name=name, axis=position, dtype=resolved)


@public
def concatenate(
    arrays: Sequence[ArrayLike] | Array,
    axis: SupportsIndex | None = 0,
    dtype: DTypeLike | None = None,
) -> Array:
    """The arrays end to end along an axis that they have, or flattened if `axis` is None."""
    return joined("concatenate", arrays, axis, dtype)


@public
def stack(
    arrays: Sequence[ArrayLike] | Array,
    axis: SupportsIndex = 0,
    out: None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Arrays of one shape, side by side along a new axis."""
    refuse("stack", out=out)
    return joined("stack", arrays, operator.index(axis), dtype)


@operation
def _flip(x: Array, /, *, axes: Axes | None) -> Array:
    flipped = range(x.ndim) if axes is None else distinct_axes(axes, x.ndim, "flip")
    window = tuple(range(n)[:: -1 if axis in flipped else 1] for axis, n in enumerate(x.shape))
    return slicing.sliced(x, window)


@public
def flip(m: ArrayLike, axis: Ints | None = None) -> Array:
    """The entries in reverse order along `axis`, or along every axis."""
    return _flip(m, axes=optional_ints(axis))


@public
def flipud(m: ArrayLike) -> Array:
    """The rows in reverse order."""
    return _flip(m, axes=(0,))


@public
def fliplr(m: ArrayLike) -> Array:
    """The columns in reverse order."""
    return _flip(m, axes=(1,))


@public
def rot90(m: ArrayLike, k: SupportsIndex = 1, axes: Ints = (0, 1)) -> Array:
    """The array after `k` quarter turns, from the first of two axes towards the second."""
    plane, turns = distinct_axes(as_ints(axes), ndim(m), "rot90"), operator.index(k) % 4
    if len(plane) != 2:
        raise ValueError(f"rot90: needs two axes, but got {axes}.")
    flipped = flip(m, [(), plane[1:], plane, plane[:1]][turns])
    return swapaxes(flipped, *plane) if turns % 2 else flipped


@operation
def _roll(x: Array, /, *, shifts: Axes, axes: Axes) -> Array:
    for shift, axis in np.broadcast(shifts, axes):
        position = one_axis(axis, x.ndim, "roll")
        length = x.shape[position]
        if length and (cut := int(-shift % length)):
            windows = [
                slicing.along(x.shape, position, r) for r in (range(cut, length), range(cut))
            ]
            x = joining.concatenate(*(slicing.sliced(x, w) for w in windows), axis=position)
    return x


@public
def roll(a: ArrayLike, shift: ArrayLike, axis: Ints | None = None) -> Array:
    """The entries moved `shift` places along `axis`, coming round again at the other end.

    Without an axis the array rolls as if flattened. `shift` may be traced.
    """
    if axis is None and ndim(a) != 1:
        return reshape(roll(ravel(a), shift), shape(a))
    axes = (0,) if axis is None else as_ints(axis)
    if type(shift) is int:
        return _roll(a, shifts=(shift,), axes=axes)
    shifts = as_array(shift, "roll")
    if shifts.dtype.kind not in "iu" and shifts.size:
        raise TypeError(f"roll: shift must hold integers, but is {shifts.type}.")
    if (value := known_value(shifts)) is not None:
        return _roll(a, shifts=as_ints(value), axes=axes)
    x = as_array(a, "roll")._kept()
    for number, along in np.broadcast(range(shifts.size), axes):
        position = one_axis(along, x.ndim, "roll")
        if length := x.shape[position]:
            sources = iota(shape=(length,), axis=0, dtype=INDEX) - ravel(shifts)[number]
            x = move_axis(
                gather(move_axis(x, position, 0), cast(sources % length, INDEX)), 0, position
            )
    return x


concat = concatenate
permute_dims = transpose
