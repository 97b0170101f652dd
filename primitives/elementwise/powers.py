"""Powers, with derivatives that are right at a zero base and a zero exponent."""

from __future__ import annotations

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Tangent
from pullback.core.types import Value, is_inexact
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.arithmetic import mul, sub
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.elementwise.logic import bit_and, equal, replace
from pullback.primitives.rules import INEXACT, NUMBERS

square: Elementwise = Elementwise(
    "square",
    numpy=np.square,
    operator="{0} * {0}",
    xla=lambda x: lax.mul(x, x),
    partials=[lambda t, x, y: mul(t, add(x, x))],
    kinds=NUMBERS,
)


def _numpy_integer_power(x: Value, n: int) -> Value:
    # Multiplying is many times quicker than NumPy's general power, and as accurate for small n.
    result: Value = x * x * x if n == 3 else np.square(x * x) if n == 4 else np.power(x, n)
    return result.astype(x.dtype, copy=False)


def _integer_power_tangent(t: Array, x: Array, y: Array, n: int) -> Tangent:
    return None if n == 0 else mul(t, mul(n, raised(x, n - 1)))


integer_power: Elementwise = Elementwise(
    "integer_power",
    numpy=widening(_numpy_integer_power),
    xla=widening(lambda x, n: lax.integer_pow(x, n)),
    partials=[_integer_power_tangent],
    kinds=NUMBERS,
)


def raised(x: Array, n: int) -> Array:
    """`x ** n`, by the cheapest primitive."""
    return x if n == 1 else square(x) if n == 2 else integer_power(x, n=n)


def _at_origin(x: Array, y: Array) -> Array:
    return bit_and(equal(x, 0), equal(y, 0))


def _base_tangent(t: Array, x: Array, y: Array, z: Array) -> Array:
    # At the origin the factor y is 0, and must not meet 0 ** -1.
    return mul(t, mul(y, power(x, sub(replace(y, _at_origin(x, y), 1), 1))))


def _exponent_tangent(t: Array, x: Array, y: Array, z: Array) -> Array:
    # 0 ** y jumps at y = 0, where the derivative is 0 by convention.
    return mul(t, replace(power_log(x, y, logs=1), _at_origin(x, y), 0))


def _numpy_power(x: Value, y: Value) -> Value:
    result: Value
    if x.dtype.kind == "i" and (y < 0).any():
        result = np.where((y < 0) & (abs(x) != 1), 0, np.power(x, np.where(y < 0, y & 1, y)))
    else:
        result = np.power(x, y)
    return result


def _xla_power(x: jax.Array, y: jax.Array) -> jax.Array:
    if x.dtype.kind == "c":
        return jnp.where((x == 0) & (y.real > 0), 0, lax.pow(x, y))
    if is_inexact(x.dtype):
        return lax.pow(x, y)

    # By repeated squaring. `jnp.power` reads only the exponent's last six bits.
    def step(state: tuple[jax.Array, ...]) -> tuple[jax.Array, ...]:
        product, base, bits = state
        return jnp.where(bits & 1, product * base, product), base * base, bits >> 1

    survives = (y >= 0) | (abs(x) == 1)
    start: tuple[jax.Array, ...] = survives.astype(x.dtype), x, jnp.where(y < 0, y & 1, y)
    return lax.while_loop(lambda state: state[2].any(), step, start)[0]


# An integer's negative power is rounded towards zero, as compiled code cannot raise.
power: Elementwise = Elementwise(
    "power",
    numpy=_numpy_power,
    xla=_xla_power,
    partials=[_base_tangent, _exponent_tangent],
    kinds=NUMBERS,
)


def _numpy_power_log(x: Value, y: Value, logs: int) -> Value:
    result = np.power(x, y) * np.log(x) ** logs
    return np.where((x == 0) & (y.real > 0), 0, result).astype(x.dtype, copy=False)


def _xla_power_log(x: jax.Array, y: jax.Array, logs: int) -> jax.Array:
    result = lax.pow(x, y) * lax.integer_pow(lax.log(x), logs)
    return jnp.where((x == 0) & (y.real > 0), 0, result)


def _power_log_base_tangent(t: Array, x: Array, y: Array, z: Array, logs: int) -> Array:
    lower = sub(y, 1)
    fewer_logs = power(x, lower) if logs == 1 else power_log(x, lower, logs=logs - 1)
    return mul(t, add(mul(y, power_log(x, lower, logs=logs)), mul(logs, fewer_logs)))


# x ** y * log(x) ** logs, with its limit at x = 0. Every derivative of a power is a sum of these.
power_log: Elementwise = Elementwise(
    "power_log",
    numpy=widening(_numpy_power_log),
    xla=widening(_xla_power_log),
    partials=[
        _power_log_base_tangent,
        lambda t, x, y, z, logs: mul(t, power_log(x, y, logs=logs + 1)),
    ],
    kinds=INEXACT,
)
