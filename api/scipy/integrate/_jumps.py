"""What a derivative gains where the slope jumps, as in `dose if t < end else 0`.

If a change delays the jump by `dt`, the state follows the old slope for that much longer, and so
gains `(before - after) * dt`. A derivative's solve cuts its step at each such place, and adds that.
A kink is a jump in the first derivative's slope, and so counts in the second. The derivative of
the gain is not worked out, so the order above it is NaN.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import pullback.numpy as pnp
from pullback.core.array import Array
from pullback.core.flags import Flags, pick, spread
from pullback.core.program import Program
from pullback.core.types import float_info
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.primitives.rules import Primals, Tangents
from pullback.scipy._control import as_real_vector, choose, loop, only_if, pulled_in, pushed
from pullback.scipy.integrate._stepping import Status, Step
from pullback.scipy.integrate._switches import Switch, differ, levels_of, sides_of, switches

# Rounding flips many entries of `where(y > 0, y, 0)` in every step, and a cut at each would take
# for ever. So if more than these entries of one switch change, only the first is looked at.
_FEW = 4


class _Crossing(NamedTuple):
    """A step's end, just after some switches `changed`. `jump` is the slope before less after."""

    t: Array
    y: Array
    changed: Array
    # How quickly each switch's level changes.
    rates: Array
    jump: Array
    # Whether the new slope leads straight back, so that the state would slide along the switch.
    returns: Array


class Jumps:
    """The program is the user's slope, and `slope` that of a state with derivatives after it.

    `moving` flags the `captured` arrays that have derivatives.
    """

    def __init__(
        self,
        program: Program,
        captured: Primals,
        moving: Flags,
        slope: Callable[[Array, Array], Array],
        start: Array,
        order: int,
    ) -> None:
        self.program, self.captured, self.moving = program, captured, moving
        self.slope, self.start, self.kinks = slope, start, order > 1
        self.size = program.inputs[-1].size
        y = pnp.zeros(self.size, start.dtype)
        levels, changes = JvpTrace("jvp").differentiate(
            lambda *xs: [switch.level for switch in self._switches(start, *xs)],
            [y, *captured],
            [y, *spread(moving, pick(captured, moving))],
        )
        self.sizes = np.array([x.size for x in levels], int)
        # A switch at a fixed time adds nothing.
        self.movable = np.repeat(np.array([dx is not None for dx in changes], bool), self.sizes)

    def _switches(self, t: Array, z: Array, *captured: Array) -> list[Switch]:
        return list(switches(self.program, [*captured, t, z[: self.size]], self.kinks))

    def _levels(self, t: Array, z: Array, *captured: Array) -> Array:
        return levels_of(self._switches(t, z, *captured), t)

    def _sides(self, t: Array, z: Array) -> Array:
        return sides_of(self._switches(t, z, *self.captured), t)

    def _switched(self, step: Step, t: Array, z: Array) -> Array:
        changed = differ(self._sides(t, z), self._sides(step.start, step.polynomial[0]))
        return changed & pnp.asarray(self.movable)

    def _uncrowded(self, switched: Array) -> Array:
        parts = pnp.split(switched, np.cumsum(self.sizes)[:-1])
        return pnp.concatenate([part & (part.sum() <= _FEW) for part in parts])

    def _margin(self, step: Step) -> Array:
        """A time that is negligible, but takes a point clear of a switch's rounding."""
        return math.pow(float_info(step.t.dtype).eps, 0.7) * (abs(step.start) + step.width)

    def _cut(self, step: Step, watched: Array) -> Step:
        """The step up to just after the first of these switches."""
        margin, crossed = self._margin(step), watched.any()

        def halve(ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) / 2
            is_after = pnp.any(watched & self._switched(step, middle, step.at(middle)))
            return pnp.where(is_after, ends[0], middle), pnp.where(is_after, middle, ends[1])

        low, high = loop(lambda e: crossed & (e[1] - e[0] > margin), halve, (step.start, step.t))
        low = pnp.maximum(low - margin, step.start)
        z = pnp.where(high == step.t, step.y, step.at(high))
        return step._replace(t=high + margin, y=z + margin * self.slope(low, step.at(low)))

    def _crossing(self, step: Step) -> _Crossing:
        t = pnp.maximum(step.t - 3 * self._margin(step), step.start)
        z, gap = step.at(t), step.t - t
        before, after = self.slope(t, z), self.slope(step.t, step.y)
        # A slope that changes as much a little further out, on either side, has not jumped.
        dt, dz = 64 * gap, 64 * (step.y - z)
        drift = abs(self.slope(t - dt, z - dz) - before)
        drift += abs(self.slope(step.t + dt, step.y + dz) - after)
        noise = drift + 64 * float(float_info(t.dtype).eps) * (abs(before) + abs(after))
        # To start on a switch is to start on the side that the state goes to.
        jump = pnp.where((abs(before - after) <= noise) | (t == self.start), 0, before - after)

        (early, rates), (late, later_rates) = (
            pushed(lambda t, z: self._levels(t, z, *self.captured), point, [pnp.ones_like(t), v])
            for point, v in (([t, z], before), ([step.t, step.y], after))
        )
        changed = differ(self._sides(step.t, step.y), self._sides(t, z))
        first = changed.argmax()
        # One whose level jumped only followed another, as `t % 24 < 1` does at midnight.
        is_own = (abs(late - early) <= 8 * gap * abs(rates)) | (pnp.arange(len(rates)) == first)
        changed &= is_own
        jump = pnp.where(pnp.any(changed & self.movable), jump, 0)
        returns = rates[first] * later_rates[first] < 0
        return _Crossing(t, z[: self.size], changed, rates, jump, returns)

    def _delay(self, crossing: _Crossing, dy: Array, changes: Tangents) -> Array:
        """It is NaN if several switches change at once, and would not move together."""
        t, y, changed, rates, *_ = crossing
        _, shifts = pushed(self._levels, [t, y, *self.captured], [None, dy, *changes])
        delays = pnp.where(shifts == 0, 0, -shifts / rates)
        delay = delays[changed.argmax()]
        return pnp.where(pnp.all(~changed | pnp.isclose(delays, delay, atol=0)), delay, math.nan)

    def after_step(self, step: Step, changes: Tangents | None) -> Step:
        """Cut it at any switch. The second half of its state is the derivative along `changes`."""
        switched = ~step.rejected & self._switched(step, step.t, step.y)

        def cross() -> Step:
            few = self._uncrowded(switched)
            cut = self._cut(step, pnp.where(few.any(), few, switched))
            crossing, z, half = self._crossing(cut), cut.y, cut.y.size // 2
            fails = crossing.returns & crossing.jump[: self.size].any()
            if changes is not None:
                jump = crossing.jump[:half]
                delay = self._delay(crossing, z[half : half + self.size], changes)
                z = z + pnp.pad(pnp.where(jump == 0, 0, jump * delay), (half, 0))
                fails |= self._is_beyond_reach(jump) | ~pnp.isfinite(z).all()
            status = pnp.where(fails, int(Status.NOT_FINITE), step.status)
            cut = cut._replace(y=z, slope=self.slope(cut.t, z), status=status)
            # The rest of the step may hold another switch.
            return choose((few.any() & (switched.sum() > 1)) | crossing.jump.any(), cut, step)

        return only_if(switched.any(), cross, step)

    def _is_beyond_reach(self, jump: Array) -> Array:
        """Whether a lower order has had a gain here, which would need a derivative itself."""
        return jump[: jump.size // 2 if jump.size > self.size else 0].any()

    def before_end(self, step: Step, adjoint: Array, is_passed: Array, wanted: Flags) -> Array:
        """The adjoint before any switch that ends the step, given the one after it."""

        def cross() -> Array:
            crossing = self._crossing(step)
            t, y, changed, rates, jump, _ = crossing
            first, weight = changed.argmax(), adjoint[: jump.size] @ jump
            arrays, flags = [y, *self.captured], (True, *wanted)
            dy, *others = pulled_in(
                lambda *xs: self._levels(t, *xs)[first], arrays, flags, -weight / rates[first]
            )
            gain = as_real_vector([pnp.pad(dy, (0, jump.size - y.size)), *others], y.dtype)
            # Switches that part in any direction part in a random one.
            normal = np.random.default_rng(0).standard_normal
            probe = [pnp.asarray(normal(x.shape), x.dtype) for x in pick(arrays, flags)]
            delay = self._delay(crossing, probe[0], spread(wanted, probe[1:]))
            gain = pnp.where(weight == 0, 0, pnp.pad(gain, (0, adjoint.size - gain.size)))
            fails = self._is_beyond_reach(jump) | (pnp.isnan(delay) & (weight != 0))
            return pnp.where(fails, math.nan, adjoint + gain)

        return only_if(is_passed & self._switched(step, step.t, step.y).any(), cross, adjoint)
