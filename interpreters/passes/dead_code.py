"""Removing the equations that no output and no effect depends on."""

import operator
from collections.abc import Iterable, Sequence

from pullback.core.array import Array
from pullback.core.flags import Flags, pick
from pullback.core.primitive import Primitive
from pullback.core.program import Atom, Equation, Program, Var, memoised, with_subprograms
from pullback.core.trace import Params, Trace


def live_equations(equations: Sequence[Equation], outputs: Iterable[Atom]) -> list[Equation]:
    live = {atom for atom in outputs if isinstance(atom, Var)}
    kept = []
    for equation in reversed(equations):
        used = [var in live for var in equation.outputs]
        if any(used) or equation.has_effects:
            prune = equation.primitive.hints.prune
            kept.append(prune(equation, used) if prune else equation)
            live.update(atom for atom in kept[-1].operands if isinstance(atom, Var))
    return kept[::-1]


def remove_dead_code(program: Program) -> Program:
    equations = live_equations(program.equations, program.outputs)
    return Program(program.inputs, equations, program.outputs)


@memoised
def prune_program(
    program: Program, used: Flags, keep: Flags | None = None
) -> tuple[Program, Flags]:
    """The program of the `used` outputs, and the inputs it takes: those it reads or must `keep`."""
    outputs = pick(program.outputs, used)
    equations = live_equations(program.equations, outputs)
    atoms = [*(atom for equation in equations for atom in equation.operands), *outputs]
    read = {atom for atom in atoms if isinstance(atom, Var)}
    read.update(pick(program.inputs, keep or ()))
    taken = tuple(var in read for var in program.inputs)
    unchanged = len(equations) == len(program.equations) and all(
        map(operator.is_, equations, program.equations)
    )
    if unchanged and all(used) and all(taken):
        return program, taken
    return Program(pick(program.inputs, taken), equations, outputs), taken


def pruned_equation(equation: Equation, taken: Flags, used: Flags, **params: object) -> Equation:
    """An equation with fewer operands and outputs, and these changes to its parameters."""
    if all(equation.params[name] == value for name, value in params.items()):
        return equation
    return equation._replace(
        operands=tuple(pick(equation.operands, taken)),
        params={**equation.params, **params},
        outputs=tuple(pick(equation.outputs, used)),
    )


def inputs_read(program: Program) -> Flags:
    return prune_program(program, (True,) * len(program.outputs))[1]


@memoised
def without_effects(program: Program) -> Program:
    """The program for recomputing values, which must not repeat what it has already done."""
    if not program.has_effects:
        return program
    equations = [
        equation.with_subprograms(without_effects)
        for equation in program.equations
        if not equation.primitive.effect
    ]
    pure = remove_dead_code(Program(program.inputs, equations, program.outputs))
    lost = {id(var) for e in program.equations if e.primitive.effect for var in e.outputs}
    reads = [*pure.outputs, *(atom for equation in pure.equations for atom in equation.operands)]
    if not lost.isdisjoint(map(id, reads)):
        raise TypeError(
            "Reverse mode computes the body of a checkpoint or a while_loop again, but this one "
            "uses the result of an io_callback, which must run only once. Call that outside, or "
            "loop with scan."
        )
    return pure


class WithoutEffects(Trace):
    """For running again what has already printed or called back."""

    __slots__ = ()

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        if primitive.effect:
            return []
        return primitive.bind(
            operands, with_subprograms(params, without_effects) if primitive.control else params
        )
