"""The error function and the normal distribution function, with their inverses."""

from __future__ import annotations

import math

import numpy as np

from pullback.core.array import Array
from pullback.core.types import Value
from pullback.primitives.elementwise.arithmetic import div, mul, neg, sub
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.elementwise.logic import keep, less, not_equal, select
from pullback.primitives.elementwise.powers import square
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

_ROOT_PI = math.sqrt(math.pi)
_ROOT_HALF = math.sqrt(0.5)
_ROOT_TAU = math.sqrt(math.tau)
# Of `sqrt(pi) * x * erfcx(x)`, in powers of `1 / x**2`.
_ERFCX_SERIES = [math.prod(0.5 - k for k in range(1, n + 1)) for n in range(8)]


def _bell(x: Array, width: float, height: float) -> Array:
    return mul(height, exp(mul(-width, square(x))))


erf = special(
    "erf",
    lambda xp, x: xp.erf(x),
    slope(lambda x, y: _bell(x, 1, 2 / _ROOT_PI)),
    scipy=from_scipy("erf"),
)

erfc = special(
    "erfc",
    lambda xp, x: xp.erfc(x),
    slope(lambda x, y: _bell(x, 1, -2 / _ROOT_PI)),
    scipy=from_scipy("erfc"),
)


def _erfcx(xp: Library, x: Value) -> Value:
    if xp is NUMPY:
        return xp.erfcx(x)
    underflows = x > math.sqrt(-0.9 * math.log(np.finfo(x.dtype).tiny))
    far = polynomial(1 / (x * x), _ERFCX_SERIES) / _ROOT_PI / x
    return xp.where(underflows, far, xp.exp(x * x) * xp.erfc(x))


erfcx = special(
    "erfcx", _erfcx, slope(lambda x, y: mul(y, erfcx_ratio(x, order=1))), scipy=from_scipy("erfcx")
)


def _erfcx_ratio(xp: Library, x: Value, order: int) -> Value:
    """The ratios obey `r[n + 1] = 2x + 2n / r[n]`. For large x that cancels, so it runs down."""
    twice = 2 * x
    upward = twice - 2 / _ROOT_PI / _erfcx(xp, x)
    for n in range(1, order):
        upward = twice + 2 * n / upward
    downward = xp.zeros_like(x)
    for n in range(order + (60 if x.dtype.itemsize > 4 else 16), order - 1, -1):
        downward = 2 * n / (downward - twice)
    return xp.where(x < 2, upward, downward)


# One derivative of erfcx over the one before it.
erfcx_ratio: Elementwise = special(
    "erfcx_ratio",
    _erfcx_ratio,
    slope(lambda x, y, order: mul(y, sub(erfcx_ratio(x, order=order + 1), y))),
)


def _ndtr_tangent(t: Array, x: Array, y: Array) -> Array:
    # An infinite bound, as in `ndtr((inf - mean) / scale)`, stays where it is.
    return keep(not_equal(square(x), math.inf), mul(t, _bell(x, 0.5, 1 / _ROOT_TAU)))


ndtr = special(
    "ndtr", lambda xp, x: 0.5 * xp.erfc(-_ROOT_HALF * x), _ndtr_tangent, scipy=from_scipy("ndtr")
)


def _log_ndtr(xp: Library, x: Value) -> Value:
    z = _ROOT_HALF * abs(x)
    scaled = 0.5 * _erfcx(xp, z)
    return xp.where(x < 0, xp.log(scaled) - z * z, xp.log1p(-scaled * xp.exp(-z * z)))


def _log_ndtr_tangent(t: Array, x: Array, y: Array) -> Array:
    # The density over ndtr(x). On the left both underflow, and the quotient is close to -x.
    left = neg(add(x, mul(_ROOT_HALF, erfcx_ratio(mul(-_ROOT_HALF, x), order=1))))
    right = div(_bell(x, 0.5, 1 / _ROOT_TAU), ndtr(x))
    return keep(not_equal(x, math.inf), mul(t, select(less(x, 0), left, right)))


log_ndtr = special("log_ndtr", _log_ndtr, _log_ndtr_tangent, scipy=from_scipy("log_ndtr"))


def _quantile(xp: Library, central: Value, tail: Value) -> Value:
    """The x >= 0 with probability `central` between -x and x, and `tail` beyond x."""
    near = xp.erf_inv(central) / _ROOT_HALF
    target = xp.log(tail)
    far = -2 * target
    for _ in range(3):
        far = -2 * target - xp.log(math.tau * far) - 2 / (far + 2.5)
    x = xp.where(tail > epsilon(tail) ** 0.75, near, xp.sqrt(far))
    # XLA's inverse loses digits in the tail. A step of Halley's method on its log restores them.
    scaled = 0.5 * _erfcx(xp, _ROOT_HALF * x)
    hazard = 1 / _ROOT_TAU / scaled
    step = (xp.log(scaled) - 0.5 * x * x - target) / hazard
    refined = x + step / (1 + 0.5 * step * (hazard - x))
    return xp.where(tail > 0.1, near, xp.where(tail == 0, np.inf, refined))


erfinv = special(
    "erfinv",
    lambda xp, x: xp.copysign(_ROOT_HALF * _quantile(xp, abs(x), (1 - abs(x)) / 2), x),
    slope(lambda x, y: _bell(y, -1, _ROOT_PI / 2)),
    scipy=from_scipy("erfinv"),
)

erfcinv = special(
    "erfcinv",
    lambda xp, y: xp.copysign(
        _ROOT_HALF * _quantile(xp, abs(1 - y), xp.minimum(y, 2 - y) / 2), 1 - y
    ),
    slope(lambda x, y: _bell(y, -1, -_ROOT_PI / 2)),
    scipy=from_scipy("erfcinv"),
)

# XLA's own inverse, which is quicker. Its error is no more than that of rounding x.
rough_erfinv = special(
    "rough_erfinv", lambda xp, x: xp.erf_inv(x), *erfinv.partials, scipy=from_scipy("erfinv")
)

ndtri = special(
    "ndtri",
    lambda xp, p: xp.copysign(_quantile(xp, abs(2 * p - 1), xp.minimum(p, 1 - p)), p - 0.5),
    slope(lambda p, y: _bell(y, -0.5, _ROOT_TAU)),
    scipy=from_scipy("ndtri"),
)
