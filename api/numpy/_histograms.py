"""Counting into bins. The counts are differentiable in their weights."""

import operator
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, describe, promoted
from pullback._frontend.boundary import composite
from pullback._frontend.known_values import deciding_value
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import INDEX, DType, Shape, accumulation_dtype, is_inexact
from pullback.numpy._reductions import widened
from pullback.numpy._validity import checked, spoiled
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.pinning import pinned
from pullback.primitives.indexing.gather import scatter_add

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]

Span: TypeAlias = Sequence[ArrayLike] | Array | None
# A number of equal bins, their edges, or the name of one of NumPy's rules for the number.
Bins: TypeAlias = ArrayLike | str


def _amounts(weights: ArrayLike | None, shape: Shape, name: str) -> Array:
    """What each entry adds to its bin, in the dtype of a sum."""
    amounts = pnp.ones(shape, int) if weights is None else as_array(weights, name)
    if amounts.shape != shape:
        raise ShapeError(f"{name}: the weights {amounts.type} must have the shape {shape}.")
    return cast(amounts, dtypes.accumulator(amounts.dtype))


def _totals(shape: Shape, index: Sequence[Array], amounts: Array, in_range: bool) -> Array:
    """The sum in each bin, in at least single precision. An index out of range is dropped."""
    blank = pnp.zeros(shape, accumulation_dtype(amounts.dtype))
    positions = [cast(i, INDEX) for i in index]
    return scatter_add(blank, cast(amounts, blank.dtype), *positions, in_range=in_range)


@composite
def bincount(
    x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0, *, length: int | None = None
) -> Array:
    """How often each integer occurs, or the sum of its weights. Under `jit`, pass `length`.

    As in JAX, a negative integer counts as zero.
    """
    labels = as_array(x, "bincount")
    if labels.ndim != 1 or (labels.size and is_inexact(labels.dtype)):
        raise TypeError(f"bincount: takes a vector of integers, but got {labels.type}.")
    if minlength < 0:
        raise ValueError(f"bincount: minlength must not be negative, but is {minlength}.")
    amounts, in_range = _amounts(weights, labels.shape, "bincount"), length is None
    if length is None:
        largest = deciding_value(labels, "bincount", "Pass length.").max(initial=0)
        length = max(minlength, int(largest) + 1 if labels.size else 0)
    index = pnp.maximum(labels.astype(int), 0)
    return cast(_totals((length,), [index], amounts, in_range), amounts.dtype)


class _Axis(NamedTuple):
    """The bins along one coordinate."""

    edges: Array
    valid: Array | None
    # Whether they were made to span the data.
    holds_all: bool

    def bin_of(self, x: Array) -> Array:
        if self.holds_all:
            # No comparison with the ends: XLA may round the extreme entries anew, and lose them.
            return pnp.searchsorted(self.edges[1:-1], x, "right")
        # The last bin includes its right edge.
        x = pinned(x)
        return pnp.searchsorted(self.edges, x, "right") - 1 - (x == self.edges[-1])


def _equal_bins(low: Array, high: Array, count: int, dtype: DType) -> Array:
    """`linspace`, rounded alike on both backends, since data often lies exactly on an edge."""
    low, high = map(widened, promoted([low, high]))
    margin = cast(low == high, low.dtype) / 2
    low, high = low - margin, high + margin
    # XLA would multiply by the reciprocal of a constant, and without `abs` fuse product and sum.
    step = (high - low) / pnp.where(low < high, count, 1).astype(low.dtype)
    offsets = abs(pnp.arange(count, dtype=low.dtype) * step)
    return cast(pnp.append(low + offsets, high), dtype)


def _bin_count(x: Array, bins: Bins, span: Span, name: str) -> int:
    if isinstance(bins, str):
        value = deciding_value(x, name, "Pass the number of bins.")
        ends = None if span is None else tuple(deciding_value(pnp.array(span), name, ""))
        return len(np.histogram_bin_edges(value, bins, ends)) - 1
    count = operator.index(bins if isinstance(bins, int) else as_array(bins, name))
    if count < 1:
        raise ValueError(f"{name}: needs at least one bin, but bins is {count}.")
    return count


def _axis(x: Array, bins: Bins, span: Span, name: str) -> _Axis:
    if x.dtype.kind == "c":
        raise TypeError(f"{name}: complex numbers have no order. Take abs or real first.")
    if not isinstance(bins, str) and (edges := as_array(bins, name)).ndim:
        if edges.ndim != 1 or not edges.size:
            raise ShapeError(f"{name}: bins must be a number or a vector, not {edges.type}.")
        error = ValueError(f"{name}: the edges of the bins must rise.")
        return _Axis(edges, checked(lambda e: ~np.any(e[1:] < e[:-1]), edges, error=error), False)
    count = _bin_count(x, bins, span, name)
    if holds_all := span is None and x.size > 0:
        error = ValueError(f"{name}: the data holds NaN or infinity, so pass a finite `range`.")
        valid = checked(lambda x: np.all(np.isfinite(x)), x, error=error)
        low, high = x.min(), x.max()
    else:
        ends = [as_array(end, name) for end in ((0, 1) if span is None else span)]
        if [end.shape for end in ends] != [(), ()]:
            raise ShapeError(f"{name}: a range is two numbers, but got {describe(ends)}.")
        error = ValueError(f"{name}: a range must be finite, with its lower end first.")
        for end in ends:
            # One end may be known while the other is traced.
            checked(np.isfinite, end, error=error)
        valid = checked(lambda a, b: np.isfinite(a) & np.isfinite(b) & (a <= b), *ends, error=error)
        low, high = ends
    dtype = dtypes.quotient(dtypes.result_dtype([x, low, high]))
    return _Axis(spoiled(_equal_bins(low, high, count, dtype), valid), valid, holds_all)


def _counts(
    columns: Sequence[Array], axes: Sequence[_Axis], amounts: Array, density: bool | None
) -> Array:
    shape = tuple(axis.edges.size - 1 for axis in axes)
    index = [axis.bin_of(x) for axis, x in zip(axes, columns)]
    counts, dtype = _totals(shape, index, amounts, all(a.holds_all for a in axes)), amounts.dtype
    if density:
        widths = [pnp.diff(widened(axis.edges)) for axis in axes]
        counts = counts / counts.sum() / reduce(pnp.multiply, pnp.ix_(*widths))
        dtype = dtypes.quotient(dtypes.result_dtype([amounts, *(a.edges for a in axes)]))
    return spoiled(cast(counts, dtype), *(axis.valid for axis in axes))


@composite
def histogram_bin_edges(
    a: ArrayLike, bins: Bins = 10, range: Span = None, weights: ArrayLike | None = None
) -> Array:
    """The edges that `histogram` uses: `bins` itself, or so many equal bins over `range`."""
    axis = _axis(as_array(a, "histogram_bin_edges"), bins, range, "histogram_bin_edges")
    return spoiled(axis.edges, axis.valid)


@composite
def histogram(
    a: ArrayLike,
    bins: Bins = 10,
    range: Span = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[Array, Array]:
    """How many entries fall in each bin, and the bins' edges."""
    x = as_array(a, "histogram")
    axis, amounts = _axis(x, bins, range, "histogram"), _amounts(weights, x.shape, "histogram")
    return _counts([x], [axis], amounts, density), axis.edges._kept()


def _items(bins: ArrayLike) -> list[Bins]:
    """The entries of a sequence, and none for a number."""
    return list(bins) if isinstance(bins, Iterable) and getattr(bins, "ndim", None) != 0 else []


def _grid(
    name: str,
    columns: Sequence[Array],
    bins: Sequence[Bins],
    spans: Sequence[Span] | None,
    weights: ArrayLike | None,
    density: bool | None,
) -> tuple[Array, list[Array]]:
    spans = [None] * len(columns) if spans is None else spans
    if not len(columns) == len(bins) == len(spans):
        raise ShapeError(f"{name}: bins and range need an entry for each of {len(columns)} axes.")
    axes = [_axis(*given, name) for given in zip(columns, bins, spans)]
    counts = _counts(columns, axes, _amounts(weights, columns[0].shape, name), density)
    if not is_inexact(counts.dtype):
        counts = spoiled(counts.astype(float), *(axis.valid for axis in axes))
    return counts, [axis.edges._kept() for axis in axes]


@composite
def histogramdd(
    sample: ArrayLike,
    bins: ArrayLike = 10,
    range: Sequence[Span] | None = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[Array, list[Array]]:
    """The counts of the rows of `sample` in a grid of bins, and its edges along each axis."""
    points = as_array(sample, "histogramdd")
    if points.ndim not in (1, 2):
        raise ShapeError(f"histogramdd: takes a row for each point, but got {points.type}.")
    columns = list(points.T) if points.ndim == 2 else [points]
    each = _items(bins) or [bins] * len(columns)
    return _grid("histogramdd", columns, each, range, weights, density)


@composite
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: ArrayLike = 10,
    range: Sequence[Span] | None = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[Array, Array, Array]:
    """`histogramdd` of two coordinates."""
    columns = [as_array(column, "histogram2d") for column in (x, y)]
    if columns[0].ndim != 1 or columns[0].shape != columns[1].shape:
        raise ShapeError(f"histogram2d: takes two vectors of one length, not {describe(columns)}.")
    each = _items(bins)
    each = each if len(each) == 2 else [bins] * 2
    counts, edges = _grid("histogram2d", columns, each, range, weights, density)
    return counts, edges[0], edges[1]
