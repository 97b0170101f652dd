"""The gamma distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import Powers, standardised
from pullback.scipy.stats._tails import Tails, within

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


def _powers(x: ArrayLike, a: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> Powers:
    z, log_scale, a = standardised("gamma.logpdf", x, loc, scale, a)
    return Powers(z < 0, -z - special.gammaln(a) - log_scale, z, a - 1, None, (x, loc, log_scale))


@composite
def logpdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    return _powers(x, a, loc, scale).logarithm()


@composite
def pdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The exponential of `logpdf`."""
    return _powers(x, a, loc, scale).density()


def _tail(z: Array, a: Array, upper: bool) -> Array:
    function = special.gammaincc if upper else special.gammainc
    return within(z <= 0, z == pnp.inf, function(a, z), upper)


_TAILS = Tails("gamma", ["a"], _tail)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
