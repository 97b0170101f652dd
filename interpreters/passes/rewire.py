"""Changing what a program takes as inputs, without changing what it computes."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pullback.core.array import Array
from pullback.core.concrete import AcceleratorArray, Concrete, DeviceArray, HostArray
from pullback.core.flags import cut
from pullback.core.program import Atom, Equation, Program, Var, memoised
from pullback.interpreters.passes.dead_code import live_equations
from pullback.interpreters.passes.structure import contents

# XLA folds literals at compile time, which is slow for large ones and copies them.
_LARGEST_LITERAL = 64
# Each input adds a microsecond to a call, so beyond this many the small constants stay literals.
_MOST_LIFTED = 64


def lift_constants(program: Program) -> tuple[Program, list[Concrete]]:
    """The program with its constant arrays as extra inputs at the end, and those arrays."""
    lifted, constants = _lifted(program, small=True)
    return (lifted, constants) if len(constants) <= _MOST_LIFTED else _lifted(program, small=False)


def _lifted(program: Program, small: bool) -> tuple[Program, list[Concrete]]:
    lifted: dict[object, tuple[Var, Concrete]] = {}

    def read(atom: Atom) -> Atom:
        if not isinstance(atom, HostArray | DeviceArray):
            return atom
        # One on another device decides where the program runs, which a literal cannot.
        if atom.size > _LARGEST_LITERAL or type(atom) is AcceleratorArray:
            return lifted.setdefault(atom._identity(), (Var(atom.type), atom))[0]
        if small and atom.shape:
            return lifted.setdefault(contents(atom), (Var(atom.type), HostArray(atom.value)))[0]
        return atom

    equations = [e._replace(operands=tuple(map(read, e.operands))) for e in program.equations]
    outputs = [read(atom) for atom in program.outputs]
    inputs = [*program.inputs, *(var for var, _ in lifted.values())]
    return Program(inputs, equations, outputs), [constant for _, constant in lifted.values()]


def share_captured(
    staged: Iterable[tuple[Program, Sequence[Array]]],
) -> tuple[list[Program], list[Array]]:
    """Programs that all take the same values first: what any captured, and their constants."""
    shared: dict[object, Array] = {}
    closed = []
    for original, captured in staged:
        program, constants = lift_constants(original)
        first, own, last = cut(program.inputs, len(captured), len(original.inputs) - len(captured))
        values = [*captured, *constants]
        keys = [x._identity() for x in values]
        shared.update(zip(keys, values))
        closed.append((program, dict(zip(keys, first + last, strict=True)), own))
    programs = [
        Program(
            [variables.get(key) or Var(x.type) for key, x in shared.items()] + own,
            program.equations,
            program.outputs,
        )
        for program, variables, own in closed
    ]
    return programs, list(shared.values())


def free_variables(equations: Sequence[Equation], outputs: Iterable[Atom]) -> dict[Var, None]:
    """What is read but not assigned, as an ordered set."""
    assigned = {var for equation in equations for var in equation.outputs}
    read = [*(atom for equation in equations for atom in equation.operands), *outputs]
    return dict.fromkeys(atom for atom in read if isinstance(atom, Var) and atom not in assigned)


class Hoisted(NamedTuple):
    """`before` takes the fixed inputs, and its outputs stand in their place for `rest`."""

    before: Program
    rest: Program


@memoised
def hoist(program: Program, fixed: int) -> Hoisted:
    """Separate the work that depends only on the first `fixed` inputs."""
    varying = set(program.inputs[fixed:])
    early, late = [], []
    for equation in program.equations:
        reads = [atom for atom in equation.operands if isinstance(atom, Var)]
        if equation.has_effects or not varying.isdisjoint(reads):
            varying.update(equation.outputs)
            late.append(equation)
        else:
            early.append(equation)
            # A broadcast costs nothing to repeat, and much to keep.
            if equation.primitive.hints.broadcasts:
                late.append(equation)
    late = live_equations(late, program.outputs)
    passed = [var for var in free_variables(late, program.outputs) if var not in varying]
    return Hoisted(
        Program(program.inputs[:fixed], live_equations(early, passed), passed),
        Program([*passed, *program.inputs[fixed:]], late, program.outputs),
    )
