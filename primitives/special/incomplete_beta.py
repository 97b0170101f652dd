"""The regularised incomplete beta function, with derivatives of any order in all arguments.

Those in the shapes come from running its continued fraction (DLMF 8.17.22) on jets.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.types import Value
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.primitives.elementwise.arithmetic import mul, neg, sub
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.elementwise.smooth import exp
from pullback.primitives.rules import instantiate
from pullback.primitives.special.entropy import xlog1py, xlogy
from pullback.primitives.special.formulas import NUMPY, Library, epsilon, from_scipy, slope, special
from pullback.primitives.special.gamma import betaln, log_poisson_formula, polygamma_formula
from pullback.primitives.special.jets import Jet, Orders

# The fraction needs about the square root of the larger shape.
_MOST_STEPS = 100_000


def _fraction(xp: Library, p: Jet, q: Jet, x: Value) -> Jet:
    """1 / (1 + d1 / (1 + d2 / ...)), as a sum by Steed's method, two terms to a step."""

    def step(state: tuple[Value, Value, Jet, Jet, Jet]) -> tuple[Value, Value, Jet, Jet, Jet]:
        m, _, term, total, ratio = state
        low, middle, high = (p.plus(2 * m + k).reciprocal() for k in range(3))
        odd = p.plus(m).times(low).times(p.plus(q).plus(m)).times(middle).times(-x)
        even = q.plus(-m - 1).times(middle).times(high).times(x * (m + 1))
        moving = []
        for numerator in (odd, even):
            carried = numerator.times(ratio)
            ratio = carried.plus(1).reciprocal()
            term = term.times(carried).times(ratio).times(-1)
            total = total.plus(term)
            moving += [abs(c) > epsilon(x) / 4 * abs(total.terms[k]) for k, c in term.terms.items()]
        return m + 1, reduce(xp.logical_or, moving), term, total, ratio

    one = Jet.of(xp.ones_like(x), p.orders)
    start = xp.zeros((), x.dtype), x == x, one, one, one
    _, moving, _, total, _ = xp.loop(lambda s: s[1] & (s[0] < _MOST_STEPS), step, start)
    return total.each(lambda c: xp.where(moving, np.nan, c))


def _log_gamma_change(xp: Library, x: Jet) -> Jet:
    rates = [polygamma_formula(xp, n - 1, x.value) / math.factorial(n) for n in x.degrees[1:]]
    return x.through([0 * x.value, *rates])


def _betainc(xp: Library, a: Value, b: Value, x: Value, orders: Orders, upper: bool) -> Value:
    a, b, x = xp.broadcast_arrays(a, b, x)
    n, first, second = a + b, Jet.of(a, orders, 0), Jet.of(b, orders, 1)
    # The fraction is quick in the nearer tail, and swapping the shapes swaps the tails.
    lower = x < (a + 1) / (n + 2)
    p, q = (
        one.each(partial(xp.where, lower), other)
        for one, other in ((first, second), (second, first))
    )
    # The binomial probability of a and b, from Poisson ones, whose logarithms do not cancel.
    chances = [log_poisson_formula(xp, k, n * share) for k, share in ((a, x), (b, 1 - x), (n, 1))]
    factor = xp.exp(chances[0] + chances[1] - chances[2])
    logarithm = first.times(xp.log(x)).plus(second.times(xp.log1p(-x)))
    for sign, argument in ((1, p.plus(q)), (-1, p), (-1, q)):
        logarithm = logarithm.plus(_log_gamma_change(xp, argument.plus(1)).times(sign))
    front = logarithm.exp(factor).times(q).times(p.plus(q).reciprocal())
    inside = xp.where(factor > 0, xp.where(lower, x, 1 - x), np.nan)
    tail = xp.where(factor == 0, 0, front.times(_fraction(xp, p, q, inside)).derivative)
    result = xp.where(lower == upper, (not any(orders)) - tail, tail)
    return xp.where((a > 0) & (b > 0) & (x >= 0) & (x <= 1), result, np.nan)


def _numpy(a: Value, b: Value, x: Value, orders: Orders, upper: bool) -> Value:
    if any(orders):
        a, b, x = (np.asarray(v, float) for v in (a, b, x))
        return _betainc(NUMPY, a, b, x, orders, upper)
    found = from_scipy("betaincc" if upper else "betainc")(a, b, x)
    return np.where((a > 0) & (b > 0) & (a + b < np.inf), found, np.nan)


def _density(a: Array, b: Array, x: Array) -> Array:
    return exp(sub(add(xlogy(sub(a, 1), x), xlog1py(sub(b, 1), neg(x))), betaln(a, b)))


def _derivative(function: Callable[..., Array], position: int, *xs: Array) -> Array:
    tangents = [Filled(x.type, 1) if n == position else None for n, x in enumerate(xs)]
    _, (tangent,) = JvpTrace("jvp").differentiate(lambda *xs: [function(*xs)], xs, tangents)
    return instantiate(tangent, xs[0])


def _slope_in_x(a: Array, b: Array, x: Array, y: Array, orders: Orders, upper: bool) -> Array:
    function: Callable[..., Array] = _density
    for position in [0] * orders[0] + [1] * orders[1]:
        function = partial(_derivative, function, position)
    return mul(-1 if upper else 1, function(a, b, x))


# A derivative, of these `orders` in the two shapes, of the probability below x or above it.
betainc: Elementwise = special(
    "betainc",
    _betainc,
    slope(
        lambda a, b, x, y, orders, upper: betainc(
            a, b, x, orders=(orders[0] + 1, orders[1]), upper=upper
        )
    ),
    slope(
        lambda a, b, x, y, orders, upper: betainc(
            a, b, x, orders=(orders[0], orders[1] + 1), upper=upper
        )
    ),
    slope(_slope_in_x),
    scipy=_numpy,
)
