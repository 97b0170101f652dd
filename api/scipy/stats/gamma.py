"""The gamma distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats._family import Powers, standardised

__all__ = ["cdf", "logpdf", "pdf"]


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


@composite
def cdf(x: ArrayLike, a: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The probability of at most `x`."""
    z, _, a = standardised("gamma.cdf", x, loc, scale, a)
    return pnp.where(z <= 0, 0, pnp.where(z == pnp.inf, 1, special.gammainc(a, z)))
