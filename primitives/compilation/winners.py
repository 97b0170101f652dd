"""Computing only the entries that a maximum or minimum keeps.

The gradient of `min(sum((x[:, None] - c) ** 2, -1), 1)` is a sum over all pairs, of which the mask
keeps one in each row. This gathers that one from the arrays that were broadcast, computes on it
alone, and adds it in its place. A loop takes one more round for each entry that ties.
"""

from __future__ import annotations

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled, zeros
from pullback.core.types import INDEX, ArrayType, Axes, Shape
from pullback.interpreters.passes.rewrite import Origins
from pullback.primitives.compilation.origins import Stretch, contested_axes, stretch_of
from pullback.primitives.control.cond import if_else
from pullback.primitives.control.while_loop import run_while
from pullback.primitives.elementwise.arithmetic import neg
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.logic import bit_and, keep, less, select
from pullback.primitives.elementwise.pinning import pin
from pullback.primitives.indexing.gather import gather, gather_along, scatter_add
from pullback.primitives.reductions.cumulative import cummin
from pullback.primitives.reductions.extremes import argmax, reduce_max
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import iota, permuted, reshaped
from pullback.primitives.structural.slicing import along, sliced, whole
from pullback.primitives.structural.sums import (
    kept_shape,
    reduced_type,
    stretched,
    summed,
    unreduced,
)

# Below these, computing every entry costs less than gathering some.
_FEWEST_CONTENDERS, _FEWEST_PER_WINNER, _FEWEST_ENTRIES = 8, 3, 1 << 18
_DEEPEST = 40
_PLACE = np.dtype(np.int32)


def _mask_of(origin: Origins, x: Array, depth: int = 0) -> Stretch | None:
    """A mask outside which `x` is zero."""
    made = origin(x)
    if not made or depth > 4:
        return None
    if made.primitive is select:
        flags, _, otherwise = made.operands
        is_zero = type(otherwise) is Filled and not otherwise.scalar
        return stretch_of(origin, flags) if is_zero else None
    if made.primitive not in (neg, add):
        return None
    first, *others = [_mask_of(origin, y, depth + 1) for y in made.operands]
    for other in others:
        if not (first and other and first.core._identity() == other.core._identity()):
            return None
        if first.axes != other.axes:
            return None
    return first


def _arranged(x: Array, axes: list[int | None], shape: Shape) -> Array:
    """`x` stretched to a shape, of which each axis is one of its own, or None."""
    used = [axis for axis in axes if axis is not None]
    x = permuted(x, (*used, *(axis for axis in range(x.ndim) if axis not in used)))
    lengths = tuple(1 if axis is None else length for axis, length in zip(axes, shape))
    return stretched(reshaped(x, lengths), shape)


class _Picker:
    """Takes arrays of one shape at `positions` along an axis, which it drops."""

    def __init__(self, origin: Origins, axis: int, positions: Array) -> None:
        self.origin, self.axis, self.positions = origin, axis, positions
        self.picked: dict[object, Array] = {}

    def pick(self, x: Array, depth: int = 0) -> Array:
        if type(x) is Filled:
            return Filled(x.type.with_shape(self.positions.shape), x.scalar)
        if (key := x._identity()) not in self.picked:
            made = self.origin(x)
            if (
                made
                and made.primitive.elementwise
                and made.primitive is not pin
                and depth < _DEEPEST
            ):
                operands = [self.pick(y, depth + 1) for y in made.operands]
                self.picked[key] = made.primitive.bind(operands, made.params)[0]
            else:
                self.picked[key] = self._gathered(stretch_of(self.origin, x))
        return self.picked[key]

    def _gathered(self, stretch: Stretch) -> Array:
        core, axes, shape = stretch.core, list(stretch.axes), self.positions.shape
        if (chosen := axes.pop(self.axis)) is None:
            return _arranged(core, axes, shape)
        indices = [
            self.positions
            if axis == chosen
            else iota(shape=shape, axis=axes.index(axis), dtype=INDEX)
            if axis in axes
            else zeros(ArrayType(shape, INDEX))
            for axis in range(core.ndim)
        ]
        return gather(core, *indices)


def _added(total: Array, terms: Array, positions: Array, axis: int, axes: Axes, same: int) -> Array:
    """Add terms to a sum over `axes`. The positions do not vary along their last `same` axes."""
    inner = [a - (a > axis) for a in axes if a != axis]
    if axis in axes:
        return add(total, summed(terms, tuple(inner)))
    rows = terms.ndim - same
    while rows < terms.ndim and (rows < axis or any(a >= rows for a in inner)):
        rows += 1
    first = sliced(positions, (*whole(terms.shape[:rows]), *[0] * (terms.ndim - rows)))
    indices = [
        first if a == axis else iota(shape=first.shape, axis=a - (a > axis), dtype=INDEX)
        for a in range(rows + 1)
        if a not in axes
    ]
    return scatter_add(total, terms, *indices, in_range=True)


def _any(flags: Array) -> Array:
    return reduce_max(flags, axes=tuple(range(flags.ndim)))


def _successors(mask: Array, first: Array, axis: int) -> Array:
    """For each place, that of the next flag in its row, or else the row's length."""
    length, type = mask.shape[axis], ArrayType(mask.shape, _PLACE)

    def search() -> list[Array]:
        flagged = keep(mask, iota(shape=mask.shape, axis=axis, dtype=_PLACE), length)
        nearest = cummin(flagged, axis=axis, reverse=True)
        later = sliced(nearest, along(mask.shape, axis, range(1, length)))
        end = Filled(type.with_shape(kept_shape(mask.shape, (axis,))), length)
        return [concatenate(later, end, axis=axis)]

    places = iota(shape=mask.shape, axis=axis, dtype=INDEX)
    has_ties = _any(bit_and(mask, less(unreduced(first, mask.shape, (axis,)), places)))
    return if_else(has_ties, search, lambda: [Filled(type, length)])[0]


def sum_of_winners(origin: Origins, x: Array, axes: Axes) -> Array | None:
    """A rule for `sum`."""
    found = _mask_of(origin, x) if x.size >= _FEWEST_ENTRIES and x.dtype.itemsize >= 4 else None
    contested = found and contested_axes(origin, found.core)
    if not (found and contested) or contested[1:] or x.size < _FEWEST_PER_WINNER * found.core.size:
        return None
    mask, length = found.core, found.core.shape[contested[0]]
    if length < _FEWEST_CONTENDERS:
        return None
    axis = found.axes.index(contested[0])
    shape = x.shape[:axis] + x.shape[axis + 1 :]
    others = [
        None if a is None else a - (a > contested[0]) for a in found.axes if a != contested[0]
    ]
    same = next((n for n, a in enumerate(reversed(others)) if a is not None), len(others))

    (own_axis,) = contested
    is_found, first = reduce_max(mask, axes=contested), argmax(mask, axis=own_axis)
    successors = _successors(mask, first, own_axis)

    def step(is_found: Array, winners: Array, total: Array) -> list[Array]:
        positions = _arranged(winners, others, shape)
        terms = keep(_arranged(is_found, others, shape), _Picker(origin, axis, positions).pick(x))
        places = reshaped(winners, kept_shape(mask.shape, contested))
        following = reshaped(cast(gather_along(successors, places, own_axis), INDEX), winners.shape)
        has_more = less(following, length)
        finished = keep(has_more, following, length - 1)
        return [has_more, finished, _added(total, terms, positions, axis, axes, same)]

    start = [is_found, first, zeros(reduced_type(x.type, axes))]
    return run_while(lambda is_found, *_: _any(is_found), step, start)[2]
