"""Spread, averages and correlation."""

import math
from functools import reduce
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, describe
from pullback._frontend.axes import Ints, optional_ints, reduction_axes, refuse
from pullback._frontend.boundary import composite, documented
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import Axes, DType, accumulation_dtype, is_inexact, real_dtype
from pullback.numpy._quantiles import aligned_weights, median, percentile, quantile
from pullback.numpy._reductions import where_mask
from pullback.numpy._validity import checked, spoiled
from pullback.primitives.elementwise.casts import cast, stop_gradient
from pullback.primitives.elementwise.logic import keep
from pullback.primitives.reductions.norms import euclidean_norm
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import kept_shape

__all__ = ["average", "corrcoef", "cov", "median", "percentile", "ptp", "quantile", "std", "var"]


@operation
def _spread(
    x: Array,
    ddof: Array,
    /,
    *extras: Array,
    name: str,
    axes: Axes | None,
    keepdims: bool,
    dtype: DType | None,
    has_mean: bool,
) -> Array:
    """`extras` are the mean if it is given, and then the mask if there is one."""
    axes = reduction_axes(axes, x.ndim, name)
    result_dtype = dtype or real_dtype(dtypes.quotient(x.dtype))
    if not is_inexact(result_dtype):
        raise TypeError(f"{name}: dtype must be a float, not {result_dtype}.")
    x = cast(
        x,
        accumulation_dtype(
            dtypes.promote(dtypes.quotient(x.dtype), result_dtype)
            if x.dtype.kind == "c"
            else result_dtype
        ),
    )
    mask = where_mask(extras[-1], x, name) if extras[has_mean:] else None
    if has_mean:
        deviations = x - extras[0]
    else:
        deviations = x - pnp.mean(x, axes, keepdims=True, where=mask)
        if name == "std":
            # The mean's rounding would give equal entries a spread, and a direction for its
            # gradient.
            deviations -= stop_gradient(pnp.mean(deviations, axes, keepdims=True, where=mask))
    count = (
        math.prod(x.shape[axis] for axis in axes) if mask is None else pnp.count_nonzero(mask, axes)
    )
    deviations = deviations if mask is None else keep(mask, deviations)
    freedom = cast(stop_gradient(pnp.asarray(count - ddof)), real_dtype(x.dtype))
    freedom = pnp.where(freedom > 0, freedom, math.nan)
    if name == "std":
        result = euclidean_norm(deviations, axes) / pnp.sqrt(freedom)
    else:
        squares = deviations.real**2 + deviations.imag**2 if x.dtype.kind == "c" else deviations**2
        result = pnp.sum(squares, axes) / freedom
    return reshaped(
        cast(result, result_dtype), kept_shape(x.shape, axes) if keepdims else result.shape
    )


class Spread(Protocol):
    def __call__(
        self,
        a: ArrayLike,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        ddof: ArrayLike = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike | None = None,
        mean: ArrayLike | None = None,
        correction: ArrayLike | None = None,
    ) -> Array: ...


def spread(name: str, summary: str) -> Spread:
    """The function `var` or `std`, or with "nan" before its name the one that skips NaN."""

    def compute(
        a: ArrayLike,
        axis: Ints | None = None,
        dtype: DTypeLike | None = None,
        out: None = None,
        ddof: ArrayLike = 0,
        keepdims: bool = False,
        *,
        where: ArrayLike | None = None,
        mean: ArrayLike | None = None,
        correction: ArrayLike | None = None,
    ) -> Array:
        refuse(name, out=out)
        if correction is not None and not (isinstance(ddof, int) and ddof == 0):
            raise ValueError(f"{name}: ddof and correction mean the same, so give only one.")
        if name.startswith("nan"):
            where = ~pnp.isnan(a) if where is None else ~pnp.isnan(a) & where
        return _spread(
            a,
            ddof if correction is None else correction,
            *(extra for extra in (mean, where) if extra is not None),
            name=name.removeprefix("nan"),
            axes=optional_ints(axis),
            keepdims=bool(keepdims),
            dtype=None if dtype is None else dtypes.resolve(dtype, name),
            has_mean=mean is not None,
        )

    return documented(
        composite(compute),
        name,
        summary,
    )


var = spread("var", "The mean squared deviation, with `ddof` taken from the number of entries.")
std = spread("std", "The square root of `var`. Where it is zero, so is its gradient.")


@composite
def ptp(a: ArrayLike, axis: Ints | None = None, out: None = None, keepdims: bool = False) -> Array:
    """The maximum less the minimum."""
    return pnp.max(a, axis, out, keepdims) - pnp.min(a, axis, out, keepdims)


@operation
def _weighted_mean(x: Array, w: Array, /, *, axes: Axes | None, keepdims: bool) -> Array:
    dtype = dtypes.quotient(dtypes.result_dtype([x, w]))
    x, w = (cast(array, accumulation_dtype(dtype)) for array in (x, w))
    total = pnp.sum(w, axes, keepdims=keepdims)
    return cast(spoiled(pnp.sum(x * w, axes, keepdims=keepdims) / total, total != 0), dtype)


@composite
def average(
    a: ArrayLike,
    axis: Ints | None = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    keepdims: bool = False,
) -> Array | tuple[Array, Array]:
    """The weighted mean; if `returned`, with the sum of the weights. If that is zero, it is NaN."""
    x = as_array(a, "average")
    if weights is None:
        result = pnp.mean(x, axis, keepdims=keepdims)
        count = math.prod(
            x.shape[n] for n in reduction_axes(optional_ints(axis), x.ndim, "average")
        )
        return (result, pnp.full_like(result, count)) if returned else result
    w = aligned_weights(as_array(weights, "average"), x, axis, "average")
    result = _weighted_mean(x, w, axes=optional_ints(axis), keepdims=bool(keepdims))
    if not returned:
        return result
    total = pnp.sum(w, axis, result.dtype, keepdims=keepdims)
    return result, pnp.broadcast_to(total, result.shape)


def _observation_weights(given: ArrayLike | None, name: str, x: Array) -> Array:
    """The `fweights` or `aweights` of `cov`, for the columns of `x`."""
    if given is None:
        return pnp.ones(x.shape[1], x.real.dtype)
    w = as_array(given, "cov")
    if w.shape != x.shape[1:]:
        raise ShapeError(f"cov: {name} needs one entry for each of {x.shape[1]} observations.")
    are_counts = name == "fweights"
    valid = checked(
        lambda w: ~np.any((w < 0) | (are_counts and is_inexact(w.dtype) and w != np.floor(w))),
        w,
        error=ValueError(
            f"cov: {name} must be {'integers' if are_counts else 'numbers'} from 0 up."
        ),
    )
    return spoiled(cast(w, x.real.dtype), valid)


def _variables(
    name: str, m: ArrayLike, y: ArrayLike | None, rowvar: bool, dtype: DTypeLike | None
) -> tuple[Array, DType]:
    """A row for each variable, in at least single precision, and the dtype of the result."""
    given = [as_array(x, name) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in given):
        raise ShapeError(f"{name}: takes vectors or matrices, but got {describe(given)}.")
    rows = [pnp.atleast_2d(x if rowvar else x.T) for x in given]
    if dtype is None:
        dtype = reduce(dtypes.promote, [x.dtype for x in rows], dtypes.default("f"))
    resolved = dtypes.resolve(dtype, name)
    if not is_inexact(resolved):
        raise TypeError(f"{name}: dtype must be a float, not {resolved}.")
    rows = [cast(x, accumulation_dtype(resolved)) for x in rows]
    return pnp.concatenate(rows) if rows[1:] else rows[0], resolved


@composite
def cov(
    m: ArrayLike,
    y: ArrayLike | None = None,
    rowvar: bool = True,
    bias: bool = False,
    ddof: int | None = None,
    fweights: ArrayLike | None = None,
    aweights: ArrayLike | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """The covariance matrix of variables in rows, or unless `rowvar` in columns."""
    x, result_dtype = _variables("cov", m, y, rowvar, dtype)
    lost = int(not bias) if ddof is None else ddof
    if fweights is None and aweights is None:
        weighted = centred = x - pnp.mean(x, 1, keepdims=True)
        freedom: ArrayLike = x.shape[1] - lost
    else:
        trust = _observation_weights(aweights, "aweights", x)
        weights = _observation_weights(fweights, "fweights", x) * trust
        centred = x - pnp.sum(x * weights, 1, keepdims=True) / weights.sum()
        weighted = centred * weights
        freedom = weights.sum() - lost * (weights * trust).sum() / weights.sum()
    return cast(pnp.squeeze(centred @ weighted.T.conj() / pnp.maximum(freedom, 0)), result_dtype)


@composite
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, dtype: DTypeLike | None = None
) -> Array:
    """Pearson's correlation between each pair of variables, laid out as in `cov`."""
    rows, result_dtype = _variables("corrcoef", x, y, rowvar, dtype)
    c = cov(rows, dtype=rows.dtype)
    if not c.ndim:
        return cast(c / c, result_dtype)
    scale = pnp.sqrt(pnp.diagonal(c).real)
    c = c / scale[:, None] / scale
    if c.dtype.kind != "c":
        # Rounding may pass 1.
        c = c / pnp.maximum(abs(stop_gradient(c)), 1)
    return cast(c, result_dtype)
