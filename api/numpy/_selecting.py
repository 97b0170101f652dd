"""Taking and replacing the entries that indices or conditions choose."""

import operator
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, common_shape, converted
from pullback._frontend.axes import Ints, as_shape, one_axis, optional_ints, reduction_axes, refuse
from pullback._frontend.boundary import public
from pullback._frontend.known_values import deciding_value, from_numpy, known_value
from pullback.core.array import Array
from pullback.core.concrete import Filled, HostArray
from pullback.core.errors import ShapeError
from pullback.core.types import BOOL, INDEX, ArrayType, Scalar, Value
from pullback.numpy._elementwise import clip, where
from pullback.numpy._reductions import cumsum
from pullback.numpy._shapes import broadcast_to, ravel, stack
from pullback.numpy._validity import spoiled
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.structural.layout import iota, reshaped

__all__ = [
    "argwhere", "choose", "compress", "extract", "flatnonzero", "nonzero", "place", "put",
    "put_along_axis", "select", "take", "take_along_axis", "trim_zeros",
]  # fmt: skip

PASS_SIZE = "Pass size=, to have the result cut or padded to that length."


def numbers_below(length: int) -> Array:
    """`arange`, which a compiled program computes rather than stores."""
    return iota(shape=(length,), axis=0, dtype=dtypes.default("i"))


def flat_or_along(a: ArrayLike, axis: SupportsIndex | None, name: str) -> tuple[Array, int]:
    """An array and an axis of it, where None means the array flattened."""
    x = as_array(a, name)
    x = reshaped(x, (x.size,)) if axis is None or not x.ndim else x
    return x, 0 if axis is None else one_axis(axis, x.ndim, name)


def on_axis(axis: int, index: object) -> tuple[object, ...]:
    """The index that applies to one axis, which is counted from the start."""
    return (*[slice(None)] * axis, index)


def as_integers(indices: ArrayLike, name: str) -> Array:
    x = as_array(indices, name)
    if x.dtype.kind in "iu":
        return x
    if x.size and x.dtype != BOOL:
        raise TypeError(f"{name}: expected integers, but got {x.type}. Use .astype(int).")
    return cast(x, dtypes.default("i"))


def spoiled_if(invalid: Array, x: Array) -> Array:
    """`x`, or NaN throughout if a traced argument has a value for which a known one would raise."""
    return x if x.dtype == BOOL else spoiled(x, ~invalid)


def require_copy(name: str, inplace: bool) -> None:
    if inplace:
        raise ValueError(
            f"{name}: arrays are immutable, so it cannot work in place. Write "
            f"`x = pnp.{name}(x, ..., inplace=False)`."
        )


def cycled(values: ArrayLike, length: int, name: str) -> Array:
    """The first `length` entries of the values, repeated end to end."""
    x = ravel(as_array(values, name))
    if length and not x.size:
        raise ValueError(f"{name}: needs at least one value.")
    copies = -(-length // max(x.size, 1))
    return ravel(broadcast_to(x, (copies, x.size)))[:length]


@public
def take(
    a: ArrayLike,
    indices: ArrayLike,
    axis: SupportsIndex | None = None,
    out: None = None,
    mode: str | None = None,
    unique_indices: bool = False,
    indices_are_sorted: bool = False,
    fill_value: Scalar | None = None,
) -> Array:
    """The entries at `indices` along an axis, or of the flattened array.

    An index out of range reads `fill_value` (by default NaN, or an extreme integer), unless `mode`
    is "clip", "wrap" or "raise". Only a known index can raise.

    >>> pnp.take(pnp.array([1.0, 2.0]), pnp.array([-1, 5]))
    Array([ 2., nan])
    """
    refuse("take", out=out)
    if mode not in (None, "fill", "clip", "wrap", "raise"):
        raise ValueError(f"take: mode must be 'fill', 'clip', 'wrap' or 'raise', not {mode!r}.")
    (x, axis), positions = flat_or_along(a, axis, "take"), as_integers(indices, "take")
    length = x.shape[axis]
    if positions.size and not length:
        raise IndexError(f"take: axis {axis} of {x.type} has no entries to take.")
    if mode in ("clip", "wrap") and length:
        positions = cast(positions, INDEX)
        positions = clip(positions, 0, length - 1) if mode == "clip" else positions % length
    if mode == "raise":
        return x[on_axis(axis, positions)]
    return x.at[on_axis(axis, positions)].get(mode="fill", fill_value=fill_value)


def _along_axis(x: Array, positions: Array, axis: int, name: str) -> tuple[Array, ...]:
    """The index that pairs each position with its own place on the other axes."""
    if positions.ndim != x.ndim:
        raise ShapeError(
            f"{name}: the indices {positions.type} need as many axes as the array {x.type}. "
            "Add one with indices[..., None], or use keepdims=True."
        )
    common_shape([(*y.shape[:axis], 1, *y.shape[axis + 1 :]) for y in (x, positions)], name)
    return tuple(
        positions
        if other == axis
        else HostArray(np.arange(length).reshape(-1, *[1] * (x.ndim - other - 1)))
        for other, length in enumerate(x.shape)
    )


@public
def take_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    axis: SupportsIndex | None = -1,
    mode: str | None = None,
    fill_value: Scalar | None = None,
    *,
    wrap_negative_indices: bool | None = None,
) -> Array:
    """From each line along `axis`, the entries that the matching line of `indices` names.

    An index out of range reads `fill_value`, as in `take`, unless `mode` is "clip" or "raise".

    >>> pnp.take_along_axis(pnp.array([[1, 2], [3, 4]]), pnp.array([[1], [0]]), 1).tolist()
    [[2], [3]]
    """
    x, axis = flat_or_along(arr, axis, "take_along_axis")
    index = _along_axis(x, as_integers(indices, "take_along_axis"), axis, "take_along_axis")
    wrap = wrap_negative_indices is not False
    if mode == "one_hot":
        mode, fill_value = "fill", 0
    mode = None if mode == "raise" else mode or "fill"
    return x.at[index].get(mode=mode, fill_value=fill_value, wrap_negative_indices=wrap)


@public
def put_along_axis(
    arr: ArrayLike,
    indices: ArrayLike,
    values: ArrayLike,
    axis: SupportsIndex | None,
    inplace: bool = True,
    *,
    mode: str | None = None,
) -> Array:
    """A copy with `values` where `take_along_axis` would read. It needs `inplace=False`."""
    require_copy("put_along_axis", inplace)
    x, axis = flat_or_along(arr, axis, "put_along_axis")
    index = _along_axis(x, as_integers(indices, "put_along_axis"), axis, "put_along_axis")
    changed: Array = x.at[index].set(values, mode=mode or "drop")
    return changed.reshape(as_array(arr, "put_along_axis").shape)


@public
def put(
    a: ArrayLike, ind: ArrayLike, v: ArrayLike, mode: str | None = None, *, inplace: bool = True
) -> Array:
    """A copy with `v`, repeated as needed, at flat indices. It needs `inplace=False`.

    An index out of range is skipped, unless `mode` is "clip" or "wrap".
    """
    require_copy("put", inplace)
    if mode not in (None, "clip", "wrap"):
        raise ValueError(f"put: mode must be None, 'clip' or 'wrap', not {mode!r}.")
    x, positions = as_array(a, "put"), ravel(as_integers(ind, "put"))
    if mode and x.size:
        positions = clip(positions, 0, x.size - 1) if mode == "clip" else positions % x.size
    if not as_array(v, "put").size:
        return x._kept()
    values = cycled(v, positions.size, "put")
    return ravel(x).at[positions].set(values, mode="drop").reshape(x.shape)


@public
def place(arr: ArrayLike, mask: ArrayLike, vals: ArrayLike, *, inplace: bool = True) -> Array:
    """A copy with `vals` in turn, repeated as needed, where `mask` holds. It needs `inplace=False`.

    >>> pnp.place(pnp.zeros(4, int), pnp.array([1, 0, 1, 1]), pnp.array([7, 8]), inplace=False)
    Array([7, 0, 8, 7])
    """
    require_copy("place", inplace)
    x, chosen = as_array(arr, "place"), cast(as_array(mask, "place"), BOOL)
    if chosen.size != x.size:
        raise ShapeError(f"place: the mask {chosen.type} must have the size of the array {x.type}.")
    values = take(converted(as_array(vals, "place"), x.dtype), cumsum(chosen) - 1, mode="wrap")
    return where(chosen.reshape(x.shape), values.reshape(x.shape), x)


@public
def choose(
    a: ArrayLike, choices: Sequence[ArrayLike] | Array, out: None = None, mode: str = "raise"
) -> Array:
    """At each position, the entry of the choice that `a` names.

    `mode` is "raise", "clip" or "wrap", for a number out of range. A traced one cannot raise,
    and reads NaN.
    """
    refuse("choose", out=out)
    if mode not in ("raise", "clip", "wrap"):
        raise ValueError(f"choose: mode must be 'raise', 'clip' or 'wrap', not {mode!r}.")
    numbers, count = as_integers(a, "choose"), len(choices)
    if mode != "raise":
        numbers = clip(numbers, 0, count - 1) if mode == "clip" else numbers % count
    elif (value := known_value(numbers)) is not None and ((value < 0) | (value >= count)).any():
        raise ValueError(f"choose: an entry is not from 0 to {count - 1}. Pass mode='clip'.")
    options = [as_array(choice, "choose") for choice in choices]
    shape = common_shape([x.shape for x in [numbers, *options]], "choose")
    stacked = stack([broadcast_to(option, shape) for option in options])
    return take_along_axis(
        stacked, broadcast_to(numbers, (1, *shape)), 0, wrap_negative_indices=False
    )[0]


@public
def select(
    condlist: Sequence[ArrayLike], choicelist: Sequence[ArrayLike], default: ArrayLike = 0
) -> Array:
    """At each position, the choice of the first condition that holds, or `default`.

    >>> x = pnp.array([-1.0, 4.0])
    >>> pb.grad(lambda x: pnp.select([x > 0, x < 0], [pnp.sqrt(x), 3 * x]).sum())(x)
    Array([3.  , 0.25])
    """
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError(
            f"select: needs a choice for each of one or more conditions, but got {len(choicelist)} "
            f"for {len(condlist)}."
        )
    choices = [as_array(choice, "select") for choice in [*choicelist, default]]
    dtype = dtypes.result_dtype(choices)
    result = converted(choices.pop(), dtype)
    for condition, choice in reversed(list(zip(condlist, choices))):
        result = where(condition, converted(choice, dtype), result)
    return result._with_weak_type(False)


def true_positions(flags: Array, size: SupportsIndex | None, name: str) -> Array:
    """Where a vector is not zero. Up to `size`, the rest is the vector's length: out of range."""
    if size is None:
        value = deciding_value(flags, name, PASS_SIZE)
        return from_numpy((value if value.dtype == BOOL else value != 0).nonzero()[0])
    chosen = cast(flags, BOOL)
    blank = Filled(ArrayType(as_shape(operator.index(size), name), dtypes.default("i")), len(flags))
    slots = where(chosen, cumsum(chosen) - 1, blank.size)
    return blank.at[slots].set(numbers_below(len(flags)), mode="drop")


def read_or_fill(x: Array, positions: Array, axis: int, fill_value: ArrayLike, name: str) -> Array:
    """The entries at positions along an axis, with `fill_value` for those beyond its end."""
    entries = x.at[on_axis(axis, positions)].get(mode="fill", fill_value=0)
    inside = (positions < x.shape[axis]).reshape(-1, *[1] * (x.ndim - axis - 1))
    return where(inside, entries, converted(as_array(fill_value, name), x.dtype))


def _nonzero(
    name: str, x: Array, size: SupportsIndex | None, fill_value: ArrayLike | None
) -> tuple[Array, ...]:
    if size is None:
        value: Value = deciding_value(x, name, PASS_SIZE)
        return tuple(map(from_numpy, (value if value.dtype == BOOL else value != 0).nonzero()))
    fills = fill_value if isinstance(fill_value, tuple) else (fill_value,) * x.ndim
    if len(fills) != x.ndim:
        raise ValueError(f"{name}: fill_value must be a number, or one for each axis of {x.type}.")
    flat = true_positions(ravel(x), size, name)
    found, index = flat < x.size, []
    for length, fill in zip(x.shape[::-1], fills[::-1]):
        index.append(where(found, flat % max(length, 1), 0 if fill is None else fill))
        flat = flat // max(length, 1)
    return tuple(index[::-1])


@public
def nonzero(
    a: ArrayLike, *, size: SupportsIndex | None = None, fill_value: ArrayLike | None = None
) -> tuple[Array, ...]:
    """For each axis, the indices of the entries that are not zero.

    Under `jit` and `vmap` it needs `size`, to which they are cut, or padded with `fill_value`.

    >>> pb.jit(lambda x: pnp.nonzero(x, size=3, fill_value=-1))(pnp.array([0, 5, 0, 7]))
    (Array([ 1,  3, -1]),)
    """
    x = as_array(a, "nonzero")
    if not x.ndim:
        raise ValueError("nonzero: a 0-d array has no indices. Use atleast_1d first.")
    return _nonzero("nonzero", x, size, fill_value)


@public
def flatnonzero(
    a: ArrayLike, *, size: SupportsIndex | None = None, fill_value: ArrayLike | None = None
) -> Array:
    """`nonzero` of the flattened array."""
    return _nonzero("flatnonzero", flat_or_along(a, None, "flatnonzero")[0], size, fill_value)[0]


@public
def argwhere(
    a: ArrayLike, *, size: SupportsIndex | None = None, fill_value: ArrayLike | None = None
) -> Array:
    """`nonzero` as a matrix, with a row for each entry."""
    x = as_array(a, "argwhere")
    if not x.ndim:
        return argwhere(x[None], size=size)[:, :0]
    return stack(_nonzero("argwhere", x, size, fill_value), 1)


def _compress(
    name: str,
    flags: Array,
    x: Array,
    axis: int,
    size: SupportsIndex | None,
    fill_value: ArrayLike,
) -> Array:
    if flags.ndim != 1:
        raise ShapeError(f"{name}: the condition must be a vector, but is {flags.type}.")
    length = x.shape[axis]
    value = known_value(flags)
    if value is not None and value[length:].any():
        raise IndexError(f"{name}: the condition chooses entries beyond the array's {length}.")
    x = x[on_axis(axis, slice(len(flags)))] if len(flags) < length else x
    positions = true_positions(flags, size, name)
    if size is None:
        return take(x, positions, axis)
    result = read_or_fill(x, positions, axis, fill_value, name)
    if value is None and len(flags) > length:
        return spoiled_if(flags[length:].any(), result)
    return result


@public
def compress(
    condition: ArrayLike,
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    *,
    size: SupportsIndex | None = None,
    fill_value: ArrayLike = 0,
    out: None = None,
) -> Array:
    """The entries along `axis` where a vector of conditions holds. `size` is as in `nonzero`."""
    refuse("compress", out=out)
    x, axis = flat_or_along(a, axis, "compress")
    return _compress("compress", as_array(condition, "compress"), x, axis, size, fill_value)


@public
def extract(
    condition: ArrayLike,
    arr: ArrayLike,
    *,
    size: SupportsIndex | None = None,
    fill_value: ArrayLike = 0,
) -> Array:
    """`compress`, with both arrays flattened."""
    flags, x = (flat_or_along(y, None, "extract")[0] for y in (condition, arr))
    return _compress("extract", flags, x, 0, size, fill_value)


@public
def trim_zeros(filt: ArrayLike, trim: str = "fb", axis: Ints | None = None) -> Array:
    """The array without the zeros at the front ("f") or back ("b") of the given axes, or of all."""
    if set(trim.lower()) - set("fb"):
        raise ValueError(f"trim_zeros: trim must be 'f', 'b' or 'fb', not {trim!r}.")
    x = as_array(filt, "trim_zeros")
    used = deciding_value(x, "trim_zeros", "Trim before the transformation.") != 0
    index = [slice(None)] * x.ndim
    for position in reduction_axes(optional_ints(axis), x.ndim, "trim_zeros"):
        line = used.any(tuple(other for other in range(x.ndim) if other != position))
        start = int(line.argmax()) if "f" in trim.lower() and line.size else 0
        after = int(line[::-1].argmax()) if "b" in trim.lower() and line.size else 0
        index[position] = slice(start, line.size - after if line.any() else 0)
    return x[tuple(index)]
