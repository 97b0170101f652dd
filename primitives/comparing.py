"""Comparing a value with a copy of itself, as users do in `x == x.max()` or `x >= sort(x)[-k]`.

XLA may compute `x` once for each side, and round it differently (see `pinning.py`). So before a
comparison is compiled, both sides are followed back through the operations that round nothing. A
computed array that both lead to is pinned, and the sides are made again from that.
"""

from __future__ import annotations

from functools import partial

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

# However often they are computed, these give the same bits from the same operands.
_EXACT = {
    *(arithmetic.neg, kinks.absolute, kinks.maximum, kinks.minimum, kinks.fmax, kinks.fmin),
    *(reductions.reduce_max, reductions.reduce_min, cumulative.cummax, cumulative.cummin),
    *(scatter.scatter_max, scatter.scatter_min, logic.select, convert, sort),
    *(concatenate, embed, overwrite),
}
# Besides the elementwise primitives, these may end in arithmetic that XLA copies.
_ROUNDING = {
    *(arithmetic.add_n, reduce_sum, dot, norm),
    *(softmax.softmax, softmax.log_softmax, softmax.logsumexp),
}


def _is_exact(primitive: Primitive) -> bool:
    return primitive in _EXACT or (isinstance(primitive, Linear) and primitive.moves)


def _followed_back(origin: Origins, side: Array) -> tuple[dict[int, Origin], set[int]]:
    """The exact operations that make `side`, and the rounded arrays they start from, by `id`."""
    steps: dict[int, Origin] = {}
    sources = set()
    pending = [side]
    for x in pending:
        made = origin(x)
        if not made or not is_inexact(x.dtype) or made.primitive is pin or id(x) in steps:
            continue
        if not _is_exact(made.primitive):
            if made.primitive.elementwise or made.primitive in _ROUNDING:
                sources.add(id(x))
        elif len(steps) < _LONGEST_SEARCH:
            steps[id(x)] = made
            pending += made.operands
    return steps, sources


def _with_shared_sources_pinned(
    comparison: Primitive, origin: Origins, x: Array, y: Array
) -> Array | None:
    if x is y:
        return None
    (x_steps, x_sources), (y_steps, y_sources) = (_followed_back(origin, side) for side in (x, y))
    shared, steps = x_sources & y_sources, x_steps | y_steps
    if not shared:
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
    for comparison in (logic.equal, logic.not_equal, logic.less, logic.less_equal):
        comparison.rewrite = partial(_with_shared_sources_pinned, comparison)
