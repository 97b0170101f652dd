"""Products with logarithms, which have limits at zero, and the logistic function's relatives."""

from __future__ import annotations

import numpy as np

from pullback.core.array import Array
from pullback.core.types import Value
from pullback.primitives.elementwise.arithmetic import div, mul, neg, sub
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.logic import (
    bit_and,
    bit_not,
    bit_or,
    equal,
    keep,
    less,
    replace,
)
from pullback.primitives.elementwise.smooth import log, log1p, sigmoid
from pullback.primitives.special.formulas import Library, from_scipy, slope, special


def _times_ratio(t: Array, x: Array, y: Array) -> Array:
    """The tangent of `x * log(y)` through y. At the origin, a weight of zero discards it."""
    origin = bit_and(equal(x, 0), equal(y, 0))
    return keep(bit_not(origin), mul(t, div(x, replace(y, origin, 1))))


def _weighted(xp: Library, x: Value, y: Value, logarithm: Value) -> Value:
    return xp.where((x == 0) & (y == y), 0, x * logarithm)


xlogy = special(
    "xlogy",
    lambda xp, x, y: _weighted(xp, x, y, xp.log(y)),
    slope(lambda x, y, z: log(y)),
    lambda t, x, y, z: _times_ratio(t, x, y),
    scipy=from_scipy("xlogy"),
)

xlog1py = special(
    "xlog1py",
    lambda xp, x, y: _weighted(xp, x, y, xp.log1p(y)),
    slope(lambda x, y, z: log1p(y)),
    lambda t, x, y, z: _times_ratio(t, x, add(1, y)),
    scipy=from_scipy("xlog1py"),
)

entr = special(
    "entr",
    lambda xp, x: xp.where(x < 0, -np.inf, _weighted(xp, x, x, -xp.log(x))),
    lambda t, x, y: keep(bit_not(less(x, 0)), mul(t, sub(-1, log(x)))),
    scipy=from_scipy("entr"),
)


def _log_ratio(xp: Library, x: Value, y: Value) -> Value:
    ratio = x / y
    representable = (ratio >= np.finfo(x.dtype).tiny) & (ratio < np.inf)
    far = xp.where(representable, xp.log(ratio), xp.log(x) - xp.log(y))
    return xp.where((ratio > 0.5) & (ratio < 2), xp.log1p((x - y) / y), far)


# log(x / y), for x and y that may be very close or very far apart.
log_ratio = special(
    "log_ratio", _log_ratio, lambda t, x, y, z: div(t, x), lambda t, x, y, z: neg(div(t, y))
)


def _rel_entr(xp: Library, x: Value, y: Value) -> Value:
    return xp.where(xp.minimum(x, y) < 0, np.inf, _weighted(xp, x, y, _log_ratio(xp, x, y)))


def _in_quadrant(tangent: Array, x: Array, y: Array) -> Array:
    """A divergence is infinite all around a negative argument, so its derivative there is 0."""
    return keep(bit_not(bit_or(less(x, 0), less(y, 0))), tangent)


rel_entr = special(
    "rel_entr",
    _rel_entr,
    lambda t, x, y, z: _in_quadrant(mul(t, add(1, log_ratio(x, y))), x, y),
    lambda t, x, y, z: _in_quadrant(neg(_times_ratio(t, x, y)), x, y),
    scipy=from_scipy("rel_entr"),
)


def _kl_div(xp: Library, x: Value, y: Value) -> Value:
    outside = (xp.minimum(x, y) < 0) | ((x > 0) & (y == 0))
    return xp.where(outside, np.inf, _rel_entr(xp, x, y) + (y - x))


kl_div = special(
    "kl_div",
    _kl_div,
    lambda t, x, y, z: _in_quadrant(mul(t, log_ratio(x, y)), x, y),
    lambda t, x, y, z: _in_quadrant(sub(t, _times_ratio(t, x, y)), x, y),
    scipy=from_scipy("kl_div"),
)

logit = special(
    "logit",
    lambda xp, p: xp.where(p < 0.25, xp.log(p / (1 - p)), xp.log1p((2 * p - 1) / (1 - p))),
    lambda t, p, y: div(t, mul(p, sub(1, p))),
    scipy=from_scipy("logit"),
)


def _softplus(xp: Library, x: Value) -> Value:
    result: Value = xp.log1p(xp.exp(-abs(x))) + xp.maximum(x, 0)
    return result


softplus = special("softplus", _softplus, slope(lambda x, y: sigmoid(x)), pole=False)

log_expit = special(
    "log_expit",
    lambda xp, x: -_softplus(xp, -x),
    slope(lambda x, y: sigmoid(neg(x))),
    scipy=from_scipy("log_expit"),
    pole=False,
)
