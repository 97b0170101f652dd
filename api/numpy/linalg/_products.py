"""Products, with the array API's conventions for stacks of matrices."""

import operator
from collections.abc import Sequence
from itertools import pairwise
from typing import SupportsIndex

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import one_axis
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.lazy import opt_einsum
from pullback.numpy import _diagonals, _products
from pullback.numpy._products import matmul, tensordot, vecdot
from pullback.numpy._shapes import matrix_transpose
from pullback.numpy.linalg._operands import matrices
from pullback.numpy.linalg._solving import inv

__all__ = [
    "cross", "diagonal", "matmul", "matrix_power", "matrix_transpose", "multi_dot", "outer",
    "tensordot", "trace", "vecdot",
]  # fmt: skip


@composite
def cross(x1: ArrayLike, x2: ArrayLike, /, *, axis: int = -1) -> Array:
    """The cross product of vectors of length 3."""
    x, y = as_array(x1, "cross"), as_array(x2, "cross")
    if any(v.shape[one_axis(axis, v.ndim, "cross")] != 3 for v in (x, y)):
        raise ShapeError(f"cross: needs vectors of length 3, but got {x.type} and {y.type}.")
    return _products.cross(x, y, axis=axis)


@composite
def outer(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """The outer product of two vectors."""
    x, y = as_array(x1, "outer"), as_array(x2, "outer")
    if (x.ndim, y.ndim) != (1, 1):
        raise ShapeError(f"outer: needs two vectors, but got {x.type} and {y.type}.")
    return _products.outer(x, y)


@composite
def diagonal(x: ArrayLike, /, *, offset: int = 0) -> Array:
    """A diagonal of the matrices on the last two axes."""
    return _diagonals.diagonal(x, offset, -2, -1)


@composite
def trace(x: ArrayLike, /, *, offset: int = 0, dtype: DTypeLike | None = None) -> Array:
    """The sum of a diagonal of the matrices on the last two axes."""
    return _diagonals.trace(x, offset, -2, -1, dtype)


@composite
def matrix_power(a: ArrayLike, n: SupportsIndex) -> Array:
    """A square matrix to a whole power, by repeated squaring."""
    x, n = as_array(a, "matrix_power"), operator.index(n)
    shape = matrices(x, "matrix_power").shape
    if n == 0:
        return pnp.broadcast_to(pnp.eye(shape[-1], dtype=x.dtype), shape)
    result = base = inv(x) if n < 0 else x
    for digit in f"{abs(n):b}"[1:]:
        result = result @ result @ base if digit == "1" else result @ result
    return result


@composite
def multi_dot(arrays: Sequence[ArrayLike], *, precision: str | None = None) -> Array:
    """The product of a chain of matrices, in the cheapest order. The ends may be vectors."""
    chain = [as_array(x, "multi_dot") for x in arrays]
    if len(chain) < 2:
        raise ValueError("multi_dot: needs at least two arrays.")
    labels = [opt_einsum.get_symbol(n) for n in range(len(chain) + 1)]
    terms = [a + b for a, b in pairwise(labels)]
    terms[0], terms[-1] = terms[0][2 - chain[0].ndim :], terms[-1][: chain[-1].ndim]
    return pnp.einsum(
        f"{','.join(terms)}->{terms[0][:-1]}{terms[-1][1:]}", *chain, precision=precision
    )
