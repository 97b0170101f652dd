"""Which of a function's inputs each entry of an array may depend on."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple, TypeAlias

import numpy as np

from pullback.core.lazy import scipy_sparse
from pullback.core.types import INDEX, Shape, Value

if TYPE_CHECKING:
    from scipy.sparse import csr_array

    Table: TypeAlias = csr_array[np.bool_, tuple[int, int]]

MOST_ENTRIES = 10**8


def require_room(entries: float) -> None:
    if entries > MOST_ENTRIES:
        raise MemoryError(f"may need {entries:.2g} entries, and the limit is {MOST_ENTRIES:.0e}")


class Constant(NamedTuple):
    """A value that does not depend on the inputs, such as an index or a fixed matrix.

    If it is not `exact`, only where it is zero is known. A pattern that was found from its value
    holds only for that value, so `read` tells the `watchers` of whatever it was computed from.
    """

    value: Value
    exact: bool = True
    watchers: frozenset[Callable[[], None]] = frozenset()

    def read(self) -> Value:
        for notify in self.watchers:
            notify()
        return np.asarray(self.value)


class Reach:
    """The sparsity pattern of an array: for each entry, the inputs that it may depend on.

    Each entry has the number of a row of a boolean `table`, whose columns are the inputs. Row 0 is
    empty. Moving entries about moves only their numbers. An array that depends on no input has no
    table, and may be a known `constant`.
    """

    __slots__ = ("constant", "rows", "table")

    def __init__(self, rows: Value, table: Table | None, constant: Constant | None = None) -> None:
        self.rows = np.asarray(rows)
        self.table = table
        self.constant = constant

    @classmethod
    def nothing(cls, shape: Shape, constant: Constant | None = None) -> Reach:
        return cls(np.broadcast_to(np.zeros((), INDEX), shape), None, constant)

    @classmethod
    def inputs(cls, shapes: Sequence[Shape]) -> list[Reach]:
        """Arrays whose entries are the inputs, in order."""
        ends = np.cumsum([0, *map(math.prod, shapes)])
        table = scipy_sparse.eye_array(ends[-1] + 1, ends[-1], k=-1, dtype=bool, format="csr")
        return [
            cls(np.arange(a, b).reshape(s) + 1, table) for a, b, s in zip(ends, ends[1:], shapes)
        ]

    @property
    def shape(self) -> Shape:
        return self.rows.shape

    def value(self) -> Value | None:
        return self.constant.read() if self.constant and self.constant.exact else None

    def nonzero(self) -> Value | None:
        return np.asarray(self.constant.read() != 0) if self.constant else None

    def matrix(self, inputs: int) -> Table:
        """A row for each entry."""
        if self.table is None:
            return scipy_sparse.csr_array((self.rows.size, inputs), dtype=bool)
        require_room(np.diff(self.table.indptr)[self.rows].sum())
        return self.table[self.rows.ravel()]

    def moved(self, move: Callable[[Value], Value]) -> Reach:
        return Reach(move(self.rows), self.table)

    def stretched(self, shape: Shape) -> Reach:
        return Reach(np.broadcast_to(self.rows, shape), self.table)

    def kept(self, mask: Value | None) -> Reach:
        return self if mask is None else Reach(self.rows * mask, self.table)

    def collected(self, shape: Shape, targets: Value, sources: Value) -> Reach:
        """An array in which each of the flat `targets` depends on the matching flat source."""
        if self.table is None:
            return Reach.nothing(shape)
        size, rows = math.prod(shape), self.rows.ravel()[sources]
        live = rows > 0
        pairs = np.ones(live.sum(), bool), (targets[live] + 1, rows[live])
        choice = scipy_sparse.csr_array(pairs, shape=(size + 1, self.table.shape[0]))
        bounds = choice @ np.diff(self.table.indptr).astype(INDEX)
        require_room(np.minimum(bounds, self.table.shape[1]).sum())
        return _numbered(choice @ self.table, shape)

    def merged(self, axes: Iterable[int]) -> Reach:
        """Joined over some axes, which stay with length 1."""
        axes = set(axes)
        shape = tuple(1 if axis in axes else n for axis, n in enumerate(self.shape))
        if shape == self.shape:
            return self
        require_room(self.rows.size)
        targets = np.broadcast_to(np.arange(math.prod(shape)).reshape(shape), self.shape)
        return self.collected(shape, targets.ravel(), np.arange(self.rows.size))

    def __or__(self, other: Reach) -> Reach:
        """Entry by entry, with broadcasting."""
        a, b = np.broadcast_arrays(self.rows, other.rows)
        if self.table is None or other.table is None:
            return (other if self.table is None else self).stretched(a.shape)
        if self.table is other.table and (a == b).all():
            return self.stretched(a.shape)
        lengths = np.diff(self.table.indptr)[a] + np.diff(other.table.indptr)[b]
        require_room(np.minimum(lengths, self.table.shape[1]).sum())
        return _numbered(self.table[np.append(0, a)] + other.table[np.append(0, b)], a.shape)

    def count(self) -> int:
        return 0 if self.table is None else int(np.diff(self.table.indptr)[self.rows].sum())


def _numbered(table: Table, shape: Shape) -> Reach:
    numbers = np.arange(1, math.prod(shape) + 1) * (np.diff(table.indptr)[1:] > 0)
    return Reach(numbers.reshape(shape), table)


def moved_together(move: Callable[..., Value], parts: Sequence[Reach]) -> Reach:
    """What a function that only places the entries of several arrays makes of them."""
    tables = {id(part.table): part.table for part in parts if part.table is not None}
    if len(tables) < 2:
        return Reach(move(*(part.rows for part in parts)), next(iter(tables.values()), None))
    starts = dict(zip(tables, np.cumsum([0, *(table.shape[0] for table in tables.values())])))
    moved = move(*((x.rows + starts.get(id(x.table), 0)) * (x.rows > 0) for x in parts))
    # Only the rows in use are kept, or a loop of updates would pile up tables.
    table = scipy_sparse.vstack(list(tables.values()), format="csr")
    if table.shape[0] <= 2 * moved.size + 2:
        return Reach(moved, table)
    used, numbers = np.unique(np.append(0, moved), return_inverse=True)
    return Reach(numbers[1:].reshape(moved.shape), table[used])
