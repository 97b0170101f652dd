"""Where in its cell a view lies, worked out from the strides that NumPy gave it.

Most views are a slice of the cell with its axes reordered. A view of a reshaped array is a slice of
a `Frame`, which is a run of the cell's memory in another shape. Any other, such as a diagonal, is a
list of positions.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple, cast

import numpy as np

import pullback
import pullback.numpy as pnp
from pullback._frontend.arrays import broadcast_to
from pullback._transforms.functionalize.cell import Cell, fitted
from pullback.core.array import Array
from pullback.core.errors import InPlaceError
from pullback.core.source import user_line
from pullback.core.types import ArrayType, Axes, Shape, Value, real_dtype
from pullback.numpy._indexing import IndexedAt, read_at


class Shift(NamedTuple):
    """How far a view such as `a[i]` is moved along, when `i` is traced. The stride is in bytes."""

    position: Array
    length: int
    stride: int


class Frame(NamedTuple):
    start: int
    shape: Shape


def _memory_order(buffer: Value) -> Axes:
    return tuple(sorted(range(buffer.ndim), key=lambda axis: -buffer.strides[axis]))


def _inverse(order: Sequence[int]) -> Axes:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def _reshaped(x: Array, shape: Shape) -> Array:
    return x if x.shape == shape else pnp.reshape(x, shape)


def _permuted(x: Array, order: Axes) -> Array:
    return x if order == tuple(range(len(order))) else pnp.transpose(x, order)


def _offset(buffer: Value, view: Value) -> int:
    start: int = view.__array_interface__["data"][0] - buffer.__array_interface__["data"][0]
    return start // view.itemsize


def _flattened(cell: Cell, in_parts: bool) -> Array:
    """The contents in the order of memory. `in_parts` counts a complex number as two real ones."""
    x = _permuted(cell.whole(), _memory_order(cell.layout()))
    return pnp.ravel(pnp.stack([x.real, x.imag], -1) if in_parts else x)


def _restore(cell: Cell, flat: Array, in_parts: bool) -> None:
    order = _memory_order(cell.layout())
    flat = pullback.lax.complex(flat[::2], flat[1::2]) if in_parts else flat
    stored = _reshaped(flat, tuple(cell.type.shape[axis] for axis in order))
    cell.replace(_permuted(stored, _inverse(order)))


class Place(NamedTuple):
    """The entries at the index `items` of the cell or of a frame.

    With their axes in `order`, they have the `lengths` that broadcast to the view's `type`.
    """

    frame: Frame | None
    items: tuple[object, ...]
    order: Axes
    lengths: Shape
    type: ArrayType
    is_basic: bool = True
    is_simple: bool = True

    def _in_parts(self, cell: Cell) -> bool:
        return self.type.dtype != cell.type.dtype

    def _framed(self, flat: Array) -> Array:
        assert self.frame
        start, shape = self.frame
        return _reshaped(flat[start : start + math.prod(shape)], shape)

    def read(self, cell: Cell) -> Array:
        if self.frame:
            x = read_at(self._framed(_flattened(cell, self._in_parts(cell))), self.items)
        elif self.is_simple:
            x = cell.read(self.items, self.type.size, self.is_basic)
        else:
            x = read_at(cell.whole(), self.items)
        x = _reshaped(_permuted(x, self.order), self.lengths)
        return x if x.shape == self.type.shape else broadcast_to(x, self.type.shape, "index")

    def write(self, cell: Cell, value: object) -> None:
        given = value if isinstance(value, Array) else np.array(value, self.type.dtype)
        long_axes = tuple(length for length in self.lengths if length > 1)
        x = _reshaped(fitted(given, self.type), long_axes if self.order else self.lengths)
        x = _permuted(x if self.order or not self.is_basic else x.reshape(()), _inverse(self.order))
        if not self.frame:
            cell.write(self.items, x, x.shape, self.is_simple)
            return
        flat = _flattened(cell, self._in_parts(cell))
        block = pnp.ravel(IndexedAt(self._framed(flat), self.items).set(x))
        span = slice(self.frame.start, self.frame.start + block.size)
        _restore(cell, IndexedAt(flat, span).set(block), self._in_parts(cell))


def _strides(shape: Shape) -> list[int]:
    return [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]


def _as_slices(
    shape: Shape, strides: Sequence[int], offset: int, axes: Sequence[tuple[int, int]]
) -> tuple[list[object], list[int]] | None:
    """An index of an array that gives `axes`, each a length and a stride, and the axis of each."""
    by_stride = sorted((a for a, n in enumerate(shape) if n > 1), key=lambda a: -strides[a])
    starts = [0] * len(shape)
    for axis in by_stride:
        starts[axis], offset = divmod(offset, strides[axis])
    index: list[object] = list(starts)
    chosen: list[int] = []
    for length, stride in axes:
        axis = next((a for a in by_stride if strides[a] <= abs(stride)), -1)
        if axis < 0 or axis in chosen or stride % strides[axis]:
            return None
        step = stride // strides[axis]
        last = starts[axis] + (length - 1) * step
        if not 0 <= last < shape[axis]:
            return None
        stop = last + 1 if step > 0 else last - 1 if last else None
        index[axis] = slice(starts[axis], stop, step)
        chosen.append(axis)
    return index, chosen


def _frames(size: int, offset: int, axes: Sequence[tuple[int, int]]) -> Iterator[Frame]:
    """The shapes that the view's own strides suggest."""
    steps = sorted({1, *(abs(stride) for _, stride in axes)}, reverse=True)
    if any(outer % inner for outer, inner in pairwise(steps)):
        return
    inner = tuple(outer // inner for outer, inner in pairwise(steps))
    lowest = offset + sum((length - 1) * stride for length, stride in axes if stride < 0)
    highest = offset + sum((length - 1) * stride for length, stride in axes if stride > 0)
    for start in (0, lowest % steps[0], size % steps[0]):
        rows = (size - start) // steps[0]
        if start <= lowest and highest < start + rows * steps[0]:
            yield Frame(start, (rows, *inner))


def locate(cell: Cell, view: Value, shifts: Sequence[Shift]) -> Place:
    """The place of a view that has entries."""
    buffer, unit = cell.layout(), view.itemsize
    in_parts = view.dtype != buffer.dtype
    if in_parts and view.dtype != real_dtype(buffer.dtype):
        raise InPlaceError(
            f"{user_line()} reads {buffer.dtype} memory as {view.dtype}, which a traced array "
            "cannot share. Take the view of a copy."
        )
    lengths = tuple(n if stride else 1 for n, stride in zip(view.shape, view.strides))
    own = [(n, stride // unit) for n, stride in zip(lengths, view.strides) if n > 1]
    moving = [shift for shift in shifts if shift.length > 1 and shift.stride]
    axes = own + [(shift.length, shift.stride // unit) for shift in moving]
    offset, size, type = (
        _offset(buffer, view),
        buffer.nbytes // unit,
        ArrayType(view.shape, view.dtype),
    )
    for frame in (*[None] * (not in_parts), *_frames(size, offset, axes)):
        if frame:
            found = _as_slices(frame.shape, _strides(frame.shape), offset - frame.start, axes)
        else:
            found = _as_slices(buffer.shape, [s // unit for s in buffer.strides], offset, axes)
        if found:
            index, chosen = found
            for shift, axis in zip(moving, chosen[len(own) :]):
                whole = cast(slice, index[axis])
                index[axis] = shift.position * whole.step + whole.start
            order = _inverse(_inverse(chosen[: len(own)]))
            return Place(frame, tuple(index), order, lengths, type, not moving, not moving)
    return at_positions(cell, positions_of(cell, view, ...), view, moving)


@lru_cache(maxsize=8)
def _counting(length: int) -> Value:
    return np.arange(length)


def positions_of(cell: Cell, view: Value, index: object) -> Value:
    """Where in memory each entry of `view[index]` is. This costs only as much as those entries."""
    key = cast(slice, index)
    total = np.broadcast_to(_offset(cell.layout(), view), view.shape)[key]
    for axis, (length, stride) in enumerate(zip(view.shape, view.strides)):
        line = _counting(length).reshape((length,) + (1,) * (view.ndim - axis - 1))
        total = total + np.broadcast_to(line, view.shape)[key] * (stride // view.itemsize)
    return np.asarray(total)


def in_memory_order(cell: Cell, view: Value) -> Value:
    """The positions of `view.ravel("K")`, which NumPy works out on a like view of them."""
    positions = np.arange(cell.layout().nbytes // view.itemsize)[_offset(cell.layout(), view) :]
    strides = [stride // view.itemsize * positions.itemsize for stride in view.strides]
    return np.lib.stride_tricks.as_strided(positions, view.shape, strides).ravel("K")


def at_positions(cell: Cell, positions: Value, view: Value, shifts: Sequence[Shift]) -> Place:
    buffer, type = cell.layout(), ArrayType(positions.shape, view.dtype)
    if shifts or view.dtype != buffer.dtype or not buffer.ndim:
        moved = sum(
            (s.position * (s.stride // view.itemsize) for s in shifts), pnp.array(positions)
        )
        frame = Frame(0, (buffer.nbytes // view.itemsize,))
        return Place(frame, (moved,), (), type.shape, type, False, False)
    order = _memory_order(buffer)
    found = np.unravel_index(positions, [buffer.shape[axis] for axis in order])
    index = tuple(found[axis] for axis in _inverse(order))
    is_simple = np.unique(positions).size == positions.size
    return Place(None, index, (), type.shape, type, False, is_simple)
