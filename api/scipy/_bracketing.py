"""Finding a root between two points, by T. R. Chandrupatla's method (1997)."""

from collections.abc import Callable
from typing import NamedTuple

import pullback.numpy as pnp
from pullback.core.array import Array
from pullback.core.types import float_info
from pullback.scipy._control import choose, loop


class Point(NamedTuple):
    x: Array
    f: Array


class _Bracket(NamedTuple):
    """The root lies between the `newest` point and the `opposite` one."""

    newest: Point
    opposite: Point
    dropped: Point
    steps: Array

    @property
    def best(self) -> Point:
        return choose(abs(self.opposite.f) <= abs(self.newest.f), self.opposite, self.newest)

    @property
    def width(self) -> Array:
        return abs(self.opposite.x - self.newest.x)


def _fraction(bracket: _Bracket) -> Array:
    """How far to go towards the opposite point: by inverse parabola where that is monotonic."""
    (a, fa), (b, fb), (c, fc), _ = bracket
    position, height = (a - b) / (c - b), (fa - fb) / (fc - fb)
    parabola = fa / (fb - fa) * fc / (fb - fc) + (c - a) / (b - a) * fa / (fc - fa) * fb / (fc - fb)
    return pnp.where((height**2 < position) & ((1 - height) ** 2 < 1 - position), parabola, 0.5)


def find_root(
    function: Callable[[Array], Array], low: Point, high: Point, xtol: float, most_steps: int
) -> tuple[Array, Array]:
    """A root to within `xtol` and rounding, and whether it is one. The signs must differ."""
    limits = float_info(low.x.dtype)

    def margin(bracket: _Bracket) -> Array:
        return 2 * float(limits.eps) * abs(bracket.best.x) + max(xtol / 2, float(limits.tiny))

    def is_found(bracket: _Bracket) -> Array:
        return (bracket.best.f == 0) | (bracket.width <= 2 * margin(bracket))

    def is_valid(bracket: _Bracket) -> Array:
        return pnp.sign(bracket.newest.f) * pnp.sign(bracket.opposite.f) <= 0

    def narrow(bracket: _Bracket) -> _Bracket:
        newest, opposite, _, steps = bracket
        least = margin(bracket) / bracket.width
        x = newest.x + pnp.clip(_fraction(bracket), least, 1 - least) * (opposite.x - newest.x)
        point = Point(x, function(x))
        same_side = pnp.sign(point.f) == pnp.sign(newest.f)
        return _Bracket(
            point, *choose(same_side, (opposite, newest), (newest, opposite)), steps + 1
        )

    last = loop(
        lambda bracket: is_valid(bracket) & ~is_found(bracket) & (bracket.steps < most_steps),
        narrow,
        _Bracket(low, high, high, pnp.zeros((), int)),
    )
    return last.best.x, is_valid(last) & is_found(last)
