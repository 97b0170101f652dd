"""Polynomials, as vectors of coefficients from the highest power down."""

import math
from functools import reduce

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, promoted
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import accumulation_dtype, float_info
from pullback.numpy._reductions import widened
from pullback.primitives.elementwise.casts import cast, stop_gradient

__all__ = [
    "poly", "polyadd", "polyder", "polydiv", "polyfit", "polyint", "polymul", "polysub", "polyval",
    "roots", "vander",
]  # fmt: skip


def _coefficients(p: ArrayLike, name: str) -> Array:
    return pnp.atleast_1d(as_array(p, name))


@composite
def polyval(p: ArrayLike, x: ArrayLike, *, unroll: int = 16) -> Array:
    """The polynomial's value at `x`, by Horner's rule. `unroll` is only a hint.

    >>> pb.grad(pnp.polyval, 1)([1.0, 0.0, -4.0], 3.0)
    Array(6.)
    """
    terms, at = promoted([as_array(p, "polyval"), as_array(x, "polyval")])
    if len(terms) < 2:
        return pnp.zeros_like(at) + terms.sum(0)
    dtype = at.dtype
    terms, at = (cast(part, accumulation_dtype(dtype)) for part in (terms, at))
    return cast(reduce(lambda value, term: value * at + term, terms), dtype)


@composite
def polyadd(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The sum of two polynomials."""
    short, long = sorted([_coefficients(a, "polyadd") for a in (a1, a2)], key=len)
    return long + pnp.pad(short, [(len(long) - len(short), 0)] + [(0, 0)] * (short.ndim - 1))


@composite
def polysub(a1: ArrayLike, a2: ArrayLike) -> Array:
    """The difference of two polynomials."""
    p, q = promoted([_coefficients(a, "polysub") for a in (a1, a2)])
    return polyadd(p, -q)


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
    rest, divisor = promoted([_coefficients(p, "polydiv") for p in (u, v)], dtypes.quotient)
    digits, dtype = [], rest.dtype
    rest, divisor = widened(rest), widened(divisor)
    for place in range(len(rest) - len(divisor) + 1):
        digits.append(rest[place] / divisor[0])
        rest = rest.at[place : place + len(divisor)].add(-digits[-1] * divisor)
        # Exactly zero, unless the division failed.
        rest = rest.at[place].set(0 * digits[-1])
    quotient = pnp.stack(digits) if digits else pnp.zeros(1, rest.dtype)
    return cast(quotient, dtype), _trimmed(cast(rest, dtype)._kept(), trim_leading_zeros)


@composite
def polyder(p: ArrayLike, m: int = 1) -> Array:
    """The `m`-th derivative."""
    if m < 0:
        raise ValueError("polyder: the order must not be negative. Use polyint.")
    x = _coefficients(p, "polyder")
    factors = [math.perm(power, m) for power in range(len(x) - 1, m - 1, -1)]
    dtype = dtypes.accumulator(x.dtype)
    return cast(x[: len(factors)] * pnp.array(factors, accumulation_dtype(dtype)), dtype)


@composite
def polyint(p: ArrayLike, m: int = 1, k: ArrayLike | None = None) -> Array:
    """The `m`-th antiderivative, with the constants `k`."""
    if m < 0:
        raise ValueError("polyint: the order must not be negative. Use polyder.")
    x = _coefficients(p, "polyint")
    constants = pnp.zeros(m, x.dtype) if k is None else as_array(k, "polyint")
    if constants.ndim > 1 or 1 != constants.size < m:
        raise ValueError(f"polyint: k must be one constant or {m}, but is {constants.type}.")
    dtype = dtypes.quotient(dtypes.result_dtype([x, constants]))
    x, constants = (cast(part, accumulation_dtype(dtype)).ravel() for part in (x, constants))
    for n in range(m):
        x = x / pnp.arange(len(x), 0, -1, dtype=x.real.dtype)
        x = pnp.append(x, constants[n % constants.size])
    return cast(x, dtype)


@composite
def poly(seq_of_zeros: ArrayLike) -> Array:
    """The monic polynomial with these roots, or a square matrix's characteristic polynomial."""
    x = _coefficients(seq_of_zeros, "poly")
    if x.ndim > 2:
        raise ShapeError(f"poly: takes a vector or a square matrix, but got {x.type}.")
    x = pnp.linalg.eigvals(x) if x.ndim == 2 else x
    p = pnp.ones(1, accumulation_dtype(dtypes.quotient(x.dtype)))
    for root in widened(x):
        p = pnp.pad(p, (0, 1)) - root * pnp.pad(p, (1, 0))
    return cast(p, dtypes.quotient(x.dtype))


def _companion_roots(p: Array) -> Array:
    p = widened(p)
    top = -p[None, 1:] / p[:1]
    degree = top.shape[1]
    return pnp.linalg.eigvals(pnp.concatenate([top, pnp.eye(degree, dtype=top.dtype)])[:degree])


@composite
def roots(p: ArrayLike, *, strip_zeros: bool = True) -> Array:
    """The roots, as complex numbers.

    Under `jit`, pass `strip_zeros=False`: each leading zero then leaves a NaN at the end.
    """
    x = _coefficients(p, "roots")
    if x.ndim != 1:
        raise ShapeError(f"roots: takes a vector, but got {x.type}.")
    if strip_zeros or x.size < 2:
        return _companion_roots(pnp.trim_zeros(x, "f") if x.size > 1 else x)
    # Moved to the end, each leading zero adds a root that is exactly zero.
    spare = pnp.count_nonzero(pnp.cumsum(x != 0) == 0)
    found = _companion_roots(pnp.where(spare == x.size, 1, pnp.roll(x, -spare)))
    exists = pnp.arange(len(found)) < len(found) - spare
    return pnp.where(exists, found[pnp.argsort(found == 0)], complex(math.nan, math.nan))


@composite
def vander(x: ArrayLike, N: int | None = None, increasing: bool = False) -> Array:
    """The powers of a vector's entries below `N`, in columns."""
    points = as_array(x, "vander")
    if points.ndim != 1:
        raise ShapeError(f"vander: takes a vector, but got {points.type}.")
    count = len(points) if N is None else N
    if count < 0:
        raise ValueError(f"vander: N must not be negative, but is {N}.")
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
    points, values = promoted([as_array(x, "polyfit"), as_array(y, "polyfit")], dtypes.quotient)
    if points.ndim != 1 or not points.size or values.ndim > 2 or values.shape[:1] != points.shape:
        raise ShapeError(
            f"polyfit: y needs a row for each x, but got {points.type} and {values.type}."
        )
    if deg < 0:
        raise ValueError(f"polyfit: deg must not be negative, but is {deg}.")
    if cov and cov != "unscaled" and not full and len(points) <= deg + 1:
        raise ValueError(f"polyfit: scaling the covariance needs more than {deg + 1} points.")
    basis, values = vander(widened(points), int(deg) + 1), widened(values)
    if w is not None:
        if pnp.shape(w) != points.shape:
            raise ShapeError(f"polyfit: w must have the shape of {points.type}.")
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
    factor = (
        pnp.ones_like(residuals[:1]) if cov == "unscaled" else residuals / (len(points) - deg - 1)
    )
    return solution, covariance * factor[0] if values.ndim == 1 else covariance[..., None] * factor
