"""Running a function one primitive at a time, loops and compiled parts included, for inspection.

A tracer holds a value, and whatever the watcher noted about it.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pullback.core.array import Array
from pullback.core.concrete import Concrete
from pullback.core.primitive import Primitive
from pullback.core.program import Program
from pullback.core.source import Source, current_source
from pullback.core.trace import Params, Trace, Tracer, concrete, under
from pullback.core.types import Value
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.interpreters.evaluate import evaluate


class Watched(Tracer):
    """It gives up its value freely, since no derivative is at stake."""

    __slots__ = ("array", "note")

    def __init__(self, trace: Trace, array: Concrete, note: object = None) -> None:
        self.owner = trace
        self.array = array
        self.note = note
        self.type = array.type
        self.weak_type = False
        self._stand_in = None

    def _twin(self) -> Array:
        return Watched(self.owner, self.array, self.note)

    def _peek(self, use: str) -> Value:
        return self.array.value

    def _export(self, use: str) -> Value:
        return self.array.value


def plain(x: Array) -> Concrete:
    return x.array if isinstance(x, Watched) else concrete(x)


class Application(NamedTuple):
    """One run of a primitive. `iterations` has a number for each loop around it."""

    primitive: Primitive
    operands: Sequence[Array]
    params: Params
    results: Sequence[Concrete]
    source: Source | None
    iterations: tuple[int, ...]


class Watcher(Trace):
    __slots__ = ("effects", "iterations")

    def __init__(self, name: str, effects: bool) -> None:
        super().__init__(name, EVALUATOR)
        self.observed = True
        self.effects = effects
        self.iterations: tuple[int, ...] = ()

    def notice(self, application: Application) -> Sequence[object]:
        """Look at an application, and give a note for each result."""
        raise NotImplementedError

    def _iterate(self, number: int, program: Program, *inputs: Array) -> list[Array]:
        outer = self.iterations
        self.iterations = (*outer, number)
        try:
            return evaluate(program, *inputs)
        finally:
            self.iterations = outer

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        if primitive.control:
            return under(self, primitive.control.unfold, self._iterate, *operands, **params)
        if primitive.effect and not self.effects:
            return []
        operands, source = [x._kept() for x in operands], current_source(primitive)
        results = list(map(concrete, primitive.bind(list(map(plain, operands)), params)))
        seen = Application(primitive, operands, params, results, source, self.iterations)
        return [Watched(self, x, note) for x, note in zip(results, self.notice(seen))]
