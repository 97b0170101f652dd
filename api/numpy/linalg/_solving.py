"""Solving linear systems, exactly or by least squares."""

import math
from functools import partial

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, as_ints
from pullback._frontend.boundary import composite
from pullback._frontend.known_values import known_value
from pullback._frontend.operations import operation
from pullback._transforms.custom import custom_jvp
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.numpy.linalg._factors import svd, svdvals
from pullback.numpy.linalg._operands import epsilon, hermitian_part, matrices, system
from pullback.primitives.elementwise.casts import stop_gradient
from pullback.primitives.linalg import solves
from pullback.primitives.linalg.matrices import adjoint, identity
from pullback.primitives.rules import Primals
from pullback.primitives.structural.layout import reshaped


def _solved(a: Array, b: Array) -> Array:
    factors, pivots = solves.lu.bind([stop_gradient(a)], {})
    return solves.solve(a, factors, solves.row_order(pivots, size=a.shape[-1]), b, transpose=False)


@operation
def _solve(a: Array, b: Array, /) -> Array:
    x = _solved(*system(matrices(a, "solve"), b, "solve", vector=b.ndim == 1))
    return reshaped(x, x.shape[:-1]) if b.ndim == 1 else x


@composite
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    """The `x` of `a @ x == b`. Its derivatives are further solves, with the same factorisation.

    >>> pnp.linalg.solve(pnp.array([[2.0, 0.0], [1.0, 1.0]]), pnp.array([2.0, 4.0]))
    Array([1., 3.])
    """
    return _solve(a, b)


@operation
def _inv(a: Array, /) -> Array:
    a = matrices(a, "inv")
    return _solved(a, identity(a.type))


@composite
def inv(a: ArrayLike) -> Array:
    """The inverse."""
    return _inv(a)


@partial(custom_jvp, nondiff_argnums=0)
def _pseudo_inverse(truncates: bool, a: Array, cutoff: Array) -> Array:
    u, s, vh = svd(a, full_matrices=False)
    inverted = pnp.where(s <= cutoff[..., None] * s[..., :1], 0, 1 / s)
    return (adjoint(vh) * inverted[..., None, :]) @ adjoint(u)


def _through_dropped_values(a: Array, cutoff: Array, t: Array) -> Array:
    """What the tangent gains if the singular values that are cut off are not zero."""
    u, s, vh = svd(a, full_matrices=False)
    dropped, inner = s <= cutoff[..., None] * s[..., :1], adjoint(u) @ t @ adjoint(vh)
    high, low = (extreme(s[..., None], s[..., None, :]) for extreme in (pnp.maximum, pnp.minimum))
    gain = low / high * (inner + adjoint(inner) * low / high) / (high**2 - low**2)
    return adjoint(vh) @ pnp.where(dropped[..., None] ^ dropped[..., None, :], gain, 0) @ adjoint(u)


def _at_constant_rank(a: Array, p: Array, t: Array) -> Array:
    """The tangent of the pseudo-inverse `p` of a wide `a`. Each square product is the small one.

    Going through the singular vectors would fail at repeated values.
    """
    moved, outside = t @ p, adjoint(t) @ (adjoint(p) @ p)
    return outside + p @ (adjoint(moved) - adjoint(moved) @ (a @ p) - moved - a @ outside)


@_pseudo_inverse.defjvp
def _pseudo_inverse_jvp(
    truncates: bool, primals: Primals, tangents: Primals
) -> tuple[Array, Array]:
    (a, cutoff), t, p = primals, tangents[0], _pseudo_inverse(truncates, *primals)
    wide = a.shape[-2] <= a.shape[-1]
    tangent = _at_constant_rank(a, p, t) if wide else _at_constant_rank(a.mT, p.mT, t.mT).mT
    return p, tangent + _through_dropped_values(a, cutoff, t) if truncates else tangent


@composite
def pinv(
    a: ArrayLike,
    rtol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rcond: ArrayLike | None = None,
) -> Array:
    """The pseudo-inverse. Singular values up to `rtol` times the largest count as zero."""
    if rtol is not None and rcond is not None:
        raise ValueError("pinv: rtol and rcond are two names for one cutoff. Pass only one.")
    x = matrices(a, "pinv", square=hermitian)
    rounding = 10 * max(x.shape[-2:]) * epsilon(x)
    cutoff = next(given for given in (rtol, rcond, rounding) if given is not None)
    truncates = not (isinstance(cutoff, int | float) and cutoff <= rounding)
    return _pseudo_inverse(truncates, hermitian_part(x) if hermitian else x, pnp.asarray(cutoff))


@composite
def lstsq(
    a: ArrayLike, b: ArrayLike, rcond: ArrayLike | None = None, *, numpy_resid: bool = False
) -> tuple[Array, Array, Array, Array]:
    """The shortest `x` that minimises `a @ x - b`, its squared residuals, the rank and spectrum.

    With `numpy_resid`, there are no residuals unless `a` is tall and of full rank. Where the rank
    cannot decide a shape, as under `jit`, those of a tall matrix of lower rank are NaN.
    """
    x, given = matrices(a, "lstsq", square=False), as_array(b, "lstsq")
    x, columns = system(x, given, "lstsq", vector=given.ndim == 1)
    if x.ndim != 2:
        raise ShapeError(f"lstsq: takes one matrix, but got {x.type}. Use vmap for a stack.")
    cutoff = epsilon(x) * max(x.shape) if rcond is None else rcond
    if isinstance(cutoff, int | float):
        cutoff = epsilon(x) if cutoff < 0 else cutoff
    else:
        cutoff = pnp.where(pnp.less(cutoff, 0), epsilon(x), cutoff)
    inverse, s = pinv(x, cutoff), svdvals(x)
    solution = inverse @ columns
    # A product with an explicit inverse fits badly if `a` is ill-conditioned, until it is refined.
    solution = solution + inverse @ (columns - x @ solution)
    rank, errors = pnp.sum(s > s[:1] * cutoff), x @ solution - columns
    residuals = pnp.sum((errors * errors.conj()).real, 0)
    value = known_value(rank)
    if numpy_resid and (len(x) <= x.shape[1] or (value is not None and value < x.shape[1])):
        residuals = residuals[:0]
    elif numpy_resid and value is None:
        residuals = pnp.where(rank < x.shape[1], math.nan, residuals)
    return solution[:, 0] if given.ndim == 1 else solution, residuals, rank, s


@composite
def tensorinv(a: ArrayLike, ind: int = 2) -> Array:
    """The inverse of `a` as a map from its later axes to its first `ind`."""
    x = as_array(a, "tensorinv")
    matrix = x.reshape(math.prod(x.shape[:ind]), math.prod(x.shape[ind:]))
    return inv(matrix).reshape(*x.shape[ind:], *x.shape[:ind])


@composite
def tensorsolve(a: ArrayLike, b: ArrayLike, axes: Ints | None = None) -> Array:
    """The `x` of `tensordot(a, x, x.ndim) == b`, once `axes` of `a` have been moved to the end."""
    x, y = as_array(a, "tensorsolve"), as_array(b, "tensorsolve")
    if axes is not None:
        x = pnp.moveaxis(x, axes, range(-len(as_ints(axes)), 0))
    return solve(x.reshape(y.size, -1), y.ravel()).reshape(x.shape[y.ndim :])
