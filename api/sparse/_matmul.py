"""The product of a SciPy sparse matrix and an array."""

import typing

import numpy as np
import scipy.sparse

from pullback._frontend.arrays import ArrayLike, as_array, promoted
from pullback._frontend.boundary import composite
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.errors import ShapeError
from pullback.core.types import INDEX
from pullback.primitives.elementwise.arithmetic import mul
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.indexing.gather import for_entries, gather, scatter_add
from pullback.primitives.structural.layout import move_axis


def as_entries(a: object) -> "scipy.sparse.coo_array[np.float64, tuple[int, int]] | None":
    """A SciPy sparse matrix's stored entries, in their order; None for anything else."""
    if not scipy.sparse.issparse(a):
        return None
    return typing.cast("scipy.sparse.csr_array[np.float64, tuple[int, int]]", a).tocoo()


@operation
def _product(values: Array, rows: Array, columns: Array, x: Array, /, *, height: int) -> Array:
    values, x = promoted([values, x])
    axis = max(x.ndim - 2, 0)
    picked = gather(move_axis(x, axis, 0), cast(columns, INDEX))
    blank = zeros(picked.type.with_shape((height, *picked.shape[1:])))
    terms = mul(for_entries(values, picked), picked)
    return move_axis(scatter_add(blank, terms, cast(rows, INDEX), in_range=True), 0, axis)


@composite
def matmul(a: object, x: ArrayLike, *, data: ArrayLike | None = None) -> Array:
    """`a @ x` for a SciPy sparse matrix `a`, in every mode and on both backends.

    `data` takes the place of the stored values `a.data`, so that they can have a gradient.

    >>> from scipy.sparse import csr_array
    >>> a = csr_array([[1.0, 0.0], [2.0, 3.0]])
    >>> pb.grad(lambda data: pb.sparse.matmul(a, [5.0, 7.0], data=data).sum())(a.data)
    Array([5., 5., 7.])
    """
    if (entries := as_entries(a)) is None:
        raise TypeError(
            f"sparse.matmul: needs a SciPy sparse matrix first, not a {type(a).__name__}. Use @ "
            "for arrays."
        )
    x = as_array(x, "sparse.matmul")
    if entries.ndim != 2 or not x.ndim or x.shape[max(x.ndim - 2, 0)] != entries.shape[1]:
        raise ShapeError(
            f"sparse.matmul: a matrix of shape {entries.shape} cannot multiply {x.type}."
        )
    values = as_array(entries.data if data is None else data, "sparse.matmul: data")
    if data is not None and getattr(a, "format", None) not in ("csr", "csc", "coo"):
        raise TypeError(
            "sparse.matmul: data= needs a matrix in CSR, CSC or COO format. Use a.tocsr()."
        )
    if values.shape != entries.data.shape:
        raise ShapeError(
            f"sparse.matmul: the matrix stores {entries.nnz} values, but data is {values.type}."
        )
    return _product(values, *entries.coords, x, height=entries.shape[0])
