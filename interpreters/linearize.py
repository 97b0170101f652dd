"""Reverse mode: a JVP whose tangents are unknown, which leaves a linear function to transpose."""

from collections.abc import Iterator, Sequence
from typing import cast

from pullback.core.array import Array
from pullback.core.concrete import DeviceArray, Filled, HostArray
from pullback.core.cotangent import LinearVar
from pullback.core.flags import present, spread
from pullback.core.primitive import Tangent
from pullback.core.program import Equation, Program
from pullback.core.trace import FlatFunction, active
from pullback.core.types import is_inexact
from pullback.interpreters.evaluate import EVALUATOR, evaluate
from pullback.interpreters.jvp import JvpTrace
from pullback.interpreters.masks import apply_mask
from pullback.interpreters.partial_eval import Recorder
from pullback.interpreters.tape import Entry, Store, Tape, add_to, as_equations, sweep_values, take
from pullback.interpreters.transpose import Cotangents, accumulate, sweep

_ON_HOST = (HostArray, Filled, DeviceArray)


class Linearization:
    """A function's `outputs` at a point, and its derivative there.

    `eager` allows kernels, which suit a derivative that is pulled back with plain values.
    """

    def __init__(
        self, function: FlatFunction, primals: Sequence[Array], name: str, eager: bool = True
    ) -> None:
        recorder = Recorder(name)
        eager = eager and recorder.parent is EVALUATOR and not recorder.observed
        trace = Tape(recorder) if eager else JvpTrace(name, recorder)
        tangents = [recorder.new(x.type) if is_inexact(x.type.dtype) else None for x in primals]
        self._entries = cast(list[Equation | Entry], recorder.equations)
        try:
            self.outputs, results = trace.differentiate(function, primals, tangents)
        finally:
            recorder.alive = False
        self._input_vars = [recorder.variable(x) for x in tangents]
        self._output_vars = [recorder.variable(x) for x in results]
        self._on_host = isinstance(trace, Tape) and trace.on_host

    def _backwards(self, last_use: bool) -> Iterator[Equation | Entry]:
        if not last_use:
            return reversed(self._entries)
        # Popping frees each residual as soon as the sweep has passed it.
        return map(list.pop, [self._entries] * len(self._entries))

    def pull_back(self, cotangents: Sequence[Tangent], last_use: bool = False) -> list[Tangent]:
        """The inputs' cotangents from the outputs'. Its `last_use` empties the record."""
        seeds = [
            (var, cotangent)
            for var, cotangent in zip(self._output_vars, cotangents)
            if var is not None and cotangent is not None
        ]
        plain = self._on_host and active.trace is EVALUATOR
        if plain and all(type(cotangent) in _ON_HOST for _, cotangent in seeds):
            return self._pull_back_values(seeds, last_use)
        store: Cotangents = {}
        for var, cotangent in seeds:
            accumulate(store, var, cotangent)
        sweep(as_equations(self._backwards(last_use)), store)
        return [apply_mask(store[var]) if var in store else None for var in self._input_vars]

    def _pull_back_values(
        self, seeds: list[tuple[LinearVar, Array]], last_use: bool
    ) -> list[Tangent]:
        store: Store = {}
        for var, cotangent in seeds:
            add_to(store, var, cotangent)
        sweep_values(self._backwards(last_use), store)
        results = [take(store, var) if var else None for var in self._input_vars]
        return [None if x is None else apply_mask(x) for x in results]

    def push_forward(self, tangents: Sequence[Tangent]) -> list[Tangent]:
        """The outputs' tangents from the inputs', of which only an integer's may be None."""
        equations = list(as_equations(reversed(self._entries)))[::-1]
        nonzero, outputs = present(self._output_vars)
        linear = Program(present(self._input_vars)[1], equations, outputs)
        return spread(nonzero, evaluate(linear, *present(tangents)[1]))
