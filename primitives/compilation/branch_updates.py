"""Moving small updates of zeros out of branches.

The transpose of a branch that reads `x[i]` gives an array of zeros with one block written. In a
loop, that costs the size of `x` at every step. So the branches give only their blocks and
positions, and the updates happen after them, where they can be added to a total in place.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import chain, islice

from pullback.core.array import Array
from pullback.core.concrete import Filled, zeros
from pullback.core.program import Atom, Equation, Program
from pullback.interpreters.passes.simplify import simplify
from pullback.primitives.control.cond import cond
from pullback.primitives.elementwise.base import add

_MOST_UPDATES = 8
_SMALLEST_RATIO = 16


def _is_zero(x: Atom) -> bool:
    return type(x) is Filled and not x.scalar


def _updates(branch: Program, output: Atom) -> list[Equation] | None:
    """The small updates of zeros that an output is the sum of, if that is all it is."""
    made = {id(e.outputs[0]): e for e in branch.equations if not e.primitive.multiple}
    found, pending = [], [output]
    for x in islice(pending, 2 * _MOST_UPDATES):
        equation = made.get(id(x))
        if equation and equation.primitive is add:
            pending += equation.operands
        elif equation and equation.primitive.hints.add_into and _is_zero(equation.operands[0]):
            found.append(equation)
        elif not _is_zero(x):
            return None
    written = sum(e.operands[1].size for e in found)
    is_worth_it = len(pending) <= 2 * _MOST_UPDATES and written * _SMALLEST_RATIO <= output.size
    return found if is_worth_it else None


def with_updates_outside(
    operands: Sequence[Array], branches: Sequence[Program]
) -> list[Array] | None:
    """The results of a `cond`, or None if it has no such update."""
    moved: dict[int, list[tuple[int, Equation]]] = {}
    for position in range(len(branches[0].outputs)):
        found = [_updates(branch, branch.outputs[position]) for branch in branches]
        if None not in found and any(found):
            moved[position] = [(n, e) for n, own in enumerate(found) for e in own or ()]
    if not moved:
        return None

    def giving_blocks(number: int, branch: Program) -> Program:
        """For the updates of another branch, it adds zeros at the first position."""
        kept = [x for position, x in enumerate(branch.outputs) if position not in moved]
        parts = [
            x if owner == number else zeros(x.type)
            for owner, update in chain(*moved.values())
            for x in update.operands[1:]
        ]
        return simplify(Program(branch.inputs, branch.equations, kept + parts))

    shorter = tuple(giving_blocks(*pair) for pair in enumerate(branches))
    results = iter(cond.bind(operands, {"branches": shorter}))
    outputs = {n: next(results) for n in range(len(branches[0].outputs)) if n not in moved}
    for position, updates in moved.items():
        terms = [
            e.primitive(zeros(e.outputs[0].type), *islice(results, len(e.operands) - 1), **e.params)
            for _, e in updates
        ]
        outputs[position] = reduce(add, terms)
    return [outputs[position] for position in sorted(outputs)]
