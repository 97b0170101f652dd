"""The exponential distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy.stats._family import exponentiated, standardised, unless
from pullback.scipy.stats._tails import Tails

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


@composite
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale = standardised("expon.logpdf", x, loc, scale)
    return unless(z < 0, -z - log_scale)


pdf = exponentiated(logpdf)


def _tail(z: Array, upper: bool) -> Array:
    return pnp.where(z < 0, int(upper), pnp.exp(-z) if upper else -pnp.expm1(-z))


def _log_tail(z: Array, upper: bool) -> Array:
    if upper:
        return pnp.where(z < 0, 0, -z)
    return unless(z <= 0, pnp.where(z < 1, pnp.log(-pnp.expm1(-z)), pnp.log1p(-pnp.exp(-z))))


_TAILS = Tails("expon", [], _tail, lambda q: -pnp.log1p(-q), _log_tail)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
