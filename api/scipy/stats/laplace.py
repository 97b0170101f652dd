"""The Laplace distribution."""

import math

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy.stats._family import exponentiated, standardised
from pullback.scipy.stats._tails import Tails

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


@composite
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale = standardised("laplace.logpdf", x, loc, scale)
    return -abs(z) - math.log(2) - log_scale


pdf = exponentiated(logpdf)


def _tail(z: Array, upper: bool) -> Array:
    return pnp.exp(_log_tail(z, upper))


def _log_tail(z: Array, upper: bool) -> Array:
    z = -z if upper else z
    return pnp.where(z < 0, z - math.log(2), pnp.log1p(-pnp.exp(-z) / 2))


def _quantile(q: Array) -> Array:
    return pnp.where(q < 0.5, pnp.log(2 * q), -pnp.log(2 * (1 - q)))


_TAILS = Tails("laplace", [], _tail, _quantile, _log_tail)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
