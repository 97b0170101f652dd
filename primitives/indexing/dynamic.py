"""Reading and replacing a block whose start along some `axes` is an array. It is in range."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.flags import Flags
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Hints, Tangent
from pullback.core.program import Atom, Var
from pullback.core.types import INDEX, Axes, Shape, Value
from pullback.interpreters.analysis.reach import Reach, moved_together
from pullback.interpreters.autodiff.masks import DROPS
from pullback.primitives.elementwise.base import add
from pullback.primitives.indexing.gather import for_entries, gather
from pullback.primitives.indexing.scatter import scatter_set
from pullback.primitives.rules import Primals, known
from pullback.primitives.sparsity_rules import known_indices
from pullback.primitives.structural.layout import after_batch, inverse, iota, permuted, reshaped
from pullback.primitives.structural.linear import Linear
from pullback.primitives.structural.sums import batch_all, kept_shape

T = TypeVar("T")


def _per_axis(ndim: int, axes: Axes, values: Sequence[T], otherwise: T) -> list[T]:
    given = dict(zip(axes, values))
    return [given.get(axis, otherwise) for axis in range(ndim)]


def _numpy_index(shape: Shape, axes: Axes, starts: Sequence[Value]) -> tuple[slice, ...]:
    corner = _per_axis(len(shape), axes, list(map(int, starts)), 0)
    return tuple([slice(start, start + length) for start, length in zip(corner, shape)])


def _xla_corner(ndim: int, axes: Axes, starts: Sequence[jax.Array]) -> list[jax.Array]:
    return _per_axis(ndim, axes, starts, lax.full((), 0, INDEX))


def _lane_positions(
    size: int, shape: Shape, axes: Axes, starts: Primals, batched: Flags
) -> tuple[Axes, list[Array]]:
    """For starts that differ by lane: an order with the lanes and `axes` first, and indices."""
    order = (0, *after_batch((*axes, *(axis for axis in range(len(shape)) if axis not in axes))))
    block = (size, *(shape[axis] for axis in axes))
    lane, *offsets = (iota(shape=block, axis=axis, dtype=INDEX) for axis in range(len(block)))
    pairs = zip(batch_all(size, starts, batched), offsets)
    return order, [lane, *(add(for_entries(start, offset), offset) for start, offset in pairs)]


def _slice_batch(size: int, operands: Primals, batched: Flags, axes: Axes, shape: Shape) -> Array:
    x, *starts = operands
    if not any(batched[1:]):
        return dynamic_slice(x, *starts, axes=after_batch(axes), shape=(size, *shape))
    order, positions = _lane_positions(size, shape, axes, starts, batched[1:])
    if batched[0]:
        return permuted(gather(permuted(x, order), *positions), inverse(order))
    shared = permuted(x, tuple(axis - 1 for axis in order[1:]))
    return permuted(gather(shared, *positions[1:]), inverse(order))


def _slice_transpose(ct: Array, x: Atom, *starts: Atom, axes: Axes, shape: Shape) -> list[Tangent]:
    corner = [known("dynamic_slice", start) for start in starts]
    blank = zeros(ct.type.with_shape(x.shape))
    return [dynamic_update(blank, ct, *corner, axes=axes), *[None] * len(starts)]


def _slice_sparsity(x: Reach, *starts: Reach, axes: Axes, shape: Shape) -> Reach:
    corner, unknown = known_indices(starts)
    x = x.merged(axes[number] for number in unknown).stretched(x.shape)
    return x.moved(lambda rows: rows[_numpy_index(shape, axes, corner)])


dynamic_slice: Linear = Linear(
    "dynamic_slice",
    abstract=lambda x, *starts, axes, shape: x.with_shape(shape),
    numpy=lambda x, *starts, axes, shape: x[_numpy_index(shape, axes, starts)],
    xla=lambda x, *starts, axes, shape: lax.dynamic_slice(
        x, _xla_corner(x.ndim, axes, starts), shape, allow_negative_indices=False
    ),
    transpose=_slice_transpose,
    batch=_slice_batch,
    masking=DROPS,
    count=1,
    moves=True,
    sparsity=_slice_sparsity,
)


def _numpy_update(x: Value, block: Value, *starts: Value, axes: Axes) -> Value:
    result = np.array(x)
    result[_numpy_index(block.shape, axes, starts)] = block
    return result


def _update_transpose(ct: Array, x: Atom, block: Atom, *starts: Atom, axes: Axes) -> list[Tangent]:
    corner = [known("dynamic_update_slice", start) for start in starts]
    blank = zeros(ct.type.with_shape(block.shape))
    return [
        dynamic_update(ct, blank, *corner, axes=axes) if isinstance(x, Var) else None,
        dynamic_slice(ct, *corner, axes=axes, shape=block.shape)
        if isinstance(block, Var)
        else None,
        *[None] * len(starts),
    ]


def _update_batch(size: int, operands: Primals, batched: Flags, axes: Axes) -> Array:
    (x, block), starts = batch_all(size, operands[:2], batched[:2]), operands[2:]
    if not any(batched[2:]):
        return dynamic_update(x, block, *starts, axes=after_batch(axes))
    order, positions = _lane_positions(size, block.shape[1:], axes, starts, batched[2:])
    x, block = permuted(x, order), permuted(block, order)
    return permuted(scatter_set(x, block, *positions, in_range=True, unique=True), inverse(order))


def _add_block(total: Array, block: Array, *starts: Array, axes: Axes) -> Array:
    old = dynamic_slice(total, *starts, axes=axes, shape=block.shape)
    return dynamic_update(total, add(old, block), *starts, axes=axes)


def _update_sparsity(x: Reach, block: Reach, *starts: Reach, axes: Axes) -> Reach:
    corner, unknown = known_indices(starts)
    place = partial(moved_together, lambda *rows: _numpy_update(*rows, *corner, axes=axes))
    if not unknown:
        return place([x, block])
    loose = [axes[number] for number in unknown]
    return x | place([Reach.nothing(kept_shape(x.shape, tuple(loose))), block.merged(loose)])


# The block spans the whole of every other axis.
dynamic_update: Linear = Linear(
    "dynamic_update",
    abstract=lambda x, block, *starts, axes: x,
    numpy=_numpy_update,
    xla=lambda x, block, *starts, axes: lax.dynamic_update_slice(
        x, block, _xla_corner(x.ndim, axes, starts), allow_negative_indices=False
    ),
    transpose=_update_transpose,
    batch=_update_batch,
    masking=DROPS,
    count=2,
    sparsity=_update_sparsity,
    inserts_constants=True,
    hints=Hints(add_into=_add_block, fusible=True, in_place=True),
)


def read_row(x: Array, row: Array) -> Array:
    return reshaped(dynamic_slice(x, row, axes=(0,), shape=(1, *x.shape[1:])), x.shape[1:])


def write_row(x: Array, value: Array, row: Array) -> Array:
    return dynamic_update(x, reshaped(value, (1, *value.shape)), row, axes=(0,))
