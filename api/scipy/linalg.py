"""SciPy's linear algebra. Its `overwrite_*` and `check_finite` options never change a result."""

import itertools
from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, describe, promoted
from pullback._frontend.axes import Ints, as_shape, refuse
from pullback._frontend.boundary import composite
from pullback._frontend.missing import explaining
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import INDEX, real_dtype
from pullback.numpy.linalg._norms import Order
from pullback.numpy.linalg._operands import matrices, system
from pullback.primitives.control.sparse_solve import BandedSystem, sparse_solve
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.linalg import solves
from pullback.primitives.structural.layout import reshaped
from pullback.scipy._matrix_functions import expm, funm_hermitian, polar
from pullback.scipy._square_root import sqrtm

__all__ = [
    "block_diag", "cho_factor", "cho_solve", "cholesky", "det", "eig", "eigh", "eigvals",
    "eigvalsh", "expm", "funm_hermitian", "inv", "lu", "lu_factor", "lu_solve", "norm", "polar",
    "qr", "solve", "solve_banded", "solve_triangular", "sqrtm", "svd", "toeplitz",
]  # fmt: skip

_TRANSPOSITIONS = {0: 0, 1: 1, 2: 2, "N": 0, "T": 1, "C": 2}


def _is_vector(a: Array, b: Array) -> bool:
    return b.ndim in (1, a.ndim - 1) and b.shape[-1:] == a.shape[-1:]


def _transposition(trans: int | str, name: str) -> int:
    if trans not in _TRANSPOSITIONS:
        raise ValueError(f"{name}: trans must be one of {list(_TRANSPOSITIONS)}, not {trans!r}.")
    return _TRANSPOSITIONS[trans]


@operation
def _solve_triangular(a: Array, b: Array, /, *, trans: int, lower: bool, unit: bool) -> Array:
    a, vector = matrices(a, "solve_triangular"), _is_vector(a, b)
    a, b = system(a.conj() if trans == 2 else a, b, "solve_triangular", vector)
    x = solves.triangular_solve(a, b, lower=lower, unit=unit, transpose=trans > 0)
    return reshaped(x, x.shape[:-1]) if vector else x


@composite
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The `x` of `a @ x == b`, for one triangle of `a`.

    `trans` is 1 to transpose, 2 to conjugate too.
    """
    how = _transposition(trans, "solve_triangular")
    return _solve_triangular(a, b, trans=how, lower=bool(lower), unit=bool(unit_diagonal))


@composite
def cholesky(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    """The upper or `lower` Cholesky factor, from that triangle of `a`."""
    return pnp.linalg.cholesky(a, upper=not lower, symmetrize_input=False)


@composite
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The Cholesky factor and `lower`, for `cho_solve`."""
    return cholesky(a, lower), lower


@composite
def cho_solve(
    c_and_lower: tuple[ArrayLike, bool],
    b: ArrayLike,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The `x` of `a @ x == b`, given `cho_factor(a)`."""
    factor, lower = c_and_lower
    first, second = (0, 2) if lower else (2, 0)
    return solve_triangular(factor, solve_triangular(factor, b, first, lower), second, lower)


@composite
def lu_factor(
    a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, Array]:
    """Both LU factors in one matrix, and the pivots, for `lu_solve`."""
    factors, pivots = solves.lu.bind([matrices(a, "lu_factor", square=False)], {})
    return factors, pivots


@composite
def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: int = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The `x` of `a @ x == b`, given `lu_factor(a)`. `trans` is as in `solve_triangular`."""
    factors, given = matrices(lu_and_piv[0], "lu_solve"), as_array(b, "lu_solve")
    vector, how = _is_vector(factors, given), _transposition(trans, "lu_solve")
    factors, x = system(factors, given, "lu_solve", vector)
    pivots = pnp.broadcast_to(pnp.astype(lu_and_piv[1], np.int32), x.shape[:-1])
    order = solves.row_order(pivots, size=x.shape[-2])
    x = x if how else solves.reordered(x, order)
    for lower in (not how, bool(how)):
        x = solve_triangular(factors, x, how, lower, unit_diagonal=lower)
    x = solves.reordered(x, cast(pnp.argsort(order), INDEX)) if how else x
    return x[..., 0] if vector else x


@composite
def lu(
    a: ArrayLike, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, ...]:
    """`P`, `L` and `U` whose product is `a`; with `permute_l`, `P @ L` and `U`."""
    factors, pivots = lu_factor(a)
    rows, inner = factors.shape[-2], pivots.shape[-1]
    low = pnp.tril(factors[..., :inner], -1) + pnp.eye(rows, inner, dtype=factors.dtype)
    order = solves.row_order(pivots, size=rows)
    p = cast(pnp.arange(rows)[:, None] == order[..., None, :], real_dtype(factors.dtype))
    high = pnp.triu(factors[..., :inner, :])
    return (p @ low, high) if permute_l else (p, low, high)


@composite
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str = "gen",
) -> Array:
    """The `x` of `a @ x == b`. If `assume_a` is "pos", by the Cholesky factor of one triangle."""
    if assume_a not in ("gen", "sym", "her", "pos"):
        raise ValueError(f'solve: assume_a must be "gen", "sym", "her" or "pos", not {assume_a!r}.')
    return cho_solve(cho_factor(a, lower), b) if assume_a == "pos" else pnp.linalg.solve(a, b)


@composite
def solve_banded(
    l_and_u: tuple[int, int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """The `x` of `a @ x == b`, where `ab[u + i - j, j]` is `a[i, j]`. The host solves it.

    `l_and_u` counts the diagonals below and above the main one. A singular matrix raises, and in
    code that XLA compiled gives NaN.
    """
    below, above = as_shape(l_and_u, "solve_banded")
    bands, side = promoted([as_array(x, "solve_banded") for x in (ab, b)], dtypes.quotient)
    if side.ndim not in (1, 2) or bands.shape != (below + above + 1, len(side)):
        raise ShapeError(
            f"solve_banded: ab needs {below + above + 1} rows and a column for each row of b, but "
            f"they are {describe([bands, side])}."
        )
    system = BandedSystem(below, above, len(side))
    columns = side if side.ndim == 2 else side[:, None]
    x = sparse_solve(bands[system.bands, system.columns], columns, system=system, transpose=False)
    return x.reshape(side.shape)


@composite
def qr(
    a: ArrayLike,
    overwrite_a: bool = False,
    lwork: int | None = None,
    mode: str = "full",
    pivoting: bool = False,
    check_finite: bool = True,
) -> tuple[Array, ...]:
    """A unitary `Q` and an upper triangle `R`: "full", "economic", or for "r" only `(R,)`."""
    refuse("qr", pivoting=pivoting or None)
    if mode not in ("full", "economic", "r"):
        raise NotImplementedError(f'qr: mode must be "full", "economic" or "r", not {mode!r}.')
    q, r = pnp.linalg.qr(a, "reduced" if mode == "economic" else "complete")
    return (r,) if mode == "r" else (q, r)


@composite
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
    lapack_driver: str = "gesdd",
) -> Array | tuple[Array, ...]:
    """`a` as `(U * s) @ Vh`, with `s` descending; or `s` alone."""
    refuse("svd", lapack_driver=None if lapack_driver == "gesdd" else lapack_driver)
    return tuple(pnp.linalg.svd(a, full_matrices)) if compute_uv else pnp.linalg.svdvals(a)


@composite
def inv(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The inverse."""
    return pnp.linalg.inv(a)


@composite
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """The determinant."""
    return pnp.linalg.det(a)


@composite
def norm(
    a: ArrayLike,
    ord: Order = None,
    axis: Ints | None = None,
    keepdims: bool = False,
    check_finite: bool = True,
) -> Array:
    """The norm of vectors along one axis, or of matrices along two."""
    return pnp.linalg.norm(a, ord, axis, keepdims)


@composite
def eig(
    a: ArrayLike,
    b: None = None,
    left: bool = False,
    right: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array | tuple[Array, ...]:
    """The eigenvalues, and if `right` the eigenvectors. Both are always complex."""
    refuse("eig", b=b, left=left or None)
    return tuple(pnp.linalg.eig(a)) if right else pnp.linalg.eigvals(a)


@composite
def eigvals(
    a: ArrayLike, b: None = None, overwrite_a: bool = False, check_finite: bool = True
) -> Array:
    """The eigenvalues, as complex numbers."""
    refuse("eigvals", b=b)
    return pnp.linalg.eigvals(a)


@composite
def eigvalsh(
    a: ArrayLike, b: None = None, *, lower: bool = True, check_finite: bool = True
) -> Array:
    """The eigenvalues of a Hermitian matrix."""
    refuse("eigvalsh", b=b)
    return pnp.linalg.eigvalsh(a, "L" if lower else "U", symmetrize_input=False)


@composite
def eigh(
    a: ArrayLike,
    b: None = None,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    *,
    check_finite: bool = True,
) -> Array | tuple[Array, Array]:
    """The eigenvalues of a Hermitian matrix, and unless `eigvals_only` its eigenvectors."""
    if b is not None:
        raise NotImplementedError("eigh: the generalised problem, with `b`, is not supported.")
    function = pnp.linalg.eigvalsh if eigvals_only else pnp.linalg.eigh
    return function(a, "L" if lower else "U")


@composite
def block_diag(*arrs: ArrayLike) -> Array:
    """A matrix with these blocks along its diagonal."""
    blocks = promoted([pnp.atleast_2d(x) for x in arrs or [pnp.zeros(0)]])
    if any(x.ndim > 2 for x in blocks):
        raise ShapeError(
            f"block_diag: takes matrices, vectors or scalars, but got {describe(blocks)}."
        )
    edges = [0, *itertools.accumulate(x.shape[1] for x in blocks)]
    padding = [((0, 0), (start, edges[-1] - stop)) for start, stop in pairwise(edges)]
    return pnp.concatenate(list(map(pnp.pad, blocks, padding)))


@composite
def toeplitz(c: ArrayLike, r: ArrayLike | None = None) -> Array:
    """The matrix with constant diagonals, first column `c` and first row `r`, or `c` conjugated."""
    column = pnp.atleast_1d(c)
    row = column.conj() if r is None else pnp.atleast_1d(r)
    lanes = pnp.broadcast_shapes(column.shape[:-1], row.shape[:-1])
    parts = [pnp.broadcast_to(x, (*lanes, x.shape[-1])) for x in (row[..., :0:-1], column)]
    entries = pnp.concatenate(parts, -1)
    return entries[..., np.arange(column.shape[-1])[:, None] + np.arange(row.shape[-1])[::-1]]


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
