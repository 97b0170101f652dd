"""Removing the equations that no output and no effect depends on."""

from collections.abc import Iterable, Sequence

from pullback.core.flags import Flags, pick
from pullback.core.program import Atom, Equation, Program, Var, memoised


def live_equations(equations: Sequence[Equation], outputs: Iterable[Atom]) -> list[Equation]:
    live = {atom for atom in outputs if isinstance(atom, Var)}
    kept = []
    for equation in reversed(equations):
        used = [var in live for var in equation.outputs]
        if any(used) or equation.has_effects:
            prune = equation.primitive.prune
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
    return Program(pick(program.inputs, taken), equations, outputs), taken
