"""Solving a linear system by a user's own method, and differentiating it implicitly.

The programs take the same consts first. `matvec` applies the matrix and decides the derivative;
`solve` applies its inverse and may return more; `transpose_solve` is the same for its transpose.
A batch of systems has `lanes`: the number of leading axes along which they are independent.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial, reduce
from typing import cast

from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.flags import Flags, cut
from pullback.core.primitive import Control, Hints, Primitive, Tangent
from pullback.core.program import Atom, Program, memoised
from pullback.interpreters.autodiff.cotangents import Cotangent, LinearVar, Masked
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.autodiff.mask_trace import Entries, MaskTrace, MaskTracer, joined
from pullback.interpreters.autodiff.masks import by_rule
from pullback.interpreters.autodiff.transpose import transpose_function
from pullback.interpreters.backends.numpy_code import compile_numpy
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import remove_dead_code, without_effects
from pullback.interpreters.stage import stage_closed
from pullback.primitives.algebra import ALGEBRA, apply_mask
from pullback.primitives.control.batching import batch_program, batched_as
from pullback.primitives.elementwise.arithmetic import neg
from pullback.primitives.elementwise.base import add, total
from pullback.primitives.elementwise.logic import keep
from pullback.primitives.rules import Primals, Tangents, inlined, instantiate, known
from pullback.primitives.structural.sums import summed, unreduced


@memoised
def transposed_matvec(matvec: Program) -> Program:
    consts = len(matvec.inputs) - len(matvec.outputs)

    def vecmat(*arrays: Array) -> list[Array]:
        fixed, vector = cut(arrays, consts)
        linear = [LinearVar(x.type) for x in vector]
        results = transpose_function(
            ALGEBRA, partial(evaluate, matvec, *fixed), linear, vector, "vecmat"
        )
        return [zeros(x.type) if y is None else apply_mask(y) for y, x in zip(results, vector)]

    return remove_dead_code(stage_closed(vecmat, matvec.input_types))


@memoised
def _solution_only(solve: Program, count: int) -> Program:
    return remove_dead_code(Program(solve.inputs, solve.equations, solve.outputs[:count]))


def _jvp(
    primals: Primals, tangents: Tangents, **params: Program
) -> tuple[list[Array], list[Tangent]]:
    """From `A x = b`, the tangent solves `A dx = db - dA x`."""
    matvec, solve = params["matvec"], params["solve"]
    count = len(matvec.outputs)
    x, aux = cut(linear_solve.bind(primals, params), count)
    _, drifts = JvpTrace("jvp").differentiate(
        lambda *consts: evaluate(without_effects(matvec), *consts, *x),
        primals[:-count],
        tangents[:-count],
    )
    changes = [
        total([t, None if drift is None else neg(drift)])
        for t, drift in zip(tangents[-count:], drifts)
    ]
    x_tangents: Tangents = changes
    if any(change is not None for change in changes):
        operands = [*primals[:-count], *map(instantiate, changes, x)]
        x_tangents = linear_solve.bind(operands, params | {"solve": _solution_only(solve, count)})
    return x + aux, [*x_tangents, *[None] * len(aux)]


def _in_kept_lanes(solution: Primals, given: Sequence[Cotangent], lanes: int) -> list[Entries]:
    """A lane whose right-hand side is all discarded has a solution of 0, whatever its matrix."""
    masks = [x.mask for x in given if isinstance(x, Masked)]
    if not masks or any(isinstance(x, Array) for x in given):
        return list(solution)
    kept = reduce(add, [summed(mask, tuple(range(lanes, mask.ndim))) for mask in masks])
    spread = [unreduced(kept, x.shape, tuple(range(lanes, x.ndim))) for x in solution]
    return [Masked(keep(mask, x), mask, clean=True) for x, mask in zip(solution, spread)]


def _follow(trace: MaskTrace, *operands: Array, **params: object) -> list[Array]:
    count, lanes = len(cast(Program, params["matvec"]).outputs), cast(int, params.get("lanes", 0))
    x, aux = cut(linear_solve.bind(list(map(trace.value, operands)), params), count)
    mark = joined(*map(trace.mark, operands))
    masked = _in_kept_lanes(x, list(map(trace.entries, operands[-count:])), lanes)
    return [MaskTracer(trace, y, bool(mark and mark.steep)) for y in (*masked, *aux)]


def _transpose(
    cotangents: Sequence[Cotangent],
    *operands: Atom,
    matvec: Program,
    lanes: int = 0,
    **solvers: Program | None,
) -> list[Cotangent]:
    if (transpose_solve := solvers["transpose_solve"]) is None:
        raise TypeError(
            "custom_linear_solve: reverse mode needs transpose_solve. Pass it, or symmetric=True."
        )
    count = len(matvec.outputs)
    consts = [known("custom_linear_solve", x) for x in operands[:-count]]
    given = [
        zeros(type) if ct is None else apply_mask(ct)
        for ct, type in zip(cotangents, matvec.output_types)
    ]
    params = {
        "matvec": transposed_matvec(matvec),
        "solve": _solution_only(transpose_solve, count),
        "transpose_solve": solvers["solve"],
    }
    solution = linear_solve.bind(consts + given, {**params, "lanes": lanes})
    return [*[None] * len(consts), *_in_kept_lanes(solution, cotangents[:count], lanes)]


def _batch(
    size: int,
    operands: Primals,
    batched: Flags,
    matvec: Program,
    lanes: int = 0,
    **solvers: Program | None,
) -> tuple[list[Array], Flags]:
    count = len(matvec.outputs)
    wanted = batched[:-count] + (True,) * count
    params = {
        name: program and batch_program(program, size, wanted, (True,) * len(program.outputs))[0]
        for name, program in {"matvec": matvec, **solvers}.items()
    }
    results = linear_solve.bind(
        batched_as(size, operands, batched, wanted), {**params, "lanes": lanes + 1}
    )
    return results, (True,) * len(results)


linear_solve: Primitive = Primitive(
    "linear_solve",
    abstract=lambda *types, solve, **others: solve.output_types,
    numpy=lambda *values, solve, **others: compile_numpy(solve)(*values),
    xla=lambda *arrays, solve, **others: lower(solve, *arrays),
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    masking=by_rule(_follow),
    multiple=True,
    view=True,
    control=Control(unfold=inlined("solve")),
    hints=Hints(rewrite=inlined("solve")),
)
