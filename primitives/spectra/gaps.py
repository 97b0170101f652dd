"""The gaps between eigenvalues or singular values, by which the vectors' derivatives divide."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from pullback.core.array import Array
from pullback.primitives.elementwise.arithmetic import div, mul
from pullback.primitives.elementwise.casts import stop_gradient
from pullback.primitives.elementwise.kinks import absolute
from pullback.primitives.elementwise.logic import keep, less
from pullback.primitives.reductions.extremes import reduce_max
from pullback.primitives.structural.sums import unreduced

# Values closer than this many roundings of the largest may be equal.
INDISTINCT = 16

# gaps(values): differences or sums of the values, or the values themselves, laid out as divisors
Gaps: TypeAlias = Callable[[Array], Array]
# divide(x, gaps): `x / gaps(values)`, or some part of that
Divide: TypeAlias = Callable[[Array, Gaps], Array]
# turns(divide, tangent, values, *vectors): the vectors' tangents, from the matrix's
Turns: TypeAlias = Callable[..., list[Array]]


def distinct(gaps: Array, values: Array) -> Array:
    """Which gaps are more than rounding."""
    largest = reduce_max(absolute(stop_gradient(values)), axes=(values.ndim - 1,))
    noise = mul(INDISTINCT * float(np.finfo(values.dtype).eps), largest)
    axes = tuple(range(largest.ndim, gaps.ndim))
    return less(unreduced(noise, gaps.shape, axes), absolute(stop_gradient(gaps)))


def dividing_by(values: Array) -> Divide:
    """A gap that is only rounding counts as 0, as it would give a finite wrong slope."""

    def divide(x: Array, gaps: Gaps) -> Array:
        divisor = gaps(values)
        return div(x, keep(distinct(divisor, values), divisor)) if x.size else x

    return divide
