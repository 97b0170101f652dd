"""Floating-point numbers as a format: their sign, exponent and neighbours, and rounding them."""

from __future__ import annotations

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, jnp, lax
from pullback.core.program import Atom
from pullback.core.types import BOOL, ArrayType, Value, accumulation_dtype, float_info
from pullback.interpreters.autodiff.cotangents import Cotangent
from pullback.primitives.elementwise.arithmetic import div, mul, neg, sub
from pullback.primitives.elementwise.base import KEEPS, Elementwise
from pullback.primitives.elementwise.kinks import sign
from pullback.primitives.elementwise.pinning import opaque
from pullback.primitives.rules import known, same_type

EXPONENT = np.dtype(np.int32)

sign_bit = Elementwise(
    "sign_bit", numpy=np.signbit, xla=lambda x: jnp.signbit(x), dtype=lambda dtype: BOOL, kinds="f"
)

copysign = Elementwise(
    "copysign",
    numpy=np.copysign,
    xla=lambda x, y: jnp.copysign(x, y),
    partials=[lambda t, x, y, z: mul(t, mul(sign(x), sign(z))), None],
    kinds="f",
)

nextafter = Elementwise(
    "nextafter",
    numpy=np.nextafter,
    xla=lambda x, y: lax.nextafter(x, y),
    partials=[lambda t, x, y, z: t, None],
    kinds="f",
)

spacing = Elementwise(
    "spacing",
    numpy=np.spacing,
    xla=lambda x: jnp.where(jnp.isinf(x), np.nan, jnp.spacing(x)),
    kinds="f",
)

# The power of two that scales a number into [0.5, 1).
exponent = Elementwise(
    "exponent",
    numpy=lambda x: np.frexp(x)[1],
    xla=lambda x: jnp.frexp(x.astype(accumulation_dtype(x.dtype)))[1],
    dtype=lambda dtype: EXPONENT,
    kinds="f",
)


class _Scaling(Elementwise):
    def _abstract(self, *types: ArrayType, **params: object) -> ArrayType:
        same_type(self.name, [types[0].with_dtype(EXPONENT), types[1]])
        return super()._abstract(types[0])


def _xla_ldexp(x: jax.Array, n: jax.Array) -> jax.Array:
    # Three exact factors, as 2 ** n alone may be out of range when the product is not.
    info = float_info(x.dtype)
    for _ in range(3):
        step = jnp.clip(n, info.minexp, info.maxexp - 1)
        bits = (step + (info.maxexp - 1)).astype(f"i{x.dtype.itemsize}") << info.nmant
        x, n = x * lax.bitcast_convert_type(bits, x.dtype), n - step
        x = opaque(x)
    return x


def _ldexp_transpose(ct: Array, x: Atom, n: Atom) -> tuple[Cotangent, None]:
    return ldexp(ct, known("ldexp", n)), None


# x * 2 ** n, for an int32 n.
ldexp: Elementwise = _Scaling(
    "ldexp",
    numpy=np.ldexp,
    xla=_xla_ldexp,
    partials=[lambda t, x, n, y: ldexp(t, n), None],
    transpose=_ldexp_transpose,
    masking=KEEPS,
    kinds="f",
)

trunc = Elementwise("trunc", numpy=np.trunc, xla=lambda x: jnp.trunc(x), kinds="f")


def _numpy_round(x: Value, decimals: int) -> Value:
    if not decimals:
        whole: Value = np.rint(x)
        return whole
    wide = x.astype(np.float32) if x.itemsize < 4 else x
    return wide.round(decimals).astype(x.dtype, copy=False)


def _xla_round(x: jax.Array, decimals: int) -> jax.Array:
    if not decimals:
        return lax.round(x, lax.RoundingMethod.TO_NEAREST_EVEN)
    wide = x.astype(np.float32) if x.dtype.itemsize < 4 else x
    # XLA would multiply by the reciprocal of a constant, and miss the nearest number to 0.29.
    scale = opaque(lax.full_like(wide, 10.0 ** abs(decimals)))
    if decimals > 0:
        return (_xla_round(wide * scale, 0) / scale).astype(x.dtype)
    return (_xla_round(wide / scale, 0) * scale).astype(x.dtype)


# Halves go to the even neighbour.
round_even = Elementwise("round", numpy=_numpy_round, xla=_xla_round, kinds="f")


def _divisor_tangent(t: Array, x: Array, y: Array, z: Array) -> Array:
    # The whole quotient, from the remainder: `x / y` may round up to the next one.
    return mul(t, neg(round_even(div(sub(x, z), y), decimals=0)))


def _xla_fmod(x: jax.Array, y: jax.Array) -> jax.Array:
    # XLA kills the process when it folds an integer constant's remainder by zero.
    return lax.rem(x, jnp.where(y == 0, 1, y) if x.dtype.kind in "iu" else y)


# The remainder with the sign of x.
fmod = Elementwise(
    "fmod",
    numpy=np.fmod,
    xla=_xla_fmod,
    partials=[lambda t, x, y, z: t, _divisor_tangent],
    kinds="uif",
)
