"""Student's t distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.scipy import special
from pullback.scipy.stats import norm
from pullback.scipy.stats._family import exponentiated, standardised
from pullback.scipy.stats._tails import Tails

__all__ = ["cdf", "logcdf", "logpdf", "logsf", "pdf", "ppf", "sf"]


@composite
def logpdf(x: ArrayLike, df: ArrayLike, loc: ArrayLike = 0, scale: ArrayLike = 1) -> Array:
    """The logarithm of the density."""
    z, log_scale, df = standardised("t.logpdf", x, loc, scale, df)
    normaliser = special.betaln(0.5, df / 2) + pnp.log(df) / 2 + log_scale
    finite = -(df + 1) / 2 * pnp.log1p(z**2 / df) - normaliser
    return pnp.where(pnp.isinf(df), norm.logpdf(z) - log_scale, finite)


pdf = exponentiated(logpdf)


def _tail(z: Array, df: Array, upper: bool) -> Array:
    z = -z if upper else z
    square = z * z
    # The smaller of the two arguments of the beta function keeps its digits.
    near = special.betaincc(0.5, df / 2, square / (df + square))
    beyond = pnp.where(square < df, near, special.betainc(df / 2, 0.5, df / (df + square))) / 2
    # Those forms have no slope at zero, where the density's power series takes over.
    series = pnp.zeros_like(z)
    for n in range(8, -1, -1):
        series = 1 / (2 * n + 1) - series * square * ((df + 1) / 2 + n) / (df * (n + 1))
    central = 0.5 + z * series * pdf(0, df)
    finite = pnp.where(square * (1 + 1 / df) < 0.01, central, pnp.where(z < 0, beyond, 1 - beyond))
    return pnp.where(pnp.isinf(df), special.ndtr(z), finite)


_TAILS = Tails("t", ["df"], _tail)
cdf, logcdf, sf, logsf, ppf = _TAILS.functions()
