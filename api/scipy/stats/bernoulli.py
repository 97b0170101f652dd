"""The distribution of one trial, which succeeds with probability `p`."""

from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import exponentiated, floats, nan_unless, unless

__all__ = ["logpmf", "pmf"]


@composite
def logpmf(k: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
    """The logarithm of the probability."""
    k, p, loc = floats("bernoulli.logpmf", k, p, loc)
    k = nan_unless((p >= 0) & (p <= 1), k - loc)
    return unless((k < 0) | (k > 1), special.xlogy(k, p) + special.xlog1py(1 - k, -p))


pmf = exponentiated(logpmf)
