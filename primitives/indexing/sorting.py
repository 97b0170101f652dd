"""Sorting along an axis, and searching what is sorted. NaNs come last; ties keep their order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Literal

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.flags import Flags
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Primitive, Tangent
from pullback.core.quiet import quiet
from pullback.core.types import BOOL, INDEX, ArrayType, Value
from pullback.primitives.composed import composed
from pullback.primitives.elementwise.arithmetic import sub
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import imag, real
from pullback.primitives.elementwise.kinks import minimum
from pullback.primitives.elementwise.logic import (
    bit_and,
    bit_not,
    bit_or,
    equal,
    is_nan,
    less,
    select,
)
from pullback.primitives.indexing.gather import gather, gather_along
from pullback.primitives.indexing.ordering import argsort, sortable
from pullback.primitives.rules import Primals, without_derivative
from pullback.primitives.structural.layout import iota
from pullback.primitives.structural.sums import batch_all

_MANY_QUERIES = 8192


def _sort_jvp(primals: Primals, tangents: Sequence[Array], axis: int) -> tuple[Array, Tangent]:
    order = argsort(primals[0], axis=axis)
    return gather_along(primals[0], order, axis), gather_along(tangents[0], order, axis)


sort: Primitive = Primitive(
    "sort",
    abstract=lambda x, axis: x,
    numpy=lambda x, axis: np.sort(sortable(x), axis).astype(x.dtype, copy=False),
    xla=lambda x, axis: lax.sort(x, axis, is_stable=False),
    jvp=_sort_jvp,
    batch=lambda size, xs, batched, axis: sort(xs[0], axis=axis + 1),
)


def _precedes(x: Array, y: Array) -> Array:
    if x.dtype.kind == "c":
        same_real = equal(real(x), real(y))
        return select(same_real, _precedes(imag(x), imag(y)), _precedes(real(x), real(y)))
    return bit_or(less(x, y), bit_and(is_nan(y), bit_not(is_nan(x))))


def _search_batch(size: int, operands: Primals, batched: Flags, side: str) -> Array:
    if not batched[0]:
        return search(*operands, side=side)
    # NumPy searches one table at a time, so bisect all the lanes' tables together.
    tables, queries = batch_all(size, operands, batched)
    length = tables.shape[1]
    lane = iota(shape=queries.shape, axis=0, dtype=INDEX)
    passed: Array = Filled(lane.type, 0)
    for bit in reversed(range(length.bit_length())):
        further = minimum(add(passed, 1 << bit), length)
        entry = gather(tables, lane, sub(further, 1))
        before = _precedes(entry, queries) if side == "left" else bit_not(_precedes(queries, entry))
        passed = select(before, further, passed)
    return passed


def _numpy_search(table: Value, queries: Value, side: Literal["left", "right"]) -> Value:
    """Many queries are quicker to look up than to bisect for.

    The table's span is cut into equal buckets, by a function that never falls. So all the queries
    in a bucket without a table entry have one answer, and only the others need a search.
    """
    table, queries = sortable(table), sortable(queries)
    count = min(64 * table.size, queries.size // 8)
    if queries.size < _MANY_QUERIES or table.dtype.kind not in "uif" or count <= 8 * table.size:
        return table.searchsorted(queries, side)
    low, span = float(table[0]), float(table[-1]) - float(table[0])
    if not (1e-300 < span < 1e300 and (table[:-1] <= table[1:]).all()):
        return table.searchsorted(queries, side)

    @quiet
    def buckets(x: Value) -> Value:
        place: Value = np.subtract(x, low, dtype=np.float64)
        place *= count / span
        place += 1.5
        # `fmin` sends NaN to the last bucket, which lies beyond the table.
        np.fmin(place, count + 2, out=place)
        return place.clip(0, out=place).astype(INDEX)

    held = np.bincount(buckets(table), minlength=count + 3)
    flat = queries.ravel()
    answers: Value = np.where(held, -1, held.cumsum()).take(buckets(flat))
    undecided = np.flatnonzero(answers < 0)
    answers[undecided] = table.searchsorted(flat[undecided], side)
    return answers.reshape(queries.shape)


def _xla_search(table: jax.Array, queries: jax.Array, side: str) -> jax.Array:
    method = "compare_all" if table.size <= 32 else "scan_unrolled"
    return jnp.searchsorted(table, queries, side, method=method).astype(INDEX)


# For each query, how many entries of a sorted 1-d table precede it, or on the "right" tie too.
search: Primitive = Primitive(
    "search",
    abstract=lambda table, queries, side: ArrayType(queries.shape, INDEX),
    numpy=_numpy_search,
    xla=_xla_search,
    jvp=without_derivative(lambda: search),
    batch=_search_batch,
)


def _contains(table: Array, queries: Array) -> Array:
    ordered = sort(table, axis=0)
    nearest = minimum(search(ordered, queries, side="left"), table.size - 1)
    return equal(gather(ordered, nearest), queries)


# Whether each query equals an entry of a 1-d table, which is in any order and not empty.
contains = composed(
    "contains",
    _contains,
    abstract=lambda table, queries: queries.with_dtype(BOOL),
    numpy=lambda table, queries: np.isin(sortable(queries), sortable(table)),
)
