"""`Mutable`, which takes the place of an ndarray inside a functionalized function.

It is a view of a `Cell`. Its `_layout` is the same view of the cell's buffer, so it holds the real
values while the cell has no tracer. `members.py` gives it its operators and methods.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, cast

import numpy as np

from pullback._frontend.arrays import Holder, as_array
from pullback._frontend.stand_ins import NDARRAY
from pullback._transforms.functionalize.cell import Cell, fitted
from pullback._transforms.functionalize.places import (
    Place,
    Shift,
    at_positions,
    locate,
    positions_of,
)
from pullback._transforms.functionalize.scope import in_range
from pullback._transforms.functionalize.selection import Selection, selected, with_selected
from pullback.core.array import Array
from pullback.core.errors import ConcretizationTypeError
from pullback.core.trace import Tracer, active
from pullback.core.types import BOOL, ArrayType, DType, Shape, Value
from pullback.interpreters.eager.scratch import Key
from pullback.interpreters.eager.tape import Tape, Taped
from pullback.numpy._indexing import BASIC, IndexedAt, read_at

_INTEGERS = frozenset({int, np.int64, np.int32})
PYTHON_NUMBERS = frozenset({bool, int, float, complex})


class Mutable(Holder):
    """`_index` gives it from the whole cell, if that is known. It is `()` for the whole."""

    __slots__ = ("__weakref__", "_cell", "_index", "_layout", "_place", "_shifts")
    __pandas_priority__ = 5000
    if not TYPE_CHECKING:
        # This is what `isinstance` finds in code that is not instrumented.
        __class__ = property(lambda self: np.ndarray)

    def __init__(
        self,
        cell: Cell,
        layout: Value | None,
        index: tuple[object, ...] | None = None,
        shifts: tuple[Shift, ...] = (),
    ) -> None:
        self._cell = cell
        self._layout = layout
        self._index = index
        self._shifts = shifts
        self._place: Place | None = None

    def _laid_out(self) -> Value:
        if self._layout is None:
            self._layout = self._cell.layout()
        return self._layout

    def _view(self, layout: Value) -> Mutable:
        return Mutable(self._cell, layout, None, self._shifts)

    @property
    def _is_traced(self) -> bool:
        return self._cell.is_traced or bool(self._shifts)

    @property
    def shape(self) -> Shape:
        return self._cell.type.shape if self._layout is None else self._layout.shape

    @shape.setter
    def shape(self, shape: Shape) -> None:
        try:
            layout = self._laid_out().reshape(shape, copy=False)
        except ValueError as error:
            if "copy" not in str(error):
                raise
            raise AttributeError("The array's layout does not allow this shape.") from None
        self._layout, self._index, self._place = layout, None, None

    @property
    def dtype(self) -> DType:
        return self._cell.type.dtype if self._layout is None else self._layout.dtype

    def _located(self) -> Place:
        if self._place is None:
            self._place = locate(self._cell, self._laid_out(), self._shifts)
        return self._place

    def _contents(self) -> Value | Array:
        """The real ndarray if there is one, or else the present value."""
        cell, index = self._cell, self._index
        if not (cell.is_traced or self._shifts):
            return self._laid_out()
        if index is not None and not index:
            return cell.whole()
        layout = self._laid_out()
        if not layout.size:
            return layout
        return self._located().read(cell) if index is None else cell.read(index, layout.size)

    def _assign(self, value: object) -> None:
        """`self[...] = value`, for a value that is no `Mutable`."""
        cell, index = self._cell, self._index
        is_traced = isinstance(value, Tracer) or bool(self._shifts)
        if cell.trace is not active.trace or cell.refusal:
            cell.check_write(is_traced)
        layout = self._layout
        if not (is_traced or cell.is_traced):
            self._laid_out()[...] = value
        elif layout is not None and not layout.flags.writeable:
            raise ValueError("assignment destination is read-only")
        elif layout is None or index == () or (index and _is_whole(index)):
            cell.replace(fitted(_as_written(value, self.dtype), cell.type))
        elif index:
            cell.write(index, value, layout.shape)
        elif layout.size:
            self._located().write(cell, value)

    def _basic(self, items: tuple[object, ...]) -> tuple[object, ...] | None:
        """These items as an index of the cell, if this view is the whole or some rows of it."""
        own = self._index
        if own is None or (own and not _INTEGERS.issuperset(map(type, own))):
            return None
        return own + items

    def _is_entry(self, items: tuple[object, ...]) -> bool:
        """Whether this is the whole array, and the items are an integer for each axis."""
        for item in items:
            if type(item) is not int:
                return False
        return self._index == () and len(items) == len(self._cell.type.shape)

    def __getitem__(self, index: object) -> object:
        items = index if type(index) is tuple else (index,)
        # A scalar loop spends its time on this case, and on the like one of `__setitem__`.
        scratch = self._cell.scratch
        if scratch and scratch.tape is active.trace and self._is_entry(items):
            entry = scratch.read(cast("Key", items))
            entry._stand_in = NDARRAY
            return entry
        if not BASIC.issuperset(map(type, items)):
            return _read_by_arrays(self, _plain_items(items))
        layout, cell = self._layout, self._cell
        part = (self._laid_out() if layout is None else layout)[cast(Key, index)]
        within = items if self._index == () else self._basic(items)
        if type(part) is np.ndarray:
            return Mutable(cell, part, within, self._shifts)
        if within and cell.is_traced:
            return scalar(cell.entry(within))
        if not self._is_traced:
            return part
        return scalar(self._view(self._laid_out()[cast(Key, (*items, ...))])._contents())

    def __setitem__(self, index: object, value: object) -> None:
        items = index if type(index) is tuple else (index,)
        scratch = self._cell.scratch
        if (
            scratch
            and type(value) is Taped
            and value.owner is scratch.tape is active.trace
            and value.type == scratch.entry_type
            and self._is_entry(items)
            and self._laid_out().flags.writeable
        ):
            scratch.write(cast("Key", items), value.value, value._variable)
            return
        if not BASIC.issuperset(map(type, items)):
            _write_by_arrays(self, _plain_items(items), value)
            return
        layout, cell = self._laid_out(), self._cell
        within = items if self._index == () else self._basic(items)
        if type(value) is Mutable and value._cell is cell and within and value._index == within:
            # This ends `a[i] += x`, whose view has made the write already.
            return
        part, new = layout[cast(Key, index)], contents(value)
        if type(part) is np.ndarray:
            Mutable(cell, part, within, self._shifts)._assign(new)
        elif within and cell.is_traced and layout.flags.writeable:
            if cell.trace is not active.trace or cell.refusal:
                cell.check_write(True)
            cell.write_entry(within, new)
        elif self._is_traced or isinstance(new, Tracer):
            self._view(layout[cast(Key, (*items, ...))])._assign(new)
        else:
            cell.check_write(False)
            layout[cast(Key, index)] = new

    def __len__(self) -> int:
        return len(self._laid_out())

    def __iter__(self) -> Iterator[object]:
        if not self.shape:
            raise TypeError("iteration over a 0-d array")
        return map(self.__getitem__, range(self.shape[0]))


def _is_whole(index: tuple[object, ...]) -> bool:
    return all(item is ... or item == slice(None) for item in index)


def _as_written(value: object, dtype: DType) -> object:
    return value if isinstance(value, Array) else np.array(value, dtype)


def own(buffer: Value) -> Mutable:
    """An array for an ndarray that nothing else holds, and that has its own memory."""
    return Mutable(Cell(ArrayType(buffer.shape, buffer.dtype), buffer), buffer, ())


def holding(value: Array, layout: Value | None = None) -> Mutable:
    """A new array with this value. It is laid out like `layout`, or else in C's order."""
    if not isinstance(value, Tracer):
        buffer = np.empty(*value.type) if layout is None else np.empty_like(layout, value.dtype)
        buffer[...] = np.asarray(value)
        return own(buffer)
    if layout is None or layout.flags.c_contiguous:
        return Mutable(Cell(value.type, None, value), None, ())
    buffer = np.zeros_like(layout, value.dtype)
    return Mutable(Cell(value.type, buffer, value), buffer, ())


def scalar(x: Array | Value) -> object:
    """A new 0-d value as the NumPy scalar that the direct call would hold."""
    if isinstance(x, Tracer):
        x = x._like(x.weak_type) if x._stand_in else x
        x._stand_in = NDARRAY
        return x
    return np.asarray(x)[()]


def has_tracer(items: Sequence[object]) -> bool:
    for x in items:
        if isinstance(x, Tracer | Selection) or (type(x) is Mutable and x._is_traced):
            return True
        is_nested = isinstance(x, list | tuple) and not PYTHON_NUMBERS.issuperset(map(type, x))
        if is_nested and has_tracer(cast(Sequence[object], x)):
            return True
    return False


def contents(value: object) -> object:
    """A value to write or to index with, as an `Array` if it is traced."""
    if type(value) is Mutable:
        return value._contents()
    if isinstance(value, list | tuple) and has_tracer(value):
        return as_array(value, "a list")
    return value._current() if isinstance(value, Array) else value


def _plain_items(items: Sequence[object]) -> tuple[object, ...]:
    """An index with ndarrays, integers and tracers in place of every other kind of array."""

    def plain(item: object) -> object:
        item = contents(item)
        if isinstance(item, Tracer):
            if item.dtype.kind not in "biu":
                raise IndexError("arrays used as indices must be of integer (or boolean) type")
            try:
                return np.array(item._peek("index()"))[()]
            except ConcretizationTypeError:
                return item
        if isinstance(item, Array):
            return np.array(item)[()]
        return item if type(item) in BASIC or item is None else _known(item)

    found = map(plain, items)
    return tuple(int(x) if isinstance(x, np.integer) else x for x in found)


def _known(item: object) -> object:
    if isinstance(item, bool | np.bool_ | np.ndarray):
        return item
    if hasattr(item, "__index__"):
        return operator.index(cast(int, item))
    array = np.asarray(item)
    return array if array.size else array.astype(np.intp)


def _axes_of(items: Sequence[object], ndim: int) -> list[int]:
    """The first axis that each item of an index addresses."""

    def taken(item: object) -> int:
        if isinstance(item, Array | np.ndarray | np.bool_ | bool) and np.result_type(item) == BOOL:
            return np.ndim(item)
        return item is not None and item is not ...

    spare = ndim - sum(map(taken, items))
    steps = [spare if item is ... else taken(item) for item in items]
    return [sum(steps[:n]) for n in range(len(items))]


def _is_traced_mask(item: object) -> bool:
    return isinstance(item, Tracer) and item.dtype == BOOL


def _stand_in(item: object) -> object:
    """An item that gives the same shape as a traced one, and the same errors but for its range."""
    if not isinstance(item, Tracer):
        return item
    return np.full(item.shape, item.dtype == BOOL, item.dtype) if item.shape else 0


def _checked(x: Mutable, items: tuple[object, ...]) -> tuple[object, ...]:
    """The index with its traced positions in range."""
    axes = _axes_of(items, len(x.shape))
    return tuple(
        in_range(item, x.shape[axis]) if isinstance(item, Tracer) else item
        for item, axis in zip(items, axes)
    )


def _shifted(x: Mutable, items: tuple[object, ...]) -> Mutable | None:
    """The view that an index gives, if it has only slices and integers, traced or not."""
    if not all(type(i) in BASIC or (isinstance(i, Tracer) and not i.shape) for i in items):
        return None
    layout, known = x._laid_out(), tuple(map(_stand_in, items))
    part = layout[cast(Key, known if ... in known else (*known, ...))]
    shifts = [
        Shift(item, layout.shape[axis], layout.strides[axis])
        for item, axis in zip(_checked(x, items), _axes_of(items, layout.ndim))
        if isinstance(item, Tracer)
    ]
    return Mutable(x._cell, part, None, (*x._shifts, *shifts))


def _value(x: Mutable) -> Array:
    return as_array(x._contents(), "index")._kept()


def _few_positions(x: Mutable, items: tuple[object, ...], size: int) -> Place | None:
    """The place of a known index that takes a small part of an array on an un-jitted tape."""
    cell = x._cell
    if type(active.trace) is Tape and size and cell.is_small_part(size) and not has_tracer(items):
        layout = x._laid_out()
        return at_positions(cell, positions_of(cell, layout, items), layout, x._shifts)
    return None


def _read_by_arrays(x: Mutable, items: tuple[object, ...]) -> object:
    if BASIC.issuperset(map(type, items)):
        return x[items]
    if any(map(_is_traced_mask, items)):
        return selected(_value(x), items)
    if (view := _shifted(x, items)) is not None:
        is_view = view.shape or any(item is ... for item in items)
        return view if is_view else scalar(view._contents())
    part = x._laid_out()[cast(Key, tuple(map(_stand_in, items)))]
    if not (x._is_traced or has_tracer(items)):
        return own(part if part.base is None else part.copy("K")) if part.ndim else part
    if x._cell.reads_in_place(part.size) and (place := _few_positions(x, items, part.size)):
        value = place.read(x._cell)
    else:
        value = read_at(_value(x), _checked(x, items))
    return holding(value, part) if part.ndim else scalar(value)


def _write_by_arrays(x: Mutable, items: tuple[object, ...], value: object) -> None:
    if BASIC.issuperset(map(type, items)):
        x[items] = value
        return
    new, cell, layout = contents(value), x._cell, x._laid_out()
    if any(map(_is_traced_mask, items)):
        x._assign(with_selected(_value(x), items, new))
    elif (view := _shifted(x, items)) is not None:
        view._assign(new)
    elif not (x._is_traced or has_tracer([*items, new])):
        cell.check_write(False)
        layout[cast(Key, items)] = new
    else:
        shape = np.shape(layout[cast(Key, tuple(map(_stand_in, items)))])
        place = _few_positions(x, items, math.prod(shape))
        if place and place.is_simple and layout.flags.writeable:
            cell.check_write(True)
            place.write(cell, new)
        else:
            new = fitted(_as_written(new, x.dtype), ArrayType(shape, x.dtype))
            x._assign(IndexedAt(_value(x), _checked(x, items)).set(new))


def combine_at(x: Mutable, index: object, update: Callable[[IndexedAt], Array]) -> None:
    """What `ufunc.at` does, where `update` is one of `IndexedAt`'s methods."""
    items = _plain_items(index if type(index) is tuple else (index,))
    x._laid_out()[cast(Key, tuple(map(_stand_in, items)))]
    is_masked = any(map(_is_traced_mask, items))
    x._assign(update(IndexedAt(_value(x), items if is_masked else _checked(x, items))))
