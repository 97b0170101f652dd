"""The Poisson distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import exponentiated, floats, nan_unless, unless

__all__ = ["logpmf", "pmf"]


@composite
def logpmf(k: ArrayLike, mu: ArrayLike, loc: ArrayLike = 0) -> Array:
    """The logarithm of the probability."""
    k, mu, loc = floats("poisson.logpmf", k, mu, loc)
    k = nan_unless(mu >= 0, k - loc)
    return unless((k < 0) | (k > pnp.floor(k)), special.xlogy(k, mu) - special.gammaln(k + 1) - mu)


pmf = exponentiated(logpmf)
