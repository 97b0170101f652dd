"""Functions that work entry by entry, with NumPy's promotion and broadcasting."""

import math
from collections.abc import Callable
from functools import partial
from typing import overload

import numpy as np

import pullback.numpy
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, broadcast_together, promoted
from pullback._frontend.boundary import public
from pullback._frontend.known_values import known_value
from pullback._frontend.operations import binary, operation, unary
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.types import BOOL, DType, is_inexact, kind
from pullback.primitives.elementwise import arithmetic, base, casts, kinks, logic, powers, smooth
from pullback.primitives.elementwise.base import Elementwise

__all__ = [
    "abs", "absolute", "add", "ceil", "clip", "conj", "conjugate", "cos", "divide", "exp", "expm1",
    "float_power", "floor", "floor_divide", "fmax", "fmin", "imag", "log", "log1p", "maximum",
    "minimum", "mod", "multiply", "negative", "positive", "pow", "power", "real", "reciprocal",
    "remainder", "sign", "sin", "sqrt", "square", "subtract", "tanh", "true_divide", "where",
]  # fmt: skip

# Up to here a power is a few multiplications; beyond, their rounding errors would add up.
_LARGEST_WHOLE_POWER = 16
_NEGATIVE_POWER = "power: an integer has no negative power. Use a float base or exponent."


def apply(
    primitive: Elementwise,
    name: str,
    *operands: Array,
    adjust: Callable[[DType], DType] | None = None,
) -> Array:
    """Promote and broadcast operands, and apply a primitive to them."""
    arrays = promoted(operands, adjust)
    dtype = arrays[0].type.dtype
    if kind(dtype) not in primitive.kinds:
        raise TypeError(f"{name}: is not defined for {dtype.name}. Convert it with .astype first.")
    return primitive.bind(broadcast_together(arrays, name) if arrays[1:] else arrays, {})[0]


def floating(x: Array) -> Array:
    return casts.cast(x, dtypes.inexact(x.type.dtype))


def real_floating(x: Array, name: str) -> Array:
    if x.dtype.kind == "c":
        raise TypeError(f"{name}: is not defined for {x.dtype.name}. Take abs or real first.")
    return floating(x)


def in_floats(primitive: Elementwise, name: str, x: Array, y: Array) -> Array:
    """`apply`, for a primitive that takes no integers. NumPy converts each before it promotes."""
    if not (x.weak_type or y.weak_type or is_inexact(x.dtype) or is_inexact(y.dtype)):
        x, y = floating(x), floating(y)
    return apply(primitive, name, x, y, adjust=dtypes.inexact)


def numeric(dtype: DType) -> DType:
    """The dtype in which booleans are divided, shifted or raised to a power."""
    return np.dtype(np.int8) if dtype.kind == "b" else dtype


@binary
def add(x: Array, y: Array, /) -> Array:
    """`x + y`."""
    return apply(base.add, "add", x, y)


@binary
def subtract(x: Array, y: Array, /) -> Array:
    """`x - y`."""
    return apply(arithmetic.sub, "subtract", x, y)


@binary
def multiply(x: Array, y: Array, /) -> Array:
    """`x * y`."""
    return apply(arithmetic.mul, "multiply", x, y)


@binary
def divide(x: Array, y: Array, /) -> Array:
    """`x / y`, in floating point."""
    return apply(arithmetic.div, "divide", x, y, adjust=dtypes.quotient)


@binary
def floor_divide(x: Array, y: Array, /) -> Array:
    """`x // y`, which has no gradient."""
    return apply(arithmetic.floor_divide, "floor_divide", x, y, adjust=numeric)


@binary
def remainder(x: Array, y: Array, /) -> Array:
    """`x % y`, with the sign of `y`."""
    return apply(arithmetic.remainder, "remainder", x, y, adjust=numeric)


@binary
def _power(x: Array, y: Array, /) -> Array:
    return apply(powers.power, "power", x, y, adjust=numeric)


@operation
def _whole_power(x: Array, /, *, n: int, as_float: bool, name: str) -> Array:
    dtype = dtypes.quotient(x.dtype) if as_float else numeric(x.dtype)
    if n < 0 and not is_inexact(dtype):
        raise ValueError(_NEGATIVE_POWER)
    return powers.raised(casts.cast(x, dtype), n)


@public
def power(x: ArrayLike, y: ArrayLike, /) -> Array:
    """`x ** y`. The derivatives are right at a zero base and a zero exponent.

    >>> pb.grad(lambda x: pnp.sum(x ** pnp.arange(4.0)))(0.0)
    Array(1.)
    """
    if type(y) is int and y <= _LARGEST_WHOLE_POWER:
        return square(x) if y == 2 else _whole_power(x, n=y, as_float=False, name="power")
    if type(y) is float and y.is_integer() and math.fabs(y) <= _LARGEST_WHOLE_POWER:
        return _whole_power(x, n=int(y), as_float=True, name="power")
    result = _power(x, y)
    if result.dtype.kind == "i":
        exponent = known_value(as_array(y, "power"))
        if exponent is not None and exponent.min(initial=0) < 0:
            raise ValueError(_NEGATIVE_POWER)
    return result


@binary
def float_power(x: Array, y: Array, /) -> Array:
    """`x ** y`, in the default float's precision at least."""
    default = dtypes.default("f")
    return apply(powers.power, "float_power", x, y, adjust=partial(dtypes.promote, default))


def complex_order(primitive: Elementwise, x: Array, y: Array) -> Array:
    """`less` or `less_equal` as NumPy orders complex numbers: by real part, then by imaginary."""
    a, b = casts.real(x), casts.real(y)
    ordered = logic.select(
        logic.equal(a, b), primitive(casts.imag(x), casts.imag(y)), logic.less(a, b)
    )
    return logic.keep(logic.bit_not(logic.bit_or(logic.is_nan(x), logic.is_nan(y))), ordered, False)


def _extreme(primitive: Elementwise, name: str, x: Array, y: Array) -> Array:
    if "c" not in (x.dtype.kind, y.dtype.kind):
        return apply(primitive, name, x, y)
    x, y = broadcast_together(promoted([x, y]), name)
    x_wins = complex_order(logic.less_equal, *((y, x) if "max" in name else (x, y)))
    nan_decides = logic.is_nan(y if name in ("fmax", "fmin") else x)
    return logic.select(logic.bit_or(x_wins, nan_decides), x, y)


@binary
def maximum(x: Array, y: Array, /) -> Array:
    """The larger of `x` and `y`. In a tie they share the gradient equally."""
    return _extreme(kinks.maximum, "maximum", x, y)


@binary
def minimum(x: Array, y: Array, /) -> Array:
    """The smaller of `x` and `y`. In a tie they share the gradient equally."""
    return _extreme(kinks.minimum, "minimum", x, y)


@binary
def fmax(x: Array, y: Array, /) -> Array:
    """`maximum`, except that a NaN loses to a number."""
    return _extreme(kinks.fmax, "fmax", x, y)


@binary
def fmin(x: Array, y: Array, /) -> Array:
    """`minimum`, except that a NaN loses to a number."""
    return _extreme(kinks.fmin, "fmin", x, y)


@public
def clip(arr: ArrayLike, /, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Array:
    """`arr`, limited to the range from `min` to `max`. Either limit may be None."""
    above = positive(arr) if min is None else maximum(arr, min)
    return above if max is None else minimum(above, max)


@operation
def _where(condition: Array, x: Array, y: Array, /) -> Array:
    operands = [casts.cast(condition, BOOL), *promoted([x, y])]
    return logic.select(*broadcast_together(operands, "where"))


@overload
def where(condition: ArrayLike, x: ArrayLike, y: ArrayLike, /) -> Array: ...
@overload
def where(
    condition: ArrayLike, /, *, size: int | None = None, fill_value: ArrayLike | None = None
) -> tuple[Array, ...]: ...
@public
def where(
    condition: ArrayLike,
    x: ArrayLike | None = None,
    y: ArrayLike | None = None,
    /,
    *,
    size: int | None = None,
    fill_value: ArrayLike | None = None,
) -> Array | tuple[Array, ...]:
    """`x` where the condition holds, and `y` elsewhere. The side not taken cannot cause a NaN.

    With only a condition, it is `nonzero`.

    >>> pb.grad(lambda x: pnp.where(x > 0, pnp.sqrt(x), 3 * x))(-2.0)
    Array(3.)
    """
    if x is None and y is None:
        return pullback.numpy.nonzero(condition, size=size, fill_value=fill_value)
    if x is None or y is None or size is not None:
        raise ValueError("where: takes a condition with both x and y, or alone with `size`.")
    return _where(condition, x, y)


@unary
def positive(x: Array, /) -> Array:
    """`+x`."""
    return x


@unary
def negative(x: Array, /) -> Array:
    """`-x`."""
    return apply(arithmetic.neg, "negative", x)


@unary
def absolute(x: Array, /) -> Array:
    """The absolute value. Its derivative is `sign(x)`, so 0 at 0."""
    return kinks.absolute(x)


@unary
def sign(x: Array, /) -> Array:
    """-1, 0 or 1; for a complex number, `x / abs(x)`."""
    return apply(kinks.sign, "sign", x)


@unary
def floor(x: Array, /) -> Array:
    """The largest whole number that is not above `x`."""
    return apply(kinks.floor, "floor", x) if is_inexact(x.dtype) else x


@unary
def ceil(x: Array, /) -> Array:
    """The smallest whole number that is not below `x`."""
    return apply(kinks.ceil, "ceil", x) if is_inexact(x.dtype) else x


@unary
def reciprocal(x: Array, /) -> Array:
    """`1 / x`, in floating point."""
    return arithmetic.div(1, casts.cast(x, dtypes.quotient(x.dtype)))


@unary
def square(x: Array, /) -> Array:
    """`x * x`."""
    return apply(powers.square, "square", x, adjust=numeric)


@unary
def sqrt(x: Array, /) -> Array:
    """The square root."""
    return smooth.sqrt(floating(x))


@unary
def exp(x: Array, /) -> Array:
    """The exponential."""
    return smooth.exp(floating(x))


@unary
def expm1(x: Array, /) -> Array:
    """`exp(x) - 1`, accurate near 0."""
    return smooth.expm1(floating(x))


@unary
def log(x: Array, /) -> Array:
    """The natural logarithm."""
    return smooth.log(floating(x))


@unary
def log1p(x: Array, /) -> Array:
    """`log(1 + x)`, accurate near 0."""
    return smooth.log1p(floating(x))


@unary
def sin(x: Array, /) -> Array:
    """The sine of an angle in radians."""
    return smooth.sin(floating(x))


@unary
def cos(x: Array, /) -> Array:
    """The cosine of an angle in radians."""
    return smooth.cos(floating(x))


@unary
def tanh(x: Array, /) -> Array:
    """The hyperbolic tangent."""
    return smooth.tanh(floating(x))


@unary
def real(x: Array, /) -> Array:
    """The real part."""
    return casts.real(x) if x.dtype.kind == "c" else x


@unary
def imag(x: Array, /) -> Array:
    """The imaginary part."""
    return casts.imag(x) if x.dtype.kind == "c" else Filled(x.type, 0)


@unary
def conjugate(x: Array, /) -> Array:
    """The complex conjugate."""
    return casts.conj(x) if x.dtype.kind == "c" else x


abs = absolute
conj = conjugate
mod = remainder
pow = power
true_divide = divide
