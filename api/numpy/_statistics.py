"""Spread, averages, correlation and order statistics."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback import _dtypes
from pullback._arrays import ArrayLike, as_array, describe, promoted
from pullback._axes import Ints, distinct_axes, optional_ints, reduction_axes, refuse
from pullback._boundary import documented
from pullback._operation import operation
from pullback._plain import composite, known_value, like_numpy
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import Axes, DType, is_inexact, real_dtype
from pullback.numpy._reductions import where_mask, working_dtype
from pullback.primitives.casts import cast, stop_gradient
from pullback.primitives.layout import reshaped
from pullback.primitives.logic import keep
from pullback.primitives.norms import euclidean_norm
from pullback.primitives.sums import kept_shape, reduced_type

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
    result_dtype = dtype or real_dtype(_dtypes.quotient(x.dtype))
    if not is_inexact(result_dtype):
        raise TypeError(f"{name}: dtype must be a float, not {result_dtype}.")
    x = cast(
        x,
        working_dtype(
            _dtypes.promote(_dtypes.quotient(x.dtype), result_dtype)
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
    count = math.prod(x.shape[axis] for axis in axes) if mask is None else pnp.sum(mask, axes)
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
            dtype=None if dtype is None else _dtypes.resolve(dtype, name),
            has_mean=mean is not None,
        )

    return documented(
        like_numpy(getattr(np, name))(compute),
        name,
        summary,
    )


var = spread("var", "The mean squared deviation, with `ddof` taken from the number of entries.")
std = spread("std", "The square root of `var`. Where it is zero, so is its gradient.")


@composite
def ptp(a: ArrayLike, axis: Ints | None = None, out: None = None, keepdims: bool = False) -> Array:
    """The maximum less the minimum."""
    return pnp.max(a, axis, out, keepdims) - pnp.min(a, axis, out, keepdims)


@like_numpy(np.average)
def average(
    a: ArrayLike,
    axis: Ints | None = None,
    weights: ArrayLike | None = None,
    returned: bool = False,
    keepdims: bool = False,
) -> Array | tuple[Array, Array]:
    """The weighted mean; if `returned`, with the sum of the weights."""
    x = as_array(a, "average")
    w = (
        pnp.ones(x.shape, _dtypes.quotient(x.dtype))
        if weights is None
        else as_array(weights, "average")
    )
    if w.shape != x.shape:
        axes = distinct_axes(optional_ints(axis) or (), x.ndim, "average")
        if w.shape != tuple(x.shape[n] for n in axes):
            raise ShapeError(
                f"average: the weights {w.type} must have the shape of {x.type}, or of its `axis`."
            )
        w = pnp.moveaxis(w.reshape(w.shape + (1,) * (x.ndim - w.ndim)), range(w.ndim), axes)
    x, w = promoted([x, w], _dtypes.quotient)
    total = pnp.sum(w, axis, keepdims=keepdims)
    result = pnp.sum(x * w, axis, keepdims=keepdims) / total
    return (result, pnp.broadcast_to(total, result.shape)) if returned else result


@like_numpy(np.cov)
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
    given = [as_array(x, "cov") for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in given):
        raise ShapeError(f"cov: takes vectors or matrices, but got {describe(given)}.")
    x = pnp.concatenate([pnp.atleast_2d(x if rowvar else x.T) for x in given])
    x = pnp.astype(x, _dtypes.promote(x.dtype, _dtypes.default("f")) if dtype is None else dtype)
    lost = int(not bias) if ddof is None else ddof
    counts, trust = (
        pnp.ones(x.shape[1], x.real.dtype) if w is None else pnp.astype(w, x.real.dtype)
        for w in (fweights, aweights)
    )
    weights = counts * trust
    centred = x - pnp.sum(x * weights, 1, keepdims=True) / weights.sum()
    freedom = weights.sum() - lost * (weights * trust).sum() / weights.sum()
    return pnp.squeeze(centred @ (centred * weights).T.conj() / pnp.maximum(freedom, 0))


@like_numpy(np.corrcoef)
def corrcoef(
    x: ArrayLike, y: ArrayLike | None = None, rowvar: bool = True, dtype: DTypeLike | None = None
) -> Array:
    """Pearson's correlation between each pair of variables, laid out as in `cov`."""
    c = cov(x, y, rowvar, dtype=dtype)
    if not c.ndim:
        return c / c
    scale = pnp.sqrt(pnp.diagonal(c).real)
    c = c / scale[:, None] / scale
    # Rounding may pass 1.
    return c if c.dtype.kind == "c" else pnp.where(abs(c) > 1, c / stop_gradient(abs(c)), c)


# From a quantile and a count, the position among the sorted entries.
_POSITIONS: dict[str, Callable[[Array, Array], Array]] = {
    "linear": lambda q, n: q * (n - 1),
    "lower": lambda q, n: pnp.floor(q * (n - 1)),
    "higher": lambda q, n: pnp.ceil(q * (n - 1)),
    "nearest": lambda q, n: pnp.rint(q * (n - 1)),
    "midpoint": lambda q, n: (pnp.floor(q * (n - 1)) + pnp.ceil(q * (n - 1))) / 2,
    "inverted_cdf": lambda q, n: pnp.ceil(q * n) - 1,
    "averaged_inverted_cdf": lambda q, n: (pnp.ceil(q * n) + pnp.floor(q * n) - 1) / 2,
    "interpolated_inverted_cdf": lambda q, n: q * n - 1,
    "hazen": lambda q, n: q * n - 0.5,
    "weibull": lambda q, n: q * (n + 1) - 1,
    "median_unbiased": lambda q, n: q * (n + 1 / 3) - 2 / 3,
    "normal_unbiased": lambda q, n: q * (n + 1 / 4) - 5 / 8,
}


def _quantile(
    name: str, a: ArrayLike, q: Array, axis: Ints | None, method: str, keepdims: bool
) -> Array:
    x, known = as_array(a, name), known_value(q)
    if method not in _POSITIONS:
        raise ValueError(f"{name}: method must be one of {list(_POSITIONS)}, not {method!r}.")
    if known is not None and not ((known >= 0) & (known <= 1)).all():
        raise ValueError(f"{name}: q must be from 0 to {100 if 'percent' in name else 1}.")
    if x.dtype.kind == "c":
        raise TypeError(f"{name}: complex numbers have no order. Take abs or real first.")
    axes = reduction_axes(optional_ints(axis), x.ndim, name)
    rest = reduced_type(x.type, axes).shape
    rows = pnp.moveaxis(x, axes, range(-len(axes), 0)).reshape(
        *rest, math.prod(x.shape[n] for n in axes)
    )
    rows = pnp.sort(cast(rows, _dtypes.quotient(x.dtype)))
    count = pnp.sum(rows == rows, -1, keepdims=True)
    position = pnp.clip(_POSITIONS[method](q.ravel(), count), 0, pnp.maximum(count - 1, 0))
    below = pnp.floor(position)
    low, high = (
        pnp.take_along_axis(rows, p.astype(int), -1, mode="fill")
        for p in (below, pnp.minimum(below + 1, pnp.maximum(count - 1, 0)))
    )
    share = cast(position - below, rows.dtype)
    # An infinite neighbour must not meet a share of zero, or be taken from itself.
    finite = pnp.isfinite(high - low)
    unbounded = pnp.where(share == 0, low, low * (1 - share) + high * share)
    result = pnp.where(
        finite,
        low + pnp.where(share == 0, stop_gradient(high - low), high - low) * share,
        unbounded,
    )
    if not name.startswith("nan"):
        result = result * pnp.where(count == rows.shape[-1], pnp.ones_like(result), math.nan)
    return pnp.moveaxis(result, -1, 0).reshape(
        q.shape + (kept_shape(x.shape, axes) if keepdims else rest)
    )


class Quantile(Protocol):
    def __call__(
        self,
        a: ArrayLike,
        q: ArrayLike,
        axis: Ints | None = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Array: ...


def quantiles(name: str, summary: str) -> Quantile:
    def compute(
        a: ArrayLike,
        q: ArrayLike,
        axis: Ints | None = None,
        out: None = None,
        overwrite_input: bool = False,
        method: str = "linear",
        keepdims: bool = False,
    ) -> Array:
        refuse(name, out=out, overwrite_input=overwrite_input or None)
        fraction = pnp.divide(q, 100 if "percent" in name else 1)
        return _quantile(name, a, fraction, axis, method, keepdims)

    return documented(like_numpy(getattr(np, name))(compute), name, summary)


quantile = quantiles("quantile", "The value below which a fraction `q` of the entries lie.")
percentile = quantiles("percentile", "The value below which `q` percent of the entries lie.")


@like_numpy(np.median)
def median(
    a: ArrayLike,
    axis: Ints | None = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The middle entry, or the mean of the middle two.

    >>> pb.grad(pnp.median)(pnp.array([4.0, 1.0, 9.0, 2.0]))
    Array([0.5, 0. , 0. , 0.5])
    """
    return quantile(a, 0.5, axis, out, overwrite_input, keepdims=keepdims)
