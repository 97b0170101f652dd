"""The logistic distribution."""

from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import exponentiated, limit, standardised

__all__ = ["cdf", "logpdf", "pdf"]


@composite
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale = standardised("logistic.logpdf", x, loc, scale)
    return special.log_expit(z) + special.log_expit(-z) - log_scale


@composite
def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The probability of at most `x`."""
    z, _ = standardised("logistic.cdf", x, loc, scale)
    return special.expit(limit(z))


pdf = exponentiated(logpdf)
