"""Distinct values, and sets of them. Their number depends on values: under `jit`, pass `size`."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import pullback.numpy as pnp
from pullback._arrays import ArrayLike, as_array, promoted
from pullback._axes import one_axis
from pullback._plain import are_plain, composite, from_numpy, like_numpy
from pullback.core.array import Array
from pullback.core.flags import pick
from pullback.interpreters.evaluate import concrete
from pullback.numpy._selecting import read_or_fill, true_positions
from pullback.primitives.casts import stop_gradient
from pullback.primitives.gather import for_entries

__all__ = [
    "intersect1d",
    "isin",
    "setdiff1d",
    "setxor1d",
    "union1d",
    "unique",
    "unique_all",
    "unique_counts",
    "unique_inverse",
    "unique_values",
]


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


def _distinct(
    name: str,
    a: ArrayLike,
    axis: int | None,
    equal_nan: bool,
    size: int | None,
    fill_value: ArrayLike | None,
) -> UniqueAllResult:
    """Each value is its first occurrence, which is where its gradient goes."""
    given = as_array(a, name)
    position = 0 if axis is None else one_axis(axis, given.ndim, name)
    x = given.ravel() if axis is None else pnp.moveaxis(given, position, 0)
    length = len(x)
    keys = stop_gradient(x.reshape(length, math.prod(x.shape[1:])))
    order = pnp.lexsort(keys.T[::-1]) if keys.size else pnp.arange(length)
    later, earlier = keys[order[1:]], keys[order[:-1]]
    differs = (later != earlier) & ~(pnp.isnan(later) & pnp.isnan(earlier) & equal_nan)
    is_first = pnp.concatenate([pnp.ones(min(length, 1), bool), differs.any(1)])
    starts = true_positions(is_first, size if size is None else size + 1, name)
    starts = pnp.append(starts, length) if size is None else starts
    counts, indices = pnp.diff(starts), order.at[starts[:-1]].get(mode="fill", fill_value=length)
    spare = indices == length
    indices = pnp.where(spare, order[0] if length else 0, indices)
    values = x.at[indices].get(mode="fill", fill_value=0)
    if fill_value is not None:
        values = pnp.where(for_entries(spare, values), pnp.astype(fill_value, x.dtype), values)
    inverse = pnp.zeros_like(order).at[order].set(pnp.cumsum(is_first) - 1)
    inverse = inverse.reshape(given.shape) if axis is None else inverse
    return UniqueAllResult(pnp.moveaxis(values, 0, position), indices, inverse, counts)


@like_numpy(np.unique)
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
    found = _distinct("unique", ar, axis, equal_nan, size, fill_value)
    wanted = pick(found, (True, return_index, return_inverse, return_counts))
    return tuple(wanted) if wanted[1:] else found.values


@composite
def unique_all(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueAllResult:
    """The distinct entries, their first places, each entry's place among them, and their counts."""
    if size is None and are_plain(given := as_array(x, "unique_all")):
        return UniqueAllResult(*map(from_numpy, np.unique_all(concrete(given).value)))
    return _distinct("unique_all", x, None, False, size, fill_value)


@composite
def unique_counts(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueCountsResult:
    """The distinct entries, and how often each occurs."""
    padding = {} if size is None else {"size": size, "fill_value": fill_value}
    return UniqueCountsResult(*_unique(x, return_counts=True, equal_nan=False, **padding))


@composite
def unique_inverse(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> UniqueInverseResult:
    """The distinct entries, and each entry's place among them."""
    found = unique_all(x, size=size, fill_value=fill_value)
    return UniqueInverseResult(found.values, found.inverse_indices)


@composite
def unique_values(
    x: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> Array:
    """The distinct entries. Every NaN is distinct."""
    return unique_counts(x, size=size, fill_value=fill_value).values


_unique: Callable[..., tuple[Array, ...] | Array] = unique


@like_numpy(np.isin)
def isin(
    element: ArrayLike, test_elements: ArrayLike, assume_unique: bool = False, invert: bool = False
) -> Array:
    """Whether each entry of `element` occurs in `test_elements`."""
    x, table = promoted([as_array(element, "isin"), pnp.ravel(test_elements)])
    table = pnp.sort(table)
    found = (
        table.at[pnp.searchsorted(table, x)].get(mode="clip") == x
        if table.size
        else pnp.zeros(x.shape, bool)
    )
    return found ^ bool(invert)


def _where_true(
    name: str, x: Array, flags: Array, size: int | None, fill_value: ArrayLike | None
) -> Array:
    positions = true_positions(flags, size, name)
    if fill_value is None and size and x.size:
        fill_value = x.at[positions[0]].get(mode="fill", fill_value=0)
    return read_or_fill(x, positions, 0, 0 if fill_value is None else fill_value, name)


def _sorted_set(a: ArrayLike) -> tuple[Array, Array]:
    """The entries in order, and which are not repeats."""
    x = pnp.sort(a, None)
    return x, pnp.concatenate([pnp.ones(min(x.size, 1), bool), x[1:] != x[:-1]])


@like_numpy(np.union1d)
def union1d(
    ar1: ArrayLike, ar2: ArrayLike, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> Array:
    """The distinct entries of either array, in order."""
    return _distinct("union1d", pnp.append(ar1, ar2), None, True, size, fill_value).values


@like_numpy(np.setdiff1d)
def setdiff1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array:
    """The distinct entries of the first array that are not in the second."""
    x, first = (pnp.ravel(ar1), True) if assume_unique else _sorted_set(ar1)
    return _where_true("setdiff1d", x, ~isin(x, ar2) & first, size, fill_value)


@like_numpy(np.setxor1d)
def setxor1d(
    ar1: ArrayLike,
    ar2: ArrayLike,
    assume_unique: bool = False,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array:
    """The distinct entries that are in just one of the arrays, in order."""
    x, first = _sorted_set(pnp.append(ar1, ar2))
    return _where_true("setxor1d", x, first & ~(isin(x, ar1) & isin(x, ar2)), size, fill_value)


@like_numpy(np.intersect1d)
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
    common = _where_true("intersect1d", x, first & isin(x, arrays[1]), size, fill_value)
    if not return_indices:
        return common
    orders = [pnp.argsort(array) for array in arrays]
    places = [
        order.at[pnp.searchsorted(array[order], common)].get(mode="clip")
        for array, order in zip(arrays, orders)
    ]
    return common, *places
