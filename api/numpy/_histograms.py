"""Counting into bins. The counts are differentiable in their weights."""

import operator
from collections.abc import Iterable, Sequence, Sized
from functools import reduce
from typing import TypeAlias

import numpy as np

import pullback.numpy as pnp
from pullback import _dtypes
from pullback._arrays import ArrayLike, as_array
from pullback._plain import composite, deciding_value, like_numpy
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import is_inexact
from pullback.primitives.casts import cast

__all__ = ["bincount", "histogram", "histogram2d", "histogram_bin_edges", "histogramdd"]

Span: TypeAlias = Sequence[ArrayLike] | Array | None


@like_numpy(np.bincount)
def bincount(
    x: ArrayLike, weights: ArrayLike | None = None, minlength: int = 0, *, length: int | None = None
) -> Array:
    """How often each integer occurs, or the sum of its weights. Under `jit`, pass `length`."""
    labels = as_array(x, "bincount")
    if labels.ndim != 1 or (labels.size and is_inexact(labels.dtype)):
        raise TypeError(f"bincount: takes a vector of integers, but got {labels.type}.")
    labels = pnp.maximum(labels.astype(int), 0)
    if length is None:
        largest = deciding_value(labels, "bincount", "Pass length.").max(initial=-1)
        length = max(minlength, int(largest) + 1)
    amounts = pnp.ones_like(labels) if weights is None else as_array(weights, "bincount")
    if amounts.shape != labels.shape:
        raise ShapeError(
            f"bincount: the weights {amounts.type} must have the shape of {labels.type}."
        )
    return pnp.zeros(length, amounts.dtype).at[labels].add(amounts, mode="drop")


@composite
def histogram_bin_edges(
    a: ArrayLike, bins: ArrayLike = 10, range: Span = None, weights: ArrayLike | None = None
) -> Array:
    """The edges that `histogram` uses: `bins` itself, or so many equal bins over `range`."""
    x, edges = as_array(a, "histogram"), as_array(bins, "histogram: bins")
    dtype = _dtypes.quotient(x.dtype)
    if edges.ndim:
        return edges
    ends = range if range is not None else (x.min(), x.max()) if x.size else (0, 1)
    low, high = (pnp.astype(end, dtype) for end in ends)
    margin = cast(low == high, dtype) / 2
    count = operator.index(bins if isinstance(bins, int) else edges)
    return pnp.linspace(low - margin, high + margin, count + 1)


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
    columns = list(points.T) if points.ndim == 2 else [points]
    each = (
        list(bins)
        if isinstance(bins, Iterable) and getattr(bins, "ndim", None) != 0
        else [bins] * len(columns)
    )
    if len(each) != len(columns):
        raise ShapeError(f"histogramdd: bins must have an entry for each column of {points.type}.")
    edges = list(map(histogram_bin_edges, columns, each, range or [None] * len(columns)))
    # The last bin includes its right edge.
    index = [pnp.searchsorted(e, x, "right") - 1 - (x == e[-1]) for e, x in zip(edges, columns)]
    amounts = pnp.ones(len(points)) if weights is None else as_array(weights, "histogramdd")
    blank = pnp.zeros([e.size - 1 for e in edges], amounts.dtype)
    counts = blank.at[tuple(index)].add(amounts, mode="drop", wrap_negative_indices=False)
    if density:
        counts = counts / counts.sum() / reduce(pnp.multiply, pnp.ix_(*map(pnp.diff, edges)))
    return counts, edges


@like_numpy(np.histogram)
def histogram(
    a: ArrayLike,
    bins: ArrayLike = 10,
    range: Span = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[Array, Array]:
    """How many entries fall in each bin, and the bins' edges."""
    x = pnp.ravel(a)
    amounts = pnp.ones(x.shape, int) if weights is None else pnp.ravel(weights)
    counts, (edges,) = histogramdd(x, [bins], [range], amounts, density)
    return counts, edges


@like_numpy(np.histogram2d)
def histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: ArrayLike = 10,
    range: Sequence[Span] | None = None,
    weights: ArrayLike | None = None,
    density: bool | None = None,
) -> tuple[Array, Array, Array]:
    """`histogramdd` of two coordinates."""
    is_pair = isinstance(bins, Sized) and getattr(bins, "ndim", None) != 0 and len(bins) == 2
    counts, edges = histogramdd(
        pnp.stack([x, y], -1), bins if is_pair else [bins] * 2, range, weights, density
    )
    return counts, edges[0], edges[1]
