"""Factorisations and spectra."""

from typing import Literal, NamedTuple, overload

from pullback._arrays import ArrayLike
from pullback._operation import operation
from pullback._plain import composite
from pullback.core.array import Array
from pullback.numpy.linalg._operands import hermitian_part, matrices, mirrored
from pullback.primitives.linalg import solves, spectra
from pullback.primitives.linalg.matrices import adjoint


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


@overload
def qr(a: ArrayLike, mode: Literal["reduced", "complete", "full"] = "reduced") -> QRResult: ...
@overload
def qr(a: ArrayLike, mode: Literal["r"]) -> Array: ...
@composite
def qr(a: ArrayLike, mode: str = "reduced") -> QRResult | Array:
    """`a` as orthonormal columns `Q` times an upper triangle `R`.

    `mode` may be "complete" or "r".
    """
    if mode not in ("reduced", "complete", "full", "r"):
        raise ValueError(f'qr: mode must be "reduced", "complete" or "r", not {mode!r}.')
    # "full" is NumPy's old name for "reduced".
    full = mode == "complete"
    result = QRResult(*solves.qr.bind([matrices(a, "qr", square=False)], {"full": full}))
    return result.R if mode == "r" else result


def _hermitian(a: ArrayLike, name: str, half: str | None, symmetrize: bool) -> list[Array]:
    if half not in (None, "L", "U", "l", "u"):
        raise ValueError(f'{name}: UPLO must be "L" or "U", not {half!r}.')
    x, lower = matrices(a, name), half not in ("U", "u")
    x = hermitian_part(x) if symmetrize else mirrored(x, lower)
    return spectra.eigh.bind([x], {"vectors": name == "eigh", "lower": lower})


@composite
def eigh(a: ArrayLike, UPLO: str | None = None, symmetrize_input: bool = True) -> EighResult:
    """The ascending eigenvalues of a Hermitian matrix, and its eigenvectors as columns.

    At a repeated value, the vectors' derivatives are not finite: see `scipy.linalg.funm_hermitian`.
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
    return EigResult(*spectra.eig.bind([matrices(a, "eig")], {"vectors": True}))


@composite
def eigvals(a: ArrayLike) -> Array:
    """The eigenvalues, always as complex numbers."""
    return spectra.eig(matrices(a, "eigvals"), vectors=False)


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
    params = {"vectors": bool(compute_uv), "full": bool(full_matrices)}
    s, *bases = spectra.svd.bind([hermitian_part(x) if hermitian else x], params)
    return SVDResult(bases[0], s, bases[1]) if compute_uv else s


@composite
def svdvals(x: ArrayLike, /) -> Array:
    """The singular values, in descending order."""
    return svd(x, compute_uv=False)
