"""Going back over a large elementwise operation, where moving memory is the main cost.

Its kernel keeps only its operands or its result. The backward step then works through blocks of
rows that fit in the processor's cache, and writes over cotangents that nothing else holds.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import cast

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.flags import pick
from pullback.core.program import Atom, Program, Var
from pullback.core.types import Value, accumulation_dtype
from pullback.interpreters.autodiff.cotangents import Algebra, LinearVar
from pullback.interpreters.autodiff.packing import Form
from pullback.interpreters.autodiff.transpose import Roles, transpose_program
from pullback.interpreters.backends.code import Code
from pullback.interpreters.backends.numpy_code import compile_numpy, inline_program
from pullback.interpreters.eager.backward import LinearStep
from pullback.interpreters.eager.tape import Entry
from pullback.interpreters.eager.totals import Buffer, Totals, plain_value
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import live_equations
from pullback.interpreters.passes.rewire import free_variables
from pullback.interpreters.passes.simplify import simplify
from pullback.interpreters.stage import stage_closed

# Blocks of this many entries stay in the processor's cache from one operation to the next.
BLOCK_SIZE = 1 << 15


def suits_blocks(program: Program) -> bool:
    """Whether it is large and elementwise, and each operand has all of the rows or none."""
    shape = program.outputs[0].shape
    atoms = [x for equation in program.equations for x in equation.operands]
    return (
        math.prod(shape) >= 8 * BLOCK_SIZE
        and shape[0] >= 4
        and all(e.primitive.elementwise or e.primitive.hints.broadcasts for e in program.equations)
        and all(isinstance(x, Var | Filled) for x in atoms)
        and all(accumulation_dtype(x.dtype) is x.dtype for x in (*atoms, *program.outputs))
        and all(x.shape == shape or x.ndim < len(shape) or x.shape[0] == 1 for x in program.inputs)
    )


def with_late_residuals(forward: Program, linear: Program) -> tuple[Program, Program]:
    """The halves with the operands and the result as residuals, unless that would keep more.

    Those are often kept anyway, and what is made of them later need not be written to memory.
    """
    result, *residuals = forward.outputs
    making = [e for e in forward.equations if e.outputs[0] is not result]
    equations = live_equations(making, residuals)
    kept = list(free_variables(equations, residuals))
    if _bytes(kept) > _bytes(residuals):
        return forward, linear
    remake = Program(kept, equations, residuals)

    def late(*arrays: Array) -> list[Array]:
        return evaluate(linear, *evaluate(remake, *arrays[: len(kept)]), *arrays[len(kept) :])

    early = simplify(Program(forward.inputs, forward.equations, [result, *kept]))
    return early, stage_closed(late, remake.input_types + linear.input_types[len(residuals) :])


def _bytes(atoms: Iterable[Atom]) -> int:
    return sum(atom.size * atom.dtype.itemsize for atom in atoms)


def _writing(program: Program) -> Callable[..., object] | None:
    """A function that writes the one output to its first argument, if a ufunc makes that."""
    if not program.equations or program.outputs != program.equations[-1].outputs:
        return None
    *earlier, last = program.equations
    if not isinstance(last.primitive.numpy, np.ufunc):
        return None
    code, inputs = Code(), [f"x{number}" for number in range(len(program.inputs))]
    operands = inline_program(
        code, Program(program.inputs, earlier, last.operands), inputs, expand=False
    )
    code.lines.append(f"{code.constant(last.primitive.numpy)}({', '.join(operands)}, out=out)")
    return code.define(["out", *inputs])


class BlockStep(LinearStep):
    """It works in blocks, unless the transpose makes a mask or has no arithmetic to do."""

    def __init__(self, algebra: Algebra, linear: Program, roles: Roles) -> None:
        super().__init__(algebra, linear, roles)
        program, forms = transpose_program(linear, algebra, roles, (Form.PLAIN,))
        primitives = {equation.primitive for equation in linear.equations} - {algebra.add}
        if any(p.elementwise for p in primitives) and {*forms} <= {Form.ZERO, Form.PLAIN}:
            self._on_block = compile_numpy(program)
            self._into = _writing(simplify(program))
            self._given = [form is Form.PLAIN for form in forms]
            self.backward = self._by_blocks

    def backward_in_place(self, entry: Entry, cotangent: Value, totals: Totals) -> None:
        if self.backward == self._by_blocks:
            self._by_blocks(entry, cotangent, totals, spare=cotangent)
        else:
            self.backward(entry, cotangent, totals)

    def _by_blocks(
        self, entry: Entry, ct: Value, totals: Totals, spare: Value | None = None
    ) -> None:
        arrays = [*cast(Sequence[Value], entry[2 : 2 + self.residual_count]), ct]
        # Where each operand's cotangent goes, and whether it is added there or written.
        targets: dict[LinearVar, Value] = {}
        writes: list[tuple[Value, bool]] = []
        for var in cast(list[LinearVar], pick(entry[2:], self._given)):
            if isinstance(earlier := totals.get(var), Buffer):
                targets[var] = earlier.value
                del totals[var]
            adds = var in targets or var.shape != ct.shape
            if var not in targets:
                if adds or spare is None or var.dtype != ct.dtype:
                    targets[var] = (np.zeros if adds else np.empty)(*var.type)
                else:
                    targets[var], spare = spare, None
            writes.append((targets[var], adds))
        rows = max(BLOCK_SIZE * len(ct) // ct.size, 1)
        for start in range(0, len(ct), rows):
            block = slice(start, start + rows)
            inputs = [x[block] if x.shape == ct.shape else x for x in arrays]
            if self._into and not writes[0][1]:
                self._into(writes[0][0][block], *inputs)
                continue
            parts = self._on_block(*inputs)
            # A part may be the cotangent itself, which another is about to overwrite.
            if parts[1:]:
                parts = [part.copy() if part.base is not None else part for part in parts]
            for (whole, adds), part in zip(writes, parts):
                target = whole[block] if whole.shape == ct.shape else whole
                if adds:
                    target += part
                else:
                    target[...] = part
        for var, whole in targets.items():
            if var in totals:
                whole += plain_value(self.algebra, totals[var])
            totals[var] = Buffer(whole)
