"""A program that reverse mode computes again, instead of keeping its residuals."""

from __future__ import annotations

from functools import partial

from pullback.core.array import Array
from pullback.core.flags import Flags, merge, omit, pick
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Control, Hints, Primitive
from pullback.core.program import Equation, Program
from pullback.core.types import is_inexact
from pullback.interpreters.autodiff.partial_eval import Recorder, split_program
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import prune_program, pruned_equation, without_effects
from pullback.interpreters.passes.rewrite import Origins
from pullback.primitives.control.calling import calling
from pullback.primitives.rules import Primals, inlined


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


def checkpointed(program: Program, operands: Primals, **options: bool) -> list[Array]:
    return checkpoint.bind(operands, {"program": program, **options})


def _split(
    recorder: Recorder, operands: Primals, unknown: Flags, program: Program, **options: bool
) -> list[Array]:
    """The known part keeps no residuals. The unknown part is the whole program once more."""
    first, _, late_outputs, _ = split_program(program, unknown)
    count = late_outputs.count(False)
    early, taken = prune_program(first, tuple(n < count for n in range(len(first.outputs))))
    known = checkpointed(early, pick(omit(operands, unknown), taken), **options)
    late, taken = prune_program(without_effects(program), late_outputs)
    results = recorder.record(checkpoint, pick(operands, taken), {"program": late, **options})
    return merge(late_outputs, results, known)


def _rewrite(
    origin: Origins, *operands: Array, program: Program, recomputes: bool, prevent_cse: bool
) -> list[Array] | None:
    return None if recomputes and prevent_cse else evaluate(program, *operands)


def _prune(equation: Equation, used: list[bool]) -> Equation:
    program, taken = prune_program(next(equation.subprograms()), tuple(used))
    return pruned_equation(equation, taken, tuple(used), program=program)


checkpoint: Primitive = calling(
    "checkpoint",
    checkpointed,
    xla=_xla,
    control=Control(inlined("program"), _split),
    hints=Hints(rewrite=_rewrite, prune=_prune),
    when_transposed={"recomputes": True},
)
