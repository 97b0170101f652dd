"""What the pass that rolls repeated equations builds its loops from."""

from __future__ import annotations

from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.types import Shape
from pullback.interpreters.passes.rolled_loop import LoopParts, Sliding
from pullback.primitives.control.scan import scan_function
from pullback.primitives.indexing.dynamic import dynamic_slice, dynamic_update, write_row
from pullback.primitives.rules import Primals
from pullback.primitives.structural.joining import stack
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.slicing import (
    Window,
    embed,
    overwrite,
    row,
    slice_,
    window_shape,
)
from pullback.primitives.structural.sums import repeat


def _corner(window: Window, **params: object) -> tuple[object, tuple[int, ...]]:
    """A window's shape and its corner. One that skips or reverses cannot slide."""
    if any(isinstance(entry, range) and (entry.step != 1 or not entry) for entry in window):
        return (window, *params.values()), ()
    lengths = tuple(len(entry) if isinstance(entry, range) else None for entry in window)
    corner = tuple(entry.start if isinstance(entry, range) else entry for entry in window)
    return (lengths, *params.values()), corner


def _extent(window: Window) -> Shape:
    return tuple(len(entry) if isinstance(entry, range) else 1 for entry in window)


def _slide_slice(operands: Primals, corner: Primals, window: Window) -> Array:
    block = dynamic_slice(*operands, *corner, axes=tuple(range(len(window))), shape=_extent(window))
    return reshaped(block, window_shape(window))


def _slide_overwrite(operands: Primals, corner: Primals, window: Window) -> Array:
    x, block = operands
    axes = tuple(range(len(window)))
    return dynamic_update(x, reshaped(block, _extent(window)), *corner, axes=axes)


def _slide_embed(operands: Primals, corner: Primals, shape: Shape, window: Window) -> Array:
    (block,) = operands
    return _slide_overwrite([zeros(block.type.with_shape(shape)), block], corner, window)


LOOP_PARTS = LoopParts(
    scan_function,
    repeat,
    stack,
    row,
    write_row,
    sliding={
        slice_: Sliding(_corner, _slide_slice),
        overwrite: Sliding(_corner, _slide_overwrite),
        embed: Sliding(_corner, _slide_embed),
    },
)
