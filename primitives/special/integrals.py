"""The exponential integrals, and the complete elliptic integrals."""

from __future__ import annotations

import math

import numpy as np

from pullback.core.types import Value
from pullback.primitives.elementwise.arithmetic import div
from pullback.primitives.elementwise.base import Elementwise
from pullback.primitives.elementwise.smooth import exp
from pullback.primitives.special.formulas import (
    NUMPY,
    Library,
    epsilon,
    from_scipy,
    polynomial,
    slope,
    special,
)


def _expi(xp: Library, x: Value) -> Value:
    """A continued fraction on the left, a power series, and an asymptotic one on the right."""
    fraction = series = asymptotic = xp.zeros_like(x)
    for k in range(60, 0, -1):
        fraction = k * k / (2 * k + 1 - x - fraction)
    for k in range(130, 0, -1):
        series = x / k * (1 / k + series)
    for k in range(40, 0, -1):
        asymptotic = k / x * (1 + asymptotic)
    far = xp.where(x < 0, xp.exp(x) / (x - 1 + fraction), xp.exp(x) / x * (1 + asymptotic))
    near = np.euler_gamma + xp.log(abs(x)) + series
    return xp.where(x == np.inf, x, xp.where((x > -2) & (x < 42), near, far))


expi = special("expi", _expi, slope(lambda x, y: div(exp(x), x)), scipy=from_scipy("expi"))


def _by_means(xp: Library, m: Value) -> tuple[Value, Value]:
    """K and E, from the arithmetic-geometric mean of 1 and `sqrt(1 - m)`."""

    def step(state: tuple[Value, ...]) -> tuple[Value, ...]:
        a, b, weight, lost = state
        return (a + b) / 2, xp.sqrt(a * b), 2 * weight, lost + weight * ((a - b) / 2) ** 2

    one = xp.ones_like(m)
    start: tuple[Value, ...] = one, xp.where(m == 1, 1, xp.sqrt(1 - m)), one, m / 2
    # A last step squares the gap that is left.
    state = xp.loop(lambda s: abs(s[0] - s[1]) > 4 * epsilon(m) * s[0], step, start)
    mean, _, _, lost = step(state)
    first = np.pi / 2 / mean
    edge = [m == 1, m == -np.inf]
    return xp.select(edge, [np.inf, 0], first), xp.select(edge, [1, np.inf], first * (1 - lost))


def _elliptic(xp: Library, m: Value, second: bool, order: int) -> Value:
    k, e = (xp.ellipk(m), xp.ellipe(m)) if xp is NUMPY else _by_means(xp, m)
    if not order:
        return e if second else k
    # Both are hypergeometric, so each derivative follows from the two before it.
    lower, higher = (e, (e - k) / m / 2) if second else (k, (e / (1 - m) - k) / m / 2)
    for n in range(order - 1):
        pull = (n + 1) / m - (2 * n + 2 - second)
        lower, higher = (
            higher,
            ((n + 0.5 - second) * (n + 0.5) * lower / m - pull * higher) / (1 - m),
        )
    # That cancels near zero, where the power series is quick.
    series = [np.pi / 2]
    for n in range(70 + 12 * order):
        series.append(series[-1] * (n + 0.5 - second) * (n + 0.5) / (n + 1) ** 2)
    near = polynomial(m, [c * math.perm(n, order) for n, c in enumerate(series)][order:])
    return xp.where(abs(m) < 0.5, near, higher)


# A derivative of the integral of the first or the `second` kind.
elliptic: Elementwise = special(
    "elliptic",
    _elliptic,
    slope(lambda m, y, second, order: elliptic(m, second=second, order=order + 1)),
)
