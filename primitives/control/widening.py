"""Taking a loop's half-precision cotangents to float32, in which its steps add them up."""

from __future__ import annotations

from pullback.core.array import Array
from pullback.core.flags import cut
from pullback.core.program import Atom, Program, Var
from pullback.core.types import accumulation_dtype
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import remove_dead_code
from pullback.interpreters.stage import stage_closed
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast, convert, widened


def _is_half(atom: Atom) -> bool:
    return accumulation_dtype(atom.dtype) != atom.dtype


def with_wide_results(program: Program, count: int) -> Program:
    """The program, with its first `count` results in float32 if they have half precision.

    The additions and updates that make those results are widened too, so that adding a block to a
    large total still costs only the size of the block.
    """
    first, rest = cut(program.outputs, count)
    if not any(map(_is_half, first)):
        return program
    every = [var for equation in program.equations for var in equation.outputs]

    def run(*inputs: Array) -> list[Array]:
        results = evaluate(Program(program.inputs, program.equations, every), *inputs)
        values = dict(zip([*program.inputs, *every], [*inputs, *results]))
        wide: dict[Var, Array] = {}

        def read(atom: Atom) -> Array:
            return values[atom] if isinstance(atom, Var) else atom

        def read_wide(atom: Atom) -> Array:
            return wide[atom] if isinstance(atom, Var) and atom in wide else widened(read(atom))

        for primitive, operands, params, outputs, _ in program.equations:
            if (primitive in (add, convert) or primitive.hints.add_into) and _is_half(outputs[0]):
                arrays = list(map(read_wide, operands))
                wide[outputs[0]] = (
                    cast(arrays[0], accumulation_dtype(outputs[0].dtype))
                    if primitive is convert
                    else primitive(*arrays, **params)
                )
        return [*map(read_wide, first), *map(read, rest)]

    return remove_dead_code(stage_closed(run, program.input_types))
