"""Staging the functions that branches and loops take, so that their types agree."""

from collections.abc import Sequence

import numpy as np

from pullback._frontend import dtypes
from pullback._frontend.boundary import Function, check_callable, name_of
from pullback._frontend.trees import flatten_arrays
from pullback._transforms.staging import Traced, trace
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.errors import ShapeError
from pullback.core.program import Program
from pullback.core.types import INDEX, ArrayType, DType
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import remove_dead_code
from pullback.interpreters.passes.rewire import share_captured
from pullback.interpreters.passes.structure import interned
from pullback.interpreters.stage import stage_closed
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.kinks import minimum


def stage_call(function: Function, arguments: Sequence[object], name: str) -> Traced:
    """Stage a function for arguments that are trees of arrays."""
    check_callable(function, name)
    arrays, structure = flatten_arrays(tuple(arguments), f"{name}: argument ")
    traced = trace(function, structure, arrays, f"{name} of {name_of(function)}")
    return traced._replace(program=remove_dead_code(traced.program))


def stand_ins(traced: Traced) -> list[Array]:
    """Arrays of the types that a function returned."""
    return [Filled(type, 0, weak) for type, weak in zip(traced.program.output_types, traced.weak)]


def with_dtypes(traced: Traced, dtypes: Sequence[DType]) -> Traced:
    """The function, with its first results cast."""
    program = traced.program
    if all(x.dtype == dtype for x, dtype in zip(program.outputs, dtypes)):
        return traced

    def run(*inputs: Array) -> list[Array]:
        results = evaluate(program, *inputs)
        return [*map(cast, results, dtypes), *results[len(dtypes) :]]

    return traced._replace(program=stage_closed(run, program.input_types))


def common_type(arrays: Sequence[Array]) -> ArrayType | None:
    """The one type of values that meet, if only weak ones have to change to get it."""
    type = arrays[0].type.with_dtype(dtypes.result_dtype(arrays))
    fits = all(x.shape == type.shape and (x.weak_type or x.dtype == type.dtype) for x in arrays)
    return type if fits else None


def closed(*functions: Traced) -> tuple[list[Program], list[Array]]:
    """The functions' programs, and the values that all of them take first."""
    programs, values = share_captured((traced.program, traced.captured) for traced in functions)
    return list(map(interned, programs)), values


def scalar(value: object, what: str) -> Array:
    arrays, structure = flatten_arrays(value, what)
    if structure != tree.LEAF or arrays[0].shape:
        found = arrays[0].type if structure == tree.LEAF else tree.describe(structure)
        raise ShapeError(
            f"{what} must be a scalar, but is {found}. Reduce it with .any() or .all(), or choose "
            "entry by entry with pnp.where."
        )
    return arrays[0]


def as_index(x: Array) -> Array:
    """An integer as an `INDEX`. One that is too large for that stays too large for any array."""
    return cast(minimum(x, 2**62) if x.dtype == np.uint64 else x, INDEX)


def integer(value: object, what: str) -> Array:
    x = scalar(value, what)
    if x.dtype.kind not in "iu":
        raise TypeError(f"{what} must be an integer, but is {x.type}. Use .astype(int).")
    return x
