"""The distribution of one trial, which succeeds with probability `p`."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy.stats._family import Powers, floats, nan_unless
from pullback.scipy.stats._tails import Tails, within

__all__ = ["cdf", "logcdf", "logpmf", "logsf", "pmf", "ppf", "sf"]


def _powers(k: ArrayLike, p: ArrayLike, loc: ArrayLike) -> Powers:
    k, p, loc = floats("bernoulli.logpmf", k, p, loc)
    k = nan_unless((p >= 0) & (p <= 1), k - loc)
    return Powers((k < 0) | (k > 1), pnp.zeros_like(k), p, k, 1 - k)


@composite
def logpmf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
    """The logarithm of the probability."""
    return _powers(k, p, loc).logarithm()


@composite
def pmf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
    """The exponential of `logpmf`."""
    return _powers(k, p, loc).density()


def _tail(z: Array, p: Array, upper: bool) -> Array:
    return within(z < 0, z >= 1, p if upper else 1 - p, upper)


_TAILS = Tails("bernoulli", ["p"], _tail, is_valid=lambda p: (p >= 0) & (p <= 1), discrete=True)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
