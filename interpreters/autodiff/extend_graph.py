"""Adding gradient equations to a program, whose own equations and variables stay as they are."""

from collections.abc import Iterable, Sequence

from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.primitive import Tangent
from pullback.core.program import Atom, Program, Var
from pullback.core.source import attributed
from pullback.core.trace import under
from pullback.interpreters.autodiff.cotangents import Algebra
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.autodiff.partial_eval import Recorder, Unknown
from pullback.interpreters.autodiff.transpose import Cotangents
from pullback.interpreters.passes.dead_code import live_equations, without_effects
from pullback.interpreters.passes.simplify import without_repeats
from pullback.interpreters.stage import Staged, Stager


def _linearized(
    algebra: Algebra, program: Program, xs: Iterable[Var], stager: Stager, recorder: Recorder
) -> tuple[dict[Var, Unknown], dict[Var, Tangent]]:
    """A new unknown for each of `xs`, and the tangent of each variable."""
    trace = JvpTrace("gradients", recorder)
    nudges = {x: recorder.new(x.type) for x in xs}
    tangents: dict[Var, Tangent] = {var: nudges.get(var) for var in program.inputs}

    def dual(atom: Atom) -> Array:
        return (
            trace.pair(Staged(stager, atom), tangents.get(atom)) if isinstance(atom, Var) else atom
        )

    for primitive, operands, params, outputs, source in without_effects(program).equations:
        if any(tangents.get(atom) is not None for atom in operands if isinstance(atom, Var)):
            results = attributed(
                source, under, trace, primitive.bind, list(map(dual, operands)), params
            )
            tangents.update((var, trace.unpair(y)[1]) for var, y in zip(outputs, results))
        for var in outputs:
            if var in nudges:
                # What reaches an intermediate value goes on to whatever that came from.
                earlier, nudge = tangents.get(var), nudges[var]
                tangents[var] = (
                    nudge if earlier is None else under(recorder, algebra.add, earlier, nudge)
                )
    return nudges, tangents


def with_gradients(
    algebra: Algebra, program: Program, ys: Sequence[Atom], xs: Sequence[Var], seeds: Sequence[Atom]
) -> Program:
    """The program whose outputs are the gradients of `sum(y * seed)` with respect to `xs`."""
    stager = Stager("gradients")
    recorder = Recorder("gradients", stager)

    def backward() -> list[Array]:
        nudges, tangents = _linearized(algebra, program, xs, stager, recorder)
        totals = Cotangents(algebra)
        for y, seed in zip(ys, seeds):
            tangent = recorder.variable(tangents.get(y) if isinstance(y, Var) else None)
            totals.add(tangent, Staged(stager, seed) if isinstance(seed, Var) else seed)
        totals.sweep(reversed(recorder.equations))
        found = {x: totals.take_array(nudge._variable) for x, nudge in nudges.items()}
        return [zeros(x.type) if (gradient := found[x]) is None else gradient for x in xs]

    added, captured = stager.finish([], stager.run(backward))
    if captured:
        raise TypeError(
            "gradients: a custom rule closes over a traced value. Pass it as an argument."
        )
    # The rules computed the values again. Later derivatives must flow through the originals.
    equations, outputs = without_repeats(added.equations, added.outputs, program.equations)
    return Program(
        program.inputs, [*program.equations, *live_equations(equations, outputs)], outputs
    )
