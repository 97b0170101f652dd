"""Passing cotangents into and out of a program, whose inputs and outputs are plain arrays.

A zero takes no array, and a masked cotangent takes two. Its `Form` says which.
"""

from collections.abc import Iterable, Iterator
from enum import Enum
from typing import TypeAlias

from pullback.core.array import Array
from pullback.core.concrete import Filled, zeros
from pullback.core.types import BOOL, ArrayType
from pullback.interpreters.autodiff.cotangents import Algebra, Cotangent, Masked


class Form(Enum):
    ZERO, PLAIN, MASKED, CLEAN = range(4)


Forms: TypeAlias = tuple[Form, ...]


def form_of(cotangent: Cotangent) -> Form:
    if isinstance(cotangent, Masked):
        return Form.CLEAN if cotangent.clean else Form.MASKED
    return Form.ZERO if cotangent is None else Form.PLAIN


def common_form(forms: Iterable[Form], needs_mask: int) -> Form:
    """The form for a join of branches or steps. A zero becomes a mask that discards everything."""
    distinct = set(forms)
    if distinct == {Form.ZERO}:
        return Form.ZERO
    if not needs_mask or distinct == {Form.PLAIN}:
        return Form.PLAIN
    return Form.MASKED if Form.MASKED in distinct else Form.CLEAN


def in_form(algebra: Algebra, cotangent: Cotangent, form: Form, type: ArrayType) -> Cotangent:
    if form is Form.ZERO:
        return None
    value = zeros(type) if cotangent is None else cotangent
    if form is Form.PLAIN:
        return algebra.apply_mask(value)
    if not isinstance(value, Masked):
        value = Masked(value, Filled(type.with_dtype(BOOL), cotangent is not None), clean=True)
    clean = form is Form.CLEAN
    return Masked(algebra.apply_mask(value) if clean else value.value, value.mask, clean)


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
