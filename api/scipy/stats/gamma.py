"""The gamma distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import exponentiated, standardised, unless

__all__ = ["cdf", "logpdf", "pdf"]


@composite
def logpdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale, a = standardised("gamma.logpdf", x, loc, scale, a)
    return unless(z < 0, special.xlogy(a - 1, z) - z - special.gammaln(a) - log_scale)


@composite
def cdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The probability of at most `x`."""
    z, _, a = standardised("gamma.cdf", x, loc, scale, a)
    return pnp.where(z <= 0, 0, special.gammainc(a, z))


pdf = exponentiated(logpdf)
