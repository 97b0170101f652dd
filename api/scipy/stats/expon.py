"""The exponential distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy.stats._family import exponentiated, limit, standardised, unless

__all__ = ["cdf", "logpdf", "pdf"]


@composite
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale = standardised("expon.logpdf", x, loc, scale)
    return unless(z < 0, -z - log_scale)


@composite
def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The probability of at most `x`."""
    z, _ = standardised("expon.cdf", x, loc, scale)
    return pnp.where(z < 0, 0, -pnp.expm1(-limit(z)))


pdf = exponentiated(logpdf)
