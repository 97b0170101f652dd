"""A program that reverse mode computes again, instead of keeping its residuals."""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from pullback.core.array import Array
from pullback.core.flags import Flags, cut, merge, omit, pick
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Control, Hints, Primitive
from pullback.core.program import Equation, Program, memoised
from pullback.core.types import is_inexact
from pullback.interpreters.autodiff.partial_eval import Recorder, split_program
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import prune_program, pruned_equation, without_effects
from pullback.interpreters.passes.rewrite import Origins
from pullback.interpreters.stage import stage_closed
from pullback.primitives.control.calling import calling
from pullback.primitives.control.saving import Policy, two_passes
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
    *arrays: jax.Array, program: Program, recomputes: bool, prevent_cse: bool, policy: object
) -> list[jax.Array]:
    if not (recomputes and prevent_cse):
        return lower(program, *arrays)
    # Otherwise XLA sees that the forward pass had these values, and keeps them after all.
    cpu, default = (partial(hide, program) for hide in (_behind_branch, _behind_barrier))
    return list(lax.platform_dependent(*arrays, cpu=cpu, default=default))


def checkpointed(program: Program, operands: Primals, **options: object) -> list[Array]:
    return checkpoint.bind(operands, {"program": program, **options})


class _Parts(NamedTuple):
    """`early` gives the known outputs and then what is saved. `late` takes that after the operands.

    Each takes only the operands that it `reads`.
    """

    early: Program
    early_reads: Flags
    late: Program
    late_reads: Flags
    late_outputs: Flags


@memoised
def _parts(program: Program, unknown: Flags, policy: Policy | None) -> _Parts:
    known, linear, late_outputs, needed = split_program(program, unknown)
    count = late_outputs.count(False)
    if policy is None:
        # The unknown part is the whole program once more.
        early = prune_program(known, tuple(n < count for n in range(len(known.outputs))))
        return _Parts(*early, *prune_program(without_effects(program), late_outputs), late_outputs)
    first, second = two_passes(known, policy)
    recomputed = Program(second.inputs, second.equations, second.outputs[count:])

    def run(*inputs: Array) -> list[Array]:
        operands, saved = cut(inputs, len(unknown))
        residuals = evaluate(without_effects(recomputed), *omit(operands, unknown), *saved)
        return evaluate(linear, *residuals, *pick(operands, needed))

    types = program.input_types + first.output_types[len(known.outputs) :]
    late, taken = prune_program(stage_closed(run, types), (True,) * len(linear.outputs))
    kept = (True,) * count + (False,) * len(recomputed.outputs) + taken[len(unknown) :]
    return _Parts(*prune_program(first, kept), late, taken[: len(unknown)], late_outputs)


def _split(
    recorder: Recorder,
    operands: Primals,
    unknown: Flags,
    program: Program,
    policy: Policy | None,
    **options: bool,
) -> list[Array]:
    """The known part keeps what the policy allows. The unknown part computes the rest again."""
    early, early_reads, late, late_reads, late_outputs = _parts(program, unknown, policy)
    params = {"policy": policy, **options}
    results = checkpointed(early, pick(omit(operands, unknown), early_reads), **params)
    known, saved = cut(results, late_outputs.count(False))
    recorded = recorder.record(
        checkpoint, pick(operands, late_reads) + saved, {"program": late, **params}
    )
    return merge(late_outputs, recorded, known)


def _rewrite(
    origin: Origins,
    *operands: Array,
    program: Program,
    recomputes: bool,
    prevent_cse: bool,
    policy: object,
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
