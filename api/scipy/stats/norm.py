"""The normal distribution."""

import math

from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import checked_scale, exponentiated, floats, limit, standardised

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


@composite
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale = standardised("norm.logpdf", x, loc, scale)
    return -(z**2 + math.log(math.tau)) / 2 - log_scale


@composite
def cdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The probability of at most `x`."""
    z, _ = standardised("norm.cdf", x, loc, scale)
    return special.ndtr(limit(z))


@composite
def logcdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of `cdf`."""
    z, _ = standardised("norm.logcdf", x, loc, scale)
    return special.log_ndtr(limit(z))


@composite
def sf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The probability of more than `x`."""
    z, _ = standardised("norm.sf", x, loc, scale)
    return special.ndtr(-limit(z))


@composite
def logsf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of `sf`."""
    z, _ = standardised("norm.logsf", x, loc, scale)
    return special.log_ndtr(-limit(z))


@composite
def ppf(q: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The inverse of `cdf`."""
    q, loc, scale = floats("norm.ppf", q, loc, scale)
    return special.ndtri(q) * checked_scale(scale) + loc


pdf = exponentiated(logpdf)
