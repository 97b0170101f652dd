"""Random compositions of functions, and their derivatives by mpmath.

An expression is a variable's position, a constant, or a function's name and its operands.
"""

from math import inf

import mpmath as mp

import pullback.numpy as pnp
from pullback import nn
from pullback.scipy import special


def stacked(function):
    return lambda *xs: function(pnp.stack(xs))


def expit(x):
    return 1 / (1 + mp.exp(-x))


def log_sum(*xs):
    largest = max(xs)
    return largest if mp.isinf(largest) else largest + mp.log(sum(mp.exp(x - largest) for x in xs))


def deviation(x, y):
    return abs(x - y) / 2


def at(*points):
    return lambda x, *others: min(abs(x - point) for point in points)


def tie(x, y):
    return 0 if x == y else abs(x - y)


def origin(*xs):
    return max(map(abs, xs))


# Ours, mpmath's, and the distance from a kink or a jump. A pole is not one: it must not mislead.
UNARY = {
    "exp": (pnp.exp, mp.exp, None),
    "expm1": (pnp.expm1, mp.expm1, None),
    "log": (pnp.log, mp.log, None),
    "log1p": (pnp.log1p, mp.log1p, None),
    "log10": (pnp.log10, mp.log10, None),
    "sqrt": (pnp.sqrt, mp.sqrt, None),
    "cbrt": (pnp.cbrt, lambda x: mp.sign(x) * mp.cbrt(abs(x)), None),
    "square": (pnp.square, lambda x: x * x, None),
    "cube": (lambda x: x**3, lambda x: x**3, None),
    "power 1.5": (lambda x: x**1.5, lambda x: x**1.5, None),
    "power 0": (lambda x: x**0.0, lambda x: mp.mpf(1), None),
    "negative": (pnp.negative, lambda x: -x, None),
    "reciprocal": (pnp.reciprocal, lambda x: 1 / x if x else mp.inf, None),
    "sin": (pnp.sin, mp.sin, None),
    "cos": (pnp.cos, mp.cos, None),
    "sinc": (pnp.sinc, mp.sincpi, None),
    "tanh": (pnp.tanh, mp.tanh, None),
    "cosh": (pnp.cosh, mp.cosh, None),
    "arcsin": (pnp.arcsin, mp.asin, None),
    "arccos": (pnp.arccos, mp.acos, None),
    "arctan": (pnp.arctan, mp.atan, None),
    "arcsinh": (pnp.arcsinh, mp.asinh, None),
    "arccosh": (pnp.arccosh, mp.acosh, None),
    "arctanh": (pnp.arctanh, mp.atanh, None),
    "expit": (special.expit, expit, None),
    "logit": (special.logit, lambda p: mp.log(p) - mp.log1p(-p), None),
    "log_expit": (special.log_expit, lambda x: -log_sum(0, -x), None),
    "softplus": (nn.softplus, lambda x: log_sum(0, x), None),
    "silu": (nn.silu, lambda x: x * expit(x), None),
    "mish": (nn.mish, lambda x: x * mp.tanh(log_sum(0, x)), None),
    "soft_sign": (nn.soft_sign, lambda x: x / (1 + abs(x)), at(0)),
    "elu": (nn.elu, lambda x: x if x > 0 else mp.expm1(x), at(0)),
    "erf": (special.erf, mp.erf, None),
    "ndtr": (special.ndtr, mp.ncdf, None),
    "log_ndtr": (special.log_ndtr, lambda x: mp.log(mp.ncdf(x)), None),
    "entr": (special.entr, lambda x: -x * mp.log(x) if x else x, None),
    "i0": (special.i0, lambda x: mp.besseli(0, x), None),
    "i1": (special.i1, lambda x: mp.besseli(1, x), None),
    "abs": (abs, abs, at(0)),
    "squared abs": (lambda x: abs(x) ** 2, lambda x: x * x, None),
    "relu": (nn.relu, lambda x: max(x, 0), at(0)),
    "clip": (lambda x: pnp.clip(x, -0.5, 1.5), lambda x: min(max(x, -0.5), 1.5), at(-0.5, 1.5)),
}
BINARY = {
    "add": (pnp.add, lambda x, y: x + y, None),
    "subtract": (pnp.subtract, lambda x, y: x - y, None),
    "multiply": (pnp.multiply, lambda x, y: x * y, None),
    "divide": (pnp.divide, lambda x, y: x / y, None),
    "power": (pnp.power, lambda x, y: x**y, lambda x, y: max(abs(x), abs(y))),
    "hypot": (pnp.hypot, mp.hypot, origin),
    "arctan2": (pnp.arctan2, mp.atan2, lambda y, x: origin(y, max(x, 0))),
    "logaddexp": (pnp.logaddexp, log_sum, None),
    "xlogy": (special.xlogy, lambda x, y: x * mp.log(y) if x else x, origin),
    "rel_entr": (
        special.rel_entr,
        lambda x, y: x * mp.log(x / y) if x else x,
        lambda x, y: max(min(x, y), 0),
    ),
    "maximum": (pnp.maximum, max, tie),
    "where": (lambda x, y: pnp.where(x > y, y, x * x), lambda x, y: y if x > y else x * x, tie),
    "max": (stacked(pnp.max), max, tie),
    "sort": (stacked(lambda v: pnp.sort(v)[0]), min, tie),
    "prod": (stacked(pnp.prod), lambda x, y: x * y, None),
    "cumprod": (stacked(lambda v: pnp.cumprod(v).sum()), lambda x, y: x + x * y, None),
    "dot": (stacked(lambda v: v @ v[::-1]), lambda x, y: 2 * x * y, None),
    "var": (stacked(pnp.var), lambda x, y: deviation(x, y) ** 2, None),
    "std": (stacked(pnp.std), deviation, tie),
    "squared std": (stacked(lambda v: pnp.std(v) ** 2), lambda x, y: deviation(x, y) ** 2, None),
    "norm": (stacked(pnp.linalg.norm), mp.hypot, origin),
    "squared norm": (stacked(lambda v: pnp.linalg.norm(v) ** 2), lambda x, y: x * x + y * y, None),
    "4-norm": (
        stacked(lambda v: pnp.linalg.norm(v, 4)),
        lambda x, y: mp.root(x**4 + y**4, 4),
        origin,
    ),
    "logsumexp": (stacked(special.logsumexp), log_sum, None),
    "weighted": (
        lambda x, y: special.logsumexp(pnp.stack([x, 0.5]), b=pnp.stack([y, 1.0])),
        lambda x, y: mp.log(y * mp.exp(x) + mp.exp(0.5)),
        None,
    ),
    "softmax": (stacked(lambda v: nn.softmax(v)[0]), lambda x, y: expit(x - y), None),
    "log_softmax": (stacked(lambda v: nn.log_softmax(v)[0]), lambda x, y: x - log_sum(x, y), None),
    "det": (
        lambda x, y: pnp.linalg.det(pnp.diag(pnp.stack([x, y, x, 2.0]))),
        lambda x, y: 2 * x * x * y,
        None,
    ),
    "eigenvalues": (
        lambda x, y: pnp.exp(pnp.linalg.eigvalsh(pnp.array([[x, y], [y, x]]))).sum(),
        lambda x, y: 2 * mp.exp(x) * mp.cosh(y),
        None,
    ),
    "singular values": (
        lambda x, y: (pnp.linalg.svdvals(pnp.array([[x, y], [0, x]])) ** 2).sum(),
        lambda x, y: 2 * x * x + y * y,
        None,
    ),
}
FUNCTIONS = UNARY | BINARY
POINTS, CONSTANTS = (0.0, 0.0, 1.0, -1.0, 0.5, 2.0), (0.0, 1.0, 2.0, inf, -inf)


def draw_expression(rng, size):
    """One with so many functions."""
    if not size:
        return int(rng.integers(2)) if rng.random() < 0.8 else float(rng.choice(CONSTANTS))
    name = str(rng.choice(list(UNARY if rng.random() < 0.5 else BINARY)))
    first = size - 1 if name in UNARY else int(rng.integers(size))
    sizes = [first] if name in UNARY else [first, size - 1 - first]
    return name, *(draw_expression(rng, part) for part in sizes)


def evaluated(expression, x):
    if not isinstance(expression, tuple):
        return x[expression] if isinstance(expression, int) else pnp.asarray(expression)
    name, *operands = expression
    return FUNCTIONS[name][0](*(evaluated(operand, x) for operand in operands))


class NoReference(Exception):
    """The path meets a kink or leaves the reals, or float64 would round it onto another."""


def exactly(expression, x, checked=False):
    if not isinstance(expression, tuple):
        return x[expression] if isinstance(expression, int) else mp.mpf(expression)
    name, *operands = expression
    _, function, distance = FUNCTIONS[name]
    values = [exactly(operand, x, checked) for operand in operands]
    if checked and distance and not distance(*values) > 1e-9:
        raise NoReference
    if any(mp.isfinite(value) and abs(value) > 1e200 for value in values):
        raise NoReference
    try:
        result = mp.mpmathify(function(*values))
    except (ArithmeticError, ValueError):
        raise NoReference from None
    if isinstance(result, mp.mpc) or mp.isnan(result):
        raise NoReference
    if checked and mp.isfinite(result):
        is_rounded = any(0 < abs(result - point) < 1e-6 for point in (0, 1, -1))
        if is_rounded or abs(result) > 1e3:
            raise NoReference
    return result


def reference(expression, point, direction):
    """The first two derivatives along a direction, from its side. None where one does not exist."""

    def along(t):
        return exactly(expression, [x + t * d for x, d in zip(map(mp.mpf, point), direction)])

    def differences(h):
        a, b, c = along(0), along(h), along(2 * h)
        return (b - a) / h, (c - 2 * b + a) / h**2

    with mp.workdps(150):
        exactly(expression, list(map(mp.mpf, point)), checked=True)
        coarse, fine = differences(mp.mpf(2) ** -100), differences(mp.mpf(2) ** -130)
        settled = [abs(a - b) < 1e-10 * (1 + abs(b)) for a, b in zip(coarse, fine)]
    return [float(b) if all(settled[: n + 1]) else None for n, b in enumerate(fine)]
