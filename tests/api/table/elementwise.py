import numpy as np

from tests.api.row import Row
from tests.data import (
    ALL,
    BITS,
    INEXACT,
    NUMBERS,
    ORDERED,
    REAL,
    P,
    X,
    data,
    flags,
    index,
    positive,
)

UNIT = X.map(lambda x: x / (1 + abs(x)))
GAPS = X.map(lambda x: x * [1, np.nan, np.inf])
FLOATS = (*REAL, "int32")


def each(names, dtypes, *args, **kwargs):
    return [Row(f"numpy.{name}", *args, **kwargs).on(dtypes) for name in names.split()]


ROWS = [
    *each("absolute negative positive sign square conjugate real imag angle", NUMBERS, X),
    *each("exp exp2 expm1 sin cos tan sinh cosh tanh arctan arcsinh sinc", NUMBERS, X),
    *each("sqrt log log2 log10 log1p arccosh", INEXACT, P),
    *each("reciprocal", INEXACT, P),
    *each("arcsin arccos arctanh", INEXACT, UNIT),
    *each("cbrt deg2rad rad2deg fabs floor ceil trunc rint signbit modf i0", FLOATS, X),
    *each("round", FLOATS, X, 1),
    *[Row(f"numpy.{name}", X).on(REAL).by_differences() for name in ("frexp", "spacing")],
    *each("isnan isinf isfinite isposinf isneginf nan_to_num", REAL, GAPS),
    *each("iscomplex isreal logical_not", ALL, X),
    *each("add multiply equal not_equal logical_and logical_or logical_xor", ALL, X, data(3)),
    *each("subtract isclose allclose array_equal array_equiv", NUMBERS, X, data(3)),
    *each("divide power float_power", NUMBERS, P, positive(3)),
    *each("maximum minimum fmax fmin less less_equal greater greater_equal", ORDERED, X, data(3)),
    *each("floor_divide remainder fmod divmod", FLOATS, X, positive(3)),
    *each("arctan2 hypot logaddexp logaddexp2 copysign heaviside", FLOATS, X, data(3)),
    Row("numpy.nextafter", X, data(3)).on(REAL).by_differences(),
    *each("ldexp", REAL, X, index(-3, 3, 3)),
    *each("bitwise_and bitwise_or bitwise_xor", BITS, X, data(3)),
    *each("invert bitwise_count", BITS, X),
    *each("left_shift right_shift gcd lcm", ("int32",), X, data(3)),
    *[Row("numpy.power", P, exponent).on(INEXACT) for exponent in (3, 3.0, -2.0, 0.5)],
    *each("clip", FLOATS, X, -0.5, positive(3)),
    *each("where", ALL, flags(3), X, data(2, 1)),
    *each("astype", NUMBERS, X, np.complex64),
]
