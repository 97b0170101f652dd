"""The logistic distribution."""

from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import exponentiated, standardised
from pullback.scipy.stats._tails import Tails

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


@composite
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale = standardised("logistic.logpdf", x, loc, scale)
    return special.log_expit(z) + special.log_expit(-z) - log_scale


pdf = exponentiated(logpdf)


def _tail(z: Array, upper: bool) -> Array:
    return special.expit(-z if upper else z)


def _log_tail(z: Array, upper: bool) -> Array:
    return special.log_expit(-z if upper else z)


_TAILS = Tails("logistic", [], _tail, special.logit, _log_tail)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
