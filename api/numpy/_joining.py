"""Building an array from pieces or copies, and cutting it up."""

import math
import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, converted
from pullback._frontend.axes import Ints, as_ints, as_shape, one_axis
from pullback._frontend.boundary import public
from pullback._frontend.known_values import deciding_value, known_value
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.concrete import Filled, HostArray
from pullback.core.errors import ShapeError
from pullback.core.types import BOOL, ArrayType, Shape
from pullback.numpy._elementwise import where
from pullback.numpy._reductions import cumsum
from pullback.numpy._selecting import (
    as_integers,
    cycled,
    flat_or_along,
    numbers_below,
    on_axis,
    spoiled_if,
    take,
    true_positions,
)
from pullback.numpy._shapes import (
    array_list,
    broadcast_to,
    concatenate,
    joined,
    moveaxis,
    reshape,
    with_rank,
)
from pullback.numpy._sorting import argsort
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import stretched

__all__ = [
    "append", "array_split", "block", "column_stack", "delete", "dsplit", "dstack", "hsplit",
    "hstack", "insert", "repeat", "resize", "split", "tile", "unstack", "vsplit", "vstack",
]  # fmt: skip

_Arrays = Sequence[ArrayLike] | Array


@public
def vstack(tup: _Arrays, dtype: DTypeLike | None = None) -> Array:
    """The arrays joined along the first axis, with a vector as one row."""
    return joined("vstack", [with_rank(x, 2) for x in array_list(tup, "vstack")], 0, dtype)


@public
def hstack(tup: _Arrays, dtype: DTypeLike | None = None) -> Array:
    """The arrays joined along the second axis, or end to end if they are vectors or scalars."""
    arrays = [with_rank(x, 1) for x in array_list(tup, "hstack")]
    return joined("hstack", arrays, min(arrays[0].ndim - 1, 1), dtype)


@public
def dstack(tup: _Arrays, dtype: DTypeLike | None = None) -> Array:
    """The arrays joined along the third axis, after `atleast_3d`."""
    arrays = [x if x.ndim > 2 else with_rank(x, 2)[..., None] for x in array_list(tup, "dstack")]
    return joined("dstack", arrays, 2, dtype)


@public
def column_stack(tup: _Arrays) -> Array:
    """The arrays joined along the second axis, with a vector as one column."""
    arrays = [x if x.ndim > 1 else reshape(x, (x.size, 1)) for x in array_list(tup, "column_stack")]
    return joined("column_stack", arrays, 1, None)


def _depth_and_rank(nested: ArrayLike) -> tuple[int, int]:
    if isinstance(nested, tuple):
        raise TypeError("block: arrange the blocks in lists, not tuples.")
    if not isinstance(nested, list):
        return 0, as_array(nested, "block").ndim
    measures = list(map(_depth_and_rank, nested))
    if len({depth for depth, _ in measures}) != 1:
        raise ValueError("block: the lists must be nested to one depth, and none may be empty.")
    return measures[0][0] + 1, max(rank for _, rank in measures)


@public
def block(arrays: ArrayLike) -> Array:
    """One array from nested lists of blocks. The innermost lists run along the last axis.

    >>> pnp.block([[pnp.eye(2), pnp.ones((2, 1))], [pnp.zeros(2), 5.0]]).tolist()
    [[1.0, 0.0, 1.0], [0.0, 1.0, 1.0], [0.0, 0.0, 5.0]]
    """
    depth, rank = _depth_and_rank(arrays)

    def assemble(nested: ArrayLike, level: int) -> Array:
        if not isinstance(nested, list):
            return with_rank(as_array(nested, "block"), max(depth, rank))
        return joined("block", [assemble(item, level - 1) for item in nested], -level, None)

    return assemble(arrays, depth)._kept()


@public
def append(arr: ArrayLike, values: ArrayLike, axis: SupportsIndex | None = None) -> Array:
    """`arr` and then `values` along `axis`, or both flattened."""
    return joined("append", [arr, values], axis, None)


def _split(name: str, ary: ArrayLike, cuts: Ints, axis: SupportsIndex) -> list[Array]:
    x = as_array(ary, name)
    position = one_axis(axis, x.ndim, name)
    length, edges = x.shape[position], as_ints(cuts)
    if not isinstance(cuts, Sequence) and not getattr(cuts, "ndim", 0):
        (count,) = edges
        if count <= 0 or (length % count and name != "array_split"):
            raise ValueError(
                f"{name}: an axis of length {length} has no {count} equal parts. "
                "array_split allows unequal ones."
            )
        edges = tuple(n * (length // count) + min(n, length % count) for n in range(1, count))
    return [x[on_axis(position, slice(*ends))] for ends in pairwise((0, *edges, length))]


@public
def split(ary: ArrayLike, indices_or_sections: Ints, axis: SupportsIndex = 0) -> list[Array]:
    """The array cut along `axis` into so many equal parts, or at each of a list of indices.

    >>> pnp.split(pnp.arange(4), [1, 3])
    [Array([0]), Array([1, 2]), Array([3])]
    """
    return _split("split", ary, indices_or_sections, axis)


@public
def array_split(ary: ArrayLike, indices_or_sections: Ints, axis: SupportsIndex = 0) -> list[Array]:
    """`split`, where the first parts may be one longer than the rest."""
    return _split("array_split", ary, indices_or_sections, axis)


@public
def vsplit(ary: ArrayLike, indices_or_sections: Ints) -> list[Array]:
    """`split` along the first axis."""
    return _split("vsplit", ary, indices_or_sections, 0)


@public
def hsplit(ary: ArrayLike, indices_or_sections: Ints) -> list[Array]:
    """`split` along the second axis, or along a vector."""
    x = as_array(ary, "hsplit")
    return _split("hsplit", x, indices_or_sections, int(x.ndim > 1))


@public
def dsplit(ary: ArrayLike, indices_or_sections: Ints) -> list[Array]:
    """`split` along the third axis."""
    return _split("dsplit", ary, indices_or_sections, 2)


@public
def unstack(x: ArrayLike, /, *, axis: SupportsIndex = 0) -> tuple[Array, ...]:
    """The arrays that `stack` would join along `axis` to give `x`."""
    stacked = as_array(x, "unstack")
    return tuple(moveaxis(stacked, one_axis(axis, stacked.ndim, "unstack"), 0))


def _interleaved(first: Shape, second: Shape) -> Shape:
    return tuple(length for pair in zip(first, second) for length in pair)


@operation
def _tile(x: Array, /, *, counts: Shape) -> Array:
    rank = max(x.ndim, len(counts))
    shape, counts = ((1,) * (rank - len(lengths)) + lengths for lengths in (x.shape, counts))
    copies = stretched(reshaped(x, _interleaved((1,) * rank, shape)), _interleaved(counts, shape))
    return reshaped(copies, tuple(map(operator.mul, counts, shape)))


@public
def tile(A: ArrayLike, reps: Ints) -> Array:
    """The whole array repeated `reps` times along each of the last axes."""
    return _tile(A, counts=as_shape(reps, "tile"))


@operation
def _repeat(x: Array, /, *, count: int, axis: int) -> Array:
    before, length, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    copies = stretched(reshaped(x, (*before, length, 1, *after)), (*before, length, count, *after))
    return reshaped(copies, (*before, length * count, *after))


@public
def repeat(
    a: ArrayLike,
    repeats: ArrayLike,
    axis: SupportsIndex | None = None,
    *,
    total_repeat_length: SupportsIndex | None = None,
) -> Array:
    """Each entry along `axis`, or of the flattened array, repeated so many times.

    Traced `repeats` need `total_repeat_length`. The result is cut to it, or padded with the last
    entry.

    >>> pnp.repeat(pnp.array([7, 8]), pnp.array([1, 2]))
    Array([7, 8, 8])
    """
    (x, axis), counts = flat_or_along(a, axis, "repeat"), as_integers(repeats, "repeat")
    length = x.shape[axis]
    if counts.shape not in ((), (1,), (length,)):
        raise ShapeError(f"repeat: needs one count or {length}, but repeats is {counts.type}.")
    if (known := known_value(counts)) is not None and known.min(initial=0) < 0:
        raise ValueError("repeat: a count cannot be negative.")
    if total_repeat_length is not None:
        total = ArrayType(as_shape(total_repeat_length, "repeat"), dtypes.default("i"))
        ends = cumsum(broadcast_to(counts, length))[:-1]
        result = take(x, cumsum(Filled(total, 0).at[ends].add(1, mode="drop")), axis)
        return spoiled_if((counts < 0).any(), result) if known is None else result
    value = deciding_value(counts, "repeat", "Pass total_repeat_length.").astype(int, copy=False)
    if value.size == 1:
        return _repeat(x, count=value.item(), axis=axis)
    return take(x, HostArray(np.arange(length).repeat(value)), axis)


@public
def resize(a: ArrayLike, new_shape: Ints) -> Array:
    """The entries of `a` in a new shape, starting again if they run out."""
    x, shape = as_array(a, "resize"), as_shape(new_shape, "resize")
    if not x.size:
        return Filled(x.type.with_shape(shape), 0)
    return reshape(cycled(x, math.prod(shape), "resize"), shape)


@public
def delete(
    arr: ArrayLike,
    obj: ArrayLike | slice,
    axis: SupportsIndex | None = None,
    *,
    assume_unique_indices: bool = False,
) -> Array:
    """The array without the entries at an index along `axis`, or of the flattened array.

    Several traced indices need `assume_unique_indices`, which fixes the shape of the result.
    """
    x, axis = flat_or_along(arr, axis, "delete")
    length = x.shape[axis]
    kept = np.ones(length, bool)
    if isinstance(obj, slice):
        kept[obj] = False
    else:
        chosen = as_array(obj, "delete")
        chosen = chosen if chosen.dtype == BOOL else as_integers(chosen, "delete")
        distinct = chosen.dtype != BOOL and (assume_unique_indices or chosen.size == 1)
        if distinct and known_value(chosen) is None:
            stays = Filled(ArrayType((length,), BOOL), True).at[chosen].set(False)
            result = take(x, true_positions(stays, length - chosen.size, "delete"), axis)
            return spoiled_if(stays.sum() != length - chosen.size, result)
        index = deciding_value(chosen, "delete", "Pass integers, and assume_unique_indices=True.")
        if index.dtype == BOOL and index.shape != kept.shape:
            raise ShapeError(f"delete: a mask needs {length} entries, but got {chosen.type}.")
        kept[index] = False
    return x[on_axis(axis, kept)]


@public
def insert(
    arr: ArrayLike, obj: ArrayLike | slice, values: ArrayLike, axis: SupportsIndex | None = None
) -> Array:
    """The array with `values` before the given indices along `axis`, or of the flattened array.

    >>> pnp.insert(pnp.array([1, 2, 3]), pnp.array([1, 3]), 0)
    Array([1, 0, 2, 3, 0])
    """
    x, axis = flat_or_along(arr, axis, "insert")
    length = x.shape[axis]
    places = as_array(np.arange(length)[obj] if isinstance(obj, slice) else obj, "insert")
    if places.ndim > 1:
        raise ShapeError(f"insert: needs one index or a vector of them, but got {places.type}.")
    places = true_positions(places, None, "insert") if places.dtype == BOOL else places
    places = as_integers(places, "insert")
    value = known_value(places)
    if value is not None and ((value < -length) | (value > length)).any():
        raise IndexError(f"insert: an index is out of bounds for axis {axis} with size {length}.")
    new = with_rank(converted(as_array(values, "insert"), x.dtype), x.ndim)
    new = new if places.ndim else moveaxis(new, 0, axis)
    count = new.shape[axis] if places.size == 1 else places.size
    new = broadcast_to(new, (*x.shape[:axis], count, *x.shape[axis + 1 :]))
    if value is not None and value.size == 1:
        before, after = split(x, [value.item()], axis)
        return concatenate([before, new, after], axis)
    places = converted(places, dtypes.default("i"))
    outside = ((places < -length) | (places > length)).any() if value is None else None
    places = broadcast_to(where(places < 0, places + length, places), count)
    # The sort is stable, so new entries for one place keep their order.
    order = argsort(places)
    slots = places[order] + numbers_below(count)
    is_old = Filled(ArrayType((length + count,), BOOL), True).at[slots].set(False)
    sources = (cumsum(is_old) + (count - 1)).at[slots].set(order)
    result = take(concatenate([new, x], axis), sources, axis)
    return result if outside is None else spoiled_if(outside, result)
