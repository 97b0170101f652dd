"""What interpolation on a grid needs: a spline's equations, and weighted sums of neighbours."""

import itertools
import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias

import pullback.numpy as pnp
from pullback.core.array import Array

# Along one axis, each neighbour's index and weight.
Taps: TypeAlias = Sequence[tuple[Array, Array]]

# Each round squares the couplings, which start at about a half, so these leave none.
_ROUNDS = 7


def as_column(x: Array, like: Array) -> Array:
    """An array with axes of length 1 added, so that it lines up with the first axes of another."""
    return x.reshape(x.shape + (1,) * (like.ndim - x.ndim))


def solve_dominant(below: Array, diagonal: Array, above: Array, b: Array, cyclic: bool) -> Array:
    """Solve a spline's tridiagonal system along the first axis, by parallel cyclic reduction.

    `below[0]` and `above[-1]` couple the two ends, and are zero unless it is `cyclic`.
    """
    for doublings in range(_ROUNDS if cyclic else min(_ROUNDS, math.ceil(math.log2(len(b))))):
        below, above, b = below / diagonal, above / diagonal, b / as_column(diagonal, b)
        before, after = (
            [pnp.roll(x, sign << doublings, 0) for x in (below, above, b)] for sign in (1, -1)
        )
        diagonal = 1 - below * before[1] - above * after[0]
        b = b - as_column(below, b) * before[2] - as_column(above, b) * after[2]
        below, above = -below * before[0], -above * after[1]
    return b / as_column(diagonal, b)


def weighted_sum(values: Array, axes: Sequence[Taps]) -> Array:
    """The sum over every combination of neighbours along the first axes of the values."""

    def term(corner: Taps) -> Array:
        picked = values[tuple(index for index, _ in corner)]
        return picked * as_column(reduce(operator.mul, (weight for _, weight in corner)), picked)

    return reduce(operator.add, map(term, itertools.product(*axes)))
