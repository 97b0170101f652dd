"""The Dirichlet distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.scipy import special
from pullback.scipy.stats._family import floats, nan_unless, unless

__all__ = ["logpdf", "pdf"]


def _parts(x: ArrayLike, alpha: ArrayLike) -> tuple[Array, Array, Array, Array]:
    """Where `x` is outside the support, the normaliser's logarithm, and bases and exponents."""
    x, alpha = floats("dirichlet.logpdf", x, alpha)
    if alpha.ndim != 1 or not x.ndim or len(alpha) - len(x) not in (0, 1):
        raise ShapeError(f"dirichlet.logpdf: the shares {x.type} do not fit alpha {alpha.type}.")
    if len(x) < len(alpha):
        x = pnp.concatenate([x, 1 - x.sum(0, keepdims=True)])
    x = nan_unless((alpha > 0).all(), x)
    normaliser = special.gammaln(alpha).sum() - special.gammaln(alpha.sum())
    outside = (x < 0).any(0) | (abs(x.sum(0) - 1) > 1e-6)
    return outside, normaliser, pnp.moveaxis(x, 0, -1), alpha - 1


@composite
def logpdf(x: ArrayLike, alpha: ArrayLike) -> Array:
    """The logarithm of the density, of shares along the first axis. The last may be left out."""
    outside, normaliser, shares, exponents = _parts(x, alpha)
    return unless(outside, special.xlogy(exponents, shares).sum(-1) - normaliser)


@composite
def pdf(x: ArrayLike, alpha: ArrayLike) -> Array:
    """The exponential of `logpdf`."""
    outside, normaliser, shares, exponents = _parts(x, alpha)
    # A share of 0 is taken as a power, as its logarithm has lost the slope.
    edges = pnp.where(shares == 0, shares**exponents, 1).prod(-1)
    kernel = pnp.where(shares == 0, 0, special.xlogy(exponents, shares)).sum(-1)
    return pnp.where(outside, 0, edges * pnp.exp(kernel - normaliser))
