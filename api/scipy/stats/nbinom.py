"""The number of failures before the `n`th success, of trials that succeed with probability `p`."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import Powers, floats, nan_unless
from pullback.scipy.stats._tails import Tails, within

__all__ = ["cdf", "logcdf", "logpmf", "logsf", "pmf", "ppf", "sf"]


def _is_valid(n: Array, p: Array) -> Array:
    return (n > 0) & (p > 0) & (p <= 1)


def _powers(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike) -> Powers:
    k, n, p, loc = floats("nbinom.logpmf", k, n, p, loc)
    k = nan_unless(_is_valid(n, p), k - loc)
    ways = -pnp.log(n + k) - special.betaln(k + 1, n)
    return Powers((k < 0) | (k > pnp.floor(k)), ways, p, n, k)


@composite
def logpmf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
    """The logarithm of the probability."""
    return _powers(k, n, p, loc).logarithm()


@composite
def pmf(k: ArrayLike, n: ArrayLike, p: ArrayLike, loc: ArrayLike = 0) -> Array:
    """The exponential of `logpmf`."""
    return _powers(k, n, p, loc).density()


def _tail(z: Array, n: Array, p: Array, upper: bool) -> Array:
    function = special.betaincc if upper else special.betainc
    return within(z < 0, z == pnp.inf, function(n, z + 1, p), upper)


_TAILS = Tails("nbinom", ["n", "p"], _tail, is_valid=_is_valid, discrete=True)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
