"""Bessel functions of any real order. Compiled code calls SciPy for them, on the host."""

from __future__ import annotations

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, scipy_special
from pullback.core.primitive import Primitive, Tangent
from pullback.core.types import ArrayType, Value
from pullback.primitives.control.callbacks import Host, call_host
from pullback.primitives.elementwise.arithmetic import mul, sub
from pullback.primitives.elementwise.base import add
from pullback.primitives.rules import Primals, Tangents, same_type
from pullback.primitives.structural.sums import batch_all

# The weights of the orders below and above, in the derivative.
_WEIGHTS = {"jv": (0.5, -0.5), "yv": (0.5, -0.5), "iv": (0.5, 0.5), "kv": (-0.5, -0.5)}


def _numpy(v: Value, x: Value, kind: str) -> Value:
    return np.asarray(getattr(scipy_special, kind)(v.astype(float), x.astype(float)), x.dtype)


def _xla(v: jax.Array, x: jax.Array, kind: str) -> jax.Array:
    host = Host(kind, lambda types, v, x: [_numpy(v, x, kind)])
    return call_host(v, x, host=host, types=[ArrayType(x.shape, x.dtype)])[0]


def _jvp(primals: Primals, tangents: Tangents, kind: str) -> tuple[Array, Tangent]:
    (v, x), (v_tangent, t) = primals, tangents
    if v_tangent is not None or t is None:
        raise NotImplementedError(
            f"{kind}: has no derivative in its order. Pass that through lax.stop_gradient."
        )
    below, above = (bessel(step(v, 1), x, kind=kind) for step in (sub, add))
    first, second = _WEIGHTS[kind]
    return bessel(v, x, kind=kind), mul(t, add(mul(first, below), mul(second, above)))


bessel: Primitive = Primitive(
    "bessel",
    abstract=lambda *types, kind: same_type(kind, types),
    numpy=_numpy,
    xla=_xla,
    jvp=_jvp,
    batch=lambda size, xs, batched, kind: bessel(*batch_all(size, xs, batched), kind=kind),
    elementwise=True,
)
