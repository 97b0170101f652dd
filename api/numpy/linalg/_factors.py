"""Factorisations and spectra."""

from typing import Literal, NamedTuple, overload

import pullback
import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.boundary import composite
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.numpy.linalg._operands import hermitian_part, matrices, mirrored
from pullback.primitives.linalg import solves
from pullback.primitives.linalg.matrices import adjoint
from pullback.primitives.spectra import decompositions
from pullback.primitives.structural.slicing import embedded, whole


class QRResult(NamedTuple):
    Q: Array
    R: Array


class EighResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class EigResult(NamedTuple):
    eigenvalues: Array
    eigenvectors: Array


class SVDResult(NamedTuple):
    U: Array
    S: Array
    Vh: Array


@operation
def _cholesky(a: Array, /, *, upper: bool, symmetrize: bool) -> Array:
    a = matrices(a, "cholesky")
    factor = solves.cholesky(hermitian_part(a) if symmetrize else mirrored(a, lower=not upper))
    return adjoint(factor) if upper else factor


@composite
def cholesky(a: ArrayLike, *, upper: bool = False, symmetrize_input: bool = True) -> Array:
    """The triangular `L` with `L @ L.T.conj() == a`, or its adjoint. NaN unless `a` is definite."""
    return _cholesky(a, upper=bool(upper), symmetrize=bool(symmetrize_input))


def _reflectors(q: Array, r: Array) -> QRResult:
    """LAPACK's packed form of reduced factors: Householder vectors below `r`, and their scales.

    The vectors are the lower LU factor of `I - q`, without pivoting, and the scales are its pivots.
    """
    rows, count = q.shape[-2:]
    row, column = pnp.arange(rows)[:, None], pnp.arange(count)

    def eliminate(k: Array, x: Array) -> Array:
        pivot = x[..., k, k][..., None, None]
        # A scale's real part is from 1 to 2, or it is 0 if the column needed no reflection.
        vector = pnp.where((row > k) & (pivot.real > 0.5), x[..., k][..., None] / pivot, 0)
        reduced = x - vector * pnp.where(column > k, x[..., k, :][..., None, :], 0)
        return pnp.where((row > k) & (column == k), vector, reduced)

    packed = pnp.eye(rows, count, dtype=q.dtype) - q
    if count:
        packed = as_array(pullback.lax.fori_loop(0, count, eliminate, packed), "qr")
    shape = (*q.shape[:-1], r.shape[-1])
    below, above = (embedded(x, shape, whole(x.shape)) for x in (pnp.tril(packed, -1), r))
    return QRResult((below + above).mT, pnp.diagonal(packed, 0, -2, -1))


@overload
def qr(
    a: ArrayLike, mode: Literal["reduced", "complete", "full", "raw"] = "reduced"
) -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> Array: ...
@composite
def qr(a: ArrayLike, mode: str = "reduced") -> QRResult | Array:
    """`a` as orthonormal columns `Q` times an upper triangle `R`.

    `mode` may be "complete", "r", or "raw" for NumPy's Householder vectors and their scales.
    """
    if mode not in ("reduced", "complete", "full", "r", "raw"):
        raise ValueError(f'qr: mode must be "reduced", "complete", "r" or "raw", not {mode!r}.')
    # "full" is NumPy's old name for "reduced".
    full = mode == "complete"
    result = QRResult(*solves.qr.bind([matrices(a, "qr", square=False)], {"full": full}))
    if mode == "raw":
        return _reflectors(*result)
    return result.R if mode == "r" else result


def _hermitian(a: ArrayLike, name: str, half: str | None, symmetrize: bool) -> list[Array]:
    if half not in (None, "L", "U", "l", "u"):
        raise ValueError(f'{name}: UPLO must be "L" or "U", not {half!r}.')
    x, lower = matrices(a, name), half not in ("U", "u")
    x = hermitian_part(x) if symmetrize else mirrored(x, lower)
    return decompositions.eigh.bind([x], {"vectors": name == "eigh", "lower": lower})


@composite
def eigh(a: ArrayLike, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    At a repeated value its vectors have no derivative, but a matrix rebuilt from them has one.
    """
    return EighResult(*_hermitian(a, "eigh", UPLO, symmetrize_input))


@operation
def _eigvalsh(a: Array, /, *, half: str | None, symmetrize: bool) -> Array:
    return _hermitian(a, "eigvalsh", half, symmetrize)[0]


@composite
def eigvalsh(a: ArrayLike, UPLO: str | None = "L", *, symmetrize_input: bool = True) -> Array:
    """The ascending eigenvalues of a Hermitian matrix."""
    return _eigvalsh(a, half=UPLO, symmetrize=bool(symmetrize_input))


@composite
def eig(a: ArrayLike) -> EigResult:
    """The eigenvalues and right eigenvectors, always as complex numbers. Both have derivatives."""
    return EigResult(*decompositions.eig.bind([matrices(a, "eig")], {"vectors": True}))


@composite
def eigvals(a: ArrayLike) -> Array:
    """The eigenvalues, always as complex numbers. A defective matrix gives them NaN slopes."""
    return decompositions.eig(matrices(a, "eigvals"), vectors=False)


def _svd_of_hermitian(a: Array) -> SVDResult:
    """From the eigenvectors, so that the signs are the ones that NumPy and JAX choose."""
    values, vectors = eigh(a)
    order = pnp.argsort(abs(values))[..., ::-1]
    values = pnp.take_along_axis(values, order, -1)
    u = pnp.take_along_axis(vectors, order[..., None, :], -1)
    return SVDResult(u, abs(values), adjoint(pnp.where(values[..., None, :] < 0, -u, u)))


@overload
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: Literal[True] = True,
    hermitian: bool = False,
) -> SVDResult: ...
@overload
def svd(
    a: ArrayLike, full_matrices: bool = True, *, compute_uv: Literal[False], hermitian: bool = False
) -> Array: ...
@composite
def svd(
    a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> SVDResult | Array:
    """`a` as `(U * S) @ Vh`, with `S` descending; or `S` alone.

    >>> pnp.linalg.svd(pnp.array([[0.0, 2.0], [3.0, 0.0]])).S
    Array([3., 2.])
    """
    x = matrices(a, "svd", square=hermitian)
    if hermitian and compute_uv:
        return _svd_of_hermitian(x)
    params = {"vectors": bool(compute_uv), "full": bool(full_matrices)}
    s, *bases = decompositions.svd.bind([hermitian_part(x) if hermitian else x], params)
    return SVDResult(bases[0], s, bases[1]) if compute_uv else s


@composite
def svdvals(x: ArrayLike, /) -> Array:
    """The singular values, in descending order."""
    return svd(x, compute_uv=False)
