"""The contents of an array, which all its views share.

A cell starts as a real ndarray, its `buffer`. Once a tracer is written, the contents are an
immutable value, which each write replaces. The buffer then only serves as a layout: NumPy takes
its views, and so decides what is a view and of which entries.
"""

from __future__ import annotations

import math
import weakref
from typing import cast

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import as_array, broadcast_to
from pullback._transforms.functionalize.scope import running
from pullback.core.array import Array
from pullback.core.concrete import Filled, HostArray
from pullback.core.errors import InPlaceError
from pullback.core.source import user_line
from pullback.core.trace import Tracer, active, under
from pullback.core.types import ArrayType, Shape, Value, is_inexact
from pullback.interpreters.eager.scratch import Key, Scratch, Writes
from pullback.interpreters.eager.tape import Tape, Taped
from pullback.numpy._indexing import VIEWS, IndexedAt, read_at
from pullback.primitives.algebra import ALGEBRA

_WRITES = Writes(ALGEBRA, lambda old, new, index: IndexedAt(old, index).set(new))
# Copying a part this many times smaller than the whole is cheaper than giving up the scratch.
_SMALL_PART = 8


def outside_error() -> InPlaceError:
    return InPlaceError(
        f"{user_line()} writes a traced value into an array from outside the functionalized "
        "function, such as a global, which cannot hold one. Pass that array as an argument, or "
        "write into a copy of it."
    )


def blank(type: ArrayType, order: str = "C") -> Value:
    """An array that only serves as a layout. Its memory is never touched."""
    return (np.empty if is_inexact(type.dtype) else np.zeros)(
        *type, order="F" if order == "F" else "C"
    )


def _as_constant(buffer: Value) -> Array:
    """A copy, which takes no memory if all entries are alike, as after `np.zeros`."""
    if buffer.size > 1 and buffer.dtype.kind != "c":
        bits = buffer.view(f"u{buffer.itemsize}")
        if (bits == bits.flat[0]).all():
            filled = Filled(ArrayType(buffer.shape, buffer.dtype), buffer.flat[0])
            return as_array(filled, "functionalize")
    return as_array(HostArray(buffer.copy()), "functionalize")


def fitted(value: object, type: ArrayType) -> Array:
    """A value as NumPy assigns it to entries of this type."""
    x = as_array(value, "assignment")
    if x.type == type:
        return x
    while x.ndim > len(type.shape) > 0 and x.shape[0] == 1:
        x = x[0]
    if x.dtype.kind == "c" and type.dtype.kind not in "cb":
        x = x.real
    return broadcast_to(x.astype(type.dtype), type.shape, "assignment")


class Cell:
    """`refusal` says why it must not be written to, if so.

    While it `is_traced`, the contents are in `scratch`, or else in `_value` with `_pending`
    entries on top. Both make a write of a few entries cheap without `jit`.
    """

    __slots__ = (
        "_keepers", "_pending", "_value", "buffer", "is_traced", "refusal", "scope", "scratch",
        "trace", "type",
    )  # fmt: skip

    def __init__(self, type: ArrayType, buffer: Value | None, value: Array | None = None) -> None:
        self.type = type
        self.buffer = buffer
        self._value = value
        self.is_traced = value is not None
        self.scratch: Scratch | None = None
        self._pending: dict[tuple[int, ...], Array] | None = None
        self.refusal: str | None = None
        self._keepers: tuple[weakref.ref[object], ...] = ()
        self.trace = active.trace
        self.scope = running.get()

    def layout(self) -> Value:
        if self.buffer is None:
            self.buffer = blank(self.type)
        return self.buffer

    def check_write(self, is_traced: bool) -> None:
        if self.refusal:
            raise InPlaceError(f"{user_line()} writes into {self.refusal}")
        if self.trace is active.trace:
            return
        if self.scope and self.scope.alive:
            raise InPlaceError(
                f"{user_line()} writes into an array from outside {active.trace.name}, which needs "
                "a pure function. Pass the array in as an argument or a carry, and return it."
            )
        if is_traced or self.is_traced:
            raise outside_error()

    def whole(self) -> Array:
        if self.scratch:
            self._value, self.scratch = self.scratch.released(), None
        elif self._pending:
            self._value = under(self.trace, self._with_pending, self._pending)
            self._pending = None
        if self._value is None:
            return as_array(self.buffer, "functionalize")._kept()
        return self._value

    def _with_pending(self, pending: dict[tuple[int, ...], Array]) -> Array:
        assert self._value is not None
        positions = tuple(np.array(list(pending)).T)
        return IndexedAt(self._value, positions).set(pnp.stack(list(pending.values())))

    def _key(self, index: object) -> tuple[int, ...]:
        items = cast(tuple[int, ...], index if type(index) is tuple else (index,))
        return tuple([int(i) % length for i, length in zip(items, self.type.shape)])

    def entry(self, index: object) -> Array:
        """One entry, by integers."""
        if (scratch := self.scratch) and scratch.tape is active.trace:
            return scratch.read(cast(Key, index))
        if self._pending and self._value is not None:
            written = self._pending.get(self._key(index))
            return read_at(self._value, index, True) if written is None else written._like(False)
        return read_at(self.whole(), index, True)

    def is_small_part(self, size: int) -> bool:
        return size * _SMALL_PART <= math.prod(self.type.shape)

    def reads_in_place(self, size: int) -> bool:
        scratch = self.scratch
        return scratch is not None and scratch.tape is active.trace and self.is_small_part(size)

    def read(self, index: object, size: int, is_basic: bool = True) -> Array:
        """So many entries. If it `reads_in_place`, the index must name none twice."""
        if self.scratch and self.reads_in_place(size):
            return self.scratch.read(cast(Key, index))
        return read_at(self.whole(), index, is_basic)

    def kept_by(self, keeper: object) -> None:
        """Another library's object, such as a Series, reads the buffer for as long as it lives."""
        self._keepers = (*[k for k in self._keepers if k() is not None], weakref.ref(keeper))

    def _abandon_buffer(self) -> None:
        """Code that kept the real array must not read its old values as if they were current."""
        for keeper in self._keepers:
            if (kept := keeper()) is not None:
                raise InPlaceError(
                    f"{user_line()} writes a traced value into an array whose memory a "
                    f"{type(kept).__name__} shares, which could not follow. Make that from a copy."
                )
        if is_inexact(self.type.dtype):
            self.layout()[...] = math.nan

    def _promoted(self) -> Array:
        """The contents as an immutable value, which they are from here on."""
        if not self.is_traced:
            start = _as_constant(self.layout())
            self._abandon_buffer()
            self._value, self.is_traced = start, True
        return self.whole()

    def replace(self, value: Array) -> None:
        """Write all entries."""
        if isinstance(value, Tracer):
            if not self.is_traced:
                self._abandon_buffer()
            self._value, self.is_traced = value._like(False), True
        else:
            self.layout()[...] = np.asarray(value)
            self._value, self.is_traced = None, False
        self.scratch = self._pending = None

    def _scratch_for(self, value: object) -> Scratch | None:
        """The array as a scratch, if it and the value are on an un-jitted tape, or constants."""
        tape = self.trace
        if type(tape) is not Tape or not tape.on_host:
            return None
        is_taped = type(value) is Taped and value.owner is tape
        if isinstance(value, Tracer) and not is_taped:
            return None
        if self.scratch is None:
            start = self._promoted()
            if type(start) is Taped or (is_taped and not isinstance(start, Tracer)):
                self.scratch, self._value = Scratch(tape, start, VIEWS, _WRITES), None
        return self.scratch

    def write_entry(self, index: object, value: object) -> None:
        """Write one entry, by integers."""
        if self.trace.observed or type(self.trace) is Tape or not self.type.shape:
            self.write(index, value, ())
        else:
            if not self._pending:
                self._promoted()
                self._pending = {}
            self._pending[self._key(index)] = self._fitted(value, ())

    def _fitted(self, value: object, shape: Shape) -> Array:
        if isinstance(value, Array):
            return fitted(value, self.type.with_shape(shape))
        # NumPy has its own rules, and errors, for Python's numbers.
        return fitted(np.array(value, self.type.dtype), self.type.with_shape(shape))._kept()

    def write(self, index: object, value: object, shape: Shape, is_simple: bool = True) -> None:
        """Write entries of this shape. A simple index is known, and names no entry twice."""
        new = self._fitted(value, shape)
        if not new.size:
            return
        if is_simple and not isinstance(new, Tracer) and not self.is_traced:
            self.layout()[cast(Key, index)] = np.asarray(new)
        elif is_simple and (scratch := self._scratch_for(new)):
            if type(new) is Taped:
                scratch.write(cast(Key, index), new.value, new._variable)
            else:
                scratch.write(cast(Key, index), _values(new), None)
        else:
            self.replace(IndexedAt(self._promoted(), index).set(new, mode="promise_in_bounds"))


def _values(x: Array) -> Value:
    return x.scalar if type(x) is Filled else np.asarray(x)
