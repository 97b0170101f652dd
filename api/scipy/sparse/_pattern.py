"""Where the stored entries of a sparse matrix stand. This is NumPy's work, and never traced."""

from __future__ import annotations

import hashlib
from functools import cached_property

import numpy as np
import scipy.sparse

from pullback._frontend.known_values import deciding_value
from pullback.core.array import Array
from pullback.core.types import INDEX, Value


def constant(index: object) -> object:
    """An index, or a tuple of them, without any `Array`."""
    if isinstance(index, tuple):
        return tuple(map(constant, index))
    if isinstance(index, Array):
        advice = "A sparse matrix's pattern is fixed: compute indices with NumPy, from constants."
        return deciding_value(index, "sparse", advice)[()]
    return index


class Pattern:
    """It compares by content, so that `jit` knows a matrix with the same pattern again."""

    def __init__(self, rows: Value, columns: Value, shape: tuple[int, ...]) -> None:
        self.rows, self.columns = rows.astype(INDEX), columns.astype(INDEX)
        self.shape = int(shape[0]), int(shape[1])

    @cached_property
    def digest(self) -> bytes:
        digest = hashlib.sha256(np.array(self.shape).data)
        for indices in (self.rows, self.columns):
            digest.update(indices.data)
        return digest.digest()

    def __hash__(self) -> int:
        return hash(self.digest)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Pattern) and self.digest == other.digest

    def __repr__(self) -> str:
        return f"Pattern({len(self.rows)} entries in {self.shape})"

    @property
    def T(self) -> Pattern:
        return Pattern(self.columns, self.rows, self.shape[::-1])

    @cached_property
    def numbered(self) -> scipy.sparse.coo_array[np.int64, tuple[int, int]]:
        """The entries' numbers, from 1. What SciPy makes of these shows where each one goes."""
        numbers = np.arange(1, len(self.rows) + 1)
        return scipy.sparse.coo_array((numbers, (self.rows, self.columns)), self.shape)

    def merged(self, by_column: bool) -> tuple[Pattern, Value] | None:
        """The sorted pattern without repeats, and each entry's place in it; None if it is this."""
        major, minor = (self.columns, self.rows) if by_column else (self.rows, self.columns)
        width = self.shape[not by_column]
        keys = major * width + minor
        if (keys[:-1] < keys[1:]).all():
            return None
        # A stable sort is quick on the long runs that assembled matrices have.
        order = keys.argsort(kind="stable")
        is_first = np.diff(keys[order], prepend=-1) > 0
        places = np.empty_like(order)
        places[order] = is_first.cumsum() - 1
        kept = order[is_first]
        return Pattern(self.rows[kept], self.columns[kept], self.shape), places

    def starts(self, by_column: bool) -> Value:
        """Where each row or column of a sorted pattern begins."""
        major = self.columns if by_column else self.rows
        return np.searchsorted(major, np.arange(self.shape[by_column] + 1))

    def meetings(self, other: Pattern) -> tuple[Value, Value]:
        """The pairs of entries that a product multiplies. The other pattern is sorted by row."""
        starts = other.starts(by_column=False)
        counts = np.diff(starts)[self.columns]
        left = np.repeat(np.arange(len(counts)), counts)
        return left, np.arange(len(left)) + (starts[self.columns] - counts.cumsum() + counts)[left]
