"""Calling a compiled program: what `jit` is to the transformations around it."""

from __future__ import annotations

from pullback.core.array import Array
from pullback.core.concrete import Concrete
from pullback.core.flags import Flags, merge, omit, pick
from pullback.core.primitive import Control, Hints, Primitive
from pullback.core.program import Program
from pullback.core.trace import active
from pullback.interpreters.autodiff.partial_eval import Recorder, split_program
from pullback.interpreters.backends.numpy_code import run_numpy
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.evaluate import evaluate
from pullback.primitives.compilation.pipeline import compile_xla
from pullback.primitives.control.calling import calling
from pullback.primitives.rules import Primals, inlined


def call_program(program: Program, operands: Primals, backend: str) -> list[Array]:
    """Call a program. Inside another that is being staged, its equations simply join that one."""
    if active.trace.staging:
        return evaluate(program, *operands)
    return call.bind(operands, {"program": program, "backend": backend})


def _split(
    recorder: Recorder, operands: Primals, unknown: Flags, program: Program, backend: str
) -> list[Array]:
    split = split_program(program, unknown)
    known, residuals = split.separate(call_program(split.known, omit(operands, unknown), backend))
    late = recorder.record(
        call,
        residuals + pick(operands, split.needed),
        {"program": split.unknown, "backend": backend},
    )
    return merge(split.unknown_outputs, late, known)


def _execute(*operands: Concrete, program: Program, backend: str) -> list[Array]:
    if backend == "xla":
        return compile_xla(program)(operands)
    return run_numpy(program, operands)


call: Primitive = calling(
    "call",
    call_program,
    xla=lambda *arrays, program, backend: lower(program, *arrays),
    control=Control(inlined("program"), _split),
    hints=Hints(rewrite=inlined("program")),
    execute=_execute,
)
