"""Student's t distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats import norm
from pullback.scipy.stats._family import exponentiated, standardised

__all__ = ["logpdf", "pdf"]


@composite
def logpdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale, df = standardised("t.logpdf", x, loc, scale, df)
    normaliser = special.betaln(0.5, df / 2) + pnp.log(df) / 2 + log_scale
    finite = -(df + 1) / 2 * pnp.log1p(z**2 / df) - normaliser
    return pnp.where(pnp.isinf(df), norm.logpdf(z) - log_scale, finite)


pdf = exponentiated(logpdf)
