"""Grouping a pattern's columns or rows, so that one product finds a whole group.

Each method is greedy, takes the fullest first, and holds a set of colours as bits.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pullback.core.types import INDEX, Value
from pullback.interpreters.analysis.reach import MOST_ENTRIES

if TYPE_CHECKING:
    from pullback.interpreters.analysis.reach import Table


def _fullest_first(pattern: Table) -> Iterator[tuple[int, list[int]]]:
    ends, indices = pattern.indptr.tolist(), pattern.indices
    for row in np.argsort(-np.diff(pattern.indptr), stable=True).tolist():
        yield row, indices[ends[row] : ends[row + 1]].tolist()


def _colour_rows(pattern: Table) -> Value:
    """Rows of one colour have no column in common."""
    colours, taken = [0] * pattern.shape[0], [0] * pattern.shape[1]
    for row, columns in _fullest_first(pattern):
        forbidden = 0
        for column in columns:
            forbidden |= taken[column]
        lowest = ~forbidden & (forbidden + 1)
        for column in columns:
            taken[column] |= lowest
        colours[row] = lowest.bit_length() - 1
    return np.array(colours, INDEX)


def _colour_symmetric(pattern: Table) -> Value:
    """No vertex has two neighbours of one colour lower than its own.

    This is the restricted star colouring of Gebremedhin, Manne and Pothen (2005).
    """
    bits, beside = [0] * pattern.shape[0], [0] * pattern.shape[0]
    for vertex, neighbours in _fullest_first(pattern):
        forbidden = 0
        for other in neighbours:
            # With no colour yet, the bits are 0, and everything beside it is forbidden.
            forbidden |= bits[other] | (beside[other] & (bits[other] - 1))
        lowest = bits[vertex] = ~forbidden & (forbidden + 1)
        for other in neighbours:
            beside[other] |= lowest
    return np.array([bit.bit_length() - 1 for bit in bits], INDEX)


class Colouring(NamedTuple):
    """Products with a vector for each colour, laid end to end, hold the entries at `positions`."""

    forward: bool
    colours: Value
    positions: Value

    @property
    def products(self) -> int:
        return int(self.colours.max(initial=-1)) + 1


def _require_room(colours: int, pattern: Table) -> None:
    if colours * max(pattern.shape) > 4 * MOST_ENTRIES:
        raise MemoryError(
            f"some rows and some columns are both so full that it takes {colours:,} products or "
            "more. Treat the full rows as a function of their own"
        )


def colour(pattern: Table, symmetric: bool, may_reverse: bool) -> Colouring:
    height, width = pattern.shape
    rows, columns = np.repeat(np.arange(height), np.diff(pattern.indptr)), pattern.indices
    if symmetric:
        colours = _colour_symmetric(pattern)
        _require_room(colours.max(initial=0), pattern)
        own = colours[columns] <= colours[rows]
        read = np.where(own, colours[columns] * height + rows, colours[rows] * height + columns)
        return Colouring(True, colours, read)

    def forward() -> Colouring:
        colours = _colour_rows(pattern.T.tocsr())
        return Colouring(True, colours, colours[columns] * height + rows)

    def reverse() -> Colouring:
        colours = _colour_rows(pattern)
        return Colouring(False, colours, colours[rows] * width + columns)

    # The fullest row bounds the colours of the columns from below, and the other way round.
    ways = [
        (np.bincount(rows).max(initial=0), forward),
        (np.bincount(columns).max(initial=0), reverse),
    ]
    (least, first), *others = sorted(ways[: 1 + may_reverse], key=lambda way: way[0])
    _require_room(least, pattern)
    best = first()
    found = [best, *(way() for bound, way in others if bound < best.products)]
    return min(found, key=lambda colouring: colouring.products)
