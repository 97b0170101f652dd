"""Following which inputs each entry depends on, through a program that is linear in them.

Values that are the same at every point, such as indices, are worked out on the way.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import reduce

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.primitive import as_list
from pullback.core.program import Atom, Equation, Program, Var
from pullback.core.reach import Fact, Reach
from pullback.core.types import is_inexact
from pullback.interpreters.evaluate import concrete


class TooDenseError(MemoryError):
    """It says where. Any other `MemoryError` in a rule becomes one."""


def _facts(equation: Equation, operands: Sequence[Reach]) -> list[Fact | None]:
    primitive = equation.primitive
    facts = [x.fact for x in operands if x.fact]
    exact = all(fact.exact for fact in facts)
    keeps_zeros = primitive.view and len(operands) == 1
    if len(facts) < len(operands) or not (exact or keeps_zeros) or primitive.multiple:
        return [None] * len(equation.outputs)
    sources = frozenset().union(*(fact.sources for fact in facts))
    values = as_list(primitive.numpy(*(fact.value for fact in facts), **equation.params))
    return [Fact(value, exact, sources) for value in values]


def _follow(equation: Equation, operands: Sequence[Reach]) -> list[Reach]:
    primitive, _, params, outputs, _ = equation
    moving = [x for x in operands if x.table is not None]
    if primitive.dependence and (moving or primitive.multiple):
        return as_list(primitive.dependence(*operands, **params))
    if not moving:
        return [
            Reach.nothing(y.shape, fact) for y, fact in zip(outputs, _facts(equation, operands))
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
    return Reach.nothing(x.shape, Fact(value))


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
