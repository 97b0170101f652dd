"""Distributions that need a matrix factorisation."""

import operator

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, broadcast_to, common_shape, promoted
from pullback._frontend.axes import Ints, as_shape
from pullback._frontend.boundary import public
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.primitives.elementwise.casts import widened
from pullback.random._continuous import normal
from pullback.random._keys import Key
from pullback.random._sampling import chosen_dtype


def _square_root(cov: Array, method: str) -> Array:
    if method == "cholesky":
        return pnp.linalg.cholesky(cov)
    if method == "svd":
        vectors, variances, _ = pnp.linalg.svd(cov)
    elif method == "eigh":
        variances, vectors = pnp.linalg.eigh(cov)
        # Rounding can put a singular matrix's zeros just below zero.
        noise = cov.shape[-1] * float(pnp.finfo(cov.dtype).eps) * variances[..., -1:]
        variances = pnp.where((variances < 0) & (-variances <= noise), 0, variances)
    else:
        raise ValueError(
            f"multivariate_normal: method must be 'cholesky', 'eigh' or 'svd', not {method!r}."
        )
    return vectors * pnp.sqrt(variances)[..., None, :]


@public
def multivariate_normal(
    key: Key,
    mean: ArrayLike,
    cov: ArrayLike,
    shape: Ints | None = None,
    dtype: DTypeLike | None = None,
    method: str = "cholesky",
) -> Array:
    """Normal vectors, along a last axis that `shape` does not count.

    `method` says how `cov` is factorised. For a singular one, choose "eigh" or "svd".
    """
    name = "multivariate_normal"
    mean, cov = promoted([as_array(mean, name), as_array(cov, name)], dtypes.quotient)
    if not mean.ndim or cov.shape[-2:] != mean.shape[-1:] * 2:
        raise ShapeError(
            f"{name}: mean and cov must have shapes (..., n) and (..., n, n), "
            f"but are {mean.type} and {cov.type}."
        )
    lanes = common_shape([mean.shape[:-1], cov.shape[:-2]], name)
    shape = lanes if shape is None else as_shape(shape, name)
    broadcast_to(pnp.zeros(lanes), shape, name)
    chosen = chosen_dtype(mean.dtype if dtype is None else dtype, "f", name)
    noise = normal(key, (*shape, mean.shape[-1]), chosen)
    spread = pnp.einsum("...ij,...j->...i", _square_root(widened(cov), method), noise)
    return pnp.astype(mean + spread, chosen)


@public
def orthogonal(
    key: Key,
    n: int,
    shape: Ints = (),
    dtype: DTypeLike | None = None,
    m: int | None = None,
) -> Array:
    """`n` by `m` matrices with orthonormal rows or columns, uniform over all such matrices."""
    rows, columns = operator.index(n), operator.index(n if m is None else m)
    tall = (*as_shape(shape, "orthogonal"), max(rows, columns), min(rows, columns))
    noise = normal(key, tall, chosen_dtype(dtype, "fc", "orthogonal"))
    q, r = pnp.linalg.qr(widened(noise))
    # LAPACK's choice of signs is not uniform.
    q = pnp.astype(q * pnp.sign(pnp.diagonal(r, 0, -2, -1))[..., None, :], noise.dtype)
    return pnp.matrix_transpose(q) if rows < columns else q
