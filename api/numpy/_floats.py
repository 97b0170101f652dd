"""Rounding, remainders, and the parts and special values of floating-point numbers."""

import math
import operator
from typing import SupportsIndex

import numpy as np

from pullback._frontend.arrays import ArrayLike, as_array, broadcast_together, converted
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import composite, public
from pullback._frontend.operations import binary, operation, unary
from pullback.core.array import Array
from pullback.core.types import float_info, is_inexact
from pullback.numpy._elementwise import (
    apply,
    clip,
    floating,
    floor_divide,
    in_floats,
    numeric,
    real_floating,
    remainder,
)
from pullback.primitives.elementwise import arithmetic, casts, floats, kinks, logic

__all__ = [
    "around", "copysign", "divmod", "fabs", "fix", "fmod", "frexp", "heaviside", "ldexp", "modf",
    "nan_to_num", "nextafter", "rint", "round", "signbit", "spacing", "trunc",
]  # fmt: skip


@operation
def _round(x: Array, /, *, decimals: int, name: str) -> Array:
    if x.dtype.kind == "c":
        parts = (_round(part(x), decimals=decimals, name=name) for part in (casts.real, casts.imag))
        return casts.make_complex(*parts)
    if is_inexact(x.dtype):
        rounded = floats.round_even(x, decimals=decimals)
        if decimals <= 0:
            return rounded
        # Scaling overflows only for a number that has no digits so far down.
        return logic.select(logic.is_finite(rounded), rounded, casts.stop_gradient(x))
    if decimals >= 0:
        return x
    return casts.cast(floats.round_even(casts.cast(x, np.dtype(float)), decimals=decimals), x.dtype)


@composite
def round(a: ArrayLike, decimals: SupportsIndex = 0, out: None = None) -> Array:
    """`a` rounded to a number of decimal places. Halves go to the even neighbour.

    >>> pnp.round(pnp.array([0.5, 1.5, 2.675]))
    Array([0., 2., 3.])
    """
    refuse("round", out=out)
    return _round(a, decimals=operator.index(decimals), name="round")


@unary
def rint(x: Array, /) -> Array:
    """The nearest whole number, in floating point. Halves go to the even neighbour."""
    return round(floating(x))


@unary
def trunc(x: Array, /) -> Array:
    """`x` rounded towards zero."""
    return apply(floats.trunc, "trunc", x) if is_inexact(x.dtype) else x


@binary
def fmod(x: Array, y: Array, /) -> Array:
    """The remainder of `x / y` that has the sign of `x`."""
    return apply(floats.fmod, "fmod", x, y, adjust=numeric)


@public
def divmod(x: ArrayLike, y: ArrayLike, /) -> tuple[Array, Array]:
    """`x // y` and `x % y`."""
    return floor_divide(x, y), remainder(x, y)


@composite
def modf(x: ArrayLike, /, out: None = None) -> tuple[Array, Array]:
    """The fractional and the whole part of `x`, both with its sign."""
    refuse("modf", out=out)
    number = real_floating(as_array(x, "modf"), "modf")
    whole = trunc(number)
    return _fraction(number, whole), whole


@binary
def _fraction(x: Array, whole: Array, /) -> Array:
    # Adding the sign last would flip the derivative of `abs` to 0 at whole numbers.
    rest = logic.replace(arithmetic.sub(x, whole), logic.is_inf(x), 0)
    return logic.select(floats.sign_bit(x), arithmetic.neg(arithmetic.sub(0, rest)), rest)


@public
def frexp(x: ArrayLike, /) -> tuple[Array, Array]:
    """A mantissa of size 0.5 to 1 and an exponent, such that `x == mantissa * 2 ** exponent`."""
    number = real_floating(as_array(x, "frexp"), "frexp")
    exponent = floats.exponent(number)
    return floats.ldexp(number, arithmetic.neg(exponent)), exponent


@binary
def ldexp(x: Array, n: Array, /) -> Array:
    """`x * 2 ** n`, exactly, for an integer `n`."""
    if is_inexact(n.dtype):
        raise TypeError(f"ldexp: the exponent must be an integer, but is {n.type}. Use exp2.")
    if not np.can_cast(n.dtype, floats.EXPONENT):
        # Any larger exponent gives the same 0 or infinity.
        n = clip(n, -(2**16) * (n.dtype.kind == "i"), 2**16)
    operands = [real_floating(x, "ldexp"), casts.cast(n, floats.EXPONENT)]
    return floats.ldexp(*broadcast_together(operands, "ldexp"))


@binary
def nextafter(x: Array, y: Array, /) -> Array:
    """The floating-point number next to `x`, in the direction of `y`."""
    return in_floats(floats.nextafter, "nextafter", x, y)


@unary
def spacing(x: Array, /) -> Array:
    """The distance from `x` to the next floating-point number away from zero, with its sign."""
    return floats.spacing(real_floating(x, "spacing"))


@binary
def copysign(x: Array, y: Array, /) -> Array:
    """The size of `x` with the sign of `y`."""
    return in_floats(floats.copysign, "copysign", x, y)


@unary
def signbit(x: Array, /) -> Array:
    """Where `x` is negative, counting -0.0."""
    return floats.sign_bit(real_floating(x, "signbit"))


@unary
def fabs(x: Array, /) -> Array:
    """The absolute value of a real number, in floating point."""
    return kinks.absolute(real_floating(x, "fabs"))


@binary
def heaviside(x: Array, y: Array, /) -> Array:
    """0 where `x` is negative, 1 where it is positive, and `y` where it is 0."""
    return in_floats(kinks.heaviside, "heaviside", x, y)


@operation
def _nan_to_num(x: Array, nan: Array, posinf: Array, neginf: Array, /) -> Array:
    tests = logic.is_nan(x), logic.equal(x, math.inf), logic.equal(x, -math.inf)
    for found, number in zip(tests, (nan, posinf, neginf)):
        x = logic.select(*broadcast_together([found, converted(number, x.dtype), x], "nan_to_num"))
    return x


@public
def nan_to_num(
    x: ArrayLike,
    copy: bool = True,
    nan: ArrayLike = 0.0,
    posinf: ArrayLike | None = None,
    neginf: ArrayLike | None = None,
) -> Array:
    """`x` with NaN and the infinities replaced, by default with 0 and the largest numbers.

    What is replaced cannot cause a NaN in a gradient. `copy` makes no difference to an immutable
    array.

    >>> pb.grad(lambda x: pnp.nan_to_num(pnp.sqrt(x)).sum())(pnp.array([-1.0, 4.0]))
    Array([0.  , 0.25])
    """
    x = as_array(x, "nan_to_num")
    if not is_inexact(x.dtype):
        return x._kept()
    if x.dtype.kind == "c":
        parts = (nan_to_num(part, copy, nan, posinf, neginf) for part in (x.real, x.imag))
        return casts.make_complex(*parts)._with_weak_type(x.weak_type)
    largest = float(float_info(x.dtype).max)
    return _nan_to_num(
        x, nan, largest if posinf is None else posinf, -largest if neginf is None else neginf
    )


around = round
fix = trunc
