"""Un-jitted indexing by integers and slices. It runs on NumPy's own views.

A kernel for each index would not pay, as a loop over `x[i]` never uses one twice. A view only
names some of its operand's entries, so the same view of the operand's cotangent is where its own
cotangent is added. Doing that in place keeps such a loop linear in the length of `x`.
"""

from collections.abc import Callable
from typing import cast

from pullback.core.array import Array
from pullback.core.buffers import snapshot
from pullback.core.concrete import Borrowed, HostArray
from pullback.core.trace import active, concrete
from pullback.core.types import ArrayType, Value
from pullback.interpreters.autodiff.cotangents import Algebra, LinearVar, Masked
from pullback.interpreters.autodiff.partial_eval import Recorder, Unknown
from pullback.interpreters.eager.tape import Entry, Step, Taped
from pullback.interpreters.eager.totals import Buffer, Totals, buffer_for, plain_value


class Views(Step):
    """Makes views, and goes back over the entries `(step, output, operand, index)` that they leave.

    `by_primitives(x, index)` must give the same array. It serves if the pullback is transformed.
    """

    def __init__(self, algebra: Algebra, by_primitives: Callable[[Array, object], Array]) -> None:
        self._algebra = algebra
        self._by_primitives = by_primitives
        self.backward = self._add

    def view(self, x: Array, index: object) -> Array | None:
        """`x[index]`, or None if primitives must do it, or must word the error."""
        trace = active.trace
        is_taped = type(x) is Taped and x.owner is trace
        if not (is_taped or (type(x) in (HostArray, Borrowed) and not trace.observed)):
            return None
        assert isinstance(x, (Taped, HostArray, Borrowed))
        try:
            value = x.value[cast(slice, index)]
        except (IndexError, TypeError):
            return None
        if not isinstance(x, Taped):
            return HostArray(value if type(x) is HostArray else snapshot(value), x.weak_type)
        var = LinearVar(ArrayType(value.shape, x.type.dtype), x._variable.needs_mask)
        x.owner.entries.append((self, var, x._variable, index))
        return Taped(x.owner, value, var, x.weak_type)

    def _add(
        self,
        entry: tuple[Step, LinearVar, LinearVar, int],
        cotangent: Value,
        totals: Totals,
        mask: Value | bool = True,
    ) -> None:
        _, _, operand, index = entry
        if type(buffer := totals.get(operand)) is not Buffer:
            buffer = buffer_for(self._algebra, totals, operand)
        buffer.value[index] += cotangent
        if buffer.mask is not None:
            buffer.mask[index] = mask is True or buffer.mask[index] | mask

    def backward_masked(self, entry: Entry, cotangent: Masked, totals: Totals) -> None:
        value = plain_value(self._algebra, cotangent)
        self.backward(entry, value, totals, concrete(cotangent.mask).value)

    def replay(self, entry: Entry, recorder: Recorder) -> Array:
        operand, index = list(entry[2:])
        assert isinstance(operand, LinearVar)
        return self._by_primitives(Unknown(recorder, operand), index)
