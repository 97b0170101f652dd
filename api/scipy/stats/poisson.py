"""The Poisson distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import Powers, floats, nan_unless

__all__ = ["logpmf", "pmf"]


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
