"""The normal distribution between `a` and `b`, which are counted in deviations from `loc`."""

import math

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.primitives.elementwise.poles import faded
from pullback.scipy import special
from pullback.scipy.stats._family import exponentiated, floats, limit, nan_unless, unless
from pullback.scipy.stats._tails import Tails

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


def _log_mass(a: Array, b: Array) -> Array:
    """Of the normal distribution. It is measured from the left, where that keeps its digits."""
    a, b = limit(a), limit(b)
    low, high = pnp.where(a > -b, -b, a), pnp.where(a > -b, -a, b)
    outer, inner = special.log_ndtr(high), special.log_ndtr(low)
    return outer + pnp.where(low == -math.inf, 0, pnp.log(-pnp.expm1(inner - outer)))


@composite
def logpdf(
    x: ArrayLike, a: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1
) -> Array:
    """The logarithm of the density."""
    x, a, b, loc, scale = floats("truncnorm.logpdf", x, a, b, loc, scale)
    z = nan_unless((a < b) & (scale > 0), (x - loc) / scale)
    normal = -(z * z + math.log(math.tau)) / 2 - pnp.log(scale)
    return unless((z < a) | (z > b), normal - _log_mass(a, b))


pdf = exponentiated(logpdf)


def _log_tail(z: Array, a: Array, b: Array, upper: bool) -> Array:
    z, a, b = (-z, -b, -a) if upper else (z, a, b)
    this, other = (_log_mass(*ends) - _log_mass(a, b) for ends in ((a, z), (z, b)))
    inside = pnp.where(this < other, this, pnp.log1p(-pnp.exp(other)))
    return unless(z <= a, pnp.where(z >= b, 0, inside))


def _tail(z: Array, a: Array, b: Array, upper: bool) -> Array:
    return pnp.exp(faded(_log_tail(z, a, b, upper)))


_TAILS = Tails("truncnorm", ["a", "b"], _tail, log_tail=_log_tail, is_valid=lambda a, b: a < b)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
