"""Tangents, inverse and hyperbolic functions, and polar coordinates.

Their textbook derivatives hold squares, which overflow, and differences, which cancel once they
are differentiated again. So those factors are primitives, each with a derivative of its own.
"""

from __future__ import annotations

from types import ModuleType
from typing import TypeVar

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, jnp, lax
from pullback.core.types import Value
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.arithmetic import div, mul, neg, sub
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.elementwise.magnitudes import MagnitudeOf, real_product
from pullback.primitives.elementwise.powers import square
from pullback.primitives.elementwise.smooth import rsqrt, sech_squared, smooth, sqrt

Numbers = TypeVar("Numbers", Value, "jax.Array")

tan = smooth(
    "tan",
    numpy=np.tan,
    xla=lambda x: lax.tan(x),
    # Far from the real line y is close to i, and the sum cancels.
    derivative=lambda x, y: sech_squared(mul(1j, x)) if x.dtype.kind == "c" else add(1, square(y)),
)


def _xla_sinh(x: jax.Array) -> jax.Array:
    if x.dtype.kind != "c":
        return lax.sinh(x)
    # XLA's complex sinh subtracts two exponentials, which cancel near zero. Its sine does not.
    turned = lax.sin(lax.complex(x.imag, x.real))
    return lax.complex(turned.imag, turned.real)


sinh: Elementwise = smooth("sinh", numpy=np.sinh, xla=_xla_sinh, derivative=lambda x, y: cosh(x))

cosh: Elementwise = smooth(
    "cosh", numpy=np.cosh, xla=lambda x: lax.cosh(x), derivative=lambda x, y: sinh(x)
)

# As a product it is accurate near 1, where `1 - x * x` is not; but the product rule cancels near 0.
one_minus_square = smooth(
    "one_minus_square",
    numpy=lambda x: (x.dtype.type(1) - x) * (x.dtype.type(1) + x),
    xla=lambda x: (1 - x) * (1 + x),
    derivative=lambda x, y: mul(-2, x),
)

# 1 / (1 + x ** 2)
arctan_slope = smooth(
    "arctan_slope",
    numpy=lambda x: np.reciprocal(x.dtype.type(1) + x * x),
    xla=lambda x: 1 / (1 + x * x),
    derivative=lambda x, y: mul(mul(-2, mul(x, y)), y),
)


def _arcsinh_slope(xp: ModuleType, x: Numbers) -> Numbers:
    one = x.dtype.type(1)
    root = xp.sqrt(1 + 1j * x) * xp.sqrt(1 - 1j * x) if x.dtype.kind == "c" else xp.hypot(one, x)
    result: Numbers = one / root
    return result


# 1 / sqrt(1 + x ** 2)
arcsinh_slope = smooth(
    "arcsinh_slope",
    numpy=lambda x: _arcsinh_slope(np, x),
    xla=lambda x: _arcsinh_slope(jnp, x),
    derivative=lambda x, y: neg(mul(mul(mul(x, y), y), y)),
)


def _arcsin_slope(x: Array) -> Array:
    return arcsinh_slope(mul(1j, x)) if x.dtype.kind == "c" else div(1, sqrt(one_minus_square(x)))


arcsin = smooth(
    "arcsin", numpy=np.arcsin, xla=lambda x: lax.asin(x), derivative=lambda x, y: _arcsin_slope(x)
)

arccos = smooth(
    "arccos",
    numpy=np.arccos,
    xla=lambda x: lax.acos(x),
    derivative=lambda x, y: neg(_arcsin_slope(x)),
)

arctan = smooth(
    "arctan", numpy=np.arctan, xla=lambda x: lax.atan(x), derivative=lambda x, y: arctan_slope(x)
)

arcsinh = smooth(
    "arcsinh",
    numpy=np.arcsinh,
    xla=lambda x: lax.asinh(x),
    derivative=lambda x, y: arcsinh_slope(x),
)

arccosh = smooth(
    "arccosh",
    numpy=np.arccosh,
    xla=lambda x: lax.acosh(x),
    derivative=lambda x, y: mul(rsqrt(sub(x, 1)), rsqrt(add(x, 1))),
)

arctanh = smooth(
    "arctanh",
    numpy=np.arctanh,
    xla=lambda x: lax.atanh(x),
    one_over_derivative=lambda x, y: one_minus_square(x),
    pole=True,
)

hypot = Elementwise(
    "hypot",
    numpy=np.hypot,
    xla=widening(lambda x, y: jnp.hypot(x, y)),
    partials=[
        lambda t, x, y, r: mul(t, direction(x, y)),
        lambda t, x, y, r: mul(t, direction(y, x)),
    ],
    kinds="f",
    follower=MagnitudeOf(lambda xs, ys: add(*map(real_product, xs, ys))),
)


def _direction(xp: ModuleType, x: Numbers, y: Numbers) -> Numbers:
    larger = xp.maximum(abs(x), abs(y))
    a, b = (xp.where(abs(side) == larger, xp.sign(side), side / larger) for side in (x, y))
    result: Numbers = a / xp.sqrt(xp.maximum(a * a + b * b, x.dtype.type(1)))
    return result


def _turning_along(t: Array, x: Array, y: Array, z: Array) -> Array:
    across = turning(y, x)
    return mul(t, mul(sub(across, z), add(across, z)))


# x / hypot(x, y) ** 2: how fast the angle of the point (x, y) grows with y.
turning: Elementwise = Elementwise(
    "turning",
    numpy=widening(lambda x, y: _direction(np, x, y) / np.hypot(x, y)),
    xla=widening(lambda x, y: _direction(jnp, x, y) * (1 / jnp.hypot(x, y))),
    partials=[_turning_along, lambda t, x, y, z: mul(t, mul(mul(-2, z), turning(y, x)))],
    kinds="f",
)
# x / hypot(x, y), and 0 at the origin.
direction: Elementwise = Elementwise(
    "direction",
    numpy=widening(lambda x, y: _direction(np, x, y)),
    xla=widening(lambda x, y: _direction(jnp, x, y)),
    partials=[
        lambda t, x, y, z: mul(t, mul(direction(y, x), turning(y, x))),
        lambda t, x, y, z: mul(t, neg(mul(z, turning(y, x)))),
    ],
    kinds="f",
)

arctan2 = Elementwise(
    "arctan2",
    numpy=np.arctan2,
    xla=lambda y, x: lax.atan2(y, x),
    partials=[
        lambda t, y, x, z: mul(t, turning(x, y)),
        lambda t, y, x, z: mul(t, neg(turning(y, x))),
    ],
    kinds="f",
)
