"""Marking the loops over small arrays, for XLA to compile each as one function on the CPU.

XLA's runtime spends a tenth of a microsecond on each operation of each step, far more than such a
step's arithmetic. XLA has a way round that, but on its own uses it only for the very smallest
loops.
"""

from __future__ import annotations

from typing import cast

from pullback.core.concrete import Filled
from pullback.core.flags import pick
from pullback.core.primitive import Primitive
from pullback.core.program import Equation, Program, Var, memoised

# From here on XLA hands work to libraries and to other threads, which a fused loop cannot.
_LARGEST = 4095
# Copying so many entries takes as long as the runtime spends on one operation.
_ENTRIES_PER_OPERATION = 30


def _is_small(equation: Equation) -> bool:
    primitive, operands, _, outputs, _ = equation
    if not primitive.hints.fusible or not all(atom.size for atom in operands):
        return False
    if primitive.control:
        return all(map(_fits, equation.subprograms()))
    if primitive.hints.contracts and sum(atom.ndim for atom in (*operands, *outputs)) > 4:
        # A product of two matrices goes to a library, however small.
        return False
    # An update is made in place, and a slice reads only what it takes.
    if primitive.hints.in_place:
        touched = operands[1:]
    else:
        touched = outputs + operands * (not primitive.view)
    return all(atom.size <= _LARGEST for atom in touched)


@memoised
def _fits(program: Program) -> bool:
    return all(map(_is_small, program.equations))


def _copied(loop: Equation) -> int:
    """A fused loop has to copy a large carry before it can update it."""
    consts, carries = (cast(int, loop.params.get(key, 0)) for key in ("consts", "carries"))
    carry = loop.operands[consts : consts + carries] if carries else loop.operands
    return sum(x.size for x in carry if isinstance(x, Var) and x.size > _LARGEST)


def _operations(loop: Equation) -> int:
    """How many it runs, at the least."""
    steps = cast(int, loop.params.get("length", 1))
    return steps * min(len(program.equations) for program in loop.subprograms())


def fuse_loops(program: Program, mark: Primitive) -> Program:
    """Each outermost small loop becomes the `loop` of a `mark`. The result can only be lowered."""

    def fused(equation: Equation) -> Equation:
        if not (equation.primitive.control and _is_small(equation)):
            return equation
        inner = [x if type(x) is Filled else Var(x.type) for x in equation.operands]
        passed = [isinstance(x, Var) for x in inner]
        operands = pick(equation.operands, passed)
        if _copied(equation) > _ENTRIES_PER_OPERATION * _operations(equation):
            return equation
        inputs = [x for x in inner if isinstance(x, Var)]
        loop = Program(inputs, [equation._replace(operands=tuple(inner))], equation.outputs)
        return equation._replace(primitive=mark, operands=tuple(operands), params={"loop": loop})

    return Program(program.inputs, map(fused, program.equations), program.outputs)
