"""Un-jitted writes that cost as much as they write, rather than as much as the whole array.

A `Scratch` is an array on the tape whose memory nothing else holds, so it is changed in place. The
backward sweep does the same with its cotangent: the written entries go to the value that was
written, and become zero for the array as it was before.
"""

from collections.abc import Callable
from typing import TypeAlias, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.trace import concrete
from pullback.core.types import ArrayType, Value
from pullback.interpreters.autodiff.cotangents import Algebra, LinearVar, Masked
from pullback.interpreters.autodiff.partial_eval import Recorder, Unknown
from pullback.interpreters.eager.indexing import Views
from pullback.interpreters.eager.tape import Entry, Step, Tape, Taped
from pullback.interpreters.eager.totals import Buffer, Totals, add_to_total, plain_value

# An index as NumPy takes it. To mypy it is a slice, whose result is an ndarray.
Key: TypeAlias = slice
_Write: TypeAlias = tuple[Step, LinearVar, LinearVar | None, LinearVar | None, Key]


class Writes(Step):
    """Goes back over entries `(step, output, old, new, index)`. A constant has no variable.

    `by_primitives(old, new, index)` must give the same array. It serves if the pullback is
    transformed.
    """

    def __init__(
        self, algebra: Algebra, by_primitives: Callable[[Array, Array, object], Array]
    ) -> None:
        self._algebra = algebra
        self._by_primitives = by_primitives
        self.backward = self._copying

    def _copying(self, entry: Entry, cotangent: Value, totals: Totals) -> None:
        self.backward_buffer(entry, Buffer(np.array(cotangent)), totals)

    def backward_masked(self, entry: Entry, cotangent: Masked, totals: Totals) -> None:
        value, mask = plain_value(self._algebra, cotangent), concrete(cotangent.mask).value
        self.backward_buffer(entry, Buffer(np.array(value), np.array(mask)), totals)

    def backward_buffer(self, entry: Entry, buffer: Buffer, totals: Totals) -> None:
        _, _, old, new, index = cast(_Write, entry)
        value, mask = buffer.value, buffer.mask
        if new is not None and new.type.shape:
            kept = mask[index].copy() if mask is not None and new.needs_mask else None
            self._give(totals, new, Buffer(value[index].copy(), kept))
        elif new is not None and (mask is None or mask[index]):
            if type(term := value[index]) is np.ndarray:
                # An index with `...` gives a view even of one entry.
                term = term.copy()
            if new in totals:
                self._give(totals, new, Buffer(term))
            else:
                totals[new] = term
        if old is None:
            return
        value[index] = 0
        if not old.needs_mask:
            buffer.mask = None
        else:
            if mask is None:
                mask = buffer.mask = np.ones(value.shape, bool)
            mask[index] = False
        if totals.setdefault(old, buffer) is not buffer:
            self._give(totals, old, buffer)

    def _give(self, totals: Totals, var: LinearVar, term: Buffer) -> None:
        if var in totals:
            add_to_total(self._algebra, totals, var, term.as_cotangent())
        else:
            totals[var] = term

    def replay(self, entry: Entry, recorder: Recorder) -> Array:
        _, output, old, new, index = cast(_Write, entry)
        return self._by_primitives(
            zeros(output.type) if old is None else Unknown(recorder, old),
            zeros(output.type.with_shape(())) if new is None else Unknown(recorder, new),
            index,
        )


class Scratch:
    """An array that is written in place. An index is NumPy's, and names no entry twice."""

    __slots__ = ("_reads", "_variable", "_writes", "entry_type", "tape", "value")

    def __init__(self, tape: Tape, start: Array, reads: Views, writes: Writes) -> None:
        self.tape, self._reads, self._writes = tape, reads, writes
        self._variable = start._variable if type(start) is Taped else None
        self.value = np.array(start.value if type(start) is Taped else concrete(start).value)
        self.entry_type = ArrayType((), start.dtype)

    def read(self, index: Key) -> Taped:
        """A copy of some entries. Something must have been written first."""
        whole, value, tape = self._variable, self.value[index], self.tape
        assert whole is not None
        if type(value) is np.ndarray:
            value = value.copy()
            var = LinearVar(ArrayType(value.shape, value.dtype), whole.needs_mask)
        else:
            var = LinearVar(self.entry_type, whole.needs_mask)
        tape.entries.append((self._reads, var, whole, index))
        return Taped(tape, value, var)

    def write(self, index: Key, value: Value, new: LinearVar | None) -> None:
        """`new` is the value's variable, if it has one. That has the type of the entries."""
        old = self._variable
        self.value[index] = value
        if old is None:
            whole = LinearVar(ArrayType(self.value.shape, self.value.dtype))
        else:
            whole = LinearVar(old.type, old.needs_mask)
        if new is not None and new.needs_mask:
            whole.needs_mask = max(whole.needs_mask, new.needs_mask)
        self._variable = whole
        self.tape.entries.append((self._writes, whole, old, new, index))

    def released(self) -> Taped:
        """The array itself, which must not be written to again."""
        assert self._variable is not None
        return Taped(self.tape, self.value, self._variable)
