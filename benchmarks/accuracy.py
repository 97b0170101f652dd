"""The worst relative error of elementwise derivatives against mpmath, beside JAX's.

Run it as `python -m benchmarks.accuracy [NAME ...]`. A point counts if the derivative is a normal
number there, and a relative change in x changes it by at most a thousand times as much.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import jax
import mpmath as mp
import numpy as np

import pullback as pb

WORST_CONDITION = 1000
SIZES = np.concatenate([np.geomspace(3e-308, 1e308, 31), np.geomspace(1.1e-9, 700, 37)])
NEAR_ONE = 1 + np.array([-0.3, -0.02, -0.003, 0.003, 0.02, 0.3])
POINTS = np.concatenate([SIZES, -SIZES, NEAR_ONE, -NEAR_ONE])
TINY, HUGE = np.finfo(float).tiny, np.finfo(float).max


class Function(NamedTuple):
    """`call(system, x)` is the function in Pullback or JAX, for `low < x < high`."""

    name: str
    call: Callable
    exact: Callable
    low: float = -np.inf
    high: float = np.inf
    # Nearer to zero than this, the exact function has too few digits for its differences.
    smallest: float = 0
    # Whether JAX is measured too.
    in_jax: bool = True


def named(path: str, exact: Callable, *domain: float) -> Function:
    module, _, name = path.rpartition(".")

    def call(system, x):
        return getattr(
            system.scipy.special if module == "special" else getattr(system, module or "numpy"),
            name,
        )(x)

    return Function(name, call, exact, *domain)


def briefly(function: Callable) -> Callable:
    """For a slow function whose derivatives are never tiny beside it, so fewer digits do."""
    return mp.workprec(400)(function)


def in_one(name: str, arguments: Callable, exact: Callable, *domain: float) -> Function:
    """A special function of several arguments, of which one varies."""

    def call(system, x):
        return getattr(system.scipy.special, name.partition("(")[0])(*arguments(x))

    return Function(name, call, briefly(lambda x: exact(*arguments(x))), *domain, 1e-12)


def beta_probability(a, b, x):
    return mp.betainc(a, b, 0, x, regularized=True)


def erfc_inverse(y):
    return mp.erfinv(1 - y)


def sigmoid(x):
    return 1 / (1 + mp.exp(-x))


def softplus(x):
    return mp.log1p(mp.exp(x))


BOUNDED, POSITIVE, UNIT = (-1000, 1000), (0, np.inf), (-1, 1)
RARER = [
    named("special.exp1", mp.e1, 0, 700),
    named("special.expi", mp.ei, -700, 700),
    named("special.ellipk", mp.ellipk, -1e100, 1),
    named("special.ellipe", mp.ellipe, -1e100, 1),
    named("special.zeta", briefly(mp.zeta), -100, 100)._replace(smallest=1e-12),
    named("special.erfcinv", briefly(erfc_inverse), 0, 2)._replace(smallest=1e-12),
    in_one("zeta(3.5, x)", lambda x: (3.5, x), mp.zeta, 0, 1e30),
    in_one("betainc(2.5, 0.7, x)", lambda x: (2.5, 0.7, x), beta_probability, 0, 1),
    in_one("betainc(x, 3, 0.4)", lambda x: (x, 3.0, 0.4), beta_probability, 0, 300),
    in_one("betainc(2.5, x, 0.1)", lambda x: (2.5, x, 0.1), beta_probability, 0, 300),
    *(
        in_one(f"{kind}v(2.3, x)", lambda x: (2.3, x), getattr(mp, f"bessel{kind}"), 0, 600)
        for kind in "jyik"
    ),
]
FUNCTIONS = [
    *(
        named(name, getattr(mp, name), *BOUNDED)
        for name in ["exp", "expm1", "sin", "cos", "tan", "sinh", "cosh", "tanh"]
    ),
    *(named(name, getattr(mp, name), *POSITIVE) for name in ["log", "log10", "sqrt", "cbrt"]),
    named("exp2", lambda x: 2**x, *BOUNDED),
    named("log2", lambda x: mp.log(x, 2), *POSITIVE),
    named("log1p", mp.log1p, -1),
    named("reciprocal", lambda x: 1 / x),
    named("lax.rsqrt", lambda x: 1 / mp.sqrt(x), *POSITIVE),
    named("arcsin", mp.asin, *UNIT),
    named("arccos", mp.acos, *UNIT),
    named("arctanh", mp.atanh, *UNIT),
    named("arctan", mp.atan),
    named("arcsinh", mp.asinh),
    named("arccosh", mp.acosh, 1),
    named("sinc", mp.sincpi, *BOUNDED),
    Function("x ** 0.3", lambda s, x: x**0.3, lambda x: x ** mp.mpf(0.3), *POSITIVE),
    Function("3 ** x", lambda s, x: 3**x, lambda x: 3**x, *BOUNDED),
    Function("1e-200 / x", lambda s, x: 1e-200 / x, lambda x: 1e-200 / x),
    Function(
        "hypot(x, 1e-150)", lambda s, x: s.numpy.hypot(x, 1e-150), lambda x: mp.hypot(x, 1e-150)
    ),
    Function(
        "arctan2(1e-200, x)", lambda s, x: s.numpy.arctan2(1e-200, x), lambda x: mp.atan2(1e-200, x)
    ),
    named("nn.sigmoid", sigmoid, *BOUNDED),
    named("nn.softplus", softplus, *BOUNDED),
    named("nn.log_sigmoid", lambda x: -softplus(-x), *BOUNDED),
    named("nn.log1mexp", lambda x: mp.log(-mp.expm1(-x)), 0, 1000),
    named("nn.silu", lambda x: x * sigmoid(x), *BOUNDED),
    named("nn.mish", lambda x: x * mp.tanh(softplus(x)), *BOUNDED),
    named("nn.gelu", lambda x: x * sigmoid(mp.sqrt(8 / mp.pi) * (x + 0.044715 * x**3)), -30, 30),
    named("nn.soft_sign", lambda x: x / (1 + abs(x))),
    named("nn.squareplus", lambda x: (x + mp.sqrt(x * x + 4)) / 2),
    named("special.logit", lambda x: mp.log(x / (1 - x)), 0, 1),
    named("special.entr", lambda x: -x * mp.log(x), *POSITIVE),
    named("special.erf", mp.erf, -30, 30),
    named("special.erfinv", mp.erfinv, *UNIT),
    named("special.ndtr", mp.ncdf, -40, 40),
    named("special.log_ndtr", lambda x: mp.log(mp.ncdf(x)), -1e9, 40),
    named(
        "special.ndtri",
        briefly(
            lambda x: mp.findroot(
                lambda y: mp.log(mp.ncdf(y) / x),
                float(pb.scipy.special.ndtri(float(x))),
                solver="newton",
                df=lambda y: mp.npdf(y) / mp.ncdf(y),
            )
        ),
        0,
        1,
    ),
    named("special.gammaln", briefly(mp.loggamma), *POSITIVE),
    named("special.digamma", briefly(mp.digamma), *POSITIVE),
    named("special.i0", partial(mp.besseli, 0), *BOUNDED),
    named("special.i1", partial(mp.besseli, 1), *BOUNDED),
    *(function._replace(in_jax=False) for function in RARER),
]


def exact_derivatives(function: Callable, point: float) -> list:
    """The first three, by differences with enough digits for the smallest to show."""
    with mp.workprec(1600 + 3 * abs(int(np.log2(abs(point))))):
        x = mp.mpf(point)
        h = abs(x) * mp.mpf(2) ** -70
        a, b, c, d = (function(x + k * h) for k in (-3, -1, 1, 3))
        return [
            (c - b) / (2 * h),
            (a - b - c + d) / (8 * h * h),
            (d - a - 3 * (c - b)) / (2 * h) ** 3,
        ]


def computed(system, function: Function, points: np.ndarray, order: int) -> list[np.ndarray]:
    """In both modes, un-jitted and compiled."""
    results = []
    for mode in (system.grad, system.jacfwd):
        derivative = partial(function.call, system)
        for _ in range(order):
            derivative = mode(derivative)
        results += [
            np.asarray(run(system.vmap(derivative))(points)) for run in (lambda f: f, system.jit)
        ]
    return results


def worst_errors(function: Function, points: np.ndarray, systems: list) -> list[float]:
    points = points[(function.low < points) & (points < function.high)]
    points = points[abs(points) >= function.smallest]
    exact = [exact_derivatives(function.exact, x) for x in points]
    errors = []
    for order in (1, 2):
        counted = [
            TINY * 2**53 < abs(d[order - 1]) < HUGE
            and abs(x * d[order] / d[order - 1]) < WORST_CONDITION
            for x, d in zip(points, exact)
        ]
        right = np.array([float(d[order - 1]) for d in exact])[counted]
        for system in systems:
            with np.errstate(all="ignore"):
                relative = np.abs(
                    np.divide(computed(system, function, points[counted], order), right) - 1
                )
            errors.append(np.nan_to_num(relative, nan=np.inf, posinf=np.inf).max())
    return errors


if __name__ == "__main__":
    jax.config.update("jax_enable_x64", True)
    print(
        "| function | first derivative | JAX's | second derivative | JAX's |\n|---|---|---|---|---|"
    )
    for function in [f for f in FUNCTIONS if f.name in sys.argv[1:]] or FUNCTIONS:
        if function.in_jax:
            cells = [f"{error:.0e}" for error in worst_errors(function, POINTS, [pb, jax])]
        else:
            cells = [
                cell for e in worst_errors(function, POINTS, [pb]) for cell in (f"{e:.0e}", "")
            ]
        print(f"| `{function.name}` | {' | '.join(cells)} |", flush=True)
