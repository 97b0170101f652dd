"""Trigonometric and hyperbolic functions, and the rarer exponentials and logarithms."""

import math

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, broadcast_together, promoted
from pullback._frontend.boundary import public
from pullback._frontend.operations import binary, unary
from pullback.core.array import Array
from pullback.numpy._elementwise import floating, in_floats, maximum, real_floating, where
from pullback.primitives.elementwise import casts, smooth, trigonometric
from pullback.primitives.elementwise import sinc as cardinal
from pullback.primitives.elementwise.arithmetic import mul

__all__ = [
    "acos", "acosh", "angle", "arccos", "arccosh", "arcsin", "arcsinh", "arctan", "arctan2",
    "arctanh", "asin", "asinh", "atan", "atan2", "atanh", "cbrt", "cosh", "deg2rad", "degrees",
    "exp2", "hypot", "log2", "log10", "logaddexp", "logaddexp2", "rad2deg", "radians", "sinc",
    "sinh", "tan",
]  # fmt: skip


@unary
def exp2(x: Array, /) -> Array:
    """`2 ** x`."""
    return smooth.exp2(floating(x))


@unary
def log2(x: Array, /) -> Array:
    """The logarithm to base 2."""
    return smooth.log2(floating(x))


@unary
def log10(x: Array, /) -> Array:
    """The logarithm to base 10."""
    return smooth.log10(floating(x))


@unary
def tan(x: Array, /) -> Array:
    """The tangent of an angle in radians."""
    return trigonometric.tan(floating(x))


@unary
def arcsin(x: Array, /) -> Array:
    """The inverse sine, between -pi/2 and pi/2."""
    return trigonometric.arcsin(floating(x))


@unary
def arccos(x: Array, /) -> Array:
    """The inverse cosine, between 0 and pi."""
    return trigonometric.arccos(floating(x))


@unary
def arctan(x: Array, /) -> Array:
    """The inverse tangent, between -pi/2 and pi/2."""
    return trigonometric.arctan(floating(x))


@unary
def sinh(x: Array, /) -> Array:
    """The hyperbolic sine."""
    return trigonometric.sinh(floating(x))


@unary
def cosh(x: Array, /) -> Array:
    """The hyperbolic cosine."""
    return trigonometric.cosh(floating(x))


@unary
def arcsinh(x: Array, /) -> Array:
    """The inverse hyperbolic sine."""
    return trigonometric.arcsinh(floating(x))


@unary
def arccosh(x: Array, /) -> Array:
    """The inverse hyperbolic cosine."""
    return trigonometric.arccosh(floating(x))


@unary
def arctanh(x: Array, /) -> Array:
    """The inverse hyperbolic tangent."""
    return trigonometric.arctanh(floating(x))


@unary
def cbrt(x: Array, /) -> Array:
    """The real cube root."""
    return smooth.cbrt(real_floating(x, "cbrt"))


def _complex_logaddexp(x: Array, y: Array, name: str, log_base: float) -> Array:
    x, y = (mul(z, log_base) for z in broadcast_together(promoted([x, y]), name))
    largest = casts.stop_gradient(maximum(x.real, y.real))
    shift = where(abs(largest) < math.inf, largest, 0)
    return (smooth.log(smooth.exp(x - shift) + smooth.exp(y - shift)) + shift) / log_base


@binary
def logaddexp(x: Array, y: Array, /) -> Array:
    """`log(exp(x) + exp(y))`, without overflow. A constant term of -inf causes no NaN.

    >>> pb.grad(lambda p: pnp.logaddexp(p - np.inf, p))(1.0)
    Array(1.)
    """
    if "c" in (x.dtype.kind, y.dtype.kind):
        return _complex_logaddexp(x, y, "logaddexp", 1.0)
    return in_floats(smooth.logaddexp, "logaddexp", x, y)


@binary
def logaddexp2(x: Array, y: Array, /) -> Array:
    """`log2(2 ** x + 2 ** y)`, without overflow."""
    if "c" in (x.dtype.kind, y.dtype.kind):
        return _complex_logaddexp(x, y, "logaddexp2", math.log(2))
    return in_floats(smooth.logaddexp2, "logaddexp2", x, y)


@binary
def hypot(x: Array, y: Array, /) -> Array:
    """`sqrt(x ** 2 + y ** 2)`, without overflow. Its gradient at the origin is 0."""
    return in_floats(trigonometric.hypot, "hypot", x, y)


@binary
def arctan2(y: Array, x: Array, /) -> Array:
    """The angle of the point `(x, y)`, between -pi and pi. Note that `y` comes first."""
    return in_floats(trigonometric.arctan2, "arctan2", y, x)


@unary
def _angle(z: Array, /) -> Array:
    if z.dtype.kind == "c":
        return trigonometric.arctan2(casts.imag(z), casts.real(z))
    return trigonometric.arctan2(0, casts.stop_gradient(floating(z)))


@public
def angle(z: ArrayLike, deg: bool = False) -> Array:
    """The argument of a complex number, in radians or, with `deg`, in degrees."""
    return rad2deg(_angle(z)) if deg else _angle(z)


@unary
def sinc(x: Array, /) -> Array:
    """`sin(pi x) / (pi x)`, and 1 at 0. Derivatives of every order are accurate near 0.

    >>> pb.grad(pb.grad(pnp.sinc))(1e-9) / pnp.pi**2
    Array(-0.33333333)
    """
    return cardinal.sinc(casts.cast(x, dtypes.quotient(x.dtype)), order=0)


@unary
def deg2rad(x: Array, /) -> Array:
    """An angle in degrees, converted to radians."""
    return mul(real_floating(x, "deg2rad"), math.pi / 180)


@unary
def rad2deg(x: Array, /) -> Array:
    """An angle in radians, converted to degrees."""
    return mul(real_floating(x, "rad2deg"), 180 / math.pi)


acos, asin, atan, atan2 = arccos, arcsin, arctan, arctan2
acosh, asinh, atanh = arccosh, arcsinh, arctanh
degrees, radians = rad2deg, deg2rad
