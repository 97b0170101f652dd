"""The beta distribution."""

from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import exponentiated, standardised, unless

__all__ = ["logpdf", "pdf"]


@composite
def logpdf(
    x: ArrayLike, a: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1
) -> Array:
    """The logarithm of the density."""
    z, log_scale, a, b = standardised("beta.logpdf", x, loc, scale, a, b)
    kernel = special.xlogy(a - 1, z) + special.xlog1py(b - 1, -z)
    return unless((z < 0) | (z > 1), kernel - special.betaln(a, b) - log_scale)


pdf = exponentiated(logpdf)
