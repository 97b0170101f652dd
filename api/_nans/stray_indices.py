"""Finding a traced index that was out of range, where that leaves no NaN to show it."""

from typing import NamedTuple

import numpy as np

from pullback.core.index_marks import UncheckedIndex
from pullback.core.program import Program
from pullback.core.source import Source
from pullback.interpreters.analysis.watch import Application, plain
from pullback.primitives.elementwise.logic import less

REMEDY = 'Correct the index. If this is meant, say so with x.at[index] and mode="drop" or "fill".'


class StrayIndex(NamedTuple):
    """An index out of range, and its `place` in its array of indices."""

    position: int
    place: tuple[int, ...]
    headline: str
    source: Source
    iterations: tuple[int, ...]


def stray_index(application: Application) -> StrayIndex | None:
    """Indexing begins by comparing each index with 0, and marks the source of that comparison."""
    primitive, operands, _, _, source, iterations = application
    if primitive is not less or not source or not isinstance(source.application, UncheckedIndex):
        return None
    length, lowest, outcome = source.application
    positions = plain(operands[0]).value
    places = np.argwhere((positions < lowest) | (positions >= length))
    if not len(places):
        return None
    place = tuple(map(int, places[0]))
    position = int(positions[place])
    headline = f"index {position} is out of range for an axis of length {length}, so {outcome}"
    return StrayIndex(position, place, headline, source, iterations)


def has_unchecked_index(program: Program) -> bool:
    """Whether the program, or one inside it, is worth watching for a stray index."""
    return any(
        (equation.source and isinstance(equation.source.application, UncheckedIndex))
        or any(map(has_unchecked_index, equation.subprograms()))
        for equation in program.equations
    )
