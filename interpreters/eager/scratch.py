"""Un-jitted writes that cost as much as they write, rather than as much as the whole array.

A `Scratch` is an array on the tape whose memory nothing else holds, so it is changed in place. The
backward sweep does the same with its cotangent: the written entries go to the value that was
written, and become zero for the array as it was before.
"""

from collections.abc import Callable
from typing import cast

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

_Write = tuple[Step, LinearVar, LinearVar | None, LinearVar | None, slice]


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
            # An index with `...` gives a view even of one entry.
            term = value[index][()]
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
            buffer.mask = np.ones(value.shape, bool) if mask is None else mask
            buffer.mask[index] = False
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

    __slots__ = ("_entry_type", "_reads", "_variable", "_writes", "tape", "value")

    def __init__(self, tape: Tape, start: Array, reads: Views, writes: Writes) -> None:
        self.tape, self._reads, self._writes = tape, reads, writes
        self._variable = start._variable if type(start) is Taped else None
        self.value = np.array(start.value if type(start) is Taped else concrete(start).value)
        self._entry_type = ArrayType((), start.dtype)

    def read(self, index: object) -> Taped:
        """A copy of some entries. Something must have been written first."""
        whole, value = self._variable, self.value[cast(slice, index)]
        assert whole is not None
        if type(value) is np.ndarray:
            value = value.copy()
            var = LinearVar(ArrayType(value.shape, value.dtype), whole.needs_mask)
        else:
            var = LinearVar(self._entry_type, whole.needs_mask)
        self.tape.entries.append((self._reads, var, whole, index))
        return Taped(self.tape, value, var)

    def write(self, index: object, x: object) -> None:
        """`x` is a constant, or else is on the tape, with the type of the entries it replaces."""
        old, new = self._variable, x._variable if type(x) is Taped else None
        self.value[cast(slice, index)] = x.value if type(x) is Taped else x
        needs_mask = (old is not None and old.needs_mask) or (new is not None and new.needs_mask)
        whole = ArrayType(self.value.shape, self.value.dtype) if old is None else old.type
        self._variable = var = LinearVar(whole, needs_mask)
        self.tape.entries.append((self._writes, var, old, new, index))

    def released(self) -> Taped:
        """The array itself, which must not be written to again."""
        assert self._variable is not None
        return Taped(self.tape, self.value, self._variable)
