"""The regularised incomplete gamma functions, with derivatives of any order in both arguments.

Derivatives in the shape `a` come from running the usual power series and continued fraction on
jets: lists of the Taylor coefficients, in `a`, of each quantity.
"""

from __future__ import annotations

import math
from functools import reduce
from itertools import pairwise
from typing import TypeAlias

import numpy as np

from pullback.core.array import Array
from pullback.core.types import Value
from pullback.primitives.elementwise.arithmetic import div, mul, neg, sub
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.elementwise.logic import equal, keep, not_equal, select
from pullback.primitives.elementwise.powers import power
from pullback.primitives.elementwise.smooth import log
from pullback.primitives.special.formulas import Library, epsilon, from_scipy, slope, special
from pullback.primitives.special.gamma import (
    digamma,
    log_poisson_formula,
    polygamma,
    polygamma_formula,
)

Jet: TypeAlias = list[Value]

# Both expansions need about 9 sqrt(a) steps where x is close to a.
_MOST_STEPS = 100_000


def _times_linear(jet: Jet, constant: Value, rate: Value | float) -> Jet:
    return [jet[0] * constant, *(c * constant + lower * rate for lower, c in pairwise(jet))]


def _product(f: Jet, g: Jet) -> Jet:
    return [sum((f[j] * g[n - j] for j in range(n)), f[n] * g[0]) for n in range(len(f))]


def _reciprocal(f: Jet) -> Jet:
    result = [1 / f[0]]
    for n in range(1, len(f)):
        result.append(-result[0] * sum(result[j] * f[n - j] for j in range(n)))
    return result


def _is_moving(changes: Jet, sums: Jet) -> Value:
    """Where a sum is still changing. A NaN is not."""
    moving = [abs(change) > epsilon(s) / 4 * abs(s) for change, s in zip(changes, sums)]
    return moving[0] | moving[-1]


def _series(xp: Library, a: Value, x: Value, one: Jet) -> Jet:
    """1 + x / (a + 1) + x**2 / ((a + 1) (a + 2)) + ..."""

    def step(state: tuple[Value, Jet, Jet]) -> tuple[Value, Jet, Jet]:
        k, previous, sums = state
        inverse = 1 / (a + k)
        term = [x * previous[0] * inverse]
        for coefficient in previous[1:]:
            term.append((x * coefficient - term[-1]) * inverse)
        return k + 1, term, [s + t for s, t in zip(sums, term)]

    start = xp.ones((), x.dtype), one, one
    _, term, sums = xp.loop(lambda s: _is_moving(*s[1:]) & (s[0] < _MOST_STEPS), step, start)
    return [xp.where(_is_moving(term, sums), np.nan, s) for s in sums]


def _fraction(xp: Library, a: Value, x: Value, one: Jet) -> Jet:
    """1 / (x + 1 - a + 1 (a - 1) / (x + 3 - a + 2 (a - 2) / ...)), as a sum by Steed's method."""

    def step(state: tuple[Value, Jet, Jet, Jet]) -> tuple[Value, Jet, Jet, Jet]:
        k, term, sums, ratio = state
        carried = _times_linear(ratio, k * (a - k), k)
        denominator = _times_linear(one, x - a + (2 * k + 1), -1)
        ratio = _reciprocal([b + c for b, c in zip(denominator, carried)])
        term = [-c for c in _product(term, _product(carried, ratio))]
        return k + 1, term, [s + t for s, t in zip(sums, term)], ratio

    first = _reciprocal(_times_linear(one, x - a + 1, -1))
    start = xp.ones((), x.dtype), first, first, first
    state = xp.loop(lambda s: _is_moving(s[1], s[2]) & (s[0] < _MOST_STEPS), step, start)
    return [xp.where(_is_moving(state[1], state[2]), np.nan, s) for s in state[2]]


def _nearer_tail(xp: Library, a: Value, x: Value, order: int, margin: int) -> tuple[Value, Value]:
    """Whether x is below `a + margin`, and a derivative in `a` of the probability on that side."""
    a, x = xp.broadcast_arrays(a, x)
    lower = x < a + margin
    factor = [xp.exp(log_poisson_formula(xp, a, x))]
    rates = [-polygamma_formula(xp, n, a + 1) / math.factorial(n) for n in range(order)]
    for n in range(1, order + 1):
        logarithmic = xp.log(x) * factor[n - 1]
        factor.append(sum((rates[j] * factor[n - 1 - j] for j in range(n)), logarithmic) / n)
    # An entry that does not need an expansion gives it a NaN, which ends its loop at once.
    needed = factor[0] > 0
    one = [xp.ones_like(x)] + [xp.zeros_like(x)] * order
    below = _series(xp, a, xp.where(lower & needed, x, np.nan), one)
    above = _times_linear(_fraction(xp, a, xp.where(~lower & needed, x, np.nan), one), a, 1)
    expansion = [xp.where(lower, b, c) for b, c in zip(below, above)]
    result = xp.where(factor[0] == 0, 0, math.factorial(order) * _product(factor, expansion)[-1])
    return lower, xp.where((a < 0) | (x < 0), np.nan, result)


def _probability(xp: Library, a: Value, x: Value, upper: bool) -> Value:
    # XLA's own functions lose a factor of a log(a) in precision.
    lower, tail = _nearer_tail(xp, a, x, order=0, margin=1)
    result = xp.where(lower == upper, 1 - tail, tail)
    result = xp.where((a == np.inf) & (x >= 0) & (x < a), float(upper), result)
    return xp.where((a != a) | ((a == x) & ((a == 0) | (a == np.inf))), np.nan, result)


def _shape_derivative(xp: Library, a: Value, x: Value, order: int) -> Value:
    lower, tail = _nearer_tail(xp, a, x, order, margin=2)
    return xp.where(lower, tail, -tail)


def _density(xp: Library, a: Value, x: Value) -> Value:
    small = xp.where(x == np.inf, 0, x ** (a - 1) * xp.exp(-x - xp.lgamma(a)))
    return xp.where((a < 2) & (x < 2), small, xp.exp(log_poisson_formula(xp, a - 1, x)))


def _density_in_shape(a: Array, x: Array, order: int) -> Array:
    """A derivative of the density in `a`, from those of the density's logarithm."""
    rates = [sub(log(x), digamma(a)), *(neg(polygamma(n, a)) for n in range(1, order))]
    derivatives = [gamma_density(a, x)]
    for n in range(order):
        terms = [mul(math.comb(n, j), mul(rates[j], derivatives[n - j])) for j in range(n + 1)]
        derivatives.append(reduce(add, terms))
    return keep(not_equal(derivatives[0], 0), derivatives[-1])


def _density_slope(a: Array, x: Array, y: Array) -> Array:
    # At x = 0 the density of shape a - 1 has the limit of `y * (a - 1) / x`.
    inside = mul(y, div(sub(sub(a, 1), x), x))
    at_zero = sub(keep(not_equal(a, 1), mul(sub(a, 1), power(x, sub(a, 2)))), y)
    return select(equal(x, 0), at_zero, inside)


# The derivative of gammainc in x.
gamma_density: Elementwise = special(
    "gamma_density",
    _density,
    slope(lambda a, x, y: _density_in_shape(a, x, 1)),
    slope(_density_slope),
)


def _through_x(t: Array, x: Array, rate: Array) -> Array:
    # An infinite bound, as in `gammainc(a, inf / scale)`, stays where it is.
    return keep(not_equal(x, math.inf), mul(t, rate))


# A derivative of gammainc in a.
gammainc_in_shape: Elementwise = special(
    "gammainc_in_shape",
    _shape_derivative,
    slope(lambda a, x, y, order: gammainc_in_shape(a, x, order=order + 1)),
    lambda t, a, x, y, order: _through_x(t, x, _density_in_shape(a, x, order)),
)

gammainc = special(
    "gammainc",
    lambda xp, a, x: _probability(xp, a, x, upper=False),
    slope(lambda a, x, y: gammainc_in_shape(a, x, order=1)),
    lambda t, a, x, y: _through_x(t, x, gamma_density(a, x)),
    scipy=from_scipy("gammainc"),
)

gammaincc = special(
    "gammaincc",
    lambda xp, a, x: _probability(xp, a, x, upper=True),
    slope(lambda a, x, y: neg(gammainc_in_shape(a, x, order=1))),
    lambda t, a, x, y: _through_x(t, x, neg(gamma_density(a, x))),
    scipy=from_scipy("gammaincc"),
)
