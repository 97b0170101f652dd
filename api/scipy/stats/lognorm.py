"""The distribution whose logarithm is normal, with deviation `s` and mean `log(scale)`."""

import math

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import exponentiated, limit, standardised, unless
from pullback.scipy.stats._tails import Tails, within

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


@composite
def logpdf(x: ArrayLike, s: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale, s = standardised("lognorm.logpdf", x, loc, scale, s)
    exponent = (pnp.log(z) / s) ** 2 + math.log(math.tau)
    return unless(z <= 0, -exponent / 2 - pnp.log(z) - pnp.log(s) - log_scale)


pdf = exponentiated(logpdf)


def _tail(z: Array, s: Array, upper: bool) -> Array:
    return within(z <= 0, z == math.inf, special.ndtr(pnp.log(z) / (-s if upper else s)), upper)


def _log_tail(z: Array, s: Array, upper: bool) -> Array:
    inside = special.log_ndtr(limit(pnp.log(z) / (-s if upper else s)))
    return pnp.where(z <= 0, 0 if upper else -math.inf, inside)


_TAILS = Tails("lognorm", ["s"], _tail, lambda q, s: pnp.exp(s * special.ndtri(q)), _log_tail)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
