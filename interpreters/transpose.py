"""Transposition: running a linear function's equations backwards, from outputs to inputs."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from typing import TypeAlias

from pullback.core.algebra import algebra
from pullback.core.array import Array
from pullback.core.concrete import Filled, zeros
from pullback.core.cotangent import Cotangent, LinearVar, Masked
from pullback.core.flags import Flags
from pullback.core.program import Atom, Equation, Program, Var, memoised
from pullback.core.source import Source
from pullback.core.trace import FlatFunction, active
from pullback.core.types import BOOL, ArrayType, DType, accumulation_dtype
from pullback.interpreters.dead_code import remove_dead_code
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.masks import add_cotangents, apply_mask
from pullback.interpreters.partial_eval import Recorder
from pullback.interpreters.stage import Stager, stage_closed

Cotangents: TypeAlias = dict[Var, Array | Masked]


def _in_dtype(cotangent: Array | Masked, dtype: DType) -> Array | Masked:
    if isinstance(cotangent, Masked):
        return cotangent._replace(value=algebra.cast(cotangent.value, dtype))
    return algebra.cast(cotangent, dtype)


def accumulate(store: Cotangents, target: Atom | None, cotangent: Cotangent) -> None:
    """A sum of half-precision cotangents stays in float32 until `sweep` takes it."""
    if cotangent is None or not isinstance(target, LinearVar):
        return
    if not target.fragile:
        cotangent = apply_mask(cotangent)
    if (earlier := store.get(target)) is not None:
        if (wide := accumulation_dtype(target.dtype)) is not target.dtype:
            earlier, cotangent = _in_dtype(earlier, wide), _in_dtype(cotangent, wide)
        cotangent = add_cotangents(earlier, cotangent)
    store[target] = cotangent


def _take(store: Cotangents, var: Var) -> Cotangent:
    total = store.pop(var, None)
    return total if total is None or var.dtype.itemsize > 2 else _in_dtype(total, var.dtype)


def transpose_equation(equation: Equation, outputs: Sequence[Cotangent]) -> Sequence[Cotangent]:
    """The cotangents of an equation's operands, from those of its outputs."""
    primitive, operands, params, _, _ = equation
    if primitive.multiple:
        return primitive.transpose(outputs, *operands, **params)
    (cotangent,) = outputs
    assert cotangent is not None
    if primitive.masking:
        return primitive.masking.transpose(primitive, cotangent, operands, params)
    return primitive.transpose(cotangent, *operands, **params)


def _backward_source(equation: Equation) -> Source | None:
    source = equation.source
    if source is None or source.phase != "forward":
        return source
    return source.having(phase="backward", operation=equation.primitive.name)


def sweep(backwards: Iterable[Equation], store: Cotangents) -> None:
    """Turn the outputs' cotangents in `store` into the inputs'."""
    outer_source = active.source
    try:
        for equation in backwards:
            if any(var in store for var in equation.outputs):
                active.source = _backward_source(equation)
                outputs = [_take(store, var) for var in equation.outputs]
                for operand, result in zip(
                    equation.operands, transpose_equation(equation, outputs)
                ):
                    accumulate(store, operand, result)
        store.update({var: _in_dtype(total, var.dtype) for var, total in store.items()})
    finally:
        active.source = outer_source


def transpose_function(
    function: FlatFunction, operands: Sequence[Atom], cotangents: Sequence[Cotangent], name: str
) -> list[Cotangent]:
    """Transpose a function in those of its operands that are variables, holding the rest fixed."""
    recorder = Recorder(name)
    inputs = [recorder.new(x.type, x.fragile) if isinstance(x, LinearVar) else x for x in operands]
    store: Cotangents = {}
    for output, cotangent in zip(recorder.run(function, *inputs), cotangents):
        accumulate(store, recorder.variable(output), cotangent)
    sweep(reversed(recorder.equations), store)
    variables = [recorder.variable(x) if isinstance(x, Array) else None for x in inputs]
    return [store.get(var) if var else None for var in variables]


class Role(Enum):
    """What an input of a linear program is."""

    KNOWN, LINEAR, FRAGILE = range(3)


class Form(Enum):
    """How a cotangent crosses a program's boundary: as no array, as one, or with its mask."""

    ZERO, PLAIN, MASKED, CLEAN = range(4)


Roles: TypeAlias = tuple[Role, ...]
Forms: TypeAlias = tuple[Form, ...]


def roles_of(operands: Iterable[Atom]) -> Roles:
    return tuple(
        (Role.FRAGILE if x.fragile else Role.LINEAR) if isinstance(x, LinearVar) else Role.KNOWN
        for x in operands
    )


@memoised
def fragile_outputs(program: Program, roles: Roles) -> Flags:
    """Which outputs of a linear program are fragile, if its inputs are as `roles` says."""
    stager = Stager("vjp")
    recorder = Recorder("vjp", stager)
    inputs = [
        stager.new(type) if role is Role.KNOWN else recorder.new(type, role is Role.FRAGILE)
        for type, role in zip(program.input_types, roles)
    ]
    outputs = map(recorder.variable, recorder.run(evaluate, program, *inputs))
    return tuple(var is not None and var.fragile for var in outputs)


def form_of(cotangent: Cotangent) -> Form:
    if isinstance(cotangent, Masked):
        return Form.CLEAN if cotangent.clean else Form.MASKED
    return Form.ZERO if cotangent is None else Form.PLAIN


def common_form(forms: Iterable[Form], fragile: bool) -> Form:
    """The form for a join of branches or steps. A zero becomes a mask that discards everything."""
    distinct = set(forms)
    if distinct == {Form.ZERO}:
        return Form.ZERO
    if not fragile or distinct == {Form.PLAIN}:
        return Form.PLAIN
    return Form.MASKED if Form.MASKED in distinct else Form.CLEAN


def in_form(cotangent: Cotangent, form: Form, type: ArrayType) -> Cotangent:
    if form is Form.ZERO:
        return None
    value = zeros(type) if cotangent is None else cotangent
    if form is Form.PLAIN:
        return apply_mask(value)
    if not isinstance(value, Masked):
        value = Masked(value, Filled(type.with_dtype(BOOL), cotangent is not None), clean=True)
    clean = form is Form.CLEAN
    return Masked(apply_mask(value) if clean else value.value, value.mask, clean)


def pack(cotangents: Iterable[Cotangent]) -> tuple[Forms, list[Array]]:
    forms, arrays = [], []
    for cotangent in cotangents:
        forms.append(form_of(cotangent))
        if isinstance(cotangent, Masked):
            arrays += [cotangent.value, cotangent.mask]
        elif cotangent is not None:
            arrays.append(cotangent)
    return tuple(forms), arrays


def unpack(forms: Forms, arrays: Iterable[Array]) -> list[Cotangent]:
    remaining = iter(arrays)

    def take(form: Form) -> Cotangent:
        if form is Form.ZERO:
            return None
        value = next(remaining)
        return value if form is Form.PLAIN else Masked(value, next(remaining), form is Form.CLEAN)

    return [take(form) for form in forms]


def packed_types(forms: Forms, types: Iterable[ArrayType]) -> Iterator[ArrayType]:
    for form, type in zip(forms, types):
        if form is not Form.ZERO:
            yield type
        if form in (Form.MASKED, Form.CLEAN):
            yield type.with_dtype(BOOL)


@memoised
def transpose_program(program: Program, roles: Roles, forms: Forms) -> tuple[Program, Forms]:
    """A program from the known inputs and packed output cotangents to packed input cotangents."""
    known_types = [var.type for var, role in zip(program.inputs, roles) if role is Role.KNOWN]
    input_forms: Forms = ()

    def transposed(*arrays: Array) -> list[Array]:
        nonlocal input_forms
        remaining = iter(arrays)
        operands = [
            next(remaining) if role is Role.KNOWN else LinearVar(var.type, role is Role.FRAGILE)
            for var, role in zip(program.inputs, roles)
        ]
        cotangents = transpose_function(
            lambda *inputs: evaluate(program, *inputs), operands, unpack(forms, remaining), "vjp"
        )
        input_forms, results = pack(cotangents)
        return results

    types = [*known_types, *packed_types(forms, program.output_types)]
    return remove_dead_code(stage_closed(transposed, types)), input_forms
