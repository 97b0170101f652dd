"""Diagonals and triangles of matrices, and their indices. Diagonal `k` lies above the main one."""

import operator
from collections.abc import Callable
from typing import SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import as_ints, as_shape, distinct_axes, refuse
from pullback._frontend.boundary import public
from pullback._frontend.known_values import from_numpy
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.errors import ShapeError
from pullback.core.trace import Tracer, under
from pullback.core.types import ArrayType, Axes, Shape
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.numpy._creation import diagonal_offset
from pullback.numpy._reductions import sum
from pullback.numpy._selecting import cycled, nonzero, numbers_below, require_copy
from pullback.numpy._shapes import moveaxis, ravel
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.logic import keep, less, less_equal
from pullback.primitives.structural.layout import iota, reshaped
from pullback.primitives.structural.slicing import along, embedded, sliced
from pullback.primitives.structural.sums import stretched

__all__ = [
    "diag", "diag_indices", "diag_indices_from", "diagflat", "diagonal", "fill_diagonal",
    "mask_indices", "trace", "tri", "tril", "tril_indices", "tril_indices_from", "triu",
    "triu_indices", "triu_indices_from",
]  # fmt: skip


def _diagonal_positions(rows: int, columns: int, k: int) -> range:
    """Where a diagonal lies in a flattened matrix."""
    first = k if k >= 0 else -k * columns
    length = min(rows + min(k, 0), columns - max(k, 0))
    return range(first, first + length * (columns + 1), columns + 1) if length > 0 else range(0)


@operation
def _diagonal(x: Array, /, *, name: str, k: int, axes: Axes) -> Array:
    if x.ndim < 2:
        raise ShapeError(f"{name}: needs an array with two axes or more, but got {x.type}.")
    x = moveaxis(x, distinct_axes(axes, x.ndim, name), (-2, -1))
    *lanes, rows, columns = x.shape
    flat = reshaped(x, (*lanes, rows * columns))
    return sliced(flat, along(flat.shape, len(lanes), _diagonal_positions(rows, columns, k)))


@public
def diagonal(
    a: ArrayLike, offset: SupportsIndex = 0, axis1: SupportsIndex = 0, axis2: SupportsIndex = 1
) -> Array:
    """The diagonals of the matrices that two axes span, along a new last axis."""
    return _diagonal(a, name="diagonal", k=operator.index(offset), axes=as_ints((axis1, axis2)))


@public
def trace(
    a: ArrayLike,
    offset: SupportsIndex = 0,
    axis1: SupportsIndex = 0,
    axis2: SupportsIndex = 1,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array:
    """The sum of each diagonal that `diagonal` gives."""
    refuse("trace", out=out)
    entries = _diagonal(a, name="trace", k=operator.index(offset), axes=as_ints((axis1, axis2)))
    return sum(entries, -1, dtype)


@operation
def _diag(x: Array, /, *, k: int) -> Array:
    if x.ndim == 2:
        return diagonal(x, k)
    if x.ndim != 1:
        raise ShapeError(f"diag: needs a vector or a matrix, but got {x.type}. See diagonal.")
    n = x.size + abs(k)
    return reshaped(embedded(x, (n * n,), (_diagonal_positions(n, n, k),)), (n, n))


@public
def diag(v: ArrayLike, k: SupportsIndex = 0) -> Array:
    """A matrix with a vector on diagonal `k`, or that diagonal of a matrix.

    >>> pnp.diag(pnp.array([7]), 1).tolist()
    [[0, 7], [0, 0]]
    """
    return _diag(v, k=operator.index(k))


@public
def diagflat(v: ArrayLike, k: SupportsIndex = 0) -> Array:
    """A matrix with all the entries of `v` on diagonal `k`."""
    return diag(ravel(v), k)


def _triangle_mask(shape: Shape, k: int, lower: bool) -> Array:
    height, width = shape
    # Narrow integers compare quickest, and a diagonal outside the matrix acts as its corner does.
    dtype = np.min_scalar_type(-(height + width + 2))
    k = min(max(k, -height), width)
    ends = add(iota(shape=(height, 1), axis=0, dtype=dtype), k if lower else k - 1)
    ends, columns = (stretched(x, shape) for x in (ends, iota(shape=(width,), axis=0, dtype=dtype)))
    return less_equal(columns, ends) if lower else less(ends, columns)


@public
def tri(
    N: SupportsIndex,
    M: SupportsIndex | None = None,
    k: SupportsIndex = 0,
    dtype: DTypeLike | None = None,
) -> Array:
    """An `N` by `M` matrix with ones on and below diagonal `k`."""
    rows, columns = as_shape((N, N if M is None else M), "tri")
    resolved = dtypes.resolve(float if dtype is None else dtype, "tri")
    if isinstance(k, Tracer):
        last = numbers_below(rows)[:, None] + diagonal_offset(k, (rows, columns), "tri")
        return cast(numbers_below(columns) <= last, resolved)
    return cast(_triangle_mask((rows, columns), operator.index(k), lower=True), resolved)


@operation
def _triangle(x: Array, /, *, name: str, k: int) -> Array:
    if not x.ndim:
        raise ShapeError(f"{name}: needs a matrix, but got {x.type}.")
    x = stretched(x, x.shape * 2) if x.ndim == 1 else x
    return keep(stretched(_triangle_mask(x.shape[-2:], k, name == "tril"), x.shape), x)


@public
def tril(m: ArrayLike, k: SupportsIndex = 0) -> Array:
    """The matrices in the last two axes, with zeros above diagonal `k`."""
    return _triangle(m, name="tril", k=operator.index(k))


@public
def triu(m: ArrayLike, k: SupportsIndex = 0) -> Array:
    """The matrices in the last two axes, with zeros below diagonal `k`."""
    return _triangle(m, name="triu", k=operator.index(k))


@public
def diag_indices(n: SupportsIndex, ndim: SupportsIndex = 2) -> tuple[Array, ...]:
    """The index of the main diagonal of an array with `ndim` axes of length `n`."""
    length, count = as_shape((n, ndim), "diag_indices")
    return (from_numpy(np.arange(length)),) * count


def _require_cube(x: Array, name: str) -> None:
    if x.ndim < 2 or len(set(x.shape)) > 1:
        raise ShapeError(f"{name}: needs two or more axes of one length, but got {x.type}.")


@public
def diag_indices_from(arr: ArrayLike) -> tuple[Array, ...]:
    """The index of the main diagonal of `arr`."""
    x = as_array(arr, "diag_indices_from")
    _require_cube(x, "diag_indices_from")
    return diag_indices(len(x), x.ndim)


def _triangle_indices(
    name: str, n: SupportsIndex, k: SupportsIndex, m: SupportsIndex | None
) -> tuple[Array, ...]:
    rows, columns = as_shape((n, n if m is None else m), name)
    return tuple(map(from_numpy, getattr(np, name)(rows, operator.index(k), columns)))


@public
def tril_indices(
    n: SupportsIndex, k: SupportsIndex = 0, m: SupportsIndex | None = None
) -> tuple[Array, ...]:
    """The rows and columns on and below diagonal `k` of an `n` by `m` matrix."""
    return _triangle_indices("tril_indices", n, k, m)


@public
def triu_indices(
    n: SupportsIndex, k: SupportsIndex = 0, m: SupportsIndex | None = None
) -> tuple[Array, ...]:
    """The rows and columns on and above diagonal `k` of an `n` by `m` matrix."""
    return _triangle_indices("triu_indices", n, k, m)


def _matrix_shape(arr: ArrayLike, name: str) -> Shape:
    x = as_array(arr, name)
    if x.ndim != 2:
        raise ShapeError(f"{name}: needs a matrix, but got {x.type}.")
    return x.shape


@public
def tril_indices_from(arr: ArrayLike, k: SupportsIndex = 0) -> tuple[Array, ...]:
    """`tril_indices` for the shape of a matrix."""
    rows, columns = _matrix_shape(arr, "tril_indices_from")
    return tril_indices(rows, k, columns)


@public
def triu_indices_from(arr: ArrayLike, k: SupportsIndex = 0) -> tuple[Array, ...]:
    """`triu_indices` for the shape of a matrix."""
    rows, columns = _matrix_shape(arr, "triu_indices_from")
    return triu_indices(rows, k, columns)


@public
def mask_indices(
    n: SupportsIndex,
    mask_func: Callable[[Array, int], ArrayLike],
    k: int = 0,
    *,
    size: SupportsIndex | None = None,
) -> tuple[Array, ...]:
    """The rows and columns that a function such as `triu` keeps of an `n` by `n` matrix."""
    ones = Filled(ArrayType(as_shape((n, n), "mask_indices"), dtypes.default("i")), 1)
    return nonzero(
        under(EVALUATOR, mask_func, ones, k) if size is None else mask_func(ones, k), size=size
    )


@public
def fill_diagonal(
    a: ArrayLike, val: ArrayLike, wrap: bool = False, *, inplace: bool = True
) -> Array:
    """A copy with `val`, repeated as needed, on the main diagonal. It needs `inplace=False`.

    With `wrap`, the diagonal of a tall matrix starts again below the square part.

    >>> pnp.fill_diagonal(pnp.zeros((2, 2), int), 5, inplace=False).tolist()
    [[5, 0], [0, 5]]
    """
    require_copy("fill_diagonal", inplace)
    x = as_array(a, "fill_diagonal")
    if x.ndim != 2:
        _require_cube(x, "fill_diagonal")
    step = int(np.sum(x.shape[-1] ** np.arange(x.ndim)))
    positions = range(0, x.size, step)[: None if wrap else min(x.shape)]
    values = cycled(val, len(positions), "fill_diagonal")
    return ravel(x).at[: len(positions) * step : step].set(values).reshape(x.shape)
