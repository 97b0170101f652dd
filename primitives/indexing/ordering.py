"""The positions that put entries in order: of all of them, or of only the largest."""

from __future__ import annotations

import numpy as np

from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Primitive
from pullback.core.types import INDEX, ArrayType, Value, is_inexact
from pullback.primitives.rules import without_derivative

# Up to this length, one sort is quicker than the several passes of a selection.
_SHORT = 32


def sortable(x: Value) -> Value:
    """bfloat16's own comparison misplaces NaNs."""
    return x if x.dtype.kind in "buifc" else x.astype(np.float32)


def _numpy_argsort(x: Value, axis: int) -> Value:
    """NumPy's unstable sort is much quicker than its stable one, and ties are soon mended."""
    x = sortable(x)
    length = x.shape[axis]
    if x.size < 2048 or not 16 < length < 2**31 or x.itemsize <= 2 or x.dtype.kind == "c":
        return np.argsort(x, axis, stable=True)
    x = x.swapaxes(axis, -1)
    order, ordered = np.argsort(x), np.sort(x)
    rises = (ordered[..., 1:] != ordered[..., :-1]) & (ordered[..., :-1] == ordered[..., :-1])
    if not rises.all():
        ranks = np.cumsum(rises, -1) << 32
        order[..., 1:] |= ranks
        order.sort()
        order[..., 1:] ^= ranks
    return order.swapaxes(axis, -1)


argsort: Primitive = Primitive(
    "argsort",
    abstract=lambda x, axis: x.with_dtype(INDEX),
    numpy=_numpy_argsort,
    xla=lambda x, axis: jnp.argsort(x, axis, stable=True).astype(INDEX),
    jvp=without_derivative(lambda: argsort),
    batch=lambda size, xs, batched, axis: argsort(xs[0], axis=axis + 1),
)


def _ranks(x: Value) -> Value:
    """Integers that grow as `x` falls, with NaN first."""
    if is_inexact(x.dtype):
        size = np.abs(x).view(f"i{x.itemsize}")
        ranks: Value = np.where(x < 0, size, -size)
    else:
        ranks = ~x
    return ranks


def _numpy_top_k(x: Value, k: int) -> Value:
    ranks = _ranks(x)
    if x.shape[-1] <= max(_SHORT, 2 * k) or not k:
        return np.argsort(ranks, stable=True)[..., :k]
    last = np.partition(ranks, k - 1)[..., k - 1 : k]
    chosen = ranks <= last
    if np.count_nonzero(chosen) > last.size * k:
        ties = ranks == last
        places = k - np.count_nonzero(ranks < last, axis=-1, keepdims=True)
        chosen &= ~ties | (ties.cumsum(-1) <= places)
    positions = (np.flatnonzero(chosen) % x.shape[-1]).reshape(*x.shape[:-1], k)
    order = np.argsort(np.take_along_axis(ranks, positions, -1), stable=True)
    return np.take_along_axis(positions, order, -1)


def _xla_top_k(x: jax.Array, k: int) -> jax.Array:
    if is_inexact(x.dtype):
        # XLA orders by the sign bit too, which would part the zeros, and the NaNs.
        x = jnp.where((x == 0) | (x != x), abs(x), x)
    return lax.top_k(x, k)[1].astype(INDEX)


# Along the last axis, the largest first. A NaN is the largest, and a tie goes to the earlier entry.
top_positions: Primitive = Primitive(
    "top_k",
    abstract=lambda x, k: ArrayType((*x.shape[:-1], k), INDEX),
    numpy=_numpy_top_k,
    xla=_xla_top_k,
    jvp=without_derivative(lambda: top_positions),
    batch=lambda size, xs, batched, k: top_positions(xs[0], k=k),
)
