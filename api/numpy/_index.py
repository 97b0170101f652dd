"""Working out what a NumPy index means: a window, and then arrays of positions within it."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from pullback._frontend.arrays import as_array, common_shape
from pullback.core.array import Array
from pullback.core.concrete import Borrowed, Concrete, HostArray
from pullback.core.errors import ConcretizationTypeError, NonConcreteBooleanIndexError, ShapeError
from pullback.core.index_marks import UncheckedIndex
from pullback.core.source import attributed, current_source
from pullback.core.trace import Tracer
from pullback.core.types import BOOL, INDEX, Axes, Shape, Value
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.kinks import maximum, minimum
from pullback.primitives.elementwise.logic import less, select
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.slicing import Window
from pullback.primitives.structural.sums import stretched

MODES = (None, "fill", "drop", "clip", "promise_in_bounds")
_IN_NUMPY = (HostArray, Borrowed)


class Plan(NamedTuple):
    """`x[index]` in steps.

    1. Take `window`, and put its axes in `order`: those that `positions` address come first.
    2. Gather at `positions`, if there are any. They are known to be `in_range`, or may not be.
    3. Reshape to `gathered`, which adds the new axes, and put those axes in `final_order`.
    """

    window: Window
    order: Axes
    positions: list[Array]
    in_range: bool
    gathered: Shape
    final_order: Axes

    @property
    def shape(self) -> Shape:
        return tuple(self.gathered[axis] for axis in self.final_order)


def _entry(item: object) -> object:
    """One item of an index as None, `...`, a slice, an int or an array of integers or booleans."""
    if item is None or item is ... or type(item) is int or isinstance(item, slice):
        return item
    if isinstance(item, np.integer):
        return int(item)
    if isinstance(item, list | tuple) and not item:
        return HostArray(np.zeros(0, INDEX))
    if isinstance(item, Array):
        x: Array | None = item._current()
    else:
        x = None if isinstance(item, str | dict) else as_array(item, "index")
    if x is None or x.dtype.kind not in "biu":
        raise IndexError(
            "An index holds integers, slices, ..., None, and integer or boolean arrays, "
            f"not {repr(item) if x is None else x.type}. Convert floats with .astype(int)."
        )
    return int(x) if isinstance(x, Concrete) and not x.shape and x.dtype != BOOL else x


def _axes_taken(entry: object) -> int:
    if isinstance(entry, Array) and entry.dtype == BOOL:
        return entry.ndim
    return entry is not None and entry is not ...


def _mask_positions(mask: Array, lengths: Shape) -> list[Array]:
    # NumPy lets an axis with no entries stand for one of any length.
    if any(own not in (0, length) for own, length in zip(mask.shape, lengths)):
        raise IndexError(f"A mask of shape {mask.shape} cannot index axes of shape {lengths}.")
    if not mask.size:
        return [HostArray(np.zeros(0, INDEX))] * mask.ndim
    if not isinstance(mask, Concrete):
        raise NonConcreteBooleanIndexError(
            f"The mask {mask.type} is traced, so the shape of x[mask] is unknown. "
            "Keep the shape with pnp.where(mask, x, 0), or pass where=mask to a reduction."
        )
    return [HostArray(positions) for positions in np.nonzero(np.atleast_1d(mask.value))]


def _range(entry: slice, length: int) -> range:
    try:
        return range(length)[entry]
    except ConcretizationTypeError:
        raise IndexError(
            "The bounds of a slice must be known, as they decide the shape, but one is traced. "
            "Use lax.dynamic_slice, or make the bound a static argument."
        ) from None


def _out_of_range(position: int, axis: int, length: int) -> IndexError:
    return IndexError(
        f"index {position} is out of bounds for axis {axis} with size {length}. "
        "To clip or skip such an index, use x.at[index].get(mode=...)."
    )


def _positions(
    x: Array, axis: int, length: int, mode: str | None, wrap: bool, outcome: str | None
) -> tuple[Array, bool]:
    """Positions counted from the start of an axis, and whether they are certainly in range."""
    if isinstance(x, Concrete):
        values = np.asarray(x.value, INDEX)
        low, high = (values.min(), values.max()) if x.size else (0, -1)
        if -length * wrap <= low and high < length:
            return (
                HostArray(np.where(values < 0, values + length, values))
                if low < 0
                else cast(x._kept(), INDEX)
            ), True
        if mode is None:
            raise _out_of_range(high if high >= length else low, axis, length)
    x = cast(x, INDEX)
    if mode is None and outcome and (line := current_source()):
        # This is how `verify` and `explain_nan` find an index that strays without leaving a NaN.
        marked = line.having(application=UncheckedIndex(length, -length * wrap, outcome))
        x = select(attributed(marked, less, x, 0), add(x, length) if wrap else x, x)
    elif wrap:
        x = select(less(x, 0), add(x, length), x)
    if mode in ("clip", "promise_in_bounds") and length:
        return minimum(maximum(x, 0), length - 1), True
    return x, False


def block_shape(shapes: Iterable[Shape]) -> Shape:
    """The shape to which the arrays in an index broadcast."""
    try:
        return common_shape(shapes, "index")
    except ShapeError as error:
        raise IndexError(str(error)) from None


class _Planner:
    """Goes through an index from left to right."""

    def __init__(self, shape: Shape, mode: str | None, wrap: bool, outcome: str | None) -> None:
        self.shape = shape
        self.mode = mode
        self.wrap = wrap
        self.outcome = outcome
        self.window: list[int | range] = []
        # The lengths of the result's axes, apart from those that arrays make.
        self.lengths: list[int] = []
        # Arrays of positions, by the axis of the window's result that each addresses.
        self.positions: dict[int, Array] = {}
        self.block_shapes: list[Shape] = []
        self.in_range = True

    @property
    def rank(self) -> int:
        return sum(isinstance(entry, range) for entry in self.window)

    def take(self, entry: slice) -> None:
        positions = _range(entry, self.shape[len(self.window)])
        self.window.append(positions)
        self.lengths.append(len(positions))

    def pick(self, entry: int | Array) -> None:
        axis = len(self.window)
        if isinstance(entry, int):
            if -self.shape[axis] * self.wrap <= entry < self.shape[axis]:
                self.window.append(entry % self.shape[axis])
            else:
                self.pick(HostArray(np.array(entry)))
        elif entry.dtype == BOOL:
            found = _mask_positions(entry, self.shape[axis : axis + entry.ndim])
            self.block_shapes.append(found[0].shape)
            for positions in found[: entry.ndim]:
                self.address(positions, in_range=True)
        else:
            self.address(
                *_positions(entry, axis, self.shape[axis], self.mode, self.wrap, self.outcome)
            )

    def address(self, positions: Array, in_range: bool) -> None:
        self.positions[self.rank] = positions
        self.in_range &= in_range
        self.block_shapes.append(positions.shape)
        self.window.append(range(self.shape[len(self.window)]))

    def finish(self, place: int) -> Plan:
        """The plan, with the axes that arrays make standing after `place` of the others."""
        block = block_shape(self.block_shapes)
        others = range(len(block), len(block) + len(self.lengths))
        return Plan(
            tuple(self.window),
            (*self.positions, *(axis for axis in range(self.rank) if axis not in self.positions)),
            [stretched(x, block) for x in self.positions.values()],
            self.in_range,
            (*block, *self.lengths),
            (*others[:place], *range(len(block)), *others[place:]),
        )


def without_traced_mask(shape: Shape, index: object) -> tuple[object, Array] | None:
    """For a basic index around one traced mask: slices in its place, and the mask in `shape`."""
    items = index if isinstance(index, tuple) else (index,)
    if not any(isinstance(item, Tracer) and item.dtype == BOOL for item in items):
        return None
    entries = list(map(_entry, items))
    (place, mask), *others = [(n, x) for n, x in enumerate(entries) if isinstance(x, Array)]
    axis = sum(map(_axes_taken, entries[:place]))
    if any(entry is ... for entry in entries[:place]):
        axis = len(shape) - sum(map(_axes_taken, entries[place:]))
    if others or mask.shape != shape[axis : axis + mask.ndim]:
        return None
    padded = reshaped(mask, mask.shape + (1,) * (len(shape) - axis - mask.ndim))
    region = (*entries[:place], *[slice(None)] * mask.ndim, *entries[place + 1 :])
    return region, stretched(padded, shape)


def known_block(shape: Shape, index: object) -> tuple[int, int, list[Value]] | None:
    """The commonest array indices, as in `x[i]`, `x[:, i, j]` and `x[mask]`, which need no `Plan`.

    They are known, in range and neighbours. This gives the first axis that they address, the one
    after the last, and the positions. A mask of several axes addresses them as one.
    """
    first = end = 0
    block: list[Value] = []
    items = index if type(index) is tuple else (index,)
    for axis, item in enumerate(items):
        if axis >= len(shape):
            return None
        if type(item) is slice and item.start is item.stop is item.step is None:
            if not block:
                first = end = axis + 1
            continue
        value = item._current().value if isinstance(item, _IN_NUMPY) else item
        value = np.array(value) if type(value) is int else value
        if type(value) is not np.ndarray or axis != end or not value.size:
            return None
        if value.dtype == BOOL:
            alone = len(items) == first + 1
            if not alone or not value.ndim or value.shape != shape[axis:][: value.ndim]:
                return None
            return first, axis + value.ndim, [value.ravel().nonzero()[0]]
        if value.dtype.kind != "i":
            return None
        # Seen as unsigned, a negative index is too large. `argmax` starts quicker than `max`.
        unsigned = value.astype(INDEX, copy=False).view(np.uint64)
        if unsigned.item(unsigned.argmax()) >= shape[axis]:
            return None
        block.append(value)
        end += 1
    return (first, end, block) if any(value.ndim for value in block) else None


def plan(
    shape: Shape,
    index: object,
    mode: str | None = None,
    wrap: bool = True,
    outcome: str | None = None,
) -> Plan:
    """`mode` is for indices out of range, as negative ones are unless they `wrap`.

    `outcome` tells a report what a traced index out of range leads to, if that is not a NaN.
    """
    if mode not in MODES:
        raise ValueError(f"index: mode must be one of {MODES}, not {mode!r}.")
    entries = [_entry(item) for item in (index if isinstance(index, tuple) else (index,))]
    spare = len(shape) - sum(map(_axes_taken, entries))
    ellipses = sum(entry is ... for entry in entries)
    if spare < 0 or ellipses > 1:
        problem = "has more than one '...'" if ellipses > 1 else f"is for {len(shape) - spare} axes"
        raise IndexError(f"This index {problem}, and the array has shape {shape}.")
    planner = _Planner(shape, mode, wrap, outcome)
    places: dict[int, int] = {}
    for number, entry in enumerate(entries if ellipses else [*entries, ...]):
        if isinstance(entry, int | Array):
            places[number] = len(planner.lengths)
            planner.pick(entry)
        elif isinstance(entry, slice):
            planner.take(entry)
        elif entry is None:
            planner.lengths.append(1)
        else:
            for _ in range(spare):
                planner.take(slice(None))
    # The arrays' axes stay in place if the integers and arrays are neighbours, and else go first.
    together = places and max(places) - min(places) == len(places) - 1
    return planner.finish(places[min(places)] if together else 0)
