"""The binomial distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import exponentiated, floats, nan_unless, unless

__all__ = ["logpmf", "pmf"]


@composite
def logpmf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
    """The logarithm of the probability."""
    k, n, p, loc = floats("binom.logpmf", k, n, p, loc)
    k = nan_unless((n >= 0) & (n == pnp.floor(n)) & (p >= 0) & (p <= 1), k - loc)
    ways = -pnp.log1p(n) - special.betaln(k + 1, n - k + 1)
    return unless((k < 0) | (k > n), ways + special.xlogy(k, p) + special.xlog1py(n - k, -p))


pmf = exponentiated(logpmf)
