"""The Poisson distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import Powers, floats, nan_unless
from pullback.scipy.stats._tails import Tails, within

__all__ = ["cdf", "logcdf", "logpmf", "logsf", "pmf", "ppf", "sf"]


def _powers(k: ArrayLike, mu: ArrayLike, loc: ArrayLike) -> Powers:
    k, mu, loc = floats("poisson.logpmf", k, mu, loc)
    k = nan_unless(mu >= 0, k - loc)
    return Powers((k < 0) | (k > pnp.floor(k)), -special.gammaln(k + 1) - mu, mu, k)


@composite
def logpmf(k: ArrayLike, mu: ArrayLike, loc: ArrayLike = 0) -> Array:
    """The logarithm of the probability."""
    return _powers(k, mu, loc).logarithm()


@composite
def pmf(k: ArrayLike, mu: ArrayLike, loc: ArrayLike = 0) -> Array:
    """The exponential of `logpmf`."""
    return _powers(k, mu, loc).density()


def _tail(z: Array, mu: Array, upper: bool) -> Array:
    function = special.gammainc if upper else special.gammaincc
    return within(z < 0, z == pnp.inf, function(z + 1, mu), upper)


_TAILS = Tails("poisson", ["mu"], _tail, is_valid=lambda mu: mu >= 0, discrete=True)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
