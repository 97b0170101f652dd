import jax.numpy as jnp
import numpy as np
from jax import lax

from pullback.primitives.elementwise import (
    arithmetic,
    base,
    bits,
    casts,
    floats,
    kinks,
    logic,
    pinning,
    powers,
    sinc,
    smooth,
    trigonometric,
)
from tests.data import ALL, BITS, COMPLEX, INEXACT, NUMBERS, ORDERED, REAL, Data, P, X, data, flags
from tests.primitives.row import Row

UNIT = X.map(lambda x: x / (1 + abs(x)))
INTEGERS = ("int32", "uint8")
SMALL = Data(lambda rng, dtype: rng.integers(0, 40, (2, 3)).astype(dtype))
WHOLE = Data(lambda rng, dtype: rng.integers(-90, 90, (2, 3)).astype(dtype))
EXPONENTS = Data(lambda rng, dtype: rng.integers(-3, 4, (2, 3), np.int32))


def bitcast(operand, source, target):
    def peer(x):
        return lax.bitcast_convert_type(x, target)

    return Row(bits.bitcast, peer, [operand], (source,), {"dtype": np.dtype(target)})


ROWS = [
    Row(base.add, jnp.add, [X, X], ALL),
    Row(arithmetic.sub, jnp.subtract, [X, X], NUMBERS),
    Row(arithmetic.neg, jnp.negative, [X], NUMBERS),
    Row(arithmetic.mul, jnp.multiply, [X, X], ALL),
    Row(arithmetic.div, jnp.divide, [X, P]),
    Row(pinning.pin, lambda x: x, [X], ALL),
    Row(casts.named, lambda x: x, [X], params={"label": "h"}),
    Row(arithmetic.falloff, lambda x, y: -x / y, [X, P]),
    Row(arithmetic.floor_divide, jnp.floor_divide, [X, P], (*REAL, "int32")),
    Row(arithmetic.remainder, jnp.remainder, [X, P], (*REAL, "int32")),
    Row(arithmetic.add_n, lambda x, y, z: x + y + z, [X, X, X], ALL),
    Row(logic.equal, jnp.equal, [X, X], ALL),
    Row(logic.not_equal, jnp.not_equal, [X, X], ALL),
    Row(logic.less, jnp.less, [X, X], ORDERED),
    Row(logic.less_equal, jnp.less_equal, [X, X], ORDERED),
    Row(logic.is_finite, jnp.isfinite, [X], ALL),
    Row(logic.bit_and, jnp.bitwise_and, [X, X], BITS),
    Row(logic.bit_or, jnp.bitwise_or, [X, X], BITS),
    Row(logic.bit_xor, jnp.bitwise_xor, [X, X], BITS),
    Row(logic.bit_not, jnp.invert, [X], BITS),
    Row(logic.select, jnp.where, [flags(2, 3), X, X], ALL),
    Row(logic.contest, jnp.where, [flags(2, 3), X, X], ["float64"]),
    Row(
        casts.convert,
        lambda x: x.astype(complex),
        [X],
        ("float64", "complex64", "int32"),
        {"dtype": np.dtype(complex)},
    ),
    Row(
        casts.convert,
        lambda x: x.astype(np.int32),
        [X],
        (*REAL, "bool"),
        {"dtype": np.dtype(np.int32)},
    ),
    Row(casts.real, jnp.real, [X], COMPLEX),
    Row(casts.imag, jnp.imag, [X], COMPLEX),
    Row(casts.conj, jnp.conj, [X], COMPLEX),
    Row(casts.make_complex, lax.complex, [X, X], REAL),
    Row(casts.stop_gradient, lax.stop_gradient, [X]),
    Row(smooth.exp, jnp.exp, [X]),
    Row(smooth.expm1, jnp.expm1, [X]),
    Row(smooth.log, jnp.log, [P]),
    Row(smooth.log1p, jnp.log1p, [P]),
    Row(smooth.sin, jnp.sin, [X]),
    Row(smooth.cos, jnp.cos, [X]),
    Row(smooth.sqrt, jnp.sqrt, [P]),
    Row(smooth.rsqrt, lax.rsqrt, [P]),
    Row(smooth.tanh, jnp.tanh, [X]),
    Row(smooth.sech_squared, lambda x: jnp.cosh(x) ** -2, [X]),
    Row(smooth.sigmoid, lax.logistic, [X]),
    Row(powers.square, jnp.square, [X], NUMBERS),
    Row(powers.integer_power, lambda x: x**3, [X], NUMBERS, {"n": 3}),
    Row(powers.integer_power, lambda x: x**-2, [P], INEXACT, {"n": -2}),
    Row(powers.power, jnp.power, [P, X], NUMBERS),
    Row(powers.power_log, lambda x, y: x**y * jnp.log(x) ** 2, [P, X], INEXACT, {"logs": 2}),
    Row(kinks.absolute, jnp.abs, [X], ALL),
    Row(kinks.sign, jnp.sign, [X], (*REAL, "int32")),
    # JAX takes a complex sign for a constant.
    Row(kinks.sign, lambda z: z / jnp.abs(z), [X], COMPLEX),
    Row(kinks.floor, jnp.floor, [X], REAL),
    Row(kinks.ceil, jnp.ceil, [X], REAL),
    Row(kinks.maximum, jnp.maximum, [X, X], ORDERED),
    Row(kinks.minimum, jnp.minimum, [X, X], ORDERED),
    Row(kinks.fmax, jnp.fmax, [X, X], REAL),
    Row(kinks.fmin, jnp.fmin, [X, X], REAL),
    Row(kinks.heaviside, jnp.heaviside, [X, X], REAL),
    Row(logic.is_inf, jnp.isinf, [X], ALL),
    Row(smooth.exp2, jnp.exp2, [X]),
    Row(smooth.log2, jnp.log2, [P]),
    Row(smooth.log10, jnp.log10, [P]),
    Row(smooth.cbrt, jnp.cbrt, [X], REAL),
    Row(smooth.logaddexp, jnp.logaddexp, [X, X], REAL),
    Row(smooth.logaddexp2, jnp.logaddexp2, [X, X], REAL),
    Row(trigonometric.tan, jnp.tan, [UNIT]),
    Row(trigonometric.sinh, jnp.sinh, [X]),
    Row(trigonometric.cosh, jnp.cosh, [X]),
    Row(trigonometric.arcsin, jnp.arcsin, [UNIT]),
    Row(trigonometric.arccos, jnp.arccos, [UNIT]),
    Row(trigonometric.arctan, jnp.arctan, [X]),
    Row(trigonometric.arcsinh, jnp.arcsinh, [X]),
    Row(trigonometric.arccosh, jnp.arccosh, [P]),
    Row(trigonometric.arctanh, jnp.arctanh, [UNIT]),
    Row(trigonometric.one_minus_square, lambda x: 1 - x * x, [X]),
    Row(trigonometric.arctan_slope, lambda x: 1 / (1 + x * x), [X]),
    Row(trigonometric.arcsinh_slope, lambda x: (1 + x * x) ** -0.5, [X]),
    Row(trigonometric.hypot, jnp.hypot, [X, X], REAL),
    Row(trigonometric.turning, lambda x, y: x / (x * x + y * y), [X, X], REAL),
    Row(trigonometric.direction, lambda x, y: x / jnp.hypot(x, y), [X, X], REAL),
    Row(trigonometric.arctan2, jnp.arctan2, [X, X], REAL),
    Row(sinc.sinc, jnp.sinc, [X], INEXACT, {"order": 0}),
    Row(floats.sign_bit, jnp.signbit, [X], REAL),
    Row(floats.copysign, jnp.copysign, [X, X], REAL),
    # JAX has no derivative for these two.
    Row(floats.nextafter, lambda x, y: x, [X, X], REAL),
    Row(floats.spacing, lambda x: jnp.spacing(lax.stop_gradient(x)), [X], REAL),
    Row(floats.exponent, lambda x: jnp.frexp(x)[1], [X], REAL),
    Row(floats.ldexp, jnp.ldexp, [X, EXPONENTS], REAL),
    Row(floats.trunc, jnp.trunc, [X], REAL),
    Row(floats.round_even, jnp.round, [X], REAL, {"decimals": 0}),
    Row(floats.round_even, lambda x: jnp.round(x, 1), [X], REAL, {"decimals": 1}),
    Row(floats.fmod, jnp.fmod, [X.map(lambda x: 5 * x), P], (*REAL, "int32")),
    Row(bits.shift_left, jnp.left_shift, [WHOLE, SMALL], INTEGERS),
    Row(bits.shift_right, jnp.right_shift, [WHOLE, SMALL], INTEGERS),
    Row(bits.bit_count, jnp.bitwise_count, [WHOLE], INTEGERS),
    Row(bits.gcd, jnp.gcd, [WHOLE, SMALL], INTEGERS),
    Row(bits.lcm, jnp.lcm, [WHOLE, SMALL], INTEGERS),
    bitcast(X, "float32", "int32"),
    bitcast(X, "float64", "uint32"),
    bitcast(data(3, 2), "float32", "int64"),
]
