"""A filter that feeds back its results: `y[n] = x[n] - a[0] y[n - 1] - a[1] y[n - 2]`."""

from __future__ import annotations

import importlib

import numpy as np

from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Primitive, Tangent
from pullback.core.types import Value
from pullback.primitives.elementwise.arithmetic import mul, sub
from pullback.primitives.indexing.gather import for_entries
from pullback.primitives.rules import Primals, Tangents, instantiate, known
from pullback.primitives.structural.joining import shifted
from pullback.primitives.structural.slicing import along, sliced
from pullback.primitives.structural.sums import batch_all


def _numpy(a: Value, x: Value, reverse: bool) -> Value:
    lfilter, order = importlib.import_module("scipy.signal").lfilter, -1 if reverse else 1
    y = np.empty(x.shape, x.dtype)
    for lane in np.ndindex(a.shape[:-1]):
        wide = x[lane].astype(np.result_type(x.dtype, float), copy=False)
        y[lane] = lfilter([1], [1, *a[lane].astype(wide.dtype)], wide[:, ::order])[:, ::order]
    return y


def _xla(a: jax.Array, x: jax.Array, reverse: bool) -> jax.Array:
    def step(past: jax.Array, x: jax.Array) -> tuple[jax.Array, jax.Array]:
        y = x - (a[..., None, :] * past).sum(-1)
        return jnp.concatenate([y[..., None], past[..., :-1]], -1), y

    start = jnp.zeros((*x.shape[:-1], a.shape[-1]), x.dtype)
    return jnp.moveaxis(lax.scan(step, start, jnp.moveaxis(x, -1, 0), reverse=reverse)[1], 0, -1)


def _jvp(primals: Primals, tangents: Tangents, reverse: bool) -> tuple[Array, Tangent]:
    (a, x), (a_tangent, x_tangent) = primals, tangents
    y, drive = feedback(a, x, reverse=reverse), instantiate(x_tangent, x)
    if a_tangent is not None:
        for k in range(min(a.shape[-1], x.shape[-1] - 1)):
            change = for_entries(sliced(a_tangent, along(a.shape, a.ndim - 1, range(k, k + 1))), y)
            drive = sub(drive, mul(change, shifted(y, y.ndim - 1, -k - 1 if reverse else k + 1, 0)))
    return y, feedback(a, drive, reverse=reverse)


def _batch(size: int, operands: Primals, batched: Flags, reverse: bool) -> Array:
    return feedback(*batch_all(size, operands, batched), reverse=reverse)


# From `a[*lanes, order]` and `x[*lanes, rows, time]`. In `reverse`, it runs from the last time.
feedback: Primitive = Primitive(
    "feedback",
    abstract=lambda a, x, reverse: x,
    numpy=_numpy,
    xla=_xla,
    jvp=_jvp,
    transpose=lambda ct, a, x, reverse: [
        None,
        feedback(known("lfilter", a), ct, reverse=not reverse),
    ],
    batch=_batch,
)
