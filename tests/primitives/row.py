"""A row of the table of primitives: how to apply one, to what, and the same function in JAX."""

from collections.abc import Callable
from typing import NamedTuple

import pullback as pb
from tests.data import INEXACT


class Row(NamedTuple):
    primitive: object
    peer: Callable | None
    operands: list
    dtypes: tuple = INEXACT
    params: dict | None = None
    # How to apply a primitive whose parameters are programs.
    function: Callable | None = None

    def __call__(self, *operands):
        if self.function:
            return self.function(*operands)
        return self.primitive(*map(pb.numpy.asarray, operands), **(self.params or {}))
