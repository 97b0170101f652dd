"""Solving a sparse system on the host. All its derivatives reuse the one factorisation."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.concrete import HostArray, zeros
from pullback.core.flags import Flags
from pullback.core.lazy import jax, scipy_linalg, scipy_sparse
from pullback.core.primitive import Primitive, Tangent
from pullback.core.program import Atom
from pullback.core.quiet import quiet
from pullback.core.types import ArrayType, Value
from pullback.primitives.control.callbacks import Host, call_host
from pullback.primitives.elementwise.arithmetic import mul, neg
from pullback.primitives.elementwise.base import total
from pullback.primitives.indexing.gather import for_entries, gather, scatter_add
from pullback.primitives.rules import Primals, Tangents, instantiate, known
from pullback.primitives.structural.layout import move_axis, reshaped
from pullback.primitives.structural.sums import batch_all

# If the terms of `a @ x` are this much larger than their sum, rounding has left no digits in `x`.
_GREATEST_CANCELLATION = 0.01 / np.finfo(float).eps

_Matrix: TypeAlias = "scipy_sparse.csc_array[np.float64]"
_Solve = Callable[[Value, bool], Value | None]


class SparseSystem:
    """Where the entries of a square matrix stand, and the factors of the values that it last had.

    The entries are distinct, and sorted by column and then by row.
    """

    name = "spsolve"

    def __init__(self, rows: Value, columns: Value, size: int, ordering: str | None) -> None:
        self.rows, self.columns, self.size, self.ordering = rows, columns, size, ordering
        self._last: tuple[Value, list[_Solve]] | None = None

    def __repr__(self) -> str:
        return f"{self.size}x{self.size}"

    def blank(self) -> SparseSystem:
        """The same, without factors."""
        other = copy.copy(self)
        other._last = None
        return other

    def _factors(self, matrix: _Matrix) -> _Solve | None:
        try:
            factors = importlib.import_module("scipy.sparse.linalg").splu(matrix, self.ordering)
        except RuntimeError:
            return None
        return lambda b, transpose: factors.solve(b, "T" if transpose else "N")

    def _factorise(self, values: Value) -> _Solve:
        if not np.isfinite(values).all():
            return lambda b, transpose: np.full_like(b, np.nan)
        starts = np.searchsorted(self.columns, np.arange(self.size + 1))
        indices = self.rows.astype(np.intc), starts.astype(np.intc)
        matrix = scipy_sparse.csc_array((values, *indices), (self.size, self.size))
        divide = self._factors(matrix)
        sizes = abs(matrix)

        def solve(b: Value, transpose: bool) -> Value | None:
            if divide is None or (x := divide(b, transpose)) is None:
                return None
            # A matrix that is singular but for rounding gets past the factorisation.
            a = sizes.T if transpose else sizes
            rows = (a @ np.ones(self.size))[:, None]
            terms, sums = ((y / rows).max(0) for y in (a @ abs(x), abs(b)))
            return None if (terms > _GREATEST_CANCELLATION * sums).any() else x

        return solve

    @quiet
    def solve(self, values: Value, b: Value, transpose: bool, raises: bool) -> Value:
        if not b.size:
            return b.copy()
        wide = np.result_type(values.dtype, float)
        sides = b.reshape(-1, *b.shape[-2:]).astype(wide)
        last = self._last
        if last is None or not np.array_equal(last[0], values):
            matrices = values.reshape(len(sides), -1).astype(wide, order="C")
            self._last = last = np.array(values), list(map(self._factorise, matrices))
        found = [solve(side, transpose) for solve, side in zip(last[1], sides)]
        if raises and any(x is None for x in found):
            raise np.linalg.LinAlgError(
                f"{self.name}: the matrix is singular, at least to rounding. Check that every "
                "unknown has an equation, and that boundary conditions hold the solution in place."
            )
        solutions = [np.full_like(sides[0], np.nan) if x is None else x for x in found]
        return np.reshape(solutions, b.shape).astype(b.dtype, copy=False)


class BandedSystem(SparseSystem):
    """Every entry of some diagonals `below` and `above` the main one, for LAPACK to factorise."""

    name = "solve_banded"

    def __init__(self, below: int, above: int, size: int) -> None:
        rows = np.arange(size)[:, None] + np.arange(-above, below + 1)
        columns, self.bands = np.nonzero((rows >= 0) & (rows < size))
        super().__init__(rows[columns, self.bands], columns, size, None)
        self.widths = below, above

    def _factors(self, matrix: _Matrix) -> _Solve | None:
        below, above = self.widths
        # Pivoting fills `below` more diagonals.
        table = np.zeros((2 * below + above + 1, self.size), matrix.dtype, "F")
        table[below + self.bands, self.columns] = matrix.data
        prefix = "z" if matrix.dtype.kind == "c" else "d"
        gbtrf, gbtrs = (getattr(scipy_linalg.lapack, prefix + name) for name in ("gbtrf", "gbtrs"))
        factors, pivots, singular = gbtrf(table, below, above)
        if singular:
            return None
        return lambda b, transpose: gbtrs(factors, below, above, b, pivots, int(transpose))[0]


# Compiled code outlives its function, so it must not own factors, which can be large.
_in_use: Cache[SparseSystem, SparseSystem] = Cache(8)


def _from_xla(
    system: SparseSystem, transpose: bool, types: Sequence[ArrayType], values: Value, b: Value
) -> list[Value]:
    keeper = _in_use.get(system) or _in_use.store(system, system.blank())
    return [keeper.solve(values, b, transpose, raises=False)]


def _xla(values: jax.Array, b: jax.Array, system: SparseSystem, transpose: bool) -> jax.Array:
    host = Host(system.name, partial(_from_xla, system, transpose))
    return call_host(values, b, host=host, types=[ArrayType(b.shape, b.dtype)])[0]


def _product(values: Array, x: Array, rows: Value, columns: Value) -> Array:
    axis = values.ndim - 1
    values, x = move_axis(values, axis, 0), move_axis(x, axis, 0)
    picked = gather(x, HostArray(columns))
    terms = mul(for_entries(values, picked), picked)
    return move_axis(scatter_add(zeros(x.type), terms, HostArray(rows), in_range=True), 0, axis)


def _jvp(
    primals: Primals, tangents: Tangents, system: SparseSystem, transpose: bool
) -> tuple[Array, Tangent]:
    solve = partial(sparse_solve, primals[0], system=system, transpose=transpose)
    x, (change, b_tangent) = solve(primals[1]), tangents
    places = (system.columns, system.rows) if transpose else (system.rows, system.columns)
    drift = None if change is None else neg(_product(change, x, *places))
    return x, solve(instantiate(total([b_tangent, drift]), x))


def _transpose(
    ct: Array, values: Atom, b: Atom, system: SparseSystem, transpose: bool
) -> list[Tangent]:
    return [
        None,
        sparse_solve(known(system.name, values), ct, system=system, transpose=not transpose),
    ]


def _batch(size: int, operands: Primals, batched: Flags, **params: object) -> Array:
    if batched[0]:
        return sparse_solve(*batch_all(size, operands, batched), **params)
    # One matrix serves all the lanes, as more columns.
    b = move_axis(operands[1], 0, operands[1].ndim - 1)
    x = sparse_solve(operands[0], reshaped(b, (*b.shape[:-2], b.shape[-2] * size)), **params)
    return move_axis(reshaped(x, b.shape), b.ndim - 1, 0)


# From a matrix's values `[*lanes, entries]` and `b[*lanes, size, columns]`.
sparse_solve: Primitive = Primitive(
    "sparse_solve",
    abstract=lambda values, b, **params: b,
    numpy=lambda values, b, system, transpose: system.solve(values, b, transpose, raises=True),
    xla=_xla,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    may_raise=True,
)
