"""Comparing a value with a copy of itself, as users do in `x == x.max()` or `x - x.max()`.

XLA may compute `x` once for each side, and round it differently (see `pinning.py`). So before a
comparison is compiled, both sides are followed back through the operations that round nothing. A
computed array that both lead to is pinned, and the sides are made again from that.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

from pullback.core.array import Array
from pullback.core.primitive import Origin, Origins, Primitive
from pullback.core.types import is_inexact
from pullback.primitives import arithmetic, cumulative, kinks, logic, reductions, scatter, softmax
from pullback.primitives.casts import convert
from pullback.primitives.dot import dot
from pullback.primitives.helpers import Linear
from pullback.primitives.joining import concatenate
from pullback.primitives.norms import norm
from pullback.primitives.pinning import pin
from pullback.primitives.slicing import embed, overwrite
from pullback.primitives.sorting import sort
from pullback.primitives.sums import reduce_sum

# A side is followed back through this many operations at most, so that the cost stays linear.
_LONGEST_SEARCH = 24

_EXTREMES = {
    *(reductions.reduce_max, reductions.reduce_min, cumulative.cummax, cumulative.cummin),
    *(scatter.scatter_max, scatter.scatter_min),
}
# However often they are computed, these give the same bits from the same operands.
_EXACT = {
    *_EXTREMES,
    *(arithmetic.neg, kinks.absolute, kinks.maximum, kinks.minimum, kinks.fmax, kinks.fmin),
    *(logic.select, convert, sort, concatenate, embed, overwrite, pin),
}
# Besides the elementwise primitives, these may end in arithmetic that XLA copies.
_ROUNDING = {
    *(arithmetic.add_n, reduce_sum, dot, norm),
    *(softmax.softmax, softmax.log_softmax, softmax.logsumexp),
}


def _is_exact(primitive: Primitive) -> bool:
    return primitive in _EXACT or (isinstance(primitive, Linear) and primitive.moves)


class _Side(NamedTuple):
    """How an array is made. Arrays are named by their `id`."""

    # The exact operations that lead to it.
    steps: dict[int, Origin]
    # The rounded arrays that those start from, and the ones that it reads without a pin.
    sources: set[int]
    unpinned: set[int]


def _followed_back(origin: Origins, array: Array) -> _Side:
    side = _Side({}, set(), set())
    pending, budget = [(array, False)], _LONGEST_SEARCH
    for x, is_pinned in pending:
        made = origin(x)
        if not made or not is_inexact(x.dtype):
            continue
        if _is_exact(made.primitive):
            if budget:
                side.steps[id(x)], budget = made, budget - 1
                pending += [(y, is_pinned or made.primitive is pin) for y in made.operands]
        elif made.primitive.elementwise or made.primitive in _ROUNDING:
            side.sources.add(id(x))
            if not is_pinned:
                side.unpinned.add(id(x))
    return side


def _with_shared_sources_pinned(
    comparison: Primitive, origin: Origins, x: Array, y: Array
) -> Array | None:
    if x is y or not (origin(x) and origin(y)):
        return None
    left, right = _followed_back(origin, x), _followed_back(origin, y)
    shared = left.sources & right.sources & (left.unpinned | right.unpinned)
    steps = left.steps | right.steps
    # Other differences, such as a stencil's, are not expected to be exactly zero.
    is_gap = any(step.primitive in _EXTREMES for step in steps.values())
    if not shared or (comparison is arithmetic.sub and not is_gap):
        return None
    remade: dict[int, Array] = {}

    def again(z: Array) -> Array:
        if id(z) not in remade:
            if id(z) in steps:
                primitive, operands, params = steps[id(z)]
                remade[id(z)] = primitive.bind(list(map(again, operands)), params)[0]
            else:
                remade[id(z)] = pin(z) if id(z) in shared else z
        return remade[id(z)]

    return comparison(again(x), again(y))


def install() -> None:
    """Give the comparisons their rewrite rule, which needs primitives that are built on them."""
    for comparison in (logic.equal, logic.not_equal, logic.less, logic.less_equal, arithmetic.sub):
        comparison.rewrite = partial(_with_shared_sources_pinned, comparison)
