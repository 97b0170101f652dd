"""Finding the stretches of a sequence that repeat one pattern many times in a row."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pullback.core.types import Value


class Run(NamedTuple):
    start: int
    period: int
    steps: int

    @property
    def stop(self) -> int:
        return self.start + self.period * self.steps


def _periods(symbols: Value, fewest: int) -> Iterator[int]:
    """Likely periods. A window at least one period long next occurs exactly one period later."""
    ranks, width = symbols, 1
    while width // 2 * fewest < len(symbols):
        order = np.argsort(ranks, stable=True)
        distances = np.diff(order)[np.diff(ranks[order]) == 0]
        counts = np.bincount(distances[(width // 2 < distances) & (distances <= width)])
        yield from np.flatnonzero(counts > (fewest - 3) * np.arange(len(counts))).tolist()
        pairs = ranks[:-width] * len(symbols) + ranks[width:]
        ranks, width = np.unique(pairs, return_inverse=True)[1], 2 * width


def stretches(flags: Value) -> Value:
    """A row `(start, stop)` for each stretch of true flags."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def repeats(sequence: Sequence[int], fewest: int) -> Iterator[Run]:
    """The longest runs of at least `fewest` steps. They may overlap."""
    symbols = np.array(sequence, np.int64)
    for period in _periods(symbols, fewest):
        starts, stops = stretches(symbols[period:] == symbols[:-period]).T
        steps = (stops - starts) // period + 1
        for found in np.flatnonzero(steps >= fewest):
            yield Run(int(starts[found]), period, int(steps[found]))
