"""Elementwise functions with a corner or a jump, and what their derivatives are there."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import NumpyRule, Tangent, XlaRule
from pullback.core.types import real_dtype
from pullback.primitives.elementwise.arithmetic import div, mul
from pullback.primitives.elementwise.base import Elementwise
from pullback.primitives.elementwise.casts import conj, imag, make_complex, real
from pullback.primitives.elementwise.logic import (
    bit_not,
    bit_or,
    equal,
    is_nan,
    keep,
    less,
    replace,
)
from pullback.primitives.elementwise.magnitudes import MagnitudeOf, real_product
from pullback.primitives.elementwise.pinning import pinned
from pullback.primitives.rules import NUMBERS, REALS, Primals, Tangents


def _abs_tangent(t: Array, x: Array, y: Array) -> Array:
    return real(mul(t, conj(sign(x)))) if x.dtype.kind == "c" else mul(t, sign(x))


def _xla_abs(x: jax.Array) -> jax.Array:
    if x.dtype.kind == "c":
        return jnp.where(jnp.isinf(x), np.inf, lax.abs(x))
    return x if x.dtype.kind in "bu" else lax.abs(x)


absolute: Elementwise = Elementwise(
    "abs",
    numpy=np.abs,
    xla=_xla_abs,
    dtype=real_dtype,
    partials=[_abs_tangent],
    follower=MagnitudeOf(lambda xs, ys: real_product(xs[0], ys[0])),
)


def _sign_tangent(t: Array, x: Array, y: Array) -> Tangent:
    if x.dtype.kind != "c":
        return None
    # A complex sign has unit length, so it can only turn.
    turn = div(imag(mul(t, conj(y))), absolute(x))
    return mul(y, make_complex(0, turn))


def _xla_sign(x: jax.Array) -> jax.Array:
    if x.dtype.kind == "c":
        # A number with one infinite part points along that axis.
        axis = lax.complex(*(jnp.where(jnp.isinf(p), jnp.sign(p), 0) for p in (x.real, x.imag)))
        x = jnp.where(jnp.isinf(x.real) != jnp.isinf(x.imag), axis, x)
    return jnp.where(x == 0, 0, lax.sign(x))


sign: Elementwise = Elementwise(
    "sign", numpy=np.sign, xla=_xla_sign, partials=[_sign_tangent], kinds=NUMBERS
)

floor = Elementwise("floor", numpy=np.floor, xla=lambda x: lax.floor(x), kinds="f")
ceil = Elementwise("ceil", numpy=np.ceil, xla=lambda x: lax.ceil(x), kinds="f")


def _share(t: Array, loses: Array, x: Array, y: Array) -> Array:
    """A contender's part of the tangent: all of it, half in a tie, or none.

    Losing selects rather than multiplies by zero, which would let an infinite tangent through.
    """
    weight = replace(Filled(t.type, 1), equal(x, y), 0.5)
    return keep(bit_not(loses), mul(t, weight))


class _Contest(Elementwise):
    """The larger or smaller of two numbers. `loses(x, y)` is where `y` is chosen over `x`."""

    def __init__(
        self, name: str, numpy: NumpyRule, xla: XlaRule, loses: Callable[[Array, Array], Array]
    ) -> None:
        partials = [
            lambda t, x, y, z: _share(t, loses(x, y), x, y),
            lambda t, x, y, z: _share(t, loses(y, x), x, y),
        ]
        super().__init__(
            name, numpy=numpy, xla=xla, partials=partials, kinds=REALS, inserts_constants=True
        )

    def _jvp(self, primals: Primals, tangents: Tangents, **params: object) -> tuple[Array, Tangent]:
        if all(t is not None for t in tangents):
            # The two shares are found apart, and sum to one only if they compare the same bits.
            primals = [pinned(x) for x in primals]
        return super()._jvp(primals, tangents)


# Not `lax.max` and `lax.min`: before jax 0.12 they lose a NaN when a large reduction follows.
maximum: Elementwise = _Contest(
    "maximum", np.maximum, lambda x, y: jnp.where((x > y) | (x != x), x, y), less
)
minimum: Elementwise = _Contest(
    "minimum", np.minimum, lambda x, y: jnp.where((x < y) | (x != x), x, y), lambda x, y: less(y, x)
)

# These two pass over a NaN.
fmax: Elementwise = _Contest(
    "fmax", np.fmax, lambda x, y: jnp.fmax(x, y), lambda x, y: bit_or(less(x, y), is_nan(x))
)
fmin: Elementwise = _Contest(
    "fmin", np.fmin, lambda x, y: jnp.fmin(x, y), lambda x, y: bit_or(less(y, x), is_nan(x))
)

# 0 below zero, 1 above, and y at zero.
heaviside = Elementwise(
    "heaviside",
    numpy=np.heaviside,
    xla=lambda x, y: jnp.where(x == 0, y, jnp.where(jnp.isnan(x), x, x > 0)),
    partials=[None, lambda t, x, y, z: keep(equal(x, 0), t)],
    kinds="f",
)


def attains(x: Array, extremum: Array) -> Array:
    """Where a pinned `x` is the maximum or minimum that it contended for. A NaN always wins."""
    return bit_or(equal(x, extremum), is_nan(x))
