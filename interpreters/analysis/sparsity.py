"""Following which inputs each entry depends on, through a program that is linear in them.

Values that are the same at every point, such as indices, are worked out on the way.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce
from typing import cast

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.primitive import as_list
from pullback.core.program import Atom, Equation, Program, Var
from pullback.core.trace import concrete
from pullback.core.types import is_inexact
from pullback.interpreters.analysis.reach import Constant, Reach


class TooDenseError(MemoryError):
    """It says where. Any other `MemoryError` in a rule becomes one."""


def _constants(equation: Equation, operands: Sequence[Reach]) -> list[Constant | None]:
    primitive = equation.primitive
    constants = [x.constant for x in operands if x.constant]
    exact = all(constant.exact for constant in constants)
    keeps_zeros = primitive.moves and len(operands) == 1
    runs_now = not (primitive.control or primitive.may_raise)
    if len(constants) < len(operands) or not (exact or keeps_zeros) or not runs_now:
        return [None] * len(equation.outputs)
    watchers = frozenset().union(*(constant.watchers for constant in constants))
    values = as_list(
        primitive.numpy(*(constant.value for constant in constants), **equation.params)
    )
    return [Constant(value, exact, watchers) for value in values]


def _follow(equation: Equation, operands: Sequence[Reach]) -> list[Reach]:
    primitive, _, params, outputs, _ = equation
    moving = [x for x in operands if x.table is not None]
    if primitive.sparsity and (moving or primitive.control):
        return as_list(cast(Reach | list[Reach], primitive.sparsity(*operands, **params)))
    if not moving:
        return [
            Reach.nothing(y.shape, constant)
            for y, constant in zip(outputs, _constants(equation, operands))
        ]
    if primitive.elementwise:
        return [reduce(operator.or_, moving)]
    everything = reduce(
        operator.or_, (x.merged(range(len(x.shape))).moved(np.squeeze) for x in moving)
    )
    return [
        everything.stretched(y.shape) if is_inexact(y.dtype) else Reach.nothing(y.shape)
        for y in outputs
    ]


def _of_constant(x: Array) -> Reach:
    value = np.broadcast_to(x.scalar, x.shape) if isinstance(x, Filled) else concrete(x).value
    return Reach.nothing(x.shape, Constant(value))


def follow(program: Program, *inputs: Reach) -> list[Reach]:
    """The reach of each output."""
    values = dict(zip(program.inputs, inputs, strict=True))

    def read(atom: Atom) -> Reach:
        return values[atom] if isinstance(atom, Var) else _of_constant(atom)

    for equation, finished in zip(program.equations, program.last_uses):
        try:
            values.update(
                zip(equation.outputs, _follow(equation, list(map(read, equation.operands))))
            )
        except TooDenseError:
            raise
        except MemoryError as error:
            source = equation.source
            name = (source and source.operation) or equation.primitive.name
            where = f" at {source} ({source.code})" if source else ""
            raise TooDenseError(f"the pattern of {name}{where} {error}") from None
        for var in finished:
            del values[var]
    return list(map(read, program.outputs))
