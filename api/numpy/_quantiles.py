"""Order statistics: the values that given fractions of the entries lie below."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, distinct_axes, optional_ints, reduction_axes, refuse
from pullback._frontend.boundary import composite, documented
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import Axes, is_inexact
from pullback.numpy._reductions import widened
from pullback.numpy._validity import checked, spoiled
from pullback.primitives.elementwise.casts import cast, stop_gradient
from pullback.primitives.elementwise.pinning import pinned
from pullback.primitives.structural.sums import kept_shape, reduced_type

# From a quantile and a count, the position among the sorted entries. These choose one entry.
CHOOSING: dict[str, Callable[[Array, Array], Array]] = {
    "lower": lambda q, n: pnp.floor(q * (n - 1)),
    "higher": lambda q, n: pnp.ceil(q * (n - 1)),
    "nearest": lambda q, n: pnp.rint(q * (n - 1)),
    "inverted_cdf": lambda q, n: pnp.ceil(q * n) - 1,
    "closest_observation": lambda q, n: pnp.rint(q * n) - 1,
}
_POSITIONS = CHOOSING | {
    "linear": lambda q, n: q * (n - 1),
    "midpoint": lambda q, n: (pnp.floor(q * (n - 1)) + pnp.ceil(q * (n - 1))) / 2,
    "averaged_inverted_cdf": lambda q, n: (pnp.ceil(q * n) + pnp.floor(q * n) - 1) / 2,
    "interpolated_inverted_cdf": lambda q, n: q * n - 1,
    "hazen": lambda q, n: q * n - 0.5,
    "weibull": lambda q, n: q * (n + 1) - 1,
    "median_unbiased": lambda q, n: q * (n + 1 / 3) - 2 / 3,
    "normal_unbiased": lambda q, n: q * (n + 1 / 4) - 5 / 8,
}


def aligned_weights(weights: Array, x: Array, axis: Ints | None, name: str) -> Array:
    """Weights for each entry of `x`, or for each place along `axis`, ready to broadcast."""
    if weights.shape == x.shape:
        return weights
    axes = distinct_axes(optional_ints(axis) or (), x.ndim, name)
    if weights.shape != tuple(x.shape[n] for n in axes):
        raise ShapeError(
            f"{name}: the weights {weights.type} must have the shape of {x.type}, or of its `axis`."
        )
    padded = weights.reshape(weights.shape + (1,) * (x.ndim - weights.ndim))
    return pnp.moveaxis(padded, range(weights.ndim), axes)


def _as_rows(x: Array, axes: Axes) -> Array:
    length = math.prod(x.shape[n] for n in axes)
    moved = pnp.moveaxis(x, axes, range(-len(axes), 0))
    return moved.reshape(*reduced_type(x.type, axes).shape, length)


def _entries(rows: Array, positions: Array) -> Array:
    positions = pnp.broadcast_to(positions.astype(int), (*rows.shape[:-1], positions.shape[-1]))
    return pnp.take_along_axis(rows, positions, -1, mode="clip")


def _between(low: Array, high: Array, share: Array) -> Array:
    # An infinite neighbour must not meet a share of zero, or be taken from itself.
    gap = high - low
    bounded = low + pnp.where(share == 0, stop_gradient(gap), gap) * share
    unbounded = pnp.where(share == 0, low, low * (1 - share) + high * share)
    return pnp.where(pnp.isfinite(gap), bounded, unbounded)


@operation
def _unweighted(rows: Array, q: Array, /, *, method: str, skips_nan: bool) -> Array:
    rows = pnp.sort(rows)
    length = pnp.count_nonzero(~pnp.isnan(rows), -1, True) if skips_nan else rows.shape[-1]
    # Where the result jumps, `q` is rounded as it was given: float32's 0.7 of ten steps is seven.
    count = pnp.astype(length, q.dtype if method in CHOOSING else float)
    last = pnp.maximum(count - 1, 0)
    position = pinned(pnp.clip(_POSITIONS[method](q, count), 0, last))
    if method in CHOOSING:
        return _entries(rows, position)
    below = pnp.floor(position)
    low, high = (widened(_entries(rows, p)) for p in (below, pnp.minimum(below + 1, last)))
    return cast(_between(low, high, cast(position - below, low.dtype)), rows.dtype)


def _weighted(rows: Array, weights: Array, q: Array) -> Array:
    """The first entry at which the weights so far reach each fraction of their total."""
    order = pnp.argsort(rows)
    weights = pnp.where(pnp.isnan(rows), 0, stop_gradient(weights).astype(float))
    running = pnp.cumsum(pnp.take_along_axis(weights, order, -1), -1)
    total = running[..., -1:]
    # An entry without weight is never chosen, even for a fraction of zero.
    fractions = pnp.where(running == 0, -1, pnp.where(running < total, running / total, 1))
    positions = pnp.vectorize(pnp.searchsorted, signature="(n),(m)->(m)")(
        cast(fractions, q.dtype), q
    )
    return spoiled(_entries(rows, _entries(order, as_array(positions, "quantile"))), total > 0)


def order_statistics(
    name: str,
    x: Array,
    q: ArrayLike,
    axis: Ints | None,
    method: str,
    keepdims: bool,
    weights: ArrayLike | None,
) -> Array:
    """The function `name`, in the dtype of `x`: a float, unless the method is one of `CHOOSING`."""
    if method not in _POSITIONS:
        raise ValueError(f"{name}: method must be one of {list(_POSITIONS)}, not {method!r}.")
    if x.dtype.kind == "c":
        raise TypeError(f"{name}: complex numbers have no order. Take abs or real first.")
    given, whole = as_array(q, name), 100 if "percent" in name else 1
    valid = checked(
        lambda q: np.ravel((q >= 0) & (q <= whole)),
        given,
        error=ValueError(f"{name}: q must be from 0 to {whole}."),
    )
    fractions = widened(given.ravel())
    if whole != 1:
        # XLA would multiply by 0.01 instead of dividing by a constant, and miss a whole position.
        fractions = fractions / pnp.where(fractions == 0, 1, whole).astype(fractions.dtype)
    axes = reduction_axes(optional_ints(axis), x.ndim, name)
    rows, skips_nan = _as_rows(x, axes), name.startswith("nan")
    if not rows.shape[-1]:
        result = pnp.full((*rows.shape[:-1], given.size), math.nan, dtypes.quotient(x.dtype))
    elif weights is None:
        result = _unweighted(rows, fractions, method=method, skips_nan=skips_nan)
    elif method == "inverted_cdf":
        amounts = as_array(weights, name)
        usable = checked(
            lambda w: np.all((w >= 0) & np.isfinite(w)) & np.any(w > 0),
            amounts,
            error=ValueError(f"{name}: the weights must be finite, from 0 up, and not all zero."),
        )
        amounts = pnp.broadcast_to(aligned_weights(amounts, x, axis, name), x.shape)
        result = spoiled(_weighted(rows, _as_rows(amounts, axes), fractions), usable)
    else:
        raise ValueError(f'{name}: only method="inverted_cdf" takes weights.')
    if is_inexact(x.dtype) and not skips_nan:
        result = spoiled(result, ~pnp.isnan(rows).any(-1, keepdims=True))
    shape = kept_shape(x.shape, axes) if keepdims else rows.shape[:-1]
    return pnp.moveaxis(spoiled(result, valid), -1, 0).reshape(given.shape + shape)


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
        *,
        weights: ArrayLike | None = None,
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
        *,
        weights: ArrayLike | None = None,
    ) -> Array:
        # `overwrite_input` only gives a permission, which is never used.
        refuse(name, out=out)
        x = as_array(a, name)
        x = cast(x, dtypes.quotient(x.dtype))
        return order_statistics(name, x, q, axis, method, keepdims, weights)

    return documented(composite(compute), name, summary)


quantile = quantiles("quantile", "The value below which a fraction `q` of the entries lie.")
percentile = quantiles("percentile", "The value below which `q` percent of the entries lie.")


@composite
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
    refuse("median", out=out)
    return quantile(a, 0.5, axis, keepdims=keepdims)
