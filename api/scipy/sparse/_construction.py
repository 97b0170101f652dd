"""Sparse matrices from diagonals, and from other matrices."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.boundary import composite
from pullback.scipy.sparse._matrix import Sparse, as_sparse, assembled, issparse
from pullback.scipy.sparse._pattern import Pattern, constant


@composite
def diags_array(
    diagonals: ArrayLike,
    /,
    *,
    offsets: int | Sequence[int] = 0,
    shape: tuple[int, int] | None = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
) -> Sparse:
    """A matrix with these diagonals, by default as CSR. With `shape`, a diagonal may be a number.

    >>> pb.scipy.sparse.diags_array([2.0, -1.0], offsets=[0, 1], shape=(2, 2)).toarray()
    Array([[ 2., -1.],
           [ 0.,  2.]])
    """
    places = np.asarray(constant(offsets))
    if places.ndim and isinstance(diagonals, list | tuple):
        parts = [pnp.atleast_1d(diagonal) for diagonal in diagonals]
    elif places.ndim:
        parts = [pnp.atleast_1d(row) for row in as_array(diagonals, "diags")]
    else:
        parts = list(pnp.atleast_2d(diagonals))
    values = pnp.concatenate(parts)
    numbers = np.split(
        np.arange(1.0, values.size + 1), np.cumsum([len(x) for x in parts[:-1]], dtype=int)
    )
    found = scipy.sparse.diags_array(numbers, offsets=np.atleast_1d(places), shape=shape).tocoo()
    data = values[found.data.astype(int) - 1].astype(dtype or pnp.result_type(values, 1.0))
    return assembled(data, Pattern(found.row, found.col, found.shape), format or "csr", False)


@composite
def diags(
    diagonals: ArrayLike,
    offsets: int | Sequence[int] = 0,
    shape: tuple[int, int] | None = None,
    format: str | None = None,
    dtype: DTypeLike | None = None,
) -> Sparse:
    """`diags_array`, as a matrix for which `*` is the matrix product."""
    a = diags_array(diagonals, offsets=offsets, shape=shape, format=format, dtype=dtype)
    return assembled(a.data, a.pattern, a.format, True)


@composite
def kron(A: object, B: object, format: str | None = None) -> Sparse:
    """The Kronecker product, by default as CSR."""
    a, b = as_sparse(A), as_sparse(B)
    rows = np.add.outer(a.pattern.rows * b.shape[0], b.pattern.rows).ravel()
    columns = np.add.outer(a.pattern.columns * b.shape[1], b.pattern.columns).ravel()
    pattern = Pattern(rows, columns, (a.shape[0] * b.shape[0], a.shape[1] * b.shape[1]))
    is_array = any(issparse(x) and not own.is_matrix for x, own in ((A, a), (B, b)))
    return assembled(pnp.outer(a.data, b.data).ravel(), pattern, format or "csr", not is_array)
