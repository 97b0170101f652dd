"""Comparisons, and logical and bitwise functions. None of them has a gradient."""

import math

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, broadcast_together, promoted
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import public
from pullback._frontend.operations import binary, operation, unary
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.types import BOOL, INDEX, DType
from pullback.numpy import _reductions
from pullback.numpy._elementwise import absolute, apply, complex_order, imag, real_floating
from pullback.primitives.elementwise import logic
from pullback.primitives.elementwise.base import Elementwise
from pullback.primitives.elementwise.casts import cast

__all__ = [
    "allclose", "array_equal", "array_equiv", "bitwise_and", "bitwise_invert", "bitwise_not",
    "bitwise_or", "bitwise_xor", "equal", "greater", "greater_equal", "invert", "isclose",
    "iscomplex", "isfinite", "isinf", "isnan", "isneginf", "isposinf", "isreal", "less",
    "less_equal", "logical_and", "logical_not", "logical_or", "logical_xor", "not_equal",
]  # fmt: skip


def _compare(primitive: Elementwise, name: str, x: Array, y: Array) -> Array:
    def wide_enough(dtype: DType) -> DType:
        # `pixels < 256` is a fair question, although 256 is no uint8.
        narrow = dtype.kind in "iu" and dtype.itemsize < INDEX.itemsize
        return INDEX if narrow and x.weak_type != y.weak_type and x.dtype != y.dtype else dtype

    if "c" in (x.dtype.kind, y.dtype.kind) and primitive in (logic.less, logic.less_equal):
        return complex_order(primitive, *broadcast_together(promoted([x, y]), name))
    return apply(primitive, name, x, y, adjust=wide_enough)


@binary
def equal(x: Array, y: Array, /) -> Array:
    """`x == y`."""
    return _compare(logic.equal, "equal", x, y)


@binary
def not_equal(x: Array, y: Array, /) -> Array:
    """`x != y`."""
    return _compare(logic.not_equal, "not_equal", x, y)


@binary
def less(x: Array, y: Array, /) -> Array:
    """`x < y`."""
    return _compare(logic.less, "less", x, y)


@binary
def less_equal(x: Array, y: Array, /) -> Array:
    """`x <= y`."""
    return _compare(logic.less_equal, "less_equal", x, y)


@binary
def greater(x: Array, y: Array, /) -> Array:
    """`x > y`."""
    return _compare(logic.less, "greater", y, x)


@binary
def greater_equal(x: Array, y: Array, /) -> Array:
    """`x >= y`."""
    return _compare(logic.less_equal, "greater_equal", y, x)


@binary
def bitwise_and(x: Array, y: Array, /) -> Array:
    """`x & y`."""
    return apply(logic.bit_and, "bitwise_and", x, y)


@binary
def bitwise_or(x: Array, y: Array, /) -> Array:
    """`x | y`."""
    return apply(logic.bit_or, "bitwise_or", x, y)


@binary
def bitwise_xor(x: Array, y: Array, /) -> Array:
    """`x ^ y`."""
    return apply(logic.bit_xor, "bitwise_xor", x, y)


@unary
def invert(x: Array, /) -> Array:
    """`~x`."""
    return apply(logic.bit_not, "invert", x)


@binary
def logical_and(x: Array, y: Array, /) -> Array:
    """Where both are non-zero."""
    return apply(logic.bit_and, "logical_and", cast(x, BOOL), cast(y, BOOL))


@binary
def logical_or(x: Array, y: Array, /) -> Array:
    """Where either is non-zero."""
    return apply(logic.bit_or, "logical_or", cast(x, BOOL), cast(y, BOOL))


@binary
def logical_xor(x: Array, y: Array, /) -> Array:
    """Where exactly one is non-zero."""
    return apply(logic.bit_xor, "logical_xor", cast(x, BOOL), cast(y, BOOL))


@unary
def logical_not(x: Array, /) -> Array:
    """Where `x` is zero."""
    return logic.bit_not(cast(x, BOOL))


@unary
def isnan(x: Array, /) -> Array:
    """Where `x` is NaN."""
    return logic.is_nan(x)


@unary
def isfinite(x: Array, /) -> Array:
    """Where `x` is neither infinite nor NaN."""
    return logic.is_finite(x)


@unary
def isinf(x: Array, /) -> Array:
    """Where `x` is infinite."""
    return logic.is_inf(x)


@unary
def _isposinf(x: Array, /) -> Array:
    return logic.equal(real_floating(x, "isposinf"), math.inf)


@unary
def _isneginf(x: Array, /) -> Array:
    return logic.equal(real_floating(x, "isneginf"), -math.inf)


@public
def isposinf(x: ArrayLike, /, out: None = None) -> Array:
    """Where `x` is plus infinity."""
    refuse("isposinf", out=out)
    return _isposinf(x)


@public
def isneginf(x: ArrayLike, /, out: None = None) -> Array:
    """Where `x` is minus infinity."""
    refuse("isneginf", out=out)
    return _isneginf(x)


@unary
def iscomplex(x: Array, /) -> Array:
    """Where the imaginary part is not zero."""
    return logic.not_equal(imag(x), 0)


@unary
def isreal(x: Array, /) -> Array:
    """Where the imaginary part is zero."""
    return logic.equal(imag(x), 0)


@operation
def _isclose(a: Array, b: Array, rtol: Array, atol: Array, /, *, equal_nan: bool) -> Array:
    a, b = broadcast_together(promoted([a, b], dtypes.quotient), "isclose")
    finite = isfinite(a) & isfinite(b)
    a_finite, b_finite = (logic.keep(finite, x) for x in (a, b))
    close = finite & (absolute(a_finite - b_finite) <= atol + rtol * absolute(b_finite)) | (a == b)
    return close | (isnan(a) & isnan(b)) if equal_nan else close


@public
def isclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    """Where `abs(a - b) <= atol + rtol * abs(b)`."""
    return _isclose(a, b, rtol, atol, equal_nan=equal_nan)


@public
def allclose(
    a: ArrayLike,
    b: ArrayLike,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 1e-8,
    equal_nan: bool = False,
) -> Array:
    """Whether `isclose` holds everywhere."""
    return _reductions.all(isclose(a, b, rtol, atol, equal_nan))


@public
def array_equal(a1: ArrayLike, a2: ArrayLike, equal_nan: bool = False) -> Array:
    """Whether two arrays have the same shape and entries."""
    x, y = as_array(a1, "array_equal"), as_array(a2, "array_equal")
    if x.shape != y.shape:
        return Filled(x.type.with_shape(()).with_dtype(BOOL), False)
    return _reductions.all((x == y) | (isnan(x) & isnan(y)) if equal_nan else x == y)


@public
def array_equiv(a1: ArrayLike, a2: ArrayLike) -> Array:
    """Whether two arrays can be broadcast together, and then have the same entries."""
    x, y = as_array(a1, "array_equiv"), as_array(a2, "array_equiv")
    if any(1 not in (m, n) and m != n for m, n in zip(x.shape[::-1], y.shape[::-1])):
        return Filled(x.type.with_shape(()).with_dtype(BOOL), False)
    return _reductions.all(x == y)


bitwise_invert = bitwise_not = invert
