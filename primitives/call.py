"""Calling a compiled program: what `jit` is to the transformations around it."""

from __future__ import annotations

from collections.abc import Sequence

from pullback.core.array import Array
from pullback.core.concrete import Concrete
from pullback.core.cotangent import Cotangent
from pullback.core.flags import Flags, merge, omit, pick, present, spread
from pullback.core.primitive import Primitive, Tangent
from pullback.core.program import Atom, Program, Var
from pullback.core.trace import active
from pullback.interpreters.batch import batch_program
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.jvp import jvp_program
from pullback.interpreters.masks import BY_RULE
from pullback.interpreters.numpy_code import compile_numpy, run_numpy
from pullback.interpreters.optimize.pipeline import compile_xla
from pullback.interpreters.partial_eval import Recorder, split_program
from pullback.interpreters.transpose import pack, roles_of, transpose_program, unpack
from pullback.interpreters.xla import lower
from pullback.primitives.helpers import Primals, Tangents, inlined


def call_program(program: Program, operands: Primals, backend: str) -> list[Array]:
    """Call a program. Inside another that is being staged, its equations simply join that one."""
    if active.trace.staging:
        return evaluate(program, *operands)
    return call.bind(operands, {"program": program, "backend": backend})


def _jvp(
    primals: Primals, tangents: Tangents, program: Program, backend: str
) -> tuple[list[Array], list[Tangent]]:
    nonzero, arrays = present(tangents)
    differentiated, nonzero_out = jvp_program(program, nonzero)
    results = call_program(differentiated, [*primals, *arrays], backend)
    count = len(program.outputs)
    return results[:count], spread(nonzero_out, results[count:])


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


def _transpose(
    cotangents: Sequence[Cotangent], *operands: Atom, program: Program, backend: str
) -> list[Cotangent]:
    forms, arrays = pack(cotangents)
    transposed, input_forms = transpose_program(program, roles_of(operands), forms)
    known = [x for x in operands if not isinstance(x, Var)]
    return unpack(input_forms, call_program(transposed, known + arrays, backend))


def _batch(
    size: int, operands: Primals, batched: Flags, program: Program, backend: str
) -> tuple[list[Array], Flags]:
    mapped, batched_out = batch_program(program, size, batched)
    return call_program(mapped, operands, backend), batched_out


def _execute(*operands: Concrete, program: Program, backend: str) -> list[Array]:
    if backend == "xla":
        return compile_xla(program)(operands)
    return run_numpy(program, operands)


call: Primitive = Primitive(
    "call",
    abstract=lambda *types, program, backend: program.output_types,
    numpy=lambda *values, program, backend: compile_numpy(program)(*values),
    xla=lambda *arrays, program, backend: lower(program, *arrays),
    execute=_execute,
    jvp=_jvp,
    split=_split,
    transpose=_transpose,
    batch=_batch,
    unfold=inlined("program"),
    rewrite=inlined("program"),
    masking=BY_RULE,
    multiple=True,
    view=True,
)
