"""The Laplace distribution."""

import math

from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy.stats._family import exponentiated, standardised

__all__ = ["logpdf", "pdf"]


@composite
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale = standardised("laplace.logpdf", x, loc, scale)
    return -abs(z) - math.log(2) - log_scale


pdf = exponentiated(logpdf)
