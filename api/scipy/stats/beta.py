"""The beta distribution."""

from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import Powers, standardised
from pullback.scipy.stats._tails import Tails, within

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


def _powers(x: ArrayLike, a: ArrayLike, b: ArrayLike, loc: ArrayLike, scale: ArrayLike) -> Powers:
    z, log_scale, a, b = standardised("beta.logpdf", x, loc, scale, a, b)
    rest = -special.betaln(a, b) - log_scale
    return Powers((z < 0) | (z > 1), rest, z, a - 1, b - 1, (x, loc, log_scale))


@composite
def logpdf(
    x: ArrayLike, a: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1
) -> Array:
    """The logarithm of the density."""
    return _powers(x, a, b, loc, scale).logarithm()


@composite
def pdf(
    x: ArrayLike, a: ArrayLike, b: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1
) -> Array:
    """The exponential of `logpdf`."""
    return _powers(x, a, b, loc, scale).density()


def _tail(z: Array, a: Array, b: Array, upper: bool) -> Array:
    function = special.betaincc if upper else special.betainc
    return within(z <= 0, z >= 1, function(a, b, z), upper)


_TAILS = Tails("beta", ["a", "b"], _tail)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
