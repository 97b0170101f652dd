"""A loop through which masks go forwards: each travels beside its value, as one more operand."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.flags import fixpoint
from pullback.core.program import Program, Var
from pullback.core.types import BOOL
from pullback.interpreters.autodiff.mask_trace import Mark, Marks, MaskTrace, joined, masked_program
from pullback.interpreters.autodiff.masks import mixes
from pullback.primitives.control.loop import Loop, ignoring


def _packed_count(marks: Sequence[Mark | None]) -> int:
    return sum(2 if mark and mark.masked else 1 for mark in marks)


class MaskedLoop(NamedTuple):
    """The loop on packed values, and the marks of the original's inputs and outputs at any step."""

    loop: Loop
    marks: Marks
    marks_out: Marks

    @classmethod
    def of(cls, loop: Loop, marks: Sequence[Mark | None]) -> MaskedLoop:
        def grow(marks: Marks) -> Marks:
            consts, carry, xs = loop.inputs(marks)
            return (*consts, *map(joined, carry, masked_program(loop.body, marks)[1]), *xs)

        settled = fixpoint(grow, tuple(marks))
        consts, carry, _ = loop.inputs(settled)
        wanted = (*carry, *[None] * (len(loop.body.outputs) - loop.carries))
        body, marks_out = masked_program(loop.body, settled, wanted)
        return cls(Loop(body, _packed_count(consts), _packed_count(carry)), settled, marks_out)

    @classmethod
    def over(cls, loop: Loop, trace: MaskTrace, operands: Sequence[Array]) -> MaskedLoop:
        """A tangent that starts as zero starts masked, unless each step's product would pay."""
        masked = cls.of(loop, list(map(trace.mark, operands)))
        if mixes(loop.body):
            return masked
        starts = [Mark(type(x) is Filled and not x.scalar, False) for x in operands]
        return cls.of(loop, [mark and joined(mark, own) for mark, own in zip(masked.marks, starts)])

    def ignoring_masks(self, program: Program) -> Program:
        """Another program of the original's inputs, such as its test, on the packed ones."""
        inputs = [
            packed
            for var, mark in zip(program.inputs, self.marks)
            for packed in [var, Var(var.type.with_dtype(BOOL))][: _packed_count([mark])]
        ]
        return ignoring(program, inputs)
