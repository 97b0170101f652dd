"""Activations. Each keeps its accuracy, and that of its derivatives, in both tails."""

import math

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, promoted
from pullback._frontend.boundary import composite
from pullback._frontend.operations import operation, unary
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.quiet import quiet
from pullback.numpy._elementwise import floating
from pullback.primitives.elementwise import smooth
from pullback.primitives.elementwise.casts import cast, widened
from pullback.primitives.elementwise.logic import contest
from pullback.scipy import special


@unary
def identity(x: Array, /) -> Array:
    """`x`."""
    return x


@unary
def sigmoid(x: Array, /) -> Array:
    """`1 / (1 + exp(-x))`."""
    return smooth.sigmoid(floating(x))


@unary
def relu(x: Array, /) -> Array:
    """`maximum(x, 0)`, with derivative 0 at 0."""
    return contest(x <= 0, Filled(x.type, 0), x)


@unary
def relu6(x: Array, /) -> Array:
    """`relu`, up to 6, where its derivative is 0 too."""
    return pnp.where(x >= 6, 6, relu(x))


@composite
def leaky_relu(x: ArrayLike, negative_slope: ArrayLike = 0.01) -> Array:
    """`x`, scaled by `negative_slope` below zero."""
    return pnp.where(pnp.less(x, 0), pnp.multiply(negative_slope, x), x)


@unary
def softplus(x: Array, /) -> Array:
    """`log(1 + exp(x))`."""
    return pnp.logaddexp(x, 0)


@unary
def log_sigmoid(x: Array, /) -> Array:
    """`log(sigmoid(x))`."""
    return -softplus(-floating(x))


@unary
@quiet
def log1mexp(x: Array, /) -> Array:
    """`log(1 - exp(-x))`, for positive `x`."""
    return pnp.where(x < math.log(2), pnp.log(-pnp.expm1(-x)), pnp.log1p(-pnp.exp(-x)))


@composite
def squareplus(x: ArrayLike, b: ArrayLike = 4) -> Array:
    """`(x + sqrt(x**2 + b)) / 2`."""
    x, b = promoted([as_array(x, "squareplus"), as_array(b, "squareplus")], dtypes.inexact)
    root = pnp.hypot(x, pnp.sqrt(b))
    return pnp.where(x < 0, b / (root - x), x + root) / 2


@unary
def sparse_plus(x: Array, /) -> Array:
    """0 below -1, `x` above 1, and a parabola between."""
    return pnp.where(x <= -1, 0, pnp.where(x >= 1, x, (x + 1) ** 2 / 4))


@unary
def sparse_sigmoid(x: Array, /) -> Array:
    """The derivative of `sparse_plus`."""
    return pnp.clip(x + 1.0, 0, 2) / 2


@unary
def soft_sign(x: Array, /) -> Array:
    """`x / (1 + abs(x))`."""
    # Far out, the quotient rule would cancel.
    return pnp.where(abs(x) > 1, pnp.sign(x) * (1 - 1 / (1 + abs(x))), x / (1 + abs(x)))


@unary
def silu(x: Array, /) -> Array:
    """`x * sigmoid(x)`."""
    return x * sigmoid(x)


@unary
def mish(x: Array, /) -> Array:
    """`x * tanh(softplus(x))`."""
    return x * pnp.tanh(softplus(x))


@composite
def elu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """`x`, or below zero `alpha * (exp(x) - 1)`."""
    return pnp.where(pnp.greater(x, 0), x, pnp.expm1(x) * alpha)


@composite
def celu(x: ArrayLike, alpha: ArrayLike = 1.0) -> Array:
    """`x`, or below zero `alpha * (exp(x / alpha) - 1)`."""
    return pnp.where(pnp.greater(x, 0), x, pnp.expm1(pnp.divide(x, alpha)) * alpha)


@unary
def selu(x: Array, /) -> Array:
    """`elu`, with the constants that preserve mean 0 and variance 1."""
    return 1.0507009873554805 * elu(x, 1.6732632423543772)


@operation
def _gelu(x: Array, /, *, approximate: bool) -> Array:
    if not approximate:
        return x * special.ndtr(x)
    # In float16 the cube overflows at 41.
    wide = widened(floating(x))
    # (1 + tanh(u)) / 2 is sigmoid(2 * u), which does not cancel on the left.
    gate = sigmoid(math.sqrt(8 / math.pi) * (wide + 0.044715 * wide**3))
    return x * cast(gate, floating(x).dtype)


@composite
def gelu(x: ArrayLike, approximate: bool = True) -> Array:
    """`x` times the normal distribution function, or its usual approximation by tanh."""
    return _gelu(x, approximate=bool(approximate))


@composite
def glu(x: ArrayLike, axis: int = -1) -> Array:
    """The first half of an axis, gated by the sigmoid of the second."""
    values, gates = pnp.split(x, 2, axis)
    return values * sigmoid(gates)


@unary
def hard_tanh(x: Array, /) -> Array:
    """`x`, limited to between -1 and 1."""
    return pnp.where(x > 1, 1, pnp.where(x < -1, -1, x))


@unary
def hard_sigmoid(x: Array, /) -> Array:
    """`relu6(x + 3) / 6`."""
    return relu6(x + 3.0) / 6


@unary
def hard_silu(x: Array, /) -> Array:
    """`x * hard_sigmoid(x)`."""
    return x * hard_sigmoid(x)


swish = silu
hard_swish = hard_silu
