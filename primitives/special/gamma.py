"""The gamma and beta functions, their logarithms, and the derivatives of those."""

from __future__ import annotations

import math

import numpy as np

from pullback.core.array import Array
from pullback.core.types import Value
from pullback.primitives.elementwise.arithmetic import mul, neg
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.special.formulas import (
    NUMPY,
    Library,
    from_scipy,
    polynomial,
    slope,
    special,
)

# The Bernoulli numbers B2, B4, ..., and where the series that they make reach double precision.
BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510]
_LARGE = 12
_STIRLING_SERIES = [b / ((2 * k + 2) * (2 * k + 1)) for k, b in enumerate(BERNOULLI)]


def _stirling_error(x: Value) -> Value:
    """What `(x - 1/2) log(x) - x + log(2 pi) / 2` lacks of `gammaln(x)`, for large x."""
    error: Value = polynomial(1 / (x * x), _STIRLING_SERIES) / x
    return error


def _sign(xp: Library, x: Value) -> Value:
    whole = xp.floor(x)
    alternating = xp.where(whole == x, np.nan, xp.where(whole % 2 == 0, 1, -xp.ones_like(x)))
    return xp.where(x < 0, alternating, xp.copysign(1, x))


gammasgn = special(
    "gammasgn", lambda xp, x: xp.where(x != x, x, _sign(xp, x)), scipy=from_scipy("gammasgn")
)

gammaln = special(
    "gammaln",
    lambda xp, x: xp.where(x == -np.inf, x, xp.lgamma(x)),
    slope(lambda x, y: digamma(x)),
    scipy=from_scipy("gammaln"),
)

gamma = special(
    "gamma",
    lambda xp, x: _sign(xp, x) * xp.exp(xp.lgamma(x)),
    slope(lambda x, y: mul(y, digamma(x))),
    scipy=from_scipy("gamma"),
)


def _digamma(xp: Library, x: Value) -> Value:
    if xp is NUMPY:
        return xp.digamma(x)
    return xp.where(x == 0, -1 / x, xp.where(x == np.inf, x, xp.digamma(x)))


digamma: Elementwise = special(
    "digamma", _digamma, slope(lambda x, y: polygamma(1, x)), scipy=from_scipy("digamma")
)


def _polygamma(xp: Library, n: Value, x: Value) -> Value:
    def reflected() -> Value:
        # The terms of the sum that are left of zero, as the difference of two sums on the right.
        whole = xp.floor(x)
        left = xp.zeta(n + 1, whole + 1 - x) - xp.zeta(n + 1, 1 - x)
        return xp.add(xp.zeta(n + 1, x - whole), sign * left)

    sign = 2 * (n % 2) - 1
    # Far out, XLA's zeta underflows on the way, and two terms of the expansion are enough.
    series = xp.where(x > 1e10, x**-n * (1 / n + 0.5 / x), xp.zeta(n + 1, abs(x)))
    result = sign * xp.round(xp.exp(xp.lgamma(n + 1))) * xp.patch(series, x < 0, reflected)
    return xp.patch(result, n == 0, lambda: _digamma(xp, x))


# The order is an operand, and a whole number.
polygamma: Elementwise = special(
    "polygamma", _polygamma, None, slope(lambda n, x, y: polygamma(add(n, 1), x))
)


def polygamma_formula(xp: Library, order: int, x: Value) -> Value:
    return _polygamma(xp, xp.full_like(x, order), x) if order else _digamma(xp, x)


def _polygamma_step(xp: Library, x: Value, h: Value, order: int) -> Value:
    def fall(u: Value, coefficients: list[float]) -> Value:
        """P(1 / u) - P(1 / (u + h)), by the divided difference of the polynomial P."""
        p, q = 1 / u, 1 / (u + h)
        value, quotient = coefficients[-1] * q + coefficients[-2], coefficients[-1]
        for coefficient in coefficients[-3::-1]:
            value, quotient = value * q + coefficient, quotient * p + value
        return xp.multiply(h * q * p, quotient)

    # But for its sign, polygamma is order! times a sum of powers, whose tail has a series.
    power = [0.0] * (order + 1) + [math.factorial(order)]
    tail = [*power[:-1], power[-1] / 2]
    for k, bernoulli in enumerate(BERNOULLI, 1):
        tail += [bernoulli * math.factorial(2 * k + order - 1) / math.factorial(2 * k), 0]
    tail[order] = math.factorial(order - 1) if order else 0
    total = fall(x + _LARGE, tail) + sum(fall(x + k, power) for k in range(_LARGE))
    result: Value = (-1) ** order * (total if order else total + xp.log1p(h / (x + _LARGE)))
    return xp.patch(
        result,
        (x <= 0) | (h < 0),
        lambda: polygamma_formula(xp, order, x + h) - polygamma_formula(xp, order, x),
    )


# polygamma(order, x + h) - polygamma(order, x), which does not cancel when h is small beside x.
polygamma_step: Elementwise = special(
    "polygamma_step",
    _polygamma_step,
    slope(lambda x, h, y, order: polygamma_step(x, h, order=order + 1)),
    slope(lambda x, h, y, order: polygamma(order + 1, add(x, h))),
)


def _is_pole(xp: Library, x: Value) -> Value:
    pole: Value = (x <= 0) & (x == xp.floor(x))
    return pole


def _poles_cancel(xp: Library, a: Value, b: Value) -> Value:
    """Where a pole of `gamma(a + b)` meets that of one factor, so that beta has a finite limit."""
    whole = (a == xp.floor(a)) & (b == xp.floor(b))
    cancel: Value = whole & (xp.maximum(a, b) > 0) & (a + b <= 0) & xp.isfinite(a + b)
    return cancel


def _betaln(xp: Library, a: Value, b: Value) -> Value:
    # For whole numbers, beta(-n, m) is beta(1 + n - m, m) but for its sign.
    a, b = (xp.where(_poles_cancel(xp, a, b) & (x <= 0), 1 - (a + b), x) for x in (a, b))
    small, large = xp.minimum(a, b), xp.maximum(a, b)
    total = a + b
    # gammaln(large) - gammaln(total), with the large terms of Stirling's series cancelled by hand.
    series = small * (1 - xp.log(total)) - (large - 0.5) * xp.log1p(small / large)
    series += _stirling_error(large) - _stirling_error(total)
    direct = xp.lgamma(large) - xp.lgamma(total)
    result = xp.lgamma(small) + xp.where(xp.minimum(large, total) < _LARGE, direct, series)
    result = xp.where((large == np.inf) & (small > 0), -np.inf, result)
    return xp.where(_is_pole(xp, small) | (_is_pole(xp, large)), np.inf, result)


def _betaln_slope(a: Array, b: Array) -> Array:
    return neg(polygamma_step(a, b, order=0))


betaln = special(
    "betaln",
    _betaln,
    slope(lambda a, b, y: _betaln_slope(a, b)),
    slope(lambda a, b, y: _betaln_slope(b, a)),
    scipy=from_scipy("betaln"),
)


def _beta(xp: Library, a: Value, b: Value) -> Value:
    sign = _sign(xp, a) * _sign(xp, b) * _sign(xp, a + b)
    sign = xp.where(_is_pole(xp, a) | _is_pole(xp, b), 1, sign)
    sign = xp.where(_poles_cancel(xp, a, b), 1 - 2 * (xp.maximum(a, b) % 2), sign)
    result: Value = xp.where(sign == sign, sign, 1) * xp.exp(_betaln(xp, a, b))
    return result


beta = special(
    "beta",
    _beta,
    slope(lambda a, b, y: mul(y, _betaln_slope(a, b))),
    slope(lambda a, b, y: mul(y, _betaln_slope(b, a))),
    scipy=from_scipy("beta"),
)


def log_poisson_formula(xp: Library, k: Value, rate: Value) -> Value:
    """The logarithm of `rate**k * exp(-rate) / gamma(k + 1)`."""
    direct = xp.where(k == 0, 0, k * xp.log(rate)) - rate - xp.lgamma(k + 1)
    # Those three terms are each about k log(k), and their sum only about log(k).
    excess = (rate - k) / k
    v = excess / (2 + excess)
    series = v * (excess - 2 * v * v * polynomial(v * v, [1 / (2 * n + 3) for n in range(16)]))
    deviance = xp.where(abs(v) < 0.3, series, excess - xp.log(rate / k))
    saddle = -k * deviance - 0.5 * xp.log(math.tau * k) - _stirling_error(k)
    return xp.where(rate == np.inf, -np.inf, xp.where(k < _LARGE, direct, saddle))
