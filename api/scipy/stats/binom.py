"""The binomial distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import Powers, floats, nan_unless
from pullback.scipy.stats._tails import Tails, within

__all__ = ["cdf", "logcdf", "logpmf", "logsf", "pmf", "ppf", "sf"]


def _powers(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike) -> Powers:
    k, n, p, loc = floats("binom.logpmf", k, n, p, loc)
    k = nan_unless(_is_valid(n, p), k - loc)
    ways = -pnp.log1p(n) - special.betaln(k + 1, n - k + 1)
    return Powers((k < 0) | (k > n), ways, p, k, n - k)


@composite
def logpmf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
    """The logarithm of the probability."""
    return _powers(k, n, p, loc).logarithm()


@composite
def pmf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
    """The exponential of `logpmf`."""
    return _powers(k, n, p, loc).density()


def _is_valid(n: Array, p: Array) -> Array:
    return (n >= 0) & (n == pnp.floor(n)) & (p >= 0) & (p <= 1)


def _tail(z: Array, n: Array, p: Array, upper: bool) -> Array:
    function = special.betainc if upper else special.betaincc
    return within(z < 0, z >= n, function(z + 1, n - z, p), upper)


_TAILS = Tails("binom", ["n", "p"], _tail, is_valid=_is_valid, discrete=True)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
