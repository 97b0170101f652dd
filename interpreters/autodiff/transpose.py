"""Transposition: running a linear function's equations backwards, from outputs to inputs."""

from collections.abc import Iterable, Sequence
from enum import IntEnum
from functools import partial
from typing import TypeAlias, cast

from pullback.core.array import Array
from pullback.core.primitive import Tangent
from pullback.core.program import Atom, Equation, Program, Var, memoised
from pullback.core.source import Source
from pullback.core.trace import FlatFunction, active
from pullback.core.types import accumulation_dtype
from pullback.interpreters.autodiff.cotangents import (
    Algebra,
    Cotangent,
    LinearVar,
    Masked,
    needs_mask,
)
from pullback.interpreters.autodiff.packing import Forms, pack, packed_types, unpack
from pullback.interpreters.autodiff.partial_eval import Recorder
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import remove_dead_code
from pullback.interpreters.stage import Stager, stage_closed


def transpose_equation(
    algebra: Algebra, equation: Equation, outputs: Sequence[Cotangent]
) -> Sequence[Cotangent]:
    """The cotangents of an equation's operands, from those of its outputs."""
    primitive, operands, params, _, _ = equation
    if primitive.multiple:
        results = primitive.transpose(outputs, *operands, **params)
    elif primitive.masking:
        results = primitive.masking.backward(algebra, primitive, outputs[0], operands, params)
    else:
        assert outputs[0] is not None
        results = primitive.transpose(algebra.apply_mask(outputs[0]), *operands, **params)
    return cast(Sequence[Cotangent], results)


def _backward_source(equation: Equation) -> Source | None:
    source = equation.source
    if source is None or source.phase != "forward":
        return source
    return source.having(phase="backward", operation=equation.primitive.name)


class Cotangents:
    """The sum of the cotangents that each linear variable has had so far.

    In half precision, a sum stays in float32 until it is read.
    """

    def __init__(self, algebra: Algebra) -> None:
        self.algebra = algebra
        self._totals: dict[Var | None, Array | Masked] = {}

    def add(self, target: Atom | None, cotangent: Cotangent) -> None:
        if cotangent is None or not isinstance(target, LinearVar):
            return
        algebra = self.algebra
        if not target.needs_mask:
            cotangent = algebra.apply_mask(cotangent)
        if (earlier := self._totals.get(target)) is not None:
            if (wide := accumulation_dtype(target.dtype)) is not target.dtype:
                earlier, cotangent = (algebra.in_dtype(x, wide) for x in (earlier, cotangent))
            cotangent = algebra.add_cotangents(earlier, cotangent)
        self._totals[target] = cotangent

    def take(self, var: Var | None) -> Cotangent:
        total = self._totals.pop(var, None)
        if var is None or total is None or var.dtype.itemsize > 2:
            return total
        return self.algebra.in_dtype(total, var.dtype)

    def take_array(self, var: Var | None) -> Tangent:
        total = self.take(var)
        return None if total is None else self.algebra.apply_mask(total)

    def sweep(self, backwards: Iterable[Equation]) -> None:
        """Turn the outputs' cotangents into the inputs'."""
        outer_source = active.source
        try:
            for equation in backwards:
                if any(var in self._totals for var in equation.outputs):
                    active.source = _backward_source(equation)
                    outputs = list(map(self.take, equation.outputs))
                    results = transpose_equation(self.algebra, equation, outputs)
                    for operand, result in zip(equation.operands, results):
                        self.add(operand, result)
        finally:
            active.source = outer_source


def transpose_function(
    algebra: Algebra,
    function: FlatFunction,
    operands: Sequence[Atom],
    cotangents: Sequence[Cotangent],
    name: str,
) -> list[Cotangent]:
    """Transpose a function in those of its operands that are variables, holding the rest fixed."""
    recorder, totals = Recorder(name), Cotangents(algebra)
    inputs = [recorder.new(x.type, needs_mask(x)) if isinstance(x, Var) else x for x in operands]
    for output, cotangent in zip(recorder.run(function, *inputs), cotangents):
        totals.add(recorder.variable(output), cotangent)
    totals.sweep(reversed(recorder.equations))
    return [totals.take(recorder.variable(x)) for x in inputs]


class Role(IntEnum):
    """What an input of a linear program is. A linear one's value is its `needs_mask`."""

    KNOWN, LINEAR, MULTIPLIED, SCALED, STEEP = range(-1, 4)


Roles: TypeAlias = tuple[Role, ...]


def roles_of(operands: Iterable[Atom]) -> Roles:
    return tuple(Role(needs_mask(x)) if isinstance(x, Var) else Role.KNOWN for x in operands)


@memoised
def outputs_needing_masks(program: Program, roles: Roles) -> tuple[int, ...]:
    """Which outputs of a linear program need masks, if its inputs are as `roles` says."""
    stager = Stager("vjp")
    recorder = Recorder("vjp", stager)
    inputs = [
        stager.new(type) if role is Role.KNOWN else recorder.new(type, role.value)
        for type, role in zip(program.input_types, roles)
    ]
    outputs = map(recorder.variable, recorder.run(evaluate, program, *inputs))
    return tuple(var is not None and var.needs_mask for var in outputs)


@memoised
def transpose_program(
    program: Program, algebra: Algebra, roles: Roles, forms: Forms
) -> tuple[Program, Forms]:
    """A program from the known inputs and packed output cotangents to packed input cotangents."""
    known_types = [var.type for var, role in zip(program.inputs, roles) if role is Role.KNOWN]
    input_forms: Forms = ()

    def transposed(*arrays: Array) -> list[Array]:
        nonlocal input_forms
        remaining = iter(arrays)
        operands = [
            next(remaining) if role is Role.KNOWN else LinearVar(var.type, role.value)
            for var, role in zip(program.inputs, roles)
        ]
        function, given = partial(evaluate, program), unpack(forms, remaining)
        input_forms, results = pack(transpose_function(algebra, function, operands, given, "vjp"))
        return results

    types = [*known_types, *packed_types(forms, program.output_types)]
    return remove_dead_code(stage_closed(transposed, types)), input_forms
