"""The uniform distribution from `loc` to `loc + scale`."""

from pullback._arrays import ArrayLike
from pullback._plain import composite
from pullback.core.array import Array
from pullback.scipy.stats._family import exponentiated, standardised, unless

__all__ = ["logpdf", "pdf"]


@composite
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale = standardised("uniform.logpdf", x, loc, scale)
    return unless((z < 0) | (z > 1), -log_scale)


pdf = exponentiated(logpdf)
