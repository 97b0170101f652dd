"""Hurwitz's zeta function, by the Euler-Maclaurin formula, with derivatives in both arguments."""

from __future__ import annotations

import math

import numpy as np

from pullback.core.array import Array
from pullback.core.types import Value
from pullback.primitives.elementwise.arithmetic import mul, neg
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.special.formulas import NUMPY, Library, from_scipy, slope, special
from pullback.primitives.special.gamma import BERNOULLI
from pullback.primitives.special.jets import Jet

_TERMS = 12


def _zeta(xp: Library, s: Value, q: Value, order: int) -> Value:
    s, q = xp.broadcast_arrays(s, q)
    head = sum((-xp.log(q + k)) ** order * (q + k) ** -s for k in range(_TERMS))
    u, power = q + _TERMS, Jet.of(s, (order, 0), 0)
    series = Jet.of(0 * s, (order, 0))
    for j, bernoulli in reversed(list(enumerate(BERNOULLI, 1))):
        rise = power.plus(2 * j - 1).times(power.plus(2 * j)).times(1 / u / u)
        series = series.times(rise).plus(bernoulli / math.factorial(2 * j))
    rest = series.times(power).times(1 / u / u).plus(0.5 / u).plus(power.plus(-1).reciprocal())
    size = u ** (1 - s)
    tail = xp.where(size == 0, 0, power.times(-xp.log(u)).exp(size).times(rest).derivative)
    return xp.where(q > 0, xp.where(s == 1, np.inf, head + tail), np.nan)


def _numpy(s: Value, q: Value, order: int) -> Value:
    if order:
        return _zeta(NUMPY, np.asarray(s, float), np.asarray(q, float), order)
    scipy = from_scipy("zeta")
    return np.where(q == 1, scipy(s), np.where(q > 0, scipy(s, q), np.nan))


def _slope_in_q(s: Array, q: Array, y: Array, order: int) -> Array:
    result = mul(s, zeta(add(s, 1), q, order=order))
    return neg(add(result, mul(order, zeta(add(s, 1), q, order=order - 1))) if order else result)


# A derivative in `s` of the sum of `(q + k) ** -s`. It serves `s > 1`, or `s > -1` if `q` is 1.
zeta: Elementwise = special(
    "zeta",
    _zeta,
    slope(lambda s, q, y, order: zeta(s, q, order=order + 1)),
    slope(_slope_in_q),
    scipy=_numpy,
)
