"""What an integral gains when a parameter moves a jump or a kink of its integrand.

If the place moves, the strip that it sweeps takes the formula from its other side. That strip has
no width, so it adds nothing to the value, but it has derivatives.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

import pullback.numpy as pnp
from pullback._transforms.custom import custom_jvp
from pullback.core.array import Array
from pullback.core.flags import Flags, pick, spread
from pullback.core.program import Program
from pullback.core.trace import Tracer
from pullback.core.types import float_info
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import without_effects
from pullback.interpreters.stage import stage_closed
from pullback.primitives.indexing.dynamic import write_row
from pullback.primitives.rules import Primals
from pullback.scipy._control import Solver, choose, frozen, loop, mapped, nan_unless, pushed
from pullback.scipy.integrate._switches import differ, levels_of, sides_of, switches

# Two Newton steps, and Gauss's rule with two nodes, make three derivatives right.
_NEWTON_STEPS, _NODES = 2, (0.5 - 12**-0.5, 0.5 + 12**-0.5)
_SAMPLES = 512


def _depends(program: Program, inputs: Flags) -> np.ndarray[tuple[int], np.dtype[np.bool]]:
    """For each entry of the switches' levels, whether it depends on the flagged inputs."""
    found: list[bool] = []

    def levels(*xs: Array) -> list[Array]:
        return [s.level for s in switches(program, xs, kinks=True)]

    def probe(*xs: Array) -> list[Array]:
        values, changes = JvpTrace("jvp").differentiate(
            levels, xs, spread(inputs, pick(xs, inputs))
        )
        for value, change in zip(values, changes):
            found.extend([change is not None] * value.size)
        return []

    stage_closed(probe, program.input_types)
    return np.array(found, bool)


def _grid(low: Array, high: Array) -> Array:
    """Rising places from one limit to the other. An infinite range is sampled by its logarithm."""
    shares = np.linspace(0, 1, _SAMPLES).astype(low.dtype)
    start, end = pnp.nan_to_num(low, neginf=-1e15), pnp.nan_to_num(high, posinf=1e15)
    centre = pnp.where(low > -math.inf, low, pnp.where(high < math.inf, high, 0))
    wide = pnp.sinh(pnp.arcsinh(start - centre) * (1 - shares) + pnp.arcsinh(end - centre) * shares)
    even = start * (1 - shares) + end * shares
    return pnp.clip(pnp.where(pnp.isinf(high - low), centre + wide, even), low, high)


def _gap(x: Array) -> Array:
    """A distance from `x` that outlasts rounding."""
    limits = float_info(x.dtype)
    return 4 * float(limits.eps) * abs(x) + math.sqrt(limits.tiny)


def _bisected(has_changed: Callable[[Array], Array], left: Array, right: Array) -> Array:
    least = math.sqrt(float_info(left.dtype).tiny)

    def can_halve(ends: tuple[Array, Array]) -> Array:
        middle = ends[0] / 2 + ends[1] / 2
        return (ends[0] + least < middle) & (middle < ends[1])

    def halve(ends: tuple[Array, Array]) -> tuple[Array, Array]:
        middle = ends[0] / 2 + ends[1] / 2
        return choose(has_changed(middle), (ends[0], middle), (middle, ends[1]))

    return pnp.stack(loop(can_halve, halve, (left, right)))


class MovingJumps(Solver):
    """For an integrand `program(*captured, x)`. At most `room` places can be followed."""

    def __init__(self, program: Program, room: int) -> None:
        super().__init__("quad")
        self.function, self.room = without_effects(program), room

    def _levels(self, x: Array, *captured: Array) -> Array:
        return levels_of(switches(self.function, [*captured, x], kinks=True), x)

    def _sides(self, x: Array, *captured: Array) -> Array:
        return sides_of(switches(self.function, [*captured, x], kinks=True), x)

    def _locate(self, watched: Array, low: Array, high: Array, *captured: Array) -> list[Array]:
        """Places just before and after each change of a watched switch, and how many there are."""
        grid = _grid(low, high)
        sampled = mapped(lambda x: self._sides(x, *captured), grid)

        def later_changes(x: Array) -> Array:
            return (differ(sampled, self._sides(x, *captured)) & watched).any(1) & (grid > x)

        def find_next(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
            x, places, count = state
            sides, sample = self._sides(x, *captured), later_changes(x).argmax()
            ends = _bisected(
                lambda x: (differ(self._sides(x, *captured), sides) & watched).any(),
                pnp.maximum(x, grid[sample - 1]),
                grid[sample],
            )
            # No two overlap, or a jump made in two steps, as by `sign`, would count twice.
            before, after = pnp.maximum(x, ends[0] - _gap(ends[0])), ends[1] + _gap(ends[1])
            return after, write_row(places, pnp.stack([before, after]), count), count + 1

        start = grid[0], pnp.full((self.room + 1, 2), grid[_SAMPLES // 2]), pnp.zeros((), int)
        _, places, count = loop(
            lambda state: later_changes(state[0]).any() & (state[2] <= self.room), find_next, start
        )
        return [places, count]

    def _leader(self, moving: Flags, ends: Array, *captured: Array) -> tuple[Array, Array]:
        """Which switch to follow between `ends`, and whether all the jumps there move as one."""
        x = ends[1]
        changed = differ(self._sides(ends[0], *captured), self._sides(x, *captured))
        found = switches(self.function, [*captured, x], kinks=True)
        jumps = changed & np.concatenate([np.full(s.level.size, not s.is_kink) for s in found])
        leader = pnp.where(jumps.any(), jumps, changed).argmax()
        random = np.random.default_rng(0).random
        nudges = [pnp.asarray(1 + random(c.shape), c.dtype) for c in pick(captured, moving)]
        _, slopes = pushed(lambda x: self._levels(x, *captured), [x], [pnp.ones_like(x)])
        _, rises = pushed(partial(self._levels, x), captured, spread(moving, nudges))
        speeds, tolerance = rises / slopes, math.sqrt(float_info(x.dtype).eps)
        parts = abs(speeds - speeds[leader]) > tolerance * (1 + abs(speeds[leader]))
        return leader, ~(jumps & parts).any()

    def _shift(self, leader: Array, ends: Array, captured: Primals) -> Array:
        """Zero, with the derivatives of the place."""

        def level(x: Array) -> Array:
            return self._levels(x, *captured)[leader]

        shift, (origin,) = pnp.zeros_like(ends[1]), frozen([level(ends[1])])
        for _ in range(_NEWTON_STEPS):
            value, slope = pushed(level, [ends[1] + shift], [pnp.ones_like(shift)])
            is_smooth = pnp.isfinite(value / slope) & pnp.isfinite(slope)
            shift = shift - pnp.where(is_smooth, (value - origin) / slope, 0)
        return shift

    def _strip(self, moving: Flags, points: Array, captured: Primals, ends: Array) -> Array:
        fixed, *unmoved = frozen([points, *captured])
        leader, move_as_one = self._leader(moving, ends, *unmoved)
        # A place that the user named has its own movement counted already.
        start = pnp.where((ends[0] <= fixed) & (fixed < ends[1]), points - fixed, 0).sum()
        width = self._shift(leader, ends, captured) - start

        def at(x: Array) -> Array:
            (y,) = evaluate(self.function, *captured, x)
            return pnp.where(pnp.isfinite(y), y, 0)

        offsets = start + width * np.array(_NODES, ends.dtype)
        left, right = (mapped(at, x + offsets).mean() for x in ends)
        # The leader may not move at all, so the NaN is put on everything that does.
        doubt = nan_unless(move_as_one, pnp.zeros_like(width))
        return width * (left - right) + doubt * sum(c.real.sum() for c in pick(captured, moving))

    def _gain(
        self, moving: Flags, watched: Array, a: Array, b: Array, points: Array, *captured: Array
    ) -> Array:
        given = [watched, pnp.minimum(a, b), pnp.maximum(a, b), *captured]
        places, count = self.run("places", self._locate, given)
        strips = mapped(partial(self._strip, moving, points, captured), places)
        total = pnp.where(np.arange(len(places)) < count, strips, 0).sum()
        return nan_unless(count <= self.room, pnp.where(a > b, -total, total))

    def _watched(self, moving: Flags) -> np.ndarray[tuple[int], np.dtype[np.bool]]:
        in_x = _depends(self.function, (False,) * len(moving) + (True,))
        return in_x & _depends(self.function, (*moving, False)) if in_x.any() else in_x

    def added_to(self, integral: Array, xs: Primals) -> Array:
        """`xs` are the two limits, the user's points, and what the integrand closes over."""
        moving = tuple(isinstance(x, Tracer) and x.dtype.kind in "fc" for x in xs[3:])
        if not (any(moving) and (watched := self._watched(moving)).any()):
            return integral

        def rule(primals: Primals, tangents: Primals) -> tuple[Array, Array]:
            flags = (False, False, True, *moving)
            changes = spread(flags, pick(tangents, flags))
            gain = partial(self._gain, moving, pnp.asarray(watched))
            return nothing(*primals), pushed(gain, primals, changes)[1]

        nothing = custom_jvp(lambda *xs: pnp.zeros_like(xs[0]))
        nothing.defjvp(rule)
        return integral + nothing(*xs)
