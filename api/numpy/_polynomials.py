"""Polynomials, as vectors of coefficients from the highest power down."""

import math
from functools import reduce

import numpy as np

import pullback.numpy as pnp
from pullback import _dtypes
from pullback._arrays import ArrayLike, as_array, promoted
from pullback._plain import composite, like_numpy
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import float_info
from pullback.primitives.casts import cast, stop_gradient

__all__ = [
    "poly",
    "polyadd",
    "polyder",
    "polydiv",
    "polyfit",
    "polyint",
    "polymul",
    "polysub",
    "polyval",
    "roots",
    "vander",
]


def _coefficients(p: ArrayLike, name: str) -> Array:
    return pnp.atleast_1d(as_array(p, name))


@like_numpy(np.polyval)
def polyval(p: ArrayLike, x: ArrayLike) -> Array:
    """The polynomial's value at `x`, by Horner's rule.

    >>> pb.grad(pnp.polyval, 1)([1.0, 0.0, -4.0], 3.0)
    Array(6.)
    """
    terms, at = promoted([as_array(p, "polyval"), as_array(x, "polyval")])
    if len(terms) < 2:
        return pnp.zeros_like(at) + terms.sum(0)
    return reduce(lambda value, term: value * at + term, terms)


@composite
def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The sum of two polynomials."""
    short, long = sorted([_coefficients(a, "polyadd") for a in (a1, a2)], key=len)
    return long + pnp.pad(short, [(len(long) - len(short), 0)] + [(0, 0)] * (short.ndim - 1))


@composite
def polysub(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The difference of two polynomials."""
    return polyadd(a1, pnp.negative(a2))


def _trimmed(p: Array, trim: bool) -> Array:
    p = pnp.trim_zeros(p, "f") if trim else p
    return p if p.size else pnp.zeros(1, p.dtype)


@composite
def polymul(a1: ArrayLike, a2: ArrayLike, *, trim_leading_zeros: bool = False) -> Array:
    """The product of two polynomials."""
    p, q = (_trimmed(_coefficients(a, "polymul"), trim_leading_zeros) for a in (a1, a2))
    return pnp.convolve(p, q)


@composite
def polydiv(u: ArrayLike, v: ArrayLike, *, trim_leading_zeros: bool = False) -> tuple[Array, Array]:
    """The quotient and the remainder, which is as long as `u` unless it is trimmed."""
    rest, divisor = promoted([_coefficients(p, "polydiv") for p in (u, v)], _dtypes.quotient)
    digits = []
    for place in range(len(rest) - len(divisor) + 1):
        digits.append(rest[place] / divisor[0])
        rest = rest.at[place : place + len(divisor)].add(-digits[-1] * divisor).at[place].set(0)
    quotient = pnp.stack(digits) if digits else pnp.zeros(1, rest.dtype)
    return quotient, _trimmed(rest._kept(), trim_leading_zeros)


@composite
def polyder(p: ArrayLike, m: int = 1) -> Array:
    """The `m`-th derivative."""
    if m < 0:
        raise ValueError("polyder: the order must not be negative. Use polyint.")
    x = _coefficients(p, "polyder")
    factors = [math.perm(power, m) for power in range(len(x) - 1, m - 1, -1)]
    return x[: len(factors)] * pnp.array(factors, _dtypes.accumulator(x.dtype))


@composite
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Array:
    """The `m`-th antiderivative, with the constants `k`."""
    if m < 0:
        raise ValueError("polyint: the order must not be negative. Use polyder.")
    x = _coefficients(p, "polyint")
    for constant in pnp.broadcast_to(0 if k is None else k, m):
        x = x / pnp.arange(len(x), 0, -1, dtype=_dtypes.quotient(x.dtype))
        x = pnp.concatenate([x, constant[None]])
    return x


@composite
def poly(seq_of_zeros: ArrayLike) -> Array:
    """The monic polynomial with these roots, or a square matrix's characteristic polynomial."""
    x = _coefficients(seq_of_zeros, "poly")
    x = pnp.linalg.eigvals(x) if x.ndim == 2 else cast(x, _dtypes.quotient(x.dtype))
    return reduce(
        lambda p, root: pnp.pad(p, (0, 1)) - root * pnp.pad(p, (1, 0)), x, pnp.ones(1, x.dtype)
    )


@composite
def roots(p: ArrayLike, *, strip_zeros: bool = True) -> Array:
    """The roots, as complex numbers.

    Under `jit`, pass `strip_zeros=False` and lead with no zero.
    """
    x = _coefficients(p, "roots")
    x = pnp.trim_zeros(x, "f") if strip_zeros else x
    top = -x[None, 1:] / x[:1]
    degree = top.shape[1]
    companion = pnp.concatenate([top, pnp.eye(degree, dtype=top.dtype)])[:degree]
    return pnp.linalg.eigvals(companion)


@like_numpy(np.vander)
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """The powers of a vector's entries below `N`, in columns."""
    points = as_array(x, "vander")
    if points.ndim != 1:
        raise ShapeError(f"vander: takes a vector, but got {points.type}.")
    count = len(points) if N is None else N
    factors = pnp.broadcast_to(points[:, None], (len(points), max(count - 1, 0)))
    powers = pnp.cumulative_prod(factors, axis=1, include_initial=True)[:, :count]
    return powers if increasing else powers[:, ::-1]


@composite
def polyfit(
    x: ArrayLike,
    y: ArrayLike,
    deg: int,
    rcond: float | None = None,
    full: bool = False,
    w: ArrayLike | None = None,
    cov: bool | str = False,
) -> Array | tuple[Array, ...]:
    """The least-squares polynomial, with weights `w`; if asked, its diagnostics or covariance."""
    points, values = promoted([as_array(x, "polyfit"), as_array(y, "polyfit")], _dtypes.quotient)
    basis = vander(points, deg + 1)
    if w is not None:
        basis, values = (basis.T * w).T, (values.T * w).T
    # Columns of equal length condition the problem.
    scale = stop_gradient(pnp.linalg.norm(basis, axis=0))
    basis = basis / scale
    cutoff = len(points) * float(float_info(basis.dtype).eps) if rcond is None else rcond
    solution, residuals, rank, s = pnp.linalg.lstsq(basis, values, cutoff)
    solution = (solution.T / scale).T
    if full or not cov:
        return (solution, residuals, rank, s, pnp.asarray(cutoff)) if full else solution
    covariance = pnp.linalg.inv(basis.T @ basis) / pnp.outer(scale, scale)
    factor = pnp.ones_like(residuals) if cov == "unscaled" else residuals / (len(points) - deg - 1)
    return solution, covariance * factor[0] if values.ndim == 1 else covariance[..., None] * factor
