"""Tidying a program before it is compiled: each value is computed once, and only if it is used."""

from pullback.core.cache import exact_key
from pullback.core.concrete import Filled
from pullback.core.program import Atom, Program, Var
from pullback.interpreters.dead_code import live_equations


def identity(atom: Atom) -> object:
    """A key that is equal only for atoms that have the same value."""
    return (atom.type, atom.scalar.tobytes()) if isinstance(atom, Filled) else id(atom)


def simplify(program: Program) -> Program:
    earlier: dict[object, tuple[Var, ...]] = {}
    replaced: dict[Var, Var] = {}

    def read(atom: Atom) -> Atom:
        return replaced.get(atom, atom) if isinstance(atom, Var) else atom

    equations = []
    for equation in live_equations(program.equations, program.outputs):
        operands = tuple(map(read, equation.operands))
        if not equation.has_effects:
            params = exact_key(tuple(equation.params.items()))
            key = (equation.primitive, params, *map(identity, operands))
            outputs = earlier.setdefault(key, equation.outputs)
            if outputs is not equation.outputs:
                replaced.update(zip(equation.outputs, outputs))
                continue
        equations.append(equation._replace(operands=operands))
    return Program(program.inputs, equations, map(read, program.outputs))
