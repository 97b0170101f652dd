"""A program that reverse mode computes again, instead of keeping its residuals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from pullback.core.array import Array
from pullback.core.cotangent import Cotangent
from pullback.core.flags import Flags, cut, merge, omit, pick, present, spread
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Origins, Primitive, Tangent
from pullback.core.program import Atom, Equation, Program, Var
from pullback.core.types import is_inexact
from pullback.interpreters.batch import batch_program
from pullback.interpreters.dead_code import prune_program, without_effects
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.jvp import jvp_program
from pullback.interpreters.masks import BY_RULE
from pullback.interpreters.numpy_code import compile_numpy
from pullback.interpreters.partial_eval import Recorder, split_program
from pullback.interpreters.transpose import pack, roles_of, transpose_program, unpack
from pullback.interpreters.xla import lower
from pullback.primitives.control.scan import narrowed
from pullback.primitives.dependence import through
from pullback.primitives.helpers import Primals, Tangents, inlined


def _behind_barrier(program: Program, *arrays: jax.Array) -> list[jax.Array]:
    return lower(program, *lax.optimization_barrier(arrays))


def _behind_branch(program: Program, *arrays: jax.Array) -> list[jax.Array]:
    """XLA's CPU compiler drops barriers too early. It cannot see that this branch is certain."""
    floats = [x for x in arrays if x.size and is_inexact(x.dtype)]
    if not floats:
        return lower(program, *arrays)
    entry = floats[-1].ravel()[0]
    blank = [lax.full(type.shape, 0, type.dtype) for type in program.output_types]
    certain = (entry == entry) | (entry != entry)
    results: list[jax.Array] = lax.cond(certain, lambda: lower(program, *arrays), lambda: blank)
    return results


def _xla(
    *arrays: jax.Array, program: Program, recomputes: bool, prevent_cse: bool
) -> list[jax.Array]:
    if not (recomputes and prevent_cse):
        return lower(program, *arrays)
    # Otherwise XLA sees that the forward pass had these values, and keeps them after all.
    cpu, default = (partial(hide, program) for hide in (_behind_branch, _behind_barrier))
    return list(lax.platform_dependent(*arrays, cpu=cpu, default=default))


def _jvp(
    primals: Primals, tangents: Tangents, program: Program, **options: bool
) -> tuple[list[Array], list[Tangent]]:
    nonzero, arrays = present(tangents)
    joint, nonzero_out = jvp_program(program, nonzero)
    values = checkpoint.bind([*primals, *arrays], {"program": joint, **options})
    results, result_tangents = cut(values, len(nonzero_out))
    return results, spread(nonzero_out, result_tangents)


def _split(
    recorder: Recorder, operands: Primals, unknown: Flags, program: Program, **options: bool
) -> list[Array]:
    first, _, late_outputs, _ = split_program(program, unknown)
    count = late_outputs.count(False)
    early, taken = prune_program(first, tuple(n < count for n in range(len(first.outputs))))
    known = checkpoint.bind(pick(omit(operands, unknown), taken), {"program": early, **options})
    late, taken = prune_program(without_effects(program), late_outputs)
    results = recorder.record(checkpoint, pick(operands, taken), {"program": late, **options})
    return merge(late_outputs, results, known)


def _transpose(
    cotangents: Sequence[Cotangent],
    *operands: Atom,
    program: Program,
    recomputes: bool,
    prevent_cse: bool,
) -> list[Cotangent]:
    forms, arrays = pack(cotangents)
    transposed, input_forms = transpose_program(program, roles_of(operands), forms)
    known = [x for x in operands if not isinstance(x, Var)]
    params = {"program": transposed, "recomputes": True, "prevent_cse": prevent_cse}
    return unpack(input_forms, checkpoint.bind(known + arrays, params))


def _batch(
    size: int, operands: Primals, batched: Flags, program: Program, **options: bool
) -> tuple[list[Array], Flags]:
    mapped, batched_out = batch_program(program, size, batched)
    return checkpoint.bind(operands, {"program": mapped, **options}), batched_out


def _rewrite(
    origin: Origins, *operands: Array, program: Program, recomputes: bool, prevent_cse: bool
) -> list[Array] | None:
    return None if recomputes and prevent_cse else evaluate(program, *operands)


def _prune(equation: Equation, used: list[bool]) -> Equation:
    program, taken = prune_program(next(equation.subprograms()), tuple(used))
    return narrowed(equation, taken, tuple(used), program=program)


checkpoint: Primitive = Primitive(
    "checkpoint",
    abstract=lambda *types, program, **options: program.output_types,
    numpy=lambda *values, program, **options: compile_numpy(program)(*values),
    xla=_xla,
    jvp=_jvp,
    split=_split,
    transpose=_transpose,
    batch=_batch,
    prune=_prune,
    unfold=inlined("program"),
    rewrite=_rewrite,
    masking=BY_RULE,
    multiple=True,
    view=True,
)
checkpoint.dependence = through("program")
