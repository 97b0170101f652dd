"""Finding a root between two points, by R. P. Brent's method (1973).

It makes the choices that SciPy's `brentq` does, so the two find the same of several roots.
"""

from collections.abc import Callable
from typing import NamedTuple

import pullback.numpy as pnp
from pullback.core.array import Array
from pullback.scipy._control import choose, loop


class Point(NamedTuple):
    x: Array
    f: Array


class _Search(NamedTuple):
    """The root lies between the `best` point and the `opposite` one."""

    best: Point
    opposite: Point
    previous: Point
    move: Array
    earlier_move: Array
    steps: Array


def _including(search: _Search, new: Point) -> _Search:
    old, gap = search.best, new.x - search.best.x
    crossed = search._replace(opposite=old, move=gap, earlier_move=gap)
    search = choose(pnp.sign(old.f) != pnp.sign(new.f), crossed, search)
    return choose(
        abs(search.opposite.f) < abs(new.f),
        search._replace(best=search.opposite, opposite=new, previous=new),
        search._replace(best=new, previous=old),
    )


def _interpolated(search: _Search) -> Array:
    """The move to the root of an inverse parabola, or of a line if there are only two points."""
    (x, f), (a, fa), (b, fb) = search[:3]
    slope_a, slope_b = (fa - f) / (a - x), (fb - f) / (b - x)
    parabola = -f * (fa * slope_a - fb * slope_b) / (slope_a * slope_b * (fa - fb))
    return pnp.where(a == b, -f / slope_b, parabola)


def find_root(
    function: Callable[[Array], Array], low: Point, high: Point, xtol: float, rtol: float, most: int
) -> tuple[Array, Array]:
    """A root, and whether it was found in `most` steps. It is not if the ends' signs agree."""

    def margin(search: _Search) -> Array:
        return (xtol + rtol * abs(search.best.x)) / 2

    def is_found(search: _Search) -> Array:
        return (search.best.f == 0) | (abs(search.opposite.x - search.best.x) / 2 < margin(search))

    def is_valid(search: _Search) -> Array:
        return pnp.sign(search.best.f) * pnp.sign(search.opposite.f) <= 0

    def narrow(search: _Search) -> _Search:
        best, opposite, previous, move, earlier, steps = search
        least, half, guess = margin(search), (opposite.x - best.x) / 2, _interpolated(search)
        is_quick = 2 * abs(guess) < pnp.minimum(abs(earlier), 3 * abs(half) - least)
        trusts = is_quick & (abs(earlier) > least) & (abs(best.f) < abs(previous.f))
        move, earlier = choose(trusts, (guess, move), (half, half))
        x = best.x + pnp.where(abs(move) > least, move, pnp.sign(half) * least)
        moved = search._replace(move=move, earlier_move=earlier, steps=steps + 1)
        return _including(moved, Point(x, function(x)))

    width = high.x - low.x
    start = _including(_Search(low, low, low, width, width, pnp.zeros((), int)), high)
    last = loop(lambda s: is_valid(s) & ~is_found(s) & (s.steps < most), narrow, start)
    return pnp.where(low.f == 0, low.x, last.best.x), is_valid(last) & is_found(last)
