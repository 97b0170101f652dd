"""What the rules of matrix primitives share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.primitive import AbstractRule, BatchRule, NumpyRule, Primitive, as_list
from pullback.core.types import INDEX, ArrayType, Shape, Value
from pullback.primitives.elementwise.casts import cast, conj
from pullback.primitives.elementwise.logic import equal, keep, less, less_equal
from pullback.primitives.linalg.dot import dot
from pullback.primitives.rules import Primals
from pullback.primitives.structural.layout import iota, move_axis, reshaped
from pullback.primitives.structural.slicing import along, sliced
from pullback.primitives.structural.sums import batch_all, stretched, unreduced


def transposed(x: Array) -> Array:
    return move_axis(x, x.ndim - 1, x.ndim - 2)


def conjugated(x: Array) -> Array:
    return conj(x) if x.dtype.kind == "c" else x


def adjoint(x: Array) -> Array:
    return transposed(conjugated(x))


def product(*matrices: Array) -> Array:
    lanes = "".join(map(chr, range(ord("A"), ord("A") + matrices[0].ndim - 2)))
    subscripts = f"{lanes}ij,{lanes}jk->{lanes}ik"
    return reduce(partial(dot, subscripts=subscripts, precision="highest"), matrices)


def _coordinates(shape: Shape) -> list[Array]:
    return [iota(shape=shape[-2:], axis=axis, dtype=INDEX) for axis in (0, 1)]


def on_diagonal(shape: Shape) -> Array:
    return stretched(equal(*_coordinates(shape)), shape)


def identity(type: ArrayType) -> Array:
    return cast(on_diagonal(type.shape), type.dtype)


def triangle(x: Array, lower: bool, strict: bool = False) -> Array:
    rows, columns = _coordinates(x.shape)[:: 1 if lower else -1]
    return keep(stretched((less if strict else less_equal)(columns, rows), x.shape), x)


def diagonal(x: Array) -> Array:
    """Of square matrices."""
    size = x.shape[-1]
    flat = reshaped(x, (*x.shape[:-2], size * size))
    return sliced(flat, along(flat.shape, flat.ndim - 1, range(0, size * size, size + 1)))


def by_column(values: Array, like: Array) -> Array:
    """A value for each column of `like`, in its type."""
    return unreduced(cast(values, like.dtype), like.shape, (like.ndim - 2,))


def by_row(values: Array, like: Array) -> Array:
    return unreduced(cast(values, like.dtype), like.shape, (like.ndim - 1,))


def columns_of(x: Array, span: range) -> Array:
    return sliced(x, along(x.shape, x.ndim - 1, span))


def rows_of(x: Array, span: range) -> Array:
    return sliced(x, along(x.shape, x.ndim - 2, span))


def over_lanes(primitive: Callable[[], Primitive]) -> BatchRule:
    def batch(
        size: int, operands: Primals, batched: Flags, **params: object
    ) -> tuple[list[Array], Flags]:
        results = primitive().bind(batch_all(size, operands, batched), params)
        return results, (True,) * len(results)

    return batch


def each_matrix(
    function: Callable[..., Sequence[Value]], types: Sequence[ArrayType], *operands: Value
) -> list[Value]:
    """Results of these types, from a LAPACK routine that takes one problem at a time."""
    lanes = operands[0].shape[:-2]
    if not lanes and all(x.size for x in operands):
        return list(function(*operands))
    results = [np.zeros(*type) for type in types]
    for lane in np.ndindex(lanes) if all(x.size for x in operands) else ():
        for result, value in zip(results, function(*(x[lane] for x in operands))):
            result[lane] = value
    return results


def nan_on_failure(abstract: AbstractRule, function: NumpyRule) -> NumpyRule:
    """A function of `np.linalg`, which raises for the whole stack if one matrix fails."""

    def compute(a: Value, **params: object) -> Value | list[Value]:
        types = abstract(ArrayType(a.shape, a.dtype), **params)
        try:
            # LAPACK may loop, or print, on numbers that are not finite.
            if np.isfinite(a).all():
                return function(a, **params)
        except np.linalg.LinAlgError:
            pass
        if a.ndim > 2:
            results = each_matrix(lambda one: as_list(compute(one, **params)), as_list(types), a)
        else:
            results = [np.full(type.shape, np.nan, type.dtype) for type in as_list(types)]
        return results if isinstance(types, list) else results[0]

    return compute
