"""Determinants, whose first two derivatives are right at singular matrices too."""

from collections.abc import Callable
from typing import NamedTuple

import pullback
import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import composite
from pullback._frontend.known_values import known_value
from pullback._frontend.operations import operation
from pullback._transforms.custom import custom_jvp
from pullback.core.array import Array
from pullback.numpy.linalg._factors import svd
from pullback.numpy.linalg._operands import epsilon, matrices
from pullback.numpy.linalg._solving import inv
from pullback.primitives.elementwise.casts import stop_gradient
from pullback.primitives.linalg import solves
from pullback.primitives.linalg.matrices import adjoint, diagonal


class SlogdetResult(NamedTuple):
    sign: Array
    logabsdet: Array


def _pivots(a: Array) -> Array:
    """Numbers whose product is the determinant."""
    factors, swaps = solves.lu.bind([a], {})
    return pnp.where(swaps == pnp.arange(a.shape[-1]), diagonal(factors), -diagonal(factors))


def _paired(a: Array, b: Array) -> Array:
    return pnp.sum(a * b, (-2, -1))


def _either(usual: Array, first: Callable[[], Array], second: Callable[[], Array]) -> Array:
    known = known_value(usual)
    result = (
        pullback.lax.cond(usual, first, second) if known is None else first() if known else second()
    )
    assert isinstance(result, Array)
    return result


@custom_jvp
def _det(a: Array) -> Array:
    return pnp.prod(_pivots(a), -1)


def _by_singular_values(a: Array, t: Array | None) -> Array:
    """The cofactors, or their tangent: for a diagonal matrix, they are products of the others."""
    u, s, vh = svd(a)
    same = pnp.eye(a.shape[-1], dtype=bool)
    if t is None:
        inner = same * pnp.prod(pnp.where(same, 1, s[..., None, :]), -1, keepdims=True)
    else:
        rest = pnp.prod(pnp.where(same[:, None] | same, 1, s[..., None, None, :]), -1) * ~same
        turned = adjoint(u) @ t @ adjoint(vh)
        inner = same * (rest @ diagonal(turned)[..., None]) - rest * turned.mT
    return (_det(u) * _det(vh))[..., None, None] * (u.conj() @ inner @ vh.conj())


@custom_jvp
def _cofactors(a: Array) -> Array:
    determinant = _det(a)[..., None, None]
    usual = determinant * inv(a).mT
    fine = pnp.all(pnp.isfinite(usual) & (determinant != 0))
    return _either(fine, lambda: usual, lambda: _by_singular_values(a, None))


_det.defjvps(lambda t, _, a: _paired(_cofactors(a), t))


@_cofactors.defjvps
def _cofactors_tangent(t: Array, cofactors: Array, a: Array) -> Array:
    def usual() -> Array:
        inverse = inv(a).mT
        return _paired(inverse, t)[..., None, None] * cofactors - inverse @ t.mT @ cofactors

    # Those two terms cancel as the matrix nears a singular one.
    sizes = abs(_pivots(stop_gradient(a)))
    fine = pnp.all(sizes.min(-1) > epsilon(a) ** 0.3 * sizes.max(-1))
    return _either(fine, usual, lambda: _by_singular_values(a, t))


@operation
def _determinant(a: Array, /) -> Array:
    a = matrices(a, "det")
    if a.shape[-1] == 2:
        return a[..., 0, 0] * a[..., 1, 1] - a[..., 0, 1] * a[..., 1, 0]
    if a.shape[-1] == 3:
        return pnp.sum(a[..., 0, :] * pnp.cross(a[..., 1, :], a[..., 2, :]), -1)
    return _det(a) if a.shape[-1] > 3 else pnp.prod(a, (-2, -1))


@composite
def det(a: ArrayLike) -> Array:
    """The determinant. Its gradient is the matrix of cofactors, even if `a` is singular.

    >>> pb.grad(pnp.linalg.det)(pnp.array([[1.0, 3.0], [2.0, 6.0]])).tolist()
    [[6.0, -2.0], [-3.0, 1.0]]
    """
    return _determinant(a)


@custom_jvp
def _sign_and_logarithm(a: Array) -> Array:
    pivots = _pivots(a)
    return pnp.stack([pnp.prod(pnp.sign(pivots), -1), pnp.sum(pnp.log(abs(pivots)), -1)])


@_sign_and_logarithm.defjvps
def _slogdet_tangent(t: Array, result: Array, a: Array) -> Array:
    change = _paired(inv(a).mT, t)
    turn = 1j * result[0] * change.imag if a.dtype.kind == "c" else pnp.zeros_like(change)
    return pnp.stack([turn, change.real])


@operation
def _slogdet(a: Array, /) -> Array:
    """Both results in one array, since a kernel has one."""
    return _sign_and_logarithm(matrices(a, "slogdet"))


@composite
def slogdet(a: ArrayLike, *, method: str | None = None) -> SlogdetResult:
    """The determinant's sign and the logarithm of its size, which cannot overflow.

    `method` may be "lu" or "qr". They mean the same, and both use the LU factors.
    """
    if method not in (None, "lu", "qr"):
        raise ValueError(f'slogdet: method must be "lu" or "qr", not {method!r}.')
    both = _slogdet(a)
    return SlogdetResult(both[0], both[1].real)
