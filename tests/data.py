"""Dtypes, and makers of seeded operands, for the tables of primitives and of functions."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.support import draw

REAL = ("float64", "float32")
COMPLEX = ("complex128", "complex64")
INEXACT = (*REAL, "complex128")
NUMBERS = (*INEXACT, "int32")
ALL = (*NUMBERS, "bool")
ORDERED = (*REAL, "int32", "bool")
BITS = ("int32", "bool")


@dataclass(frozen=True)
class Data:
    """An operand that is drawn anew for each dtype and each lane."""

    make: Callable

    def __call__(self, rng, dtype):
        return np.asarray(self.make(rng, dtype))

    def map(self, function):
        """The operand passed through a NumPy function, and back into the dtype."""
        return Data(lambda rng, dtype: np.asarray(function(self(rng, dtype))).astype(dtype))


def data(*shape):
    def make(rng, dtype):
        if dtype in BITS:
            return np.asarray(rng.integers(0, 2 if dtype == "bool" else 4, shape)).astype(dtype)
        return draw(rng, shape, dtype)

    return Data(make)


def positive(*shape):
    """Data in the right half plane, away from zero and from branch cuts."""
    return data(*shape).map(lambda x: x - x.real + abs(x.real) + 1)


def index(low, high, *shape):
    return Data(lambda rng, dtype: rng.integers(low, high, shape))


def flags(*shape):
    return Data(lambda rng, dtype: rng.random(shape) < 0.5)


X, P, CUBE = data(2, 3), positive(2, 3), data(3, 2, 4)
