"""Sparse matrices whose values are an `Array`, and whose pattern is fixed."""

from __future__ import annotations

from functools import partial
from typing import ClassVar, NoReturn

import numpy as np
import scipy.sparse
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import one_axis, refuse
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.concrete import HostArray, zeros
from pullback.core.errors import ShapeError
from pullback.core.trace import Tracer
from pullback.core.types import DType, Value
from pullback.primitives.indexing.gather import scatter_add
from pullback.scipy.sparse._pattern import Pattern, constant
from pullback.sparse._matmul import as_entries, matmul
from pullback.tree_util import register_pytree_node

_CLASSES: dict[tuple[str, bool], type[Sparse]] = {}


def _summed_at(values: Array, places: Value, size: int) -> Array:
    blank = zeros(values.type.with_shape((size,)))
    return scatter_add(blank, values, HostArray(places), in_range=True)


def _entries(source: object, shape: tuple[int, int] | None, format: str) -> tuple[Array, Pattern]:
    """What a constructor's first argument holds."""
    if isinstance(source, Sparse):
        return source.data, source.pattern
    if (entries := as_entries(source)) is not None:
        if entries.ndim != 2:
            raise ShapeError(f"sparse: needs a matrix, but the shape is {entries.shape}.")
        return pnp.array(entries.data), Pattern(entries.row, entries.col, entries.shape)
    if isinstance(source, tuple) and all(isinstance(x, int | np.integer) for x in source):
        return _entries(scipy.sparse.coo_array(source), shape, format)
    if isinstance(source, tuple):
        data = as_array(source[0], "sparse: the data")._kept()._with_weak_type(False)
        numbers = np.arange(data.size).reshape(data.shape)
        build = getattr(scipy.sparse, f"{'coo' if len(source) == 2 else format}_array")
        indices = [tuple(source[1])] if len(source) == 2 else source[1:]
        places = build((numbers, *map(constant, indices)), shape).tocoo()
        return data, Pattern(places.row, places.col, places.shape)
    dense = pnp.atleast_2d(as_array(source, "sparse"))
    if dense.ndim != 2:
        raise ShapeError(f"sparse: needs a matrix, but got {dense.type}.")
    # A traced zero may have a derivative, so it is stored.
    rows, columns = np.nonzero(np.ones(dense.shape) if isinstance(dense, Tracer) else dense)
    return dense[rows, columns], Pattern(rows, columns, dense.shape)


def issparse(x: object) -> bool:
    """Whether it is a sparse matrix: one of these, or one of SciPy's."""
    return isinstance(x, Sparse) or scipy.sparse.issparse(x)


def as_sparse(x: object) -> Sparse:
    """A matrix of ours, in the same style. Formats that we lack become CSR."""
    if isinstance(x, Sparse):
        return x
    is_matrix = isinstance(x, scipy.sparse.spmatrix)
    return _CLASSES.get((getattr(x, "format", ""), is_matrix), _CLASSES["csr", is_matrix])(x)


def assembled(data: Array, pattern: Pattern, format: str, is_matrix: bool) -> Sparse:
    if (format, is_matrix) not in _CLASSES:
        raise NotImplementedError(
            f'sparse: the format must be "coo", "csr" or "csc", not {format!r}.'
        )
    result = _holding(_CLASSES[format, is_matrix], pattern, [data])
    result.tidy()
    return result


def _holding(cls: type[Sparse], pattern: Pattern, leaves: list[Array]) -> Sparse:
    result = object.__new__(cls)
    (result.data,), result.pattern = leaves, pattern
    return result


class Sparse:
    """What the formats share. In CSR and CSC, the entries are always sorted and distinct."""

    format: ClassVar[str]
    # For SciPy's older `*_matrix` classes, `*` is the matrix product and sums keep their axes.
    is_matrix: ClassVar[bool]
    ndim = 2
    # So that `ndarray @ matrix` is left to the matrix.
    __array_ufunc__ = None

    def __init_subclass__(cls) -> None:
        cls.format, cls.is_matrix = cls.__name__[:3], cls.__name__.endswith("matrix")
        _CLASSES.setdefault((cls.format, cls.is_matrix), cls)
        register_pytree_node(cls, lambda a: ([a.data], a.pattern), partial(_holding, cls))

    @composite
    def __init__(
        self,
        arg1: object,
        shape: tuple[int, int] | None = None,
        dtype: DTypeLike | None = None,
        copy: bool = False,
    ) -> None:
        data, self.pattern = _entries(arg1, shape, self.format)
        if shape is not None and tuple(shape) != self.shape:
            raise ShapeError(f"sparse: the matrix has shape {self.shape}, not {shape}.")
        self.data: Array = data if dtype is None else data.astype(dtype)
        self.tidy()

    def tidy(self) -> None:
        if self.format != "coo":
            self.sum_duplicates()

    def sum_duplicates(self) -> None:
        if merged := self.pattern.merged(by_column=self.format == "csc"):
            self.pattern, places = merged
            self.data = _summed_at(self.data, places, len(self.pattern.rows))

    sort_indices = tidy

    def _with(self, data: Array) -> Sparse:
        return _holding(type(self), self.pattern, [data])

    def _compressed(self, data: Array, pattern: Pattern) -> Sparse:
        return assembled(data, pattern, self.format.replace("coo", "csr"), self.is_matrix)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of shape {self.shape}, with the entries {self.data!r}>"

    @property
    def shape(self) -> tuple[int, int]:
        return self.pattern.shape

    @property
    def dtype(self) -> DType:
        return self.data.dtype

    @property
    def nnz(self) -> int:
        return len(self.pattern.rows)

    @property
    def T(self) -> Sparse:
        format = {"csr": "csc", "csc": "csr"}.get(self.format, "coo")
        return _holding(_CLASSES[format, self.is_matrix], self.pattern.T, [self.data])

    def transpose(self, axes: None = None, copy: bool = False) -> Sparse:
        refuse("transpose", axes=axes)
        return self.T

    def asformat(self, format: str | None, copy: bool = False) -> Sparse:
        return assembled(self.data, self.pattern, format or self.format, self.is_matrix)

    def tocoo(self, copy: bool = False) -> Sparse:
        return self.asformat("coo")

    def tocsr(self, copy: bool = False) -> Sparse:
        return self.asformat("csr")

    def tocsc(self, copy: bool = False) -> Sparse:
        return self.asformat("csc")

    def toarray(self) -> Array:
        height, width = self.shape
        places = self.pattern.rows * width + self.pattern.columns
        return _summed_at(self.data, places, height * width).reshape(self.shape)

    def todense(self) -> Array:
        if self.is_matrix:
            raise NotImplementedError("todense: np.matrix cannot be traced. Use .toarray() and @.")
        return self.toarray()

    def to_scipy(self) -> object:
        """SciPy's matrix of the same class, which needs the values."""
        places = self.pattern.rows, self.pattern.columns
        return getattr(scipy.sparse, type(self).__name__)((np.array(self.data), places), self.shape)

    def copy(self) -> Sparse:
        return self._with(self.data)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> Sparse:
        return self._with(self.data.astype(dtype))

    def conj(self, copy: bool = True) -> Sparse:
        return self._with(self.data.conj())

    conjugate = conj

    def diagonal(self, k: int = 0) -> Array:
        rows, columns = self.pattern.rows, self.pattern.columns
        chosen = np.flatnonzero(columns - rows == k)
        size = max(min(self.shape[0] + min(k, 0), self.shape[1] - max(k, 0)), 0)
        return _summed_at(self.data[chosen], np.minimum(rows, columns)[chosen], size)

    @composite
    def sum(self, axis: int | None = None) -> Array:
        if axis is None:
            return self.data.sum()
        axis = one_axis(axis, 2, "sum")
        places = self.pattern.rows if axis else self.pattern.columns
        sums = _summed_at(self.data[:, None].sum(1), places, self.shape[1 - axis])
        return pnp.expand_dims(sums, axis) if self.is_matrix else sums

    def __neg__(self) -> Sparse:
        return self._with(-self.data)

    def _require_shape(self, shape: tuple[int, ...], what: str) -> None:
        if shape != self.shape:
            raise ShapeError(f"sparse: cannot {what} matrices of shapes {self.shape} and {shape}.")

    @composite
    def __add__(self, other: object) -> Sparse | Array:
        if not issparse(other):
            if isinstance(other, int | float) and other == 0:
                return self.copy()
            if not (dense := as_array(other, "sparse +")).shape:
                raise NotImplementedError("sparse: adding a number would fill the matrix.")
            return self.toarray() + dense
        a, b = self, as_sparse(other)
        self._require_shape(b.shape, "add")
        rows = np.concatenate([a.pattern.rows, b.pattern.rows])
        columns = np.concatenate([a.pattern.columns, b.pattern.columns])
        return self._compressed(pnp.concatenate([a.data, b.data]), Pattern(rows, columns, a.shape))

    def __radd__(self, other: object) -> Sparse | Array:
        return as_sparse(other) + self if issparse(other) else self + other

    def __sub__(self, other: object) -> Sparse | Array:
        return -(-self + other)

    def __rsub__(self, other: object) -> Sparse | Array:
        return (-self).__radd__(other)

    @composite
    def multiply(self, other: object) -> Sparse:
        """The product entry by entry, with a sparse matrix or with what broadcasts to this one."""
        rows, columns = self.pattern.rows, self.pattern.columns
        if issparse(other):
            self._require_shape((b := as_sparse(other).tocsr()).shape, "multiply")
            a = self._compressed(self.data, self.pattern)
            own, others = (x.pattern.rows * self.shape[1] + x.pattern.columns for x in (a, b))
            _, left, right = np.intersect1d(own, others, assume_unique=True, return_indices=True)
            pattern = Pattern(a.pattern.rows[left], a.pattern.columns[left], self.shape)
            return self._compressed(a.data[left] * b.data[right], pattern)
        if (factor := as_array(other, "sparse *")).shape:
            factor = pnp.atleast_2d(factor)
            self._require_shape(np.broadcast_shapes(factor.shape, self.shape), "multiply")
            factor = factor[rows % factor.shape[0], columns % factor.shape[1]]
        return self._with(self.data * factor)

    def _is_product(self, other: object) -> bool:
        return self.is_matrix and (issparse(other) or as_array(other, "sparse *").ndim > 0)

    def __mul__(self, other: object) -> Sparse | Array:
        return self @ other if self._is_product(other) else self.multiply(other)

    def __rmul__(self, other: object) -> Sparse | Array:
        if issparse(other):
            return as_sparse(other) * self
        return self.__rmatmul__(other) if self._is_product(other) else self.multiply(other)

    @composite
    def __truediv__(self, other: ArrayLike) -> Sparse:
        if (divisor := as_array(other, "sparse /")).shape:
            return self.multiply(1 / divisor)
        return self._with(self.data / divisor)

    @composite
    def __matmul__(self, other: object) -> Sparse | Array:
        if not issparse(other):
            return matmul(self.pattern.numbered, as_array(other, "sparse @"), data=self.data)
        a, b = self, as_sparse(other).tocsr()
        if a.shape[1] != b.shape[0]:
            raise ShapeError(f"sparse: a matrix of shape {a.shape} cannot multiply {b.shape}.")
        left, right = a.pattern.meetings(b.pattern)
        pattern = Pattern(a.pattern.rows[left], b.pattern.columns[right], (a.shape[0], b.shape[1]))
        return self._compressed(a.data[left] * b.data[right], pattern)

    def __rmatmul__(self, other: object) -> Sparse | Array:
        if issparse(other):
            return as_sparse(other) @ self
        x = as_array(other, "sparse @")
        product = matmul(self.pattern.T.numbered, x.mT if x.ndim > 1 else x, data=self.data)
        return product.mT if x.ndim > 1 else product

    def dot(self, other: object) -> Sparse | Array:
        is_number = not issparse(other) and not as_array(other, "dot").ndim
        return self.multiply(other) if is_number else self @ other

    @composite
    def __getitem__(self, key: object) -> Sparse | Array:
        a = self._compressed(self.data, self.pattern)
        numbers = getattr(scipy.sparse, type(a).__name__)(a.pattern.numbered)[constant(key)]
        if (entries := as_entries(numbers)) is None:
            return pnp.pad(a.data, (1, 0))[np.asarray(numbers)]
        if entries.ndim != 2:
            raise NotImplementedError("sparse: one row or column needs both axes, as in a[[0], :].")
        return a._compressed(
            a.data[entries.data - 1], Pattern(entries.row, entries.col, entries.shape)
        )

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise TypeError(
            "sparse: the pattern is fixed. Add a matrix of the new entries, or multiply by a "
            "diagonal one to clear rows."
        )


class _Coordinates:
    pattern: Pattern

    @property
    def row(self) -> Value:
        return self.pattern.rows.copy()

    @property
    def col(self) -> Value:
        return self.pattern.columns.copy()

    @property
    def coords(self) -> tuple[Value, Value]:
        return self.row, self.col


class _Compressed:
    pattern: Pattern
    format: ClassVar[str]

    @property
    def indices(self) -> Value:
        return (self.pattern.rows if self.format == "csc" else self.pattern.columns).copy()

    @property
    def indptr(self) -> Value:
        return self.pattern.starts(by_column=self.format == "csc")


class coo_array(Sparse, _Coordinates):
    """A sparse matrix from `(data, (rows, columns))` or from another. Repeated entries add up."""


class csr_array(Sparse, _Compressed):
    """A sparse matrix by rows, from what `coo_array` takes or from `(data, indices, indptr)`."""


class csc_array(Sparse, _Compressed):
    """A sparse matrix by columns, from what `coo_array` takes or from `(data, indices, indptr)`."""


class coo_matrix(Sparse, _Coordinates):
    """`coo_array`, but `*` is the matrix product."""


class csr_matrix(Sparse, _Compressed):
    """`csr_array`, but `*` is the matrix product."""


class csc_matrix(Sparse, _Compressed):
    """`csc_array`, but `*` is the matrix product."""
