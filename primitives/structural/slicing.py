"""Reading and placing regular blocks of an array.

A window has an entry for each axis: a `range` of positions, or one position, which drops the axis.
"""

from __future__ import annotations

from functools import lru_cache
from typing import TypeAlias

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.errors import ShapeError
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Hints, Tangent
from pullback.core.program import Atom, Var
from pullback.core.types import ArrayType, Shape, Value
from pullback.interpreters.autodiff.masks import DROPS, MOVES
from pullback.primitives.rules import same_type
from pullback.primitives.sparsity_rules import placing
from pullback.primitives.structural.linear import Linear
from pullback.primitives.structural.sums import batch_all

Window: TypeAlias = tuple[int | range, ...]


def whole(shape: Shape) -> Window:
    return tuple(map(range, shape))


def along(shape: Shape, axis: int, positions: int | range) -> Window:
    """The window that takes `positions` of one axis, and all of the others."""
    return (*whole(shape[:axis]), positions, *whole(shape[axis + 1 :]))


def window_shape(window: Window) -> Shape:
    return tuple(len(entry) for entry in window if isinstance(entry, range))


def _as_slice(positions: range) -> slice:
    if not positions:
        return slice(0, 0)
    return slice(positions.start, positions.stop if positions.stop >= 0 else None, positions.step)


@lru_cache(maxsize=1024)
def _numpy_index(window: Window) -> tuple[int | slice, ...]:
    return tuple(_as_slice(entry) if isinstance(entry, range) else entry for entry in window)


def _ascending(window: Window) -> list[range]:
    """A non-empty window as XLA wants it: an increasing range for every axis."""
    ranges = [entry if isinstance(entry, range) else range(entry, entry + 1) for entry in window]
    return [
        range(min(r[0], r[-1]), max(r[0], r[-1]) + 1, abs(r.step) if r[1:] else 1) for r in ranges
    ]


def _xla_reverse(block: jax.Array, window: Window) -> jax.Array:
    ranges = [entry for entry in window if isinstance(entry, range)]
    axes = [axis for axis, entry in enumerate(ranges) if entry.step < 0]
    return lax.rev(block, axes) if axes else block


def _xla_ascending(block: jax.Array, window: Window) -> jax.Array:
    return lax.reshape(_xla_reverse(block, window), tuple(map(len, _ascending(window))))


def _check(name: str, shape: Shape, window: Window) -> Shape:
    ends = [
        (entry[0], entry[-1]) if isinstance(entry, range) and entry else entry for entry in window
    ]
    if len(window) != len(shape) or not all(
        0 <= position < length
        for end, length in zip(ends, shape)
        for position in ([end] if isinstance(end, int) else end)
    ):
        raise ShapeError(f"{name}: the window {window} does not fit in shape {shape}.")
    return window_shape(window)


def _xla_slice(x: jax.Array, window: Window) -> jax.Array:
    shape = window_shape(window)
    if 0 in shape:
        return lax.full(shape, 0, x.dtype)
    starts, stops, steps = zip(*((r.start, r.stop, r.step) for r in _ascending(window)))
    return _xla_reverse(lax.reshape(lax.slice(x, starts, stops, steps), shape), window)


slice_: Linear = Linear(
    "slice",
    abstract=lambda x, window: x.with_shape(_check("slice", x.shape, window)),
    numpy=lambda x, window: x[_numpy_index(window)],
    xla=_xla_slice,
    transpose=lambda ct, x, window: (embedded(ct, x.shape, window),),
    batch=lambda size, xs, batched, window: sliced(xs[0], (range(size), *window)),
    masking=DROPS,
    moves=True,
)


def sliced(x: Array, window: Window) -> Array:
    return x if window == whole(x.shape) else slice_(x, window=window)


def row(x: Array, number: int) -> Array:
    return sliced(x, along(x.shape, 0, number))


def _embed_abstract(block: ArrayType, shape: Shape, window: Window) -> ArrayType:
    same_type("embed", [block, block.with_shape(_check("embed", shape, window))])
    return block.with_shape(shape)


def _numpy_embed(block: Value, shape: Shape, window: Window) -> Value:
    result = np.zeros(shape, block.dtype)
    result[_numpy_index(window)] = block
    return result


def _xla_embed(block: jax.Array, shape: Shape, window: Window) -> jax.Array:
    if not block.size:
        return lax.full(shape, 0, block.dtype)
    padding = [
        (r.start, length - r.stop, r.step - 1) for r, length in zip(_ascending(window), shape)
    ]
    return lax.pad(_xla_ascending(block, window), np.zeros((), block.dtype), padding)


# A block in a window of an array of zeros.
embed: Linear = Linear(
    "embed",
    abstract=_embed_abstract,
    numpy=_numpy_embed,
    xla=_xla_embed,
    transpose=lambda ct, block, shape, window: (sliced(ct, window),),
    batch=lambda size, xs, batched, shape, window: embedded(
        xs[0], (size, *shape), (range(size), *window)
    ),
    masking=MOVES,
    sparsity=placing(_numpy_embed),
    inserts_constants=True,
)


def embedded(block: Array, shape: Shape, window: Window) -> Array:
    return block if window == whole(shape) else embed(block, shape=shape, window=window)


def _overwrite_abstract(x: ArrayType, block: ArrayType, window: Window) -> ArrayType:
    return same_type("overwrite", [x, _embed_abstract(block, x.shape, window)])


def _numpy_overwrite(x: Value, block: Value, window: Window) -> Value:
    result = np.array(x)
    result[_numpy_index(window)] = block
    return result


def _xla_overwrite(x: jax.Array, block: jax.Array, window: Window) -> jax.Array:
    if not block.size:
        return x
    ranges = _ascending(window)
    if all(r.step == 1 for r in ranges):
        return lax.dynamic_update_slice(x, _xla_ascending(block, window), [r.start for r in ranges])
    inside = _xla_embed(lax.full(block.shape, True), x.shape, window)
    return lax.select(inside, _xla_embed(block, x.shape, window), x)


def _overwrite_transpose(
    ct: Array, x: Atom, block: Atom, window: Window
) -> tuple[Tangent, Tangent]:
    blank = zeros(ct.type.with_shape(block.shape))
    return (
        overwrite(ct, blank, window=window) if isinstance(x, Var) else None,
        sliced(ct, window) if isinstance(block, Var) else None,
    )


overwrite: Linear = Linear(
    "overwrite",
    abstract=_overwrite_abstract,
    numpy=_numpy_overwrite,
    xla=_xla_overwrite,
    transpose=_overwrite_transpose,
    batch=lambda size, xs, batched, window: overwrite(
        *batch_all(size, xs, batched), window=(range(size), *window)
    ),
    masking=DROPS,
    sparsity=placing(_numpy_overwrite),
    hints=Hints(fusible=True, in_place=True),
    inserts_constants=True,
)


def overwritten(x: Array, block: Array, window: Window) -> Array:
    return block if window == whole(x.shape) else overwrite(x, block, window=window)
