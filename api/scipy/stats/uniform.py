"""The uniform distribution from `loc` to `loc + scale`."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy.stats._family import exponentiated, nan_unless, standardised, unless
from pullback.scipy.stats._tails import Tails, within

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


@composite
def logpdf(x: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale = standardised("uniform.logpdf", x, loc, scale)
    return unless((z < 0) | (z > 1), nan_unless(~pnp.isnan(z), -log_scale))


pdf = exponentiated(logpdf)


def _tail(z: Array, upper: bool) -> Array:
    return within(z < 0, z > 1, 1 - z if upper else z, upper)


_TAILS = Tails("uniform", [], _tail, lambda q: q)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
