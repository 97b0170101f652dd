"""The Cauchy distribution."""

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
    z, log_scale = standardised("cauchy.logpdf", x, loc, scale)
    return -pnp.log1p(z**2) - math.log(math.pi) - log_scale


pdf = exponentiated(logpdf)


def _tail(z: Array, upper: bool) -> Array:
    return pnp.arctan2(1, z if upper else -z) / math.pi


def _quantile(q: Array) -> Array:
    # Each form has a small angle, which keeps its digits.
    ends = pnp.where(q < 0.5, -1 / pnp.tan(math.pi * q), 1 / pnp.tan(math.pi * (1 - q)))
    return pnp.where(abs(q - 0.5) < 0.25, pnp.tan(math.pi * (q - 0.5)), ends)


_TAILS = Tails("cauchy", [], _tail, _quantile)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
