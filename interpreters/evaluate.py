"""Evaluating a program: binding its equations, so that the current trace gives them a meaning."""

from pullback.core.array import Array
from pullback.core.program import Program, Var
from pullback.core.trace import active


def evaluate(program: Program, *inputs: Array) -> list[Array]:
    """Bind a program's equations in turn, under the current trace."""
    values = dict(zip(program.inputs, inputs, strict=True))
    outer_source = active.source
    try:
        for equation, finished in zip(program.equations, program.last_uses):
            primitive, operands, params, outputs, active.source = equation
            arrays = [values[atom] if isinstance(atom, Var) else atom for atom in operands]
            values.update(zip(outputs, primitive.bind(arrays, params)))
            for var in finished:
                del values[var]
    finally:
        active.source = outer_source
    return [values[atom] if isinstance(atom, Var) else atom for atom in program.outputs]
