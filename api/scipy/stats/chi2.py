"""The chi-squared distribution."""

import math

from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats import gamma
from pullback.scipy.stats._family import Powers, standardised
from pullback.scipy.stats._tails import Tails

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


def _powers(x: ArrayLike, df: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> Powers:
    z, log_scale, df = standardised("chi2.logpdf", x, loc, scale, df)
    rest = -(z + df * math.log(2)) / 2 - special.gammaln(df / 2) - log_scale
    return Powers(z < 0, rest, z, df / 2 - 1, None, (x, loc, log_scale))


@composite
def logpdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    return _powers(x, df, loc, scale).logarithm()


@composite
def pdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The exponential of `logpdf`."""
    return _powers(x, df, loc, scale).density()


def _tail(z: Array, df: Array, upper: bool) -> Array:
    return (gamma.sf if upper else gamma.cdf)(z / 2, df / 2)


_TAILS = Tails("chi2", ["df"], _tail)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
