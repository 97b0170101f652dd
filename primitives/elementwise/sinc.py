"""`sin(pi x) / (pi x)` and all its derivatives, which the quotient rule loses near zero."""

from __future__ import annotations

import math
from types import ModuleType

import numpy as np

from pullback.core.lazy import jnp
from pullback.core.quiet import quiet
from pullback.core.types import Value
from pullback.primitives.elementwise.arithmetic import mul
from pullback.primitives.elementwise.base import Elementwise
from pullback.primitives.elementwise.trigonometric import Numbers
from pullback.primitives.rules import INEXACT


def _series(u: Numbers, order: int) -> Numbers:
    """Taylor's series for a derivative of `sin(u) / u`, good while `abs(u) < 1 + order / 2`."""
    total: Numbers = u * 0
    square: Numbers = u * u
    for power in reversed(range(order % 2, 22 + 2 * order, 2)):
        sign = (-1) ** ((power + order) // 2)
        total = total * square + sign / (math.factorial(power) * (power + order + 1))
    return total * u if order % 2 else total


def _recurrence(xp: ModuleType, u: Numbers, order: int) -> Numbers:
    """The same, by differentiating `u f(u) = sin(u)`. It is stable away from zero."""
    waves = xp.sin(u), xp.cos(u)
    result: Numbers = waves[0] / u
    for n in range(1, order + 1):
        result = ((-1) ** (n // 2) * waves[n % 2] - n * result) / u
    return result


def _sinc(xp: ModuleType, x: Numbers, order: int) -> Numbers:
    u = math.pi * (x.astype(np.float32) if x.dtype.itemsize < 4 else x)
    if order:
        near = abs(u) < 1 + order / 2
        result = math.pi**order * xp.where(near, _series(u, order), _recurrence(xp, u, order))
    else:
        # Small enough for sin(u) to be u.
        u = xp.where(u == 0, 1e-20, u)
        result = xp.sin(u) / u
    narrowed: Numbers = result.astype(x.dtype, copy=False)
    return narrowed


@quiet
def _numpy_sinc(x: Value, order: int) -> Value:
    return _sinc(np, x, order)


sinc: Elementwise = Elementwise(
    "sinc",
    numpy=_numpy_sinc,
    xla=lambda x, order: _sinc(jnp, x, order),
    partials=[lambda t, x, y, order: mul(t, sinc(x, order=order + 1))],
    kinds=INEXACT,
)
