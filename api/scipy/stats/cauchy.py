"""The Cauchy distribution."""

import math

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy.stats._family import exponentiated, standardised

__all__ = ["logpdf", "pdf"]


@composite
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale = standardised("cauchy.logpdf", x, loc, scale)
    return -pnp.log1p(z**2) - math.log(math.pi) - log_scale


pdf = exponentiated(logpdf)
