"""Elementwise functions with a corner or a jump, and what their derivatives are there."""

from __future__ import annotations

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.lazy import jnp, lax
from pullback.core.primitive import Tangent
from pullback.core.types import real_dtype
from pullback.primitives.arithmetic import div, mul
from pullback.primitives.casts import conj, imag, make_complex, real
from pullback.primitives.helpers import NUMBERS, REALS, Elementwise
from pullback.primitives.logic import bit_not, bit_or, equal, is_nan, keep, less, not_equal, replace


def _abs_tangent(t: Array, x: Array, y: Array) -> Array:
    return real(mul(t, conj(sign(x)))) if x.dtype.kind == "c" else mul(t, sign(x))


absolute: Elementwise = Elementwise(
    "abs",
    numpy=np.abs,
    xla=lambda x: x if x.dtype.kind in "bu" else lax.abs(x),
    dtype=real_dtype,
    partials=[_abs_tangent],
)


def _sign_tangent(t: Array, x: Array, y: Array) -> Tangent:
    if x.dtype.kind != "c":
        return None
    # A complex sign has unit length, so it can only turn.
    turn = div(imag(mul(t, conj(y))), absolute(x))
    return mul(y, make_complex(0, turn))


sign: Elementwise = Elementwise(
    "sign", numpy=np.sign, xla=lambda x: lax.sign(x), partials=[_sign_tangent], kinds=NUMBERS
)

floor = Elementwise("floor", numpy=np.floor, xla=lambda x: lax.floor(x), kinds="f")
ceil = Elementwise("ceil", numpy=np.ceil, xla=lambda x: lax.ceil(x), kinds="f")


def _share(t: Array, loses: Array, x: Array, y: Array) -> Array:
    """A contender's part of the tangent: all of it, half in a tie, or none.

    Losing selects rather than multiplies by zero, which would let an infinite tangent through.
    """
    weight = replace(Filled(t.type, 1), equal(x, y), 0.5)
    return keep(bit_not(loses), mul(t, weight))


maximum: Elementwise = Elementwise(
    "maximum",
    numpy=np.maximum,
    xla=lambda x, y: lax.max(x, y),
    partials=[
        lambda t, x, y, z: _share(t, less(x, y), x, y),
        lambda t, x, y, z: _share(t, less(y, x), x, y),
    ],
    kinds=REALS,
)

minimum: Elementwise = Elementwise(
    "minimum",
    numpy=np.minimum,
    xla=lambda x, y: lax.min(x, y),
    partials=[
        lambda t, x, y, z: _share(t, less(y, x), x, y),
        lambda t, x, y, z: _share(t, less(x, y), x, y),
    ],
    kinds=REALS,
)

# These two pass over a NaN.
fmax: Elementwise = Elementwise(
    "fmax",
    numpy=np.fmax,
    xla=lambda x, y: jnp.fmax(x, y),
    partials=[
        lambda t, x, y, z: _share(t, not_equal(x, z), x, y),
        lambda t, x, y, z: _share(t, not_equal(y, z), x, y),
    ],
    kinds=REALS,
)

fmin: Elementwise = Elementwise(
    "fmin", numpy=np.fmin, xla=lambda x, y: jnp.fmin(x, y), partials=fmax.partials, kinds=REALS
)

maximum.blanks = minimum.blanks = fmax.blanks = fmin.blanks = True

# 0 below zero, 1 above, and y at zero.
heaviside = Elementwise(
    "heaviside",
    numpy=np.heaviside,
    xla=lambda x, y: jnp.where(x == 0, y, jnp.where(jnp.isnan(x), x, x > 0)),
    partials=[None, lambda t, x, y, z: keep(equal(x, 0), t)],
    kinds="f",
)


def attains(x: Array, extremum: Array) -> Array:
    """Where `x` is the maximum or minimum that it contended for. A NaN always wins."""
    return bit_or(equal(x, extremum), is_nan(x))
