"""Bessel functions of whole order.

A derivative is a mean of the neighbouring orders, so no rule divides by x.
"""

from __future__ import annotations

import math

from pullback.core.array import Array
from pullback.core.types import Value
from pullback.primitives.elementwise.arithmetic import mul, neg, sub
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.elementwise.kinks import absolute, sign
from pullback.primitives.special.formulas import Library, from_scipy, polynomial, slope, special

# From here on, for a low order, Hankel's series reaches double precision in so many terms.
_LARGE = 22
_TERMS = 26


def _hankel_series(order: int) -> list[float]:
    """The coefficients of powers of 1 / x that all the expansions for large x are made of."""
    factors = [(4 * order**2 - (2 * k - 1) ** 2) / (8 * k) for k in range(1, _TERMS)]
    return [math.prod(factors[:k]) for k in range(_TERMS)]


def _large(order: int) -> int:
    return max(_LARGE, order * order // 2)


def _by_recurrence(xp: Library, x: Value, order: int, modified: bool) -> Value:
    """Miller's method: recur down from a negligible order, and scale by a known sum of orders.

    It runs on `k! J[k] / (x / 2)**k`, which neither overflows nor divides by x.
    """
    q = x * x / 4
    signed = q if modified else -q
    above = current = even_sum = wanted = xp.ones_like(x)
    for k in range(2 * _large(order) + 12, 0, -1):
        above, current = current, current + signed * (1 / (k * (k + 1))) * above
        if k % 2:
            even_sum = current + q * (1 / (k * (k + 1))) * even_sum
        if k - 1 == order:
            wanted = current
    result: Value = wanted / (2 * even_sum - current) * (x / 2) ** order / math.factorial(order)
    return result * xp.cosh(x) if modified else result


def _bessel_j(xp: Library, x: Value, order: int) -> Value:
    series, size = _hankel_series(order), abs(x)
    p, q = (polynomial(-1 / (x * x), series[start::2]) for start in (0, 1))
    # The phase is x - (2 order + 1) pi / 4, but subtracting would round it.
    sine, cosine = xp.sin(size), xp.cos(size)
    along, across = cosine + sine, sine - cosine
    for _ in range(order % 4):
        along, across = across, -along
    far = (p * along - q / size * across) / math.sqrt(math.pi) / xp.sqrt(size)
    far = far * xp.sign(x) if order % 2 else far
    return xp.where(size < _large(order), _by_recurrence(xp, x, order, False), far)


def _bessel_i(xp: Library, x: Value, order: int) -> Value:
    size = abs(x)
    if order < 2:
        return xp.multiply(xp.exp(size), xp.bessel_i1e(x) if order else xp.bessel_i0e(x))
    far = xp.exp(size) * (polynomial(-1 / size, _hankel_series(order)) / xp.sqrt(math.tau * size))
    far = far * xp.sign(x) if order % 2 else far
    return xp.where(size < _large(order), _by_recurrence(xp, x, order, True), far)


def _scipy_bessel(letter: str, x: Value, order: int) -> Value:
    if order < 2:
        return from_scipy(f"{letter}{order}")(x)
    # SciPy gives NaN for the smallest x, whose result is zero.
    return from_scipy(f"{letter}v")(order, x * (abs(x) > 1e-200))


def _j_slope(x: Array, y: Array, order: int) -> Array:
    above = bessel_j(x, order=order + 1)
    return mul(0.5, sub(bessel_j(x, order=order - 1), above)) if order else neg(above)


def _i_slope(x: Array, y: Array, order: int) -> Array:
    above = bessel_i(x, order=order + 1)
    return add(mul(0.5, bessel_i(x, order=order - 1)), mul(0.5, above)) if order else above


bessel_j: Elementwise = special(
    "bessel_j", _bessel_j, slope(_j_slope), scipy=lambda x, order: _scipy_bessel("j", x, order)
)

bessel_i: Elementwise = special(
    "bessel_i", _bessel_i, slope(_i_slope), scipy=lambda x, order: _scipy_bessel("i", x, order)
)


def _i0e_derivative(xp: Library, x: Value, order: int) -> Value:
    # i0e is the mean of exp(x (cos(t) - 1)) over a period, for which the midpoint rule is ideal.
    nodes = _TERMS + order
    rates = [-2 * math.sin(math.pi * (k + 0.5) / (2 * nodes)) ** 2 for k in range(nodes)]
    near = sum(rate**order / nodes * xp.exp(rate * x) for rate in rates)
    series = [
        coefficient * math.prod(k + j + 0.5 for j in range(order)) / math.sqrt(math.tau)
        for k, coefficient in enumerate(_hankel_series(0))
    ]
    far = polynomial(-1 / x, series) * (-1 / x) ** order / xp.sqrt(x)
    return xp.where(x < _LARGE, near, far)


# For x >= 0. In terms of Bessel functions, each derivative would cancel by a further factor of x.
i0e_derivative: Elementwise = special(
    "i0e_derivative",
    _i0e_derivative,
    slope(lambda x, y, order: i0e_derivative(x, order=order + 1)),
)

i0e = special(
    "i0e",
    lambda xp, x: xp.bessel_i0e(x),
    slope(lambda x, y: mul(sign(x), i0e_derivative(absolute(x), order=1))),
    scipy=from_scipy("i0e"),
)

i1e = special(
    "i1e",
    lambda xp, x: xp.bessel_i1e(x),
    slope(lambda x, y: add(*(i0e_derivative(absolute(x), order=n) for n in (1, 2)))),
    scipy=from_scipy("i1e"),
)
