"""Making a public array function from a function of `Array`s: conversion and weak types."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import Protocol

import numpy as np

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback.core.array import Array
from pullback.core.types import ArrayType
from pullback.interpreters.eager.dispatch import dispatcher
from pullback.interpreters.eager.kernel import Kernel, make_kernel
from pullback.interpreters.stage import stage_closed
from pullback.primitives.algebra import ALGEBRA


class Operation(Protocol):
    def __call__(self, *operands: ArrayLike, **static: object) -> Array: ...


class _Definition:
    """A function of `Array`s, with its other arguments as keywords."""

    def __init__(self, function: Callable[..., Array]) -> None:
        self.function = function
        self.name = function.__name__.lstrip("_")

    def by_primitives(self, operands: Sequence[object], static: Mapping[str, object]) -> Array:
        name = str(static.get("name", self.name))
        arrays = [as_array(x, name) for x in operands]
        result = self.function(*arrays, **static)._kept()
        for x in arrays:
            if not x.weak_type:
                return result._with_weak_type(False)
        return result._with_weak_type(static.get("dtype") is None)

    def kernel(self, operands: Sequence[object], static: Mapping[str, object]) -> Kernel:
        examples = [x if isinstance(x, Array) else as_array(x, self.name) for x in operands]
        if any(map(_is_python_integer, examples)) and any(map(_is_narrow_integer, examples)):
            # Whether a Python integer fits depends on its value, which a kernel does not look at.
            return lambda *operands: None
        weak_type = False

        def staged(*tracers: Array) -> list[Array]:
            nonlocal weak_type
            weakened = [x._with_weak_type(like.weak_type) for x, like in zip(tracers, examples)]
            result = self.by_primitives(weakened, static)
            weak_type = result.weak_type
            return [result]

        types = [
            ArrayType(x.shape, x.dtype) if isinstance(x, np.ndarray | np.generic) else example.type
            for x, example in zip(operands, examples)
        ]
        return make_kernel(ALGEBRA, stage_closed(staged, types), operands, weak_type)


def _is_python_integer(x: Array) -> bool:
    return x.weak_type and x.dtype.kind in "iu"


def _is_narrow_integer(x: Array) -> bool:
    return x.dtype.kind in "iu" and x.dtype != dtypes.default("i")


def operation(function: Callable[..., Array]) -> Operation:
    """Make a function of `Array`s take any array-like, follow weak types, and run by kernels.

    Arrays are passed by position. Anything else is passed by keyword, always in the same order, as
    a hashable value for which equal means interchangeable: no floats, and no 1 beside a 1.0.
    A function that serves several public ones takes the `name` for its errors as a keyword.
    """
    return wraps(function)(dispatcher(_Definition(function)))


class Unary(Protocol):
    def __call__(self, x: ArrayLike, /) -> Array: ...


class Binary(Protocol):
    def __call__(self, x: ArrayLike, y: ArrayLike, /) -> Array: ...


def unary(function: Callable[[Array], Array]) -> Unary:
    """`operation` for one array and nothing else. Most calls are this or `binary`, so it pays."""
    return wraps(function)(dispatcher(_Definition(function), "x"))


def binary(function: Callable[[Array, Array], Array]) -> Binary:
    """`operation` for two arrays and nothing else."""
    return wraps(function)(dispatcher(_Definition(function), "x", "y"))
