"""The multivariate normal distribution."""

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.scipy import linalg
from pullback.scipy._control import frozen, or_fail
from pullback.scipy.stats import norm
from pullback.scipy.stats._family import exponentiated, floats

__all__ = ["logpdf", "pdf"]


@composite
def logpdf(
    x: ArrayLike,
    mean: ArrayLike | None = None,
    cov: ArrayLike = 1,
    allow_singular: bool | None = False,
) -> Array:
    """The logarithm of the density, of points along the last axis.

    A scalar `cov` is a variance, and a vector a diagonal. A singular one is not supported: with
    `allow_singular` it raises, or gives NaN where it cannot.
    """
    x, mean, cov = floats("multivariate_normal.logpdf", x, 0 if mean is None else mean, cov)
    cov = pnp.diag(cov) if cov.ndim == 1 else cov
    if not cov.ndim:
        each = norm.logpdf(x, mean, pnp.sqrt(cov))
        return each.sum(-1) if mean.ndim else each
    if cov.ndim < 2 or mean.shape[-1:] not in ((), cov.shape[-1:]):
        raise ShapeError(
            f"multivariate_normal.logpdf: cov {cov.type} is not a matrix for the mean {mean.type}."
        )
    if cov.shape == (1, 1) and x.shape[-1:] != (1,):
        x = x[..., None]
    if allow_singular:
        # SciPy would drop the directions whose variance is below this part of the largest.
        spectrum, least = pnp.linalg.eigvalsh(frozen([cov])[0]), 1e6 * np.finfo(float).eps
        message = "multivariate_normal.logpdf: cov is singular, which is not supported."
        is_regular = (spectrum[..., 0] > least * spectrum[..., -1]).all()
        cov = or_fail(is_regular, cov, NotImplementedError, message)
    factor, offsets = pnp.linalg.cholesky(cov), x - mean
    if cov.ndim == 2:
        # All the points are columns of one system.
        columns = offsets.reshape(-1, offsets.shape[-1]).T
        z = linalg.solve_triangular(factor, columns, lower=True).T.reshape(offsets.shape)
    else:
        offsets = pnp.broadcast_to(offsets, pnp.broadcast_shapes(offsets.shape, cov.shape[:-1]))
        factor = pnp.broadcast_to(factor, offsets.shape + cov.shape[-1:])
        z = linalg.solve_triangular(factor, offsets, lower=True)
    return norm.logpdf(z).sum(-1) - pnp.log(pnp.linalg.diagonal(factor)).sum(-1)


pdf = exponentiated(logpdf)
