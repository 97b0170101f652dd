"""The Dirichlet distribution."""

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.scipy import special
from pullback.scipy.stats._family import exponentiated, floats, nan_unless, unless

__all__ = ["logpdf", "pdf"]


@composite
def logpdf(x: ArrayLike, alpha: ArrayLike) -> Array:
    """The logarithm of the density, of shares along the first axis. The last may be left out."""
    x, alpha = floats("dirichlet.logpdf", x, alpha)
    if alpha.ndim != 1 or not x.ndim or len(alpha) - len(x) not in (0, 1):
        raise ShapeError(f"dirichlet.logpdf: the shares {x.type} do not fit alpha {alpha.type}.")
    if len(x) < len(alpha):
        x = pnp.concatenate([x, 1 - x.sum(0, keepdims=True)])
    x = nan_unless((alpha > 0).all(), x)
    normaliser = special.gammaln(alpha).sum() - special.gammaln(alpha.sum())
    kernel = special.xlogy(alpha - 1, pnp.moveaxis(x, 0, -1)).sum(-1)
    return unless((x < 0).any(0) | (abs(x.sum(0) - 1) > 1e-6), kernel - normaliser)


pdf = exponentiated(logpdf)
