"""The chi-squared distribution."""

from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy.stats import gamma
from pullback.scipy.stats._family import exponentiated, standardised

__all__ = ["logpdf", "pdf"]


@composite
def logpdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale, df = standardised("chi2.logpdf", x, loc, scale, df)
    return gamma.logpdf(z, df / 2, scale=2) - log_scale


pdf = exponentiated(logpdf)
