"""Exponentials, logarithms, roots and waves. A derivative is in terms of `x` and the result `y`."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import NumpyRule, XlaRule
from pullback.core.quiet import quiet
from pullback.core.types import Value
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.arithmetic import div, mul, neg, sub
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.elementwise.logic import keep, not_equal
from pullback.primitives.elementwise.poles import fade, faded, is_live
from pullback.primitives.rules import INEXACT


def smooth(
    name: str,
    *,
    numpy: NumpyRule,
    xla: XlaRule,
    derivative: Callable[[Array, Array], Array] | None = None,
    one_over_derivative: Callable[[Array, Array], Array] | None = None,
    kinds: str = INEXACT,
    pole: bool = False,
) -> Elementwise:
    """A holomorphic function. Where its derivative is a reciprocal, dividing saves a step."""

    def tangent(t: Array, x: Array, y: Array) -> Array:
        if one_over_derivative:
            return div(t, one_over_derivative(x, y))
        assert derivative
        return mul(t, derivative(x, y))

    # A formula of several steps would round, or overflow, at each in half precision.
    numpy = numpy if isinstance(numpy, np.ufunc) else widening(numpy)
    return Elementwise(
        name, numpy=numpy, xla=widening(xla), partials=[tangent], kinds=kinds, pole=pole
    )


exp = smooth("exp", numpy=np.exp, xla=lambda x: lax.exp(x), derivative=lambda x, y: y)

expm1 = smooth(
    "expm1",
    numpy=np.expm1,
    xla=lambda x: lax.expm1(x),
    # The result plus one is the same in exact arithmetic, but cancels for negative x.
    derivative=lambda x, y: exp(x),
)

exp2 = smooth(
    "exp2",
    numpy=np.exp2,
    # XLA's own exp2 is inexact at whole numbers.
    xla=lambda x: lax.pow(lax.full_like(x, 2), x),
    derivative=lambda x, y: mul(math.log(2), y),
)

log = smooth(
    "log", numpy=np.log, xla=lambda x: lax.log(x), one_over_derivative=lambda x, y: x, pole=True
)

log2 = smooth(
    "log2",
    numpy=np.log2,
    xla=lambda x: jnp.log2(x),
    derivative=lambda x, y: div(math.log2(math.e), x),
    pole=True,
)

log10 = smooth(
    "log10",
    numpy=np.log10,
    xla=lambda x: jnp.log10(x),
    derivative=lambda x, y: div(math.log10(math.e), x),
    pole=True,
)


def _numpy_log1p(x: Value) -> Value:
    result: Value = np.log1p(x)
    if x.dtype.kind != "c":
        return result
    # NumPy adds the 1 first, which rounds a small real part away.
    near = abs(x) < 0.5
    small = np.where(near, x, 0)
    size = np.log1p(small.real * (2 + small.real) + small.imag**2) / 2
    result = np.array(result)
    np.copyto(result.real, size, where=near)
    return result[()]


log1p = smooth(
    "log1p",
    numpy=_numpy_log1p,
    xla=lambda x: lax.log1p(x),
    one_over_derivative=lambda x, y: add(1, x),
    pole=True,
)

sin: Elementwise = smooth(
    "sin", numpy=np.sin, xla=lambda x: lax.sin(x), derivative=lambda x, y: cos(x)
)

cos: Elementwise = smooth(
    "cos", numpy=np.cos, xla=lambda x: lax.cos(x), derivative=lambda x, y: neg(sin(x))
)

sqrt = smooth(
    "sqrt", numpy=np.sqrt, xla=lambda x: lax.sqrt(x), one_over_derivative=lambda x, y: add(y, y)
)

rsqrt = smooth(
    "rsqrt",
    numpy=lambda x: np.reciprocal(np.sqrt(x)),
    xla=lambda x: lax.rsqrt(x),
    derivative=lambda x, y: mul(y, div(-0.5, x)),
)

cbrt = smooth(
    "cbrt",
    numpy=np.cbrt,
    xla=lambda x: lax.cbrt(x),
    one_over_derivative=lambda x, y: mul(3, mul(y, y)),
    kinds="f",
)

tanh: Elementwise = smooth(
    "tanh",
    numpy=np.tanh,
    xla=lambda x: lax.tanh(x),
    # Not `1 - y**2`, which is exactly zero beyond x = 19.
    derivative=lambda x, y: sech_squared(x),
)


def _numpy_sech_squared(x: Value) -> Value:
    result: Value = np.cosh(x) ** -1
    result *= result
    # A complex cosh overflows to inf + inf j, whose reciprocal is NaN.
    return np.where(abs(x.real) > 400, 0, result).astype(x.dtype) if x.dtype.kind == "c" else result


def _xla_sech_squared(x: jax.Array) -> jax.Array:
    # An even function: reflect x so that the exponential cannot overflow.
    decay = lax.exp(-2 * (lax.select(x.real < 0, -x, x) if x.dtype.kind == "c" else lax.abs(x)))
    return 4 * decay / lax.square(1 + decay)


sech_squared: Elementwise = smooth(
    "sech_squared",
    numpy=_numpy_sech_squared,
    xla=_xla_sech_squared,
    derivative=lambda x, y: mul(mul(-2, tanh(x)), y),
)


@quiet
def _numpy_sigmoid(x: Value) -> Value:
    result: Value = np.reciprocal(np.exp(-x) + x.dtype.type(1))
    return result


sigmoid = smooth(
    "sigmoid",
    numpy=_numpy_sigmoid,
    xla=lambda x: lax.logistic(x),
    # Not `y * (1 - y)`, which is exactly zero beyond x = 37.
    derivative=lambda x, y: mul(0.25, sech_squared(mul(0.5, x))),
)


def _log_sum(name: str, numpy: NumpyRule, xla: XlaRule, log_base: float) -> Elementwise:
    """The logarithm of a sum of two powers. A term that is -inf fades."""

    def may_vanish(x: Array) -> bool:
        return not (isinstance(x, Filled) and x.scalar > -math.inf)

    def tangent(t: Array, x: Array, other: Array, result: Array) -> Array:
        # Not `exp(x - result)`, which inherits the rounding of a large result.
        lead = sub(faded(x), faded(other) if may_vanish(other) else other)
        weight = sigmoid(lead if log_base == 1 else mul(log_base, lead))
        if may_vanish(other):
            weight = keep(not_equal(result, -math.inf), weight)
        return mul(fade(is_live(x), t), weight)

    return Elementwise(
        name,
        numpy=numpy,
        xla=widening(xla),
        partials=[tangent, lambda t, x, y, z: tangent(t, y, x, z)],
        kinds="f",
        inserts_constants=True,
    )


logaddexp = _log_sum("logaddexp", np.logaddexp, lambda x, y: jnp.logaddexp(x, y), 1)
logaddexp2 = _log_sum("logaddexp2", np.logaddexp2, lambda x, y: jnp.logaddexp2(x, y), math.log(2))
