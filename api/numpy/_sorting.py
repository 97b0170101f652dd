"""Sorting and searching. NaNs sort last, and complex numbers by real and then imaginary part."""

import operator
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, describe, promoted
from pullback._frontend.axes import Ints, as_ints, one_axis, refuse
from pullback._frontend.boundary import public
from pullback._frontend.known_values import known_value
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import DType
from pullback.numpy._elementwise import where
from pullback.numpy._reductions import along_or_flat
from pullback.numpy._selecting import flat_or_along, take
from pullback.numpy._shapes import flip
from pullback.numpy._validity import checked, spoiled
from pullback.primitives.elementwise.arithmetic import sub
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.indexing import ordering, sorting
from pullback.primitives.indexing.gather import gather_along

__all__ = [
    "argpartition", "argsort", "digitize", "lexsort", "partition", "searchsorted", "sort",
    "sort_complex",
]  # fmt: skip

_KINDS = (None, "quicksort", "mergesort", "heapsort", "stable")
_METHODS = ("scan", "scan_unrolled", "sort", "compare_all")


def _sorting_axis(
    name: str, axis: SupportsIndex | None, kind: str | None, order: None
) -> int | None:
    refuse(name, order=order)
    if kind not in _KINDS:
        raise ValueError(f"{name}: kind must be one of {_KINDS}, not {kind!r}.")
    return None if axis is None else operator.index(axis)


@operation
def _sort(x: Array, /, *, axis: int | None, descending: bool) -> Array:
    x, axis = flat_or_along(x, axis, "sort")
    ascending = sorting.sort(x, axis=axis)
    return flip(ascending, axis) if descending else ascending


@public
def sort(
    a: ArrayLike,
    axis: SupportsIndex | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = True,
    descending: bool = False,
) -> Array:
    """The entries in order along `axis`, or flattened if it is None. Every `kind` is stable.

    >>> pb.grad(lambda x: pnp.sort(x)[0])(pnp.array([3.0, 1.0, 2.0]))
    Array([0., 1., 0.])
    """
    return _sort(a, axis=_sorting_axis("sort", axis, kind, order), descending=bool(descending))


@operation
def _argsort(x: Array, /, *, axis: int | None, descending: bool, dtype: DType) -> Array:
    x, axis = along_or_flat(x, axis, "argsort")
    if not descending:
        return cast(ordering.argsort(x, axis=axis), dtype)
    # Reversing before and after keeps ties in their order.
    backwards = sub(x.shape[axis] - 1, ordering.argsort(flip(x, axis), axis=axis))
    return flip(cast(backwards, dtype), axis)


@public
def argsort(
    a: ArrayLike,
    axis: SupportsIndex | None = -1,
    kind: str | None = None,
    order: None = None,
    *,
    stable: bool | None = True,
    descending: bool = False,
    dtype: DTypeLike | None = None,
) -> Array:
    """The indices that sort the entries along `axis`. Ties keep their order, even `descending`."""
    return _argsort(
        a,
        axis=_sorting_axis("argsort", axis, kind, order),
        descending=bool(descending),
        dtype=dtypes.resolve(int if dtype is None else dtype, "argsort"),
    )


@public
def sort_complex(a: ArrayLike) -> Array:
    """The entries sorted along the last axis, as complex numbers."""
    x = sort(a)
    narrow = x.dtype.char in "bhBHF"
    return x.astype(np.complex64 if narrow else np.complex128)


@public
def lexsort(keys: Sequence[ArrayLike] | Array, axis: SupportsIndex = -1) -> Array:
    """The indices that sort by several keys, of which the last counts most.

    >>> pnp.lexsort([pnp.array([2, 1, 0]), pnp.array([5, 5, 9])])
    Array([1, 0, 2])
    """
    arrays = [as_array(key, "lexsort") for key in keys]
    if len({x.shape for x in arrays}) != 1:
        raise ShapeError(f"lexsort: needs keys of one shape, but got {describe(arrays) or 'none'}.")
    if not arrays[0].ndim:
        return argsort(arrays[0])[0]
    position = one_axis(axis, arrays[0].ndim, "lexsort")
    order = ordering.argsort(arrays[0], axis=position)
    for key in arrays[1:]:
        refined = ordering.argsort(gather_along(key, order, position), axis=position)
        order = gather_along(order, refined, position)
    return cast(order, dtypes.default("i"))


def _partitioned(name: str, a: ArrayLike, kth: Ints, axis: SupportsIndex | None) -> Array:
    x, axis = flat_or_along(a, axis, name)
    length = x.shape[axis]
    if not all(-length <= k < length for k in as_ints(kth)):
        raise ValueError(f"{name}: kth={kth} is out of range for an axis of length {length}.")
    return sort(x, axis) if name == "partition" else argsort(x, axis)


@public
def partition(a: ArrayLike, kth: Ints, axis: SupportsIndex | None = -1) -> Array:
    """The entries with the `kth` where sorting would put it, and no larger one before it.

    Both sides are sorted too, which is the one order that every backend can give.
    """
    return _partitioned("partition", a, kth, axis)


@public
def argpartition(a: ArrayLike, kth: Ints, axis: SupportsIndex | None = -1) -> Array:
    """The indices that partition the entries along `axis`, as `partition` does."""
    return _partitioned("argpartition", a, kth, axis)


@operation
def _searchsorted(table: Array, queries: Array, /, *, name: str, side: str, dtype: DType) -> Array:
    if table.ndim != 1:
        raise ShapeError(f"{name}: can only search a vector, not {table.type}. Use vmap for many.")
    if side not in ("left", "right"):
        raise ValueError(f"{name}: side must be 'left' or 'right', not {side!r}.")
    if queries.dtype.kind in "iu" and table.dtype.kind in "iu":
        # A Python integer may lie outside the range of the table's dtype.
        queries = queries._with_weak_type(False)
    return cast(sorting.search(*promoted([table, queries]), side=side), dtype)


def _search(name: str, table: ArrayLike, queries: ArrayLike, side: str, method: str) -> Array:
    if method not in _METHODS:
        raise ValueError(f"{name}: method must be one of {_METHODS}, not {method!r}.")
    return _searchsorted(table, queries, name=name, side=side, dtype=dtypes.default("i"))


@public
def searchsorted(
    a: ArrayLike,
    v: ArrayLike,
    side: str = "left",
    sorter: ArrayLike | None = None,
    *,
    method: str = "scan",
) -> Array:
    """Where each of `v` would go in the sorted vector `a`: on the given `side` of its equals.

    `sorter` holds indices that sort `a`. `method` is a hint, which never changes the result.

    >>> pnp.searchsorted(pnp.array([1, 2, 2, 3]), 2, side="right")
    Array(3)
    """
    return _search(
        "searchsorted", a if sorter is None else take(a, sorter, mode="raise"), v, side, method
    )


@public
def digitize(
    x: ArrayLike, bins: ArrayLike, right: bool = False, *, method: str | None = None
) -> Array:
    """The bin of each value, given rising or falling edges. `right` closes each bin's upper end."""
    edges, side = as_array(bins, "digitize"), "left" if right else "right"

    def count(edges: Array) -> Array:
        return _search("digitize", edges, x, side, method or "scan")

    if edges.ndim != 1 or edges.size < 2:
        return count(edges)
    valid = checked(
        lambda e: ~(np.any(e[1:] < e[:-1]) & np.any(e[1:] > e[:-1])),
        edges,
        error=ValueError("digitize: the bins must either rise or fall throughout."),
    )
    value = known_value(edges)
    if value is None:
        falling = len(edges) - count(edges[::-1])
        return spoiled(where(edges[0] > edges[-1], falling, count(edges)), valid)
    return len(edges) - count(edges[::-1]) if value[0] > value[-1] else count(edges)
