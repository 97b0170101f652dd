"""Reverse mode: a JVP whose tangents are unknown, which leaves a linear function to transpose."""

from collections.abc import Iterator, Sequence

from pullback.core.array import Array
from pullback.core.flags import present, spread
from pullback.core.primitive import Tangent
from pullback.core.program import Equation, Program
from pullback.core.trace import FlatFunction
from pullback.core.types import is_inexact
from pullback.interpreters.autodiff.cotangents import Algebra, Cotangent
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.autodiff.mask_trace import MaskTrace, MaskTracer
from pullback.interpreters.autodiff.partial_eval import Recorder
from pullback.interpreters.autodiff.transpose import Cotangents
from pullback.interpreters.evaluate import evaluate


class Linearization:
    """A function's `outputs` at a point, and its derivative there."""

    def __init__(
        self, algebra: Algebra, function: FlatFunction, primals: Sequence[Array], name: str
    ) -> None:
        self._algebra = algebra
        recorder = Recorder(name)
        self._record = recorder.equations
        tangents = [recorder.new(x.type) if is_inexact(x.type.dtype) else None for x in primals]
        try:
            self.outputs, results = self._trace(recorder).differentiate(function, primals, tangents)
        finally:
            recorder.alive = False
        self._input_vars = [recorder.variable(x) for x in tangents]
        self._output_vars = [recorder.variable(x) for x in results]

    def _trace(self, recorder: Recorder) -> JvpTrace:
        return JvpTrace(recorder.name, recorder)

    def _backwards(self, last_use: bool) -> Iterator[Equation]:
        if not last_use:
            return reversed(self._record)
        # Popping frees each residual as soon as the sweep has passed it.
        return map(list.pop, [self._record] * len(self._record))

    def pull_back(self, cotangents: Sequence[Cotangent], last_use: bool = False) -> list[Tangent]:
        """The inputs' cotangents from the outputs'. Its `last_use` empties the record."""
        totals = Cotangents(self._algebra)
        for var, cotangent in zip(self._output_vars, cotangents):
            totals.add(var, cotangent)
        totals.sweep(self._backwards(last_use))
        return list(map(totals.take_array, self._input_vars))

    def push_forward(self, tangents: Sequence[Cotangent]) -> list[Tangent]:
        """The outputs' tangents from the inputs', of which only an integer's may be None."""
        nonzero, outputs = present(self._output_vars)
        linear = Program(present(self._input_vars)[1], list(self._backwards(False))[::-1], outputs)
        trace = MaskTrace("linearize")
        results = trace.run(
            evaluate, linear, *(MaskTracer(trace, t) for t in tangents if t is not None)
        )
        return spread(nonzero, map(trace.value, results))
