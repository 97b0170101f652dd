"""Operands for a row of the table that are larger, or more awkward, than the row asks for."""

import math

import numpy as np
import pytest

from tests.api.table import ROWS
from tests.data import Data
from tests.support import ROUNDS, generator, is_sampled

SEEDS = range(1, ROUNDS + 1) if ROUNDS else [0]
# NumPy leaves their result undefined unless an operand is in order, which one with NaN is not.
NEED_SORTED = {"numpy.interp"}


def cases(check, share=1.0, where=lambda row: True):
    """Parametrise a test by row and seed. Outside a soak, it gets a seeded `share` of the rows."""
    chosen = [
        pytest.param(row, seed, id=f"{row.name}-{seed}")
        for seed in SEEDS
        for row in ROWS
        if any(isinstance(leaf, Data) for leaf in row.leaves)
        and where(row)
        and is_sampled(check, row.name, 0 if row.is_slow else share)
    ]
    return pytest.mark.parametrize(("row", "seed"), chosen)


class Draws:
    """Stands for a row's generator. It changes the `lengths` of axes, and may `spoil` floats."""

    def __init__(self, rng, lengths=None, spoil=None):
        self.rng, self.lengths, self.spoil = rng, lengths or {}, spoil
        self.shapes = []

    def _shape(self, shape):
        shape = tuple(np.atleast_1d(shape).astype(int).tolist())
        self.shapes.append(shape)
        return tuple(self.lengths.get(length, length) for length in shape)

    def normal(self, size):
        values = self.rng.normal(size=self._shape(size))
        return self.spoil(self.rng, values) if self.spoil else values

    def integers(self, low, high, shape, *dtype):
        return self.rng.integers(low, high, self._shape(shape), *dtype)

    def random(self, shape):
        return self.rng.random(self._shape(shape))


def drawn(row, dtype, seed, **changes):
    draws = Draws(generator("agreement", row.name, seed), **changes)
    with np.errstate(all="ignore"):
        return [leaf(draws, dtype) for leaf in row.leaves if isinstance(leaf, Data)]


def with_ties(rng, values):
    return np.round(values) + 0.0


def with_some(*specials):
    def spoil(rng, values):
        return np.where(rng.random(values.shape) < 0.2, rng.choice(specials, values.shape), values)

    return spoil


def lengths_around(row, size):
    """Two changes of lengths: the largest operand is just below `size`, and just reaches it.

    Every axis of one length changes, so that the operands still fit together.
    """
    draws = Draws(generator())
    for leaf in row.leaves:
        if isinstance(leaf, Data):
            leaf(draws, row.dtypes[0])
    shape = max(draws.shapes, key=math.prod, default=())
    if not shape:
        return []
    longest = max(shape)
    others = math.prod(length for length in shape if length != longest)
    length = math.ceil((size / others) ** (1 / shape.count(longest)) - 1e-9)
    return [{longest: length - 1}, {longest: length}]
