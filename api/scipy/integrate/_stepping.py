"""Adaptive steps forward in time, by the controller of Hairer, Nørsett and Wanner (section II.4).

Every method describes the solution inside a step by the rows `p` of one kind of polynomial,
`p[0] + x * (p[1] + (1 - x) * (p[2] + x * (p[3] + ...)))`, where `x` runs from 0 to 1.
"""

import math
from collections.abc import Callable
from enum import IntEnum
from typing import NamedTuple, Protocol

import numpy as np

import pullback.numpy as pnp
from pullback.core.array import Array
from pullback.core.types import Value, float_info
from pullback.scipy._control import choose

_SAFETY, _LEAST_FACTOR, _GREATEST_FACTOR = 0.9, 0.2, 10.0
# After each so many steps, the solver asks whether it can finish at that pace.
_PACE_STEPS = 50_000
_HOPELESS_STEPS = 10**8


class Status(IntEnum):
    GOOD, EVENT, SMALL_STEP, NOT_FINITE, TOO_MANY_STEPS, BAD_TIMES = range(6)


class Tolerances(NamedTuple):
    rtol: Array
    atol: Array
    max_step: Array


def root_mean_square(x: Array) -> Array:
    return pnp.sqrt(pnp.sum(x * x) / x.size)


def largest(x: Array) -> Array:
    return pnp.max(abs(x))


class System(NamedTuple):
    """`y' = slope(t, y)`. Its Jacobian is about `blocks` copies of `jacobian` on a diagonal.

    Any further entries of `y` are integrals, which the slope does not read.
    """

    slope: Callable[[Array, Array], Array]
    jacobian: Callable[[Array, Array], Array]
    blocks: int
    tolerances: Tolerances
    norm: Callable[[Array], Array]
    max_steps: int | None
    # Whether the solution is wanted inside the steps.
    dense: bool = True

    def scale(self, size: Array) -> Array:
        """The error that an entry of this size may have."""
        rtol, atol, _ = self.tolerances
        return atol + rtol * size + float(float_info(size.dtype).tiny)


class Step(NamedTuple):
    """The last accepted step, which led from `start` to `t`, and the length `h` to try next."""

    t: Array
    y: Array
    slope: Array
    start: Array
    width: Array
    polynomial: Array
    h: Array
    rejected: Array
    status: Array
    attempts: Array
    evaluations: Array
    # The time at which the pace was last measured.
    mark: Array

    def at(self, t: Array) -> Array:
        return interpolate(self.polynomial, (t - self.start) / self.width)

    def goes_on(self, target: Array) -> Array:
        return (self.t < target) & (self.status == 0)


def interpolate(polynomial: Array, x: Array) -> Array:
    *rows, result = polynomial
    factors = x, 1 - x
    for degree, row in reversed(list(enumerate(rows))):
        result = row + factors[degree % 2] * result
    return result


def combined(weights: Value, rows: Array) -> Array:
    """A weighted sum of rows. XLA cannot fuse a product of two matrices into a loop."""
    dtype = np.result_type(rows.dtype, np.complex64) if weights.dtype.kind == "c" else rows.dtype
    return pnp.asarray(weights, dtype) @ rows


class Trial(NamedTuple):
    """The end of a step that may be rejected. An `error` below 1 is within the tolerance."""

    y: Array
    slope: Array
    polynomial: Array
    error: Array
    evaluations: Array | int


class Method(Protocol):
    # The error estimate is proportional to this power of the step's length.
    error_power: int
    degree: int

    def trial(self, system: System, step: Step, h: Array) -> Trial: ...


def _first_length(method: Method, system: System, step: Step, end: Array) -> Array:
    t, y, slope = step[:3]
    scale = system.scale(abs(y))
    size, speed = system.norm(y / scale), system.norm(slope / scale)
    trial = pnp.where((size < 1e-5) | (speed < 1e-5), 1e-6, 0.01 * size / speed)
    trial = pnp.minimum(trial, end - t)
    bend = system.norm((system.slope(t + trial, y + trial * slope) - slope) / scale) / trial
    rate = pnp.maximum(speed, bend)
    guess = (0.01 / rate) ** (1 / method.error_power)
    h = pnp.minimum(100 * trial, pnp.where(rate <= 1e-15, pnp.maximum(1e-6, trial * 1e-3), guess))
    return pnp.where(h > 0, h, 1e-6)


def begin(method: Method, system: System, t: Array, y: Array, end: Array, h: Array | None) -> Step:
    """The state before the first step. Without `h`, the length of that is estimated."""
    polynomial = pnp.pad(y[None], ((0, method.degree if system.dense else 0), (0, 0)))
    one, none = pnp.ones_like(t), pnp.zeros((), int)
    step = Step(
        t, y, system.slope(t, y), t, one, polynomial, one, none > 0, none, none, none + 1, t
    )
    if h is None:
        return step._replace(h=_first_length(method, system, step, end), evaluations=none + 2)
    return step._replace(h=h)


def _shortest(t: Array) -> Array:
    limits = float_info(t.dtype)
    return 8 * float(limits.eps) * abs(t) + math.sqrt(limits.tiny)


def _paced(system: System, step: Step, end: Array) -> Step:
    """A stiff or chattering problem can take steps that succeed, but never get anywhere."""
    if system.max_steps is None:
        due = step.attempts % _PACE_STEPS == 0
        is_late = due & ((step.t - step.mark) * (_HOPELESS_STEPS / _PACE_STEPS) < end - step.t)
        step = step._replace(mark=pnp.where(due, step.t, step.mark))
    else:
        is_late = step.attempts >= system.max_steps
    is_late = is_late & step.goes_on(end)
    return step._replace(status=pnp.where(is_late, int(Status.TOO_MANY_STEPS), step.status))


def attempt(method: Method, system: System, step: Step, end: Array) -> Step:
    """Try one step towards `end`. If it is rejected, only the next length changes."""
    shortest = _shortest(step.t)
    wish = pnp.maximum(pnp.minimum(step.h, system.tolerances.max_step), shortest)
    t = pnp.minimum(step.t + wish, end)
    h = t - step.t
    trial = method.trial(system, step, h)
    is_finite = pnp.isfinite(pnp.sum(trial.y * 0 + trial.slope * 0) + t) & (trial.error >= 0)
    accepted = is_finite & (trial.error < 1)

    factor = _SAFETY * trial.error ** (-1 / method.error_power)
    factor = pnp.where(step.rejected, pnp.minimum(factor, 1), pnp.minimum(factor, _GREATEST_FACTOR))
    following = h * pnp.where(is_finite & (factor > _LEAST_FACTOR), factor, _LEAST_FACTOR)
    # A step that was cut short at the end says little about how long the next may be.
    following = pnp.where(accepted & (t == end), pnp.maximum(following, wish), following)
    failure = pnp.where(is_finite, int(Status.SMALL_STEP), int(Status.NOT_FINITE))

    taken = t, trial.y, trial.slope, step.t, h, trial.polynomial
    step = Step(
        *choose(accepted, taken, step[:6]),
        h=following,
        rejected=~accepted,
        status=pnp.where(~accepted & ~(following >= shortest), failure, step.status),
        attempts=step.attempts + 1,
        evaluations=step.evaluations + trial.evaluations,
        mark=step.mark,
    )
    return _paced(system, step, end)
