"""Distinct values, and sets of them. Their number depends on values: under `jit`, pass `size`."""

import math
from typing import NamedTuple

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array, promoted
from pullback._frontend.axes import one_axis
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.types import is_inexact
from pullback.numpy._selecting import read_or_fill, true_positions
from pullback.primitives.elementwise.casts import stop_gradient
from pullback.primitives.indexing.gather import for_entries
from pullback.primitives.indexing.sorting import contains

__all__ = [
    "intersect1d", "isin", "setdiff1d", "setxor1d", "union1d", "unique", "unique_all",
    "unique_counts", "unique_inverse", "unique_values",
]  # fmt: skip

_VALUES_ONLY = (False, False, False)
_METHODS = ("auto", "compare_all", "binary_search", "sort")


class UniqueAllResult(NamedTuple):
    values: Array
    indices: Array
    inverse_indices: Array
    counts: Array


class UniqueCountsResult(NamedTuple):
    values: Array
    counts: Array


class UniqueInverseResult(NamedTuple):
    values: Array
    inverse_indices: Array


def _firsts(ordered: Array, equal_nan: bool) -> Array:
    """Which of these sorted entries, or rows, differ from the one before."""
    later, earlier = stop_gradient(ordered[1:]), stop_gradient(ordered[:-1])
    differs = later != earlier
    if equal_nan and is_inexact(ordered.dtype):
        differs = differs & ~(pnp.isnan(later) & pnp.isnan(earlier))
    differs = differs.any(tuple(range(1, ordered.ndim)))
    return pnp.concatenate([pnp.ones(min(len(ordered), 1), bool), differs])


def _distinct(
    name: str,
    a: ArrayLike,
    wanted: Flags,
    size: int | None,
    fill_value: ArrayLike | None,
    axis: int | None = None,
    equal_nan: bool = False,
) -> list[Array]:
    """The values, and those of their indices, the inverse and their counts that are `wanted`.

    Each value is its first occurrence, which is where its gradient goes.
    """
    given, (wants_indices, wants_inverse, wants_counts) = as_array(a, name), wanted
    position = 0 if axis is None else one_axis(axis, given.ndim, name)
    x = given.ravel() if axis is None else pnp.moveaxis(given, position, 0)
    length = len(x)
    if x.ndim > 1 or wants_indices or wants_inverse:
        keys = stop_gradient(x.reshape(length, math.prod(x.shape[1:])))
        order = pnp.lexsort(keys.T[::-1]) if keys.size else pnp.arange(length)
        ordered = x[order]
    else:
        ordered = pnp.sort(x)
    is_first = _firsts(ordered, equal_nan)
    # With a `size`, spare starts are `length`, and one more tells where the last run ends.
    bounds = true_positions(is_first, size if size is None else size + 1, name)
    starts = bounds[:size]
    places = starts if size is None else pnp.where(starts < length, starts, 0)
    values = ordered.at[places].get(mode="fill", fill_value=0)
    if size is not None and fill_value is not None:
        fill = pnp.astype(fill_value, x.dtype)
        values = pnp.where(for_entries(starts < length, values), values, fill)
    results = [pnp.moveaxis(values, 0, position)]
    if wants_indices:
        results.append(order.at[places].get(mode="fill", fill_value=0))
    if wants_inverse:
        inverse = pnp.zeros_like(order).at[order].set(pnp.cumsum(is_first) - 1)
        results.append(inverse.reshape(given.shape) if axis is None else inverse)
    if wants_counts:
        results.append(pnp.diff(pnp.append(bounds, length) if size is None else bounds))
    return results


@composite
def unique(
    ar: ArrayLike,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    *,
    equal_nan: bool = True,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
    sorted: bool = True,
) -> Array | tuple[Array, ...]:
    """The distinct entries in order. With `size`, they are cut or padded with `fill_value`.

    >>> pnp.unique(pnp.array([3, 1, 3]), return_counts=True)
    (Array([1, 3]), Array([1, 2]))
    """
    wanted = (return_index, return_inverse, return_counts)
    found = _distinct("unique", ar, wanted, size, fill_value, axis, equal_nan)
    return tuple(found) if any(wanted) else found[0]


@composite
def unique_all(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueAllResult:
    """The distinct entries, their first places, each entry's place among them, and their counts."""
    return UniqueAllResult(*_distinct("unique_all", x, (True, True, True), size, fill_value))


@composite
def unique_counts(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueCountsResult:
    """The distinct entries, and how often each occurs."""
    return UniqueCountsResult(
        *_distinct("unique_counts", x, (False, False, True), size, fill_value)
    )


@composite
def unique_inverse(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueInverseResult:
    """The distinct entries, and each entry's place among them."""
    return UniqueInverseResult(
        *_distinct("unique_inverse", x, (False, True, False), size, fill_value)
    )


@composite
def unique_values(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> Array:
    """The distinct entries. Every NaN is distinct."""
    return _distinct("unique_values", x, _VALUES_ONLY, size, fill_value)[0]


@composite
def isin(
    element: ArrayLike,
    test_elements: ArrayLike,
    assume_unique: bool = False,
    invert: bool = False,
    *,
    method: str = "auto",
) -> Array:
    """Whether each entry of `element` occurs in `test_elements`. `method` is only a hint."""
    if method not in _METHODS:
        raise ValueError(f"isin: method must be one of {_METHODS}, not {method!r}.")
    given = [as_array(x, "isin") for x in (element, test_elements)]
    if all(x.dtype.kind in "iu" for x in given):
        # A Python integer may lie outside the range of the other's dtype.
        given = [x._with_weak_type(False) for x in given]
    x, table = map(stop_gradient, promoted(given))
    found = contains(table.ravel(), x) if table.size else pnp.zeros(x.shape, bool)
    return ~found if invert else found


def _where_true(
    name: str, x: Array, flags: Array, size: int | None, fill_value: ArrayLike | None
) -> Array:
    positions = true_positions(flags, size, name)
    if size is None:
        return x[positions]
    if fill_value is None and size and x.size:
        fill_value = x.at[positions[0]].get(mode="fill", fill_value=0)
    return read_or_fill(x, positions, 0, 0 if fill_value is None else fill_value, name)


def _sorted_set(a: ArrayLike) -> tuple[Array, Array]:
    """The entries in order, and which are not repeats."""
    x = pnp.sort(a, None)
    return x, _firsts(x, equal_nan=True)


def _without(a: ArrayLike, others: ArrayLike, assume_unique: bool) -> tuple[Array, Array]:
    """The entries of `a`, and which of them make up its difference from `others`."""
    x, first = (pnp.ravel(a), True) if assume_unique else _sorted_set(a)
    return x, isin(x, others, invert=True) & first


@composite
def union1d(
    ar1: ArrayLike, ar2: ArrayLike, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> Array:
    """The distinct entries of either array, in order."""
    both = pnp.append(ar1, ar2)
    return _distinct("union1d", both, _VALUES_ONLY, size, fill_value, equal_nan=True)[0]


@composite
def setdiff1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array:
    """The distinct entries of the first array that are not in the second. `size` pads with zero."""
    x, kept = _without(ar1, ar2, assume_unique)
    return _where_true("setdiff1d", x, kept, size, 0 if fill_value is None else fill_value)


@composite
def setxor1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array:
    """The distinct entries that are in just one of the arrays, in order."""
    if assume_unique:
        x = pnp.sort(pnp.append(ar1, ar2))
        first = _firsts(x, equal_nan=False)
        return _where_true("setxor1d", x, first & pnp.roll(first, -1), size, fill_value)
    halves = _without(ar1, ar2, False), _without(ar2, ar1, False)
    x, kept = map(pnp.concatenate, zip(*halves))
    if size is None:
        return pnp.sort(_where_true("setxor1d", x, kept, None, None))
    order = pnp.argsort(x)
    return _where_true("setxor1d", x[order], kept[order], size, fill_value)


@composite
def intersect1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    return_indices: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array | tuple[Array, ...]:
    """The distinct entries of both arrays in order, and if asked their first places in each."""
    arrays = promoted([pnp.ravel(ar1), pnp.ravel(ar2)])
    x, first = _sorted_set(arrays[0])
    shared = first & isin(x, arrays[1])
    common = _where_true("intersect1d", x, shared, size, fill_value)
    if not return_indices:
        return common
    is_found = pnp.arange(len(common)) < pnp.count_nonzero(shared)

    def places(array: Array) -> Array:
        order = pnp.argsort(array)
        found = order.at[pnp.searchsorted(array[order], common)].get(mode="fill", fill_value=0)
        return pnp.where(is_found, found, len(array))

    return common, *map(places, arrays)
