"""The inverse of a small matrix, as a loop that XLA can fuse into the loop around it.

A call of LAPACK would keep that whole loop from being fused, and cost more than the arithmetic.
"""

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.types import INDEX, ArrayType, Value
from pullback.primitives.composed import composed
from pullback.primitives.control.while_loop import run_while
from pullback.primitives.elementwise.arithmetic import div, mul, sub
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.kinks import absolute
from pullback.primitives.elementwise.logic import equal, keep, less, less_equal, select
from pullback.primitives.indexing.dynamic import dynamic_slice, read_row, write_row
from pullback.primitives.linalg.matrices import columns_of, identity
from pullback.primitives.reductions.extremes import argmax
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import iota, reshaped
from pullback.primitives.structural.sums import stretched

LARGEST_SMALL = 12


def _gauss_jordan(a: Array) -> Array:
    size = a.shape[0]

    def eliminate(k: Array, table: Array) -> list[Array]:
        def column_of(table: Array) -> Array:
            return dynamic_slice(table, k, axes=(1,), shape=(size, 1))

        rows, here = iota(shape=(size, 1), axis=0, dtype=INDEX), stretched(k, (size, 1))
        sizes = keep(less_equal(here, rows), absolute(column_of(table)), -1)
        best = argmax(reshaped(sizes, (size,)), axis=0)
        pivot = read_row(table, best)
        pivot = stretched(div(pivot, stretched(read_row(pivot, k), pivot.shape)), table.shape)
        table = write_row(table, read_row(table, k), best)
        reduced = sub(table, mul(stretched(column_of(table), table.shape), pivot))
        return [add(k, 1), select(stretched(equal(rows, here), table.shape), pivot, reduced)]

    start = [Filled(ArrayType((), INDEX), 0), concatenate(a, identity(a.type), axis=1)]
    _, table = run_while(lambda k, _: less(k, size), eliminate, start)
    return columns_of(table, range(size, 2 * size))


def _numpy(a: Value) -> Value:
    try:
        return np.linalg.inv(a)
    except np.linalg.LinAlgError:
        return np.full_like(a, np.nan)


small_inverse = composed("small_inverse", _gauss_jordan, abstract=lambda a: a, numpy=_numpy)
