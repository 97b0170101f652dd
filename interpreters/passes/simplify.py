"""Tidying a program before it is compiled: each value is computed once, and only if it is used."""

from collections.abc import Iterable, Sequence

from pullback.core.cache import exact_key
from pullback.core.concrete import Filled
from pullback.core.program import Atom, Equation, Program, Var
from pullback.interpreters.passes.dead_code import live_equations


def identity(atom: Atom) -> object:
    """A key that is equal only for atoms that have the same value."""
    return (atom.type, atom.scalar.tobytes()) if isinstance(atom, Filled) else id(atom)


def _key(equation: Equation, operands: Iterable[Atom]) -> object:
    return equation.primitive, exact_key(tuple(equation.params.items())), *map(identity, operands)


def without_repeats(
    equations: Iterable[Equation], outputs: Iterable[Atom], before: Sequence[Equation] = ()
) -> tuple[list[Equation], list[Atom]]:
    """The equations that compute something that no earlier one does, and the outputs."""
    earlier = {_key(equation, equation.operands): equation.outputs for equation in reversed(before)}
    replaced: dict[Var, Var] = {}

    def read(atom: Atom) -> Atom:
        return replaced.get(atom, atom) if isinstance(atom, Var) else atom

    kept = []
    for equation in equations:
        operands = tuple(map(read, equation.operands))
        if not equation.has_effects:
            first = earlier.setdefault(_key(equation, operands), equation.outputs)
            if first is not equation.outputs:
                replaced.update(zip(equation.outputs, first))
                continue
        kept.append(equation._replace(operands=operands))
    return kept, list(map(read, outputs))


def simplify(program: Program) -> Program:
    equations = live_equations(program.equations, program.outputs)
    return Program(program.inputs, *without_repeats(equations, program.outputs))
