"""How an array is cut into a block for each device, and the same cut as the lanes of `vmap`s."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

from pullback.core.array import Array
from pullback.core.named_axes import NamedAxes
from pullback.core.program import Program
from pullback.core.types import ArrayType, Axes, Shape
from pullback.interpreters.batch import BatchTrace
from pullback.interpreters.evaluate import evaluate
from pullback.primitives.rules import Primals
from pullback.primitives.structural.layout import inverse, permuted, reshaped
from pullback.primitives.structural.slicing import row
from pullback.primitives.structural.sums import repeat

# For each axis of an array, the mesh axes that it is split over. Along others it is replicated.
Split: TypeAlias = tuple[NamedAxes, ...]


def mesh_axes(split: Split) -> NamedAxes:
    return tuple(axis for axes in split for axis in axes)


def lanes_of(axes: NamedAxes) -> int:
    return math.prod(axis.size for axis in axes)


def whole_type(block: ArrayType, split: Split) -> ArrayType:
    return block.with_shape(tuple(n * lanes_of(axes) for n, axes in zip(block.shape, split)))


def _arrangement(block: Shape, split: Split, axes: NamedAxes) -> tuple[Shape, Axes]:
    """The whole array's shape with an axis for each mesh axis, and the order with those first."""
    shape, ranks = [], []
    for length, own in zip(block, split):
        shape += [*(axis.size for axis in own), length]
        ranks += [*map(axes.index, own), len(axes)]
    return tuple(shape), tuple(sorted(range(len(ranks)), key=ranks.__getitem__))


def by_lanes(
    program: Program,
    operands: Primals,
    axes: NamedAxes,
    inputs: Sequence[Split],
    outputs: Sequence[Split],
) -> list[Array]:
    """What a `shard_map` means: its program under a `vmap` for each mesh axis."""

    def mapped(remaining: NamedAxes, *arrays: Array) -> list[Array]:
        if not remaining:
            return evaluate(program, *arrays)
        axis, batched = remaining[0], [remaining[0] in mesh_axes(split) for split in inputs]
        trace = BatchTrace("shard_map", axis.size, axis)
        results, found = trace.map(partial(mapped, remaining[1:]), arrays, batched)
        wanted = [axis in mesh_axes(split) for split in outputs]
        return [
            y if has == wants else row(y, 0) if has else repeat(y, axis.size)
            for y, has, wants in zip(results, found, wanted)
        ]

    stacked, wholes = [], []
    for x, type, split in zip(operands, program.input_types, inputs):
        shape, order = _arrangement(type.shape, split, axes)
        stacked.append(permuted(reshaped(x, shape), order))
    for y, type, split in zip(mapped(axes, *stacked), program.output_types, outputs):
        _, order = _arrangement(type.shape, split, axes)
        wholes.append(reshaped(permuted(y, inverse(order)), whole_type(type, split).shape))
    return wholes
