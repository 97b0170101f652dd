"""Un-jitted reverse mode on plain NumPy values. A tracer holds a value and its tangent's variable.

The tape mixes two kinds of entry. A primitive leaves equations, as under any JVP over partial
evaluation. A kernel leaves `(step, output, *saved)`, and its step transposes it without
interpreting anything.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TypeAlias, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import AcceleratorArray, DeviceArray, Filled, HostArray
from pullback.core.primitive import Masking, Primitive, Tangent
from pullback.core.program import Equation
from pullback.core.trace import Params, active, concrete, escaped
from pullback.core.types import Value
from pullback.interpreters.autodiff.cotangents import Algebra, Cotangent, LinearVar, Masked
from pullback.interpreters.autodiff.jvp import Differentiated, JvpTrace
from pullback.interpreters.autodiff.linearize import Linearization
from pullback.interpreters.autodiff.masks import may_discard, pass_to_rule
from pullback.interpreters.autodiff.partial_eval import Recorder, Unknown
from pullback.interpreters.autodiff.transpose import transpose_equation
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.interpreters.eager.totals import Buffer, Totals, add_to_total, take_total
from pullback.interpreters.passes.dead_code import WithoutEffects

_ON_HOST = (HostArray, Filled, DeviceArray, type(None))


class Taped(Differentiated):
    __slots__ = ("_signature", "_variable", "value")
    _signature: object
    owner: Tape

    def __init__(self, trace: Tape, value: Value, var: LinearVar, weak_type: bool = False) -> None:
        self.owner = trace
        self.value = value
        self._variable = var
        self.type = var.type
        self.weak_type = weak_type
        self._stand_in = None
        self._signature = var.type, weak_type, var.needs_mask

    def _like(self, weak_type: bool) -> Array:
        return Taped(self.owner, self.value, self._variable, weak_type)

    def _identity(self) -> object:
        return self._variable, id(self.value)

    def _forget_signature(self) -> None:
        self._signature = None

    def _peek(self, use: str) -> Value:
        if not self.owner.alive:
            raise escaped(self)
        return self.value


class Step:
    """How to go back over the entries that one kernel leaves."""

    __slots__ = ("backward",)
    # backward(entry, cotangent, totals): add to the operands' cotangents
    backward: Callable[..., object]

    def backward_in_place(self, entry: Entry, cotangent: Value, totals: Totals) -> None:
        """`backward`, for a cotangent that it may write over."""
        self.backward(entry, cotangent, totals)

    def backward_buffer(self, entry: Entry, buffer: Buffer, totals: Totals) -> None:
        if isinstance(cotangent := buffer.as_cotangent(), Masked):
            self.backward_masked(entry, cotangent, totals)
        else:
            self.backward_in_place(entry, buffer.value, totals)

    def backward_masked(self, entry: Entry, cotangent: Masked, totals: Totals) -> None:
        raise NotImplementedError

    @property
    def discards(self) -> bool:
        """Whether it may give a mask to a cotangent that has none."""
        return True

    def thorough(self) -> Step:
        """The step in which masks cross products and solves too."""
        return self

    def replay(self, entry: Entry, recorder: Recorder) -> Array:
        """Compute the output's tangent by primitives, which leaves equations with the recorder."""
        raise NotImplementedError


Entry: TypeAlias = tuple[Step, LinearVar, *tuple[object, ...]]


class Tape(JvpTrace):
    """A JVP trace that has nothing but the evaluator beyond its recorder."""

    __slots__ = ("entries", "on_host")

    def __init__(self, recorder: Recorder) -> None:
        super().__init__(recorder.name, recorder, forward=False)
        self.entries = cast(list[Equation | Entry], recorder.equations)
        self.on_host = True

    def pair(self, primal: Array, tangent: Tangent) -> Array:
        if type(primal) is AcceleratorArray:
            self.on_host = False
        elif type(tangent) is Unknown:
            return Taped(self, concrete(primal._kept()).value, tangent._variable)
        return super().pair(primal, tangent)

    def unpair(self, x: Array) -> tuple[Array, Tangent]:
        if type(x) is Taped and x.owner is self:
            return HostArray(x.value), Unknown(self.parent, x._variable)
        return super().unpair(x)


class _Rename(Primitive):
    def bind(self, operands: Sequence[Array], params: Params) -> list[Array]:
        return list(operands)


# Joins the variables of a replayed entry to the tape's own. It is gone as soon as it is bound.
_RENAME = _Rename("rename", transpose=lambda ct, x: (ct,), masking=Masking(pass_to_rule))


def _as_equations(backwards: Iterable[Equation | Entry]) -> Iterator[Equation]:
    """A tape's entries for the general sweep, which any transformation can be applied to."""
    for entry in backwards:
        if isinstance(entry, Equation):
            yield entry
        else:
            recorder = Recorder("vjp")
            tangent = recorder.run(entry[0].replay, entry, recorder)
            yield Equation(_RENAME, (recorder.variable(tangent) or tangent,), {}, (entry[1],), None)
            yield from reversed(recorder.equations)


def _sweep(algebra: Algebra, backwards: Iterable[Equation | Entry], totals: Totals) -> None:
    """The backward sweep, on plain values."""
    pop = totals.pop
    for entry in backwards:
        if isinstance(entry, Equation):
            outputs = [take_total(algebra, totals, var) for var in entry.outputs]
            if any(cotangent is not None for cotangent in outputs):
                for x, result in zip(entry.operands, transpose_equation(algebra, entry, outputs)):
                    add_to_total(algebra, totals, x, result)
        elif (total := pop(entry[1], None)) is None:
            continue
        elif type(total) is Masked:
            entry[0].backward_masked(entry, total, totals)
        elif type(total) is Buffer:
            entry[0].backward_buffer(entry, total, totals)
        else:
            entry[0].backward(entry, total, totals)


def _discards(entry: Equation | Entry) -> bool:
    return may_discard(entry) if isinstance(entry, Equation) else entry[0].discards


def _has_nan(x: Value) -> bool:
    flat = x.ravel("K")
    return bool((total := np.vdot(flat, flat)) != total)


class EagerLinearization(Linearization):
    """It lets kernels run, if no other trace is running and nothing observes this one."""

    _tape: Tape | None = None

    def _trace(self, recorder: Recorder) -> JvpTrace:
        if recorder.parent is EVALUATOR and not recorder.observed:
            self._tape = Tape(recorder)
        return self._tape or super()._trace(recorder)

    def _backwards(self, last_use: bool) -> Iterator[Equation]:
        return _as_equations(super()._backwards(last_use))

    def pull_back(self, cotangents: Sequence[Cotangent], last_use: bool = False) -> list[Tangent]:
        is_plain = self._tape and self._tape.on_host and active.trace is EVALUATOR
        if not (is_plain and all(type(cotangent) in _ON_HOST for cotangent in cotangents)):
            return super().pull_back(cotangents, last_use)
        assert self._tape
        entries = self._tape.entries
        if not (cast(Recorder, self._tape.parent).mixes and any(map(_discards, entries))):
            return self._swept(self._algebra, super()._backwards(last_use), cotangents)
        # Taking masks across products costs time, and is needed only if a NaN comes without it.
        results = self._swept(self._algebra.hasty, reversed(entries), cotangents)
        if not any(x is not None and _has_nan(concrete(x).value) for x in results):
            return results
        again = (e if isinstance(e, Equation) else (e[0].thorough(), *e[1:]) for e in entries[::-1])
        if any(isinstance(e, Equation) and e.primitive.multiple for e in entries):
            # A user's rule or program may have effects, which must not happen twice.
            return WithoutEffects("vjp").run(super().pull_back, cotangents)
        return self._swept(self._algebra, cast(Iterable[Entry], again), cotangents)

    def _swept(
        self,
        algebra: Algebra,
        backwards: Iterable[Equation | Entry],
        cotangents: Sequence[Cotangent],
    ) -> list[Tangent]:
        totals: Totals = {}
        for var, cotangent in zip(self._output_vars, cotangents):
            add_to_total(algebra, totals, var, cotangent)
        _sweep(algebra, backwards, totals)
        results = [take_total(algebra, totals, var) if var else None for var in self._input_vars]
        return [None if x is None else algebra.apply_mask(x) for x in results]
