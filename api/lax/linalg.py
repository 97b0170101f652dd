"""Linear algebra under JAX's low-level names, whose results come in another order than NumPy's."""

import operator
from typing import TYPE_CHECKING

import numpy as np

import pullback
import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array, describe, promoted
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import composite
from pullback._frontend.missing import explaining
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.numpy.linalg._operands import lapack_dtype, matrices
from pullback.primitives.control.scan import scan_function
from pullback.primitives.linalg import solves

__all__ = [
    "cholesky", "eig", "eigh", "householder_product", "lu", "lu_pivots_to_permutation", "qr", "svd",
    "symmetric_product", "triangular_solve", "tridiagonal_solve",
]  # fmt: skip


@composite
def cholesky(x: ArrayLike, *, symmetrize_input: bool = True) -> Array:
    """The lower Cholesky factor."""
    return pnp.linalg.cholesky(x, symmetrize_input=symmetrize_input)


@composite
def eig(
    x: ArrayLike,
    *,
    compute_left_eigenvectors: bool = True,
    compute_right_eigenvectors: bool = True,
    enable_eigvec_derivs: bool = False,
    implementation: None = None,
    use_magma: None = None,
) -> list[Array]:
    """The eigenvalues, and then the left and right eigenvectors that are asked for.

    All have derivatives. The left ones come from the inverse of the right ones.
    """
    refuse("eig", implementation=implementation, use_magma=use_magma)
    if not (compute_left_eigenvectors or compute_right_eigenvectors):
        return [pnp.linalg.eigvals(x)]
    values, right = pnp.linalg.eig(x)
    results = [values]
    if compute_left_eigenvectors:
        left = pnp.linalg.inv(right).mT.conj()
        results.append(left / pnp.linalg.norm(left, axis=-2, keepdims=True))
    return results + [right] * bool(compute_right_eigenvectors)


def _subset(subset_by_index: tuple[int, int] | None, count: int, name: str) -> slice:
    start, stop = subset_by_index or (0, count)
    if subset_by_index and not 0 <= start < stop <= count:
        raise ValueError(f"{name}: subset_by_index must be a range within 0 to {count}.")
    return slice(start, stop)


@composite
def eigh(
    x: ArrayLike,
    *,
    lower: bool = True,
    symmetrize_input: bool = True,
    sort_eigenvalues: bool = True,
    subset_by_index: tuple[int, int] | None = None,
    implementation: None = None,
) -> tuple[Array, Array]:
    """The eigenvectors of a Hermitian matrix, and then its eigenvalues, which always ascend."""
    refuse("eigh", implementation=implementation)
    values, vectors = pnp.linalg.eigh(x, "L" if lower else "U", symmetrize_input)
    subset = _subset(subset_by_index, values.shape[-1], "eigh")
    return vectors[..., subset], values[..., subset]


@composite
def svd(
    x: ArrayLike,
    *,
    full_matrices: bool = True,
    compute_uv: bool = True,
    subset_by_index: None = None,
    algorithm: None = None,
) -> Array | tuple[Array, ...]:
    """`U`, `S` and `Vh`; or `S` alone."""
    refuse("svd", subset_by_index=subset_by_index, algorithm=algorithm)
    return tuple(pnp.linalg.svd(x, full_matrices)) if compute_uv else pnp.linalg.svdvals(x)


@composite
def qr(
    x: ArrayLike, *, pivoting: bool = False, full_matrices: bool = True, use_magma: None = None
) -> tuple[Array, ...]:
    """`Q` and `R`. By default `Q` is square."""
    refuse("qr", pivoting=pivoting or None, use_magma=use_magma)
    return tuple(pnp.linalg.qr(x, "complete" if full_matrices else "reduced"))


@composite
def lu_pivots_to_permutation(pivots: ArrayLike, permutation_size: int) -> Array:
    """The order of the rows, after row `i` has been swapped with `pivots[i]` for each `i`."""
    swaps, size = as_array(pivots, "lu_pivots_to_permutation"), operator.index(permutation_size)
    if swaps.dtype.kind not in "iu" or not swaps.shape or swaps.shape[-1] > size:
        raise ShapeError(f"lu_pivots_to_permutation: {swaps.type} are not pivots of {size} rows.")
    return solves.row_order(swaps.astype(np.int32), size=size).astype(np.int32)


@composite
def lu(x: ArrayLike) -> tuple[Array, Array, Array]:
    """Both LU factors in one matrix, the pivots, and the order of the rows that they give."""
    factors, pivots = pullback.scipy.linalg.lu_factor(x)
    return factors, pivots, lu_pivots_to_permutation(pivots, factors.shape[-2])


@composite
def triangular_solve(
    a: ArrayLike,
    b: ArrayLike,
    *,
    left_side: bool = False,
    lower: bool = False,
    transpose_a: bool = False,
    conjugate_a: bool = False,
    unit_diagonal: bool = False,
) -> Array:
    """The `x` of `x @ a == b`, or with `left_side` of `a @ x == b`, for one triangle of `a`."""
    a, b = matrices(a, "triangular_solve"), as_array(b, "triangular_solve")
    vector = b.ndim == a.ndim - 1
    columns = b[..., None] if vector else b if left_side else b.mT
    transposed = bool(transpose_a) == bool(left_side)
    x = pullback.scipy.linalg.solve_triangular(
        a.conj() if conjugate_a else a, columns, +transposed, lower, unit_diagonal
    )
    return x[..., 0] if vector else x if left_side else x.mT


@composite
def householder_product(a: ArrayLike, taus: ArrayLike) -> Array:
    """The first columns of the product of reflections whose vectors lie below `a`'s diagonal."""
    name = "householder_product"
    a, taus = promoted([matrices(a, name, square=False), as_array(taus, name)])
    rows, columns = a.shape[-2:]
    if taus.shape[:-1] != a.shape[:-2] or not taus.shape or not taus.shape[-1] <= columns <= rows:
        raise ShapeError(f"{name}: {describe([a, taus])} are not reflections and their scales.")
    identity = pnp.broadcast_to(pnp.eye(rows, columns, dtype=a.dtype), a.shape)
    vectors = (pnp.tril(a, -1) + identity)[..., : taus.shape[-1]]

    def reflect(q: Array, v: Array, tau: Array) -> list[Array]:
        return [q - (tau[..., None] * v)[..., None] * (v.conj()[..., None, :] @ q)]

    steps = [pnp.moveaxis(x, -1, 0) for x in (vectors, taus)]
    return scan_function(reflect, [identity], steps, taus.shape[-1], reverse=True)[0]


@composite
def symmetric_product(
    a_matrix: ArrayLike,
    c_matrix: ArrayLike,
    *,
    alpha: float = 1.0,
    beta: float = 0.0,
    symmetrize_output: bool = False,
) -> Array:
    """`alpha * a @ a.T + beta * c`. With `symmetrize_output`, its lower triangle is mirrored."""
    a = as_array(a_matrix, "symmetric_product")
    result = alpha * (a @ a.mT) + pnp.multiply(beta, c_matrix)
    return pnp.tril(result) + pnp.tril(result, -1).mT if symmetrize_output else result


def _eliminate(pending: Array, below: Array) -> list[Array]:
    """Of two rows that start at one column, the one that starts larger clears the other's entry.

    A row is its three entries from that column on, and then its right-hand sides.
    """
    swap = abs(below[..., :1]) > abs(pending[..., :1])
    pivot, other = pnp.where(swap, below, pending), pnp.where(swap, pending, below)
    rest = other - other[..., :1] / pivot[..., :1] * pivot
    return [
        pnp.concatenate([rest[..., 1:3], pnp.zeros_like(rest[..., :1]), rest[..., 3:]], -1),
        pivot,
    ]


def _substitute(first: Array, second: Array, row: Array) -> list[Array]:
    x = (row[..., 3:] - row[..., 1:2] * first - row[..., 2:3] * second) / row[..., :1]
    return [x, first, x]


@composite
def tridiagonal_solve(
    dl: ArrayLike, d: ArrayLike, du: ArrayLike, b: ArrayLike, *, perturb_singular: bool = False
) -> Array:
    """The columns `x` of `a @ x == b`, where `a` has these lower, main and upper diagonals.

    All three have one length: `dl[0]` and `du[-1]` are ignored. Rows are swapped as needed.
    """
    name = "tridiagonal_solve"
    refuse(name, perturb_singular=perturb_singular or None)
    dl, d, du, b = promoted([as_array(x, name) for x in (dl, d, du, b)], lapack_dtype)
    if not d.shape or not dl.shape == d.shape == du.shape == b.shape[:-1]:
        raise ShapeError(
            f"{name}: needs diagonals of one shape (..., n), and b of shape (..., n, k), but got "
            f"{describe([dl, d, du, b])}."
        )
    if not (count := d.shape[-1]):
        return b
    diagonals = pnp.stack([dl, d, du.at[..., -1].set(0)], -1)
    rows = pnp.moveaxis(pnp.concatenate([diagonals, b], -1), -2, 0)
    top = rows[0].at[..., :2].set(rows[0, ..., 1:3]).at[..., 2].set(0)
    last, pivots = scan_function(_eliminate, [top], [rows[1:]], count - 1, reverse=False)
    blank, upper = pnp.zeros_like(last[..., 3:]), pnp.concatenate([pivots, last[None]])
    *_, x = scan_function(_substitute, [blank, blank], [upper], count, reverse=True)
    return pnp.moveaxis(x, 0, -2)


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
