"""Reverse mode: the adjoint equation, solved backwards with its own control of the error.

It needs the solution at each time, which cannot be integrated backwards, as that is unstable. So
the forward steps are visited in reverse, from a fixed stack of checkpoints: those of the first
sweep stand at doubling distances, and later ones follow the binomial schedule.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.ravel import raveled
from pullback.core.array import Array
from pullback.primitives.control.reversal import next_checkpoint
from pullback.primitives.indexing.dynamic import read_row, write_row
from pullback.scipy._control import loop
from pullback.scipy.integrate._stepping import Method, Step, System, attempt, begin

_SLOTS = 64
# The adjoint's first step, as a part of the whole time. A long one could miss a periodic force.
_FIRST_STEP = 1e-3


class _Stack(NamedTuple):
    rows: Array
    positions: Array
    top: Array


class _Adjoint(NamedTuple):
    """`y` holds the cotangent of the state at time `t`, and then the integrals for the arrays."""

    t: Array
    y: Array
    h: Array
    # The last of the times whose cotangent has not been added, counted from 1.
    pending: Array
    failed: Array


def _packed(step: Step) -> Array:
    return raveled([x.astype(step.t.dtype) for x in step])


def _unpacked(row: Array, like: Step) -> Step:
    ends = np.cumsum([x.size for x in like])
    parts = pnp.split(row, ends[:-1])
    return Step(*(part.reshape(x.shape).astype(x.dtype) for part, x in zip(parts, like)))


def _in_reverse(
    advance: Callable[[Step], Step],
    first: Step,
    visit: Callable[[Step, _Adjoint], _Adjoint],
    adjoint: _Adjoint,
) -> _Adjoint:
    """Visit the steps from the one that holds `adjoint.t` back to the first."""
    row, zero = _packed(first), pnp.zeros((), int)

    def top_of(stack: _Stack) -> Step:
        # The first is kept apart, as XLA can only fuse a loop whose large arrays start blank.
        return _unpacked(pnp.where(stack.top > 0, read_row(stack.rows, stack.top), row), first)

    def go_back(state: tuple[_Stack, Array, _Adjoint]) -> tuple[_Stack, Array, _Adjoint]:
        stack, end, adjoint = state

        def push(stack: _Stack) -> _Stack:
            position = read_row(stack.positions, stack.top)
            planned = next_checkpoint(pnp.maximum(end - position, 2), _SLOTS - stack.top)
            goal = position + pnp.where(end < 0, position + 1, planned)
            position, step = loop(
                lambda pair: (pair[0] < goal) & pair[1].goes_on(adjoint.t),
                lambda pair: (pair[0] + 1, advance(pair[1])),
                (position, top_of(stack)),
            )
            top = stack.top + 1
            rows = write_row(stack.rows, _packed(step), top)
            return _Stack(rows, write_row(stack.positions, position, top), top)

        stack = loop(lambda stack: top_of(stack).goes_on(adjoint.t), push, stack)
        step = top_of(stack)
        adjoint = visit(step, adjoint._replace(failed=step.t < adjoint.t))
        return stack._replace(top=stack.top - 1), read_row(stack.positions, stack.top), adjoint

    rows = pnp.zeros((_SLOTS + 1, row.size), row.dtype)
    start = _Stack(rows, pnp.zeros(_SLOTS + 1, int), zero), zero - 1, adjoint
    return loop(lambda state: (state[2].t > first.t) & ~state[2].failed, go_back, start)[2]


def solve_adjoint(
    method: Method,
    advance: Callable[[Step], Step],
    first: Step,
    system_along: Callable[[Step, Array], System],
    entering: Callable[[Step, Array, Array], Array],
    times: Array,
    jumps: Array,
    size: int,
) -> Array:
    """The adjoint's `size` entries at the start. Its first ones grow by a jump at each time.

    `system_along(step, t)` is the equation inside a forward step, in the time before `t`. Counting
    from there lets it resolve the quick decay that follows a jump, however late that comes.
    `entering(step, t, adjoint)` adds what the adjoint gains at the end of a forward step.
    """
    marks = pnp.concatenate([pnp.full(1, -math.inf, times.dtype), times])

    def padded(jump: Array) -> Array:
        return pnp.pad(jump, (0, size - jump.size))

    def visit(forward: Step, adjoint: _Adjoint) -> _Adjoint:
        def to_next_stop(adjoint: _Adjoint) -> _Adjoint:
            t, y, h, pending, _ = adjoint
            is_due = read_row(marks, pending) >= t
            y = y + padded(pnp.where(is_due, read_row(jumps, pnp.maximum(pending - 1, 0)), 0))
            pending = pending - is_due
            stop = pnp.maximum(forward.start, read_row(marks, pending))
            system, length = system_along(forward, t), t - stop
            step = loop(
                lambda step: step.goes_on(length),
                lambda step: attempt(method, system, step, length),
                begin(method, system, pnp.zeros_like(t), y, length, h),
            )
            return _Adjoint(stop, step.y, step.h, pending, step.status != 0)

        adjoint = adjoint._replace(y=entering(forward, adjoint.t, adjoint.y))
        return loop(lambda a: (a.t > forward.start) & ~a.failed, to_next_stop, adjoint)

    last, blank = times[-1], pnp.zeros(size, times.dtype)
    count, h = pnp.full((), len(times), int), _FIRST_STEP * (last - first.t)
    adjoint = _in_reverse(advance, first, visit, _Adjoint(last, blank, h, count, count < 0))
    at_start = pnp.where((times <= first.t)[:, None], jumps, 0).sum(0)
    return pnp.where(
        adjoint.failed | ~pnp.isfinite(jumps).all(), math.nan, adjoint.y + padded(at_start)
    )
