"""NumPy's statistics for tracers, where its parameters, dtypes or errors differ from JAX's."""

import math
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, as_shape, optional_ints, refuse
from pullback.core.array import Array
from pullback.core.types import is_inexact
from pullback.numpy._histograms import Bins, Span
from pullback.numpy._quantiles import CHOOSING, aligned_weights, order_statistics
from pullback.numpy._validity import checked, spoiled


def _double(x: ArrayLike) -> Array:
    array = as_array(x, "a NumPy function")
    return array.astype(dtypes.promote(array.dtype, dtypes.default("f")))


def _average(
    a: ArrayLike,
    axis: Ints | None = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Array | tuple[Array, Array]:
    x = as_array(a, "np.average")
    if weights is not None:
        w = as_array(weights, "np.average")
        aligned_weights(w, x, axis, "np.average")
        axes = optional_ints(axis) if w.shape == x.shape else None
        # With traced weights, `pnp.average` gives NaN by itself.
        error = ZeroDivisionError("np.average: the weights sum to zero.")
        checked(lambda w: np.sum(w, axes) != 0, w, error=error)
    return pnp.average(x if is_inexact(x.dtype) else _double(x), axis, weights, returned, keepdims)


def _bincount(x: ArrayLike, /, weights: ArrayLike | None = None, minlength: int = 0) -> Array:
    error = ValueError("np.bincount: the integers must not be negative.")
    checked(lambda x: x >= 0, as_array(x, "np.bincount"), error=error)
    return pnp.bincount(x, None if weights is None else _double(weights), minlength)


def _histogram(
    a: ArrayLike,
    bins: Bins = 10,
    range: Span = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array]:
    if weights is None:
        return pnp.histogram(a, bins, range, density=density)
    w = as_array(weights, "np.histogram")
    counts, edges = pnp.histogram(a, bins, range, _double(w) if density else w, density)
    return counts if density else counts.astype(w.dtype), edges


def _histogram2d(
    x: ArrayLike,
    y: ArrayLike,
    bins: ArrayLike = 10,
    range: Sequence[Span] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, Array, Array]:
    points = pnp.stack([x, y]) if range is None else _double(pnp.stack([x, y]))
    amounts = None if weights is None else _double(weights)
    return pnp.histogram2d(points[0], points[1], bins, range, amounts, density)


def _histogramdd(
    sample: ArrayLike,
    bins: ArrayLike = 10,
    range: Sequence[Span] | None = None,
    density: bool | None = None,
    weights: ArrayLike | None = None,
) -> tuple[Array, list[Array]]:
    # A list holds coordinates, where an array holds points.
    points = pnp.transpose(sample) if isinstance(sample, list | tuple) else sample
    amounts = None if weights is None else _double(weights)
    return pnp.histogramdd(
        points if range is None else _double(points), bins, range, amounts, density
    )


def _quantile(
    name: str,
    /,
    a: ArrayLike,
    q: ArrayLike,
    axis: Ints | None = None,
    out: None = None,
    overwrite_input: bool = False,
    method: str = "linear",
    keepdims: bool = False,
    *,
    weights: ArrayLike | None = None,
) -> Array:
    refuse(f"np.{name}", out=out)
    x = as_array(a, name)
    if method not in CHOOSING:
        x = x.astype(dtypes.quotient(dtypes.result_dtype([x, as_array(q, name)])))
    return order_statistics(name, x, q, axis, method, keepdims, weights)


def _nan_position(
    name: str, /, a: ArrayLike, axis: int | None = None, out: None = None, *, keepdims: bool = False
) -> Array:
    x = as_array(a, name)
    valid = checked(
        lambda x: np.any(x == x, axis, keepdims=keepdims),
        x,
        error=ValueError(f"np.{name}: there is nothing but NaN to compare."),
    )
    return spoiled(getattr(pnp, name)(x, axis, out, keepdims), valid)


def _unravel_index(indices: ArrayLike, shape: Ints, order: str = "C") -> tuple[Array, ...]:
    lengths = as_shape(shape, "np.unravel_index")
    valid = checked(
        lambda i: (i >= 0) & (i.astype(int) < math.prod(lengths)),
        as_array(indices, "np.unravel_index"),
        error=ValueError(f"np.unravel_index: an index is out of range for shape {shape}."),
    )
    return tuple(spoiled(i, valid) for i in pnp.unravel_index(indices, lengths, order))


def _polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Array | tuple[Array, ...]:
    points = as_array(x, "np.polyfit")
    if rcond is None:
        rcond = points.size * float(pnp.finfo(dtypes.quotient(points.dtype)).eps)
    fit = pnp.polyfit(_double(points), _double(y), deg, rcond, full, w, cov)
    return (*fit[:2], fit[2].astype(np.int32), *fit[3:]) if full else fit


AS_NUMPY_MEANS: dict[object, Callable[..., object]] = {
    np.average: _average,
    np.bincount: _bincount,
    np.histogram: _histogram,
    np.histogram2d: _histogram2d,
    np.histogramdd: _histogramdd,
    np.polyfit: _polyfit,
    np.unravel_index: _unravel_index,
    **{f: partial(_nan_position, f.__name__) for f in (np.nanargmax, np.nanargmin)},
    **{
        f: partial(_quantile, f.__name__)
        for f in (np.quantile, np.percentile, np.nanquantile, np.nanpercentile)
    },
}
