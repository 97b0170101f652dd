"""Watching functions of the state for a change of sign, and locating it inside the step."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import NamedTuple

import pullback.numpy as pnp
from pullback.core.array import Array
from pullback.core.types import float_info
from pullback.primitives.indexing.dynamic import write_row
from pullback.scipy._bracketing import Point, find_root
from pullback.scipy._control import choose, only_if
from pullback.scipy.integrate._stepping import Status, Step

_MOST_ITERATIONS = 200


class Event(NamedTuple):
    """The solve ends at occurrence number `terminal`, if that is not 0. `room` are recorded."""

    direction: int
    terminal: int
    room: int


class Record(NamedTuple):
    """An event's function at the present time, and its occurrences. The last row is a spare."""

    value: Array
    occurrences: Array
    times: Array
    states: Array


Watched = Sequence[tuple[Event, Callable[[Array, Array], Array]]]


def blank_records(events: Watched, step: Step) -> list[Record]:
    return [
        Record(
            function(step.t, step.y),
            pnp.zeros((), int),
            pnp.full(event.room + 1, math.nan, step.t.dtype),
            pnp.full((event.room + 1, step.y.size), math.nan, step.t.dtype),
        )
        for event, function in events
    ]


def _crosses(event: Event, before: Array, after: Array) -> Array:
    rises, falls = (before <= 0) & (after >= 0), (before >= 0) & (after <= 0)
    return rises if event.direction > 0 else falls if event.direction < 0 else rises | falls


def _time(function: Callable[[Array, Array], Array], step: Step, *values: Array) -> Array:
    ends = Point(step.start, values[0]), Point(step.t, values[1])
    limits = float_info(step.t.dtype)
    tolerances = math.sqrt(limits.tiny), 4 * float(limits.eps)
    return find_root(lambda t: function(t, step.at(t)), *ends, *tolerances, _MOST_ITERATIONS)[0]


def watch(events: Watched, step: Step, records: list[Record]) -> tuple[Step, list[Record]]:
    """Record what happened in the step just tried, and cut that short at a terminal event."""
    if not events:
        return step, records
    values = [function(step.t, step.y) for _, function in events]
    crossed = [
        _crosses(event, record.value, value) & ~step.rejected
        for (event, _), record, value in zip(events, records, values)
    ]
    moved = [record._replace(value=value) for record, value in zip(records, values)]

    def locate() -> tuple[Step, list[Record]]:
        times, stop = [], pnp.full_like(step.t, math.inf)
        for (event, function), record, value, happened in zip(events, records, values, crossed):
            times.append(_time(function, step, record.value, value))
            is_last = happened & (record.occurrences + 1 == event.terminal)
            stop = pnp.where(is_last, pnp.minimum(stop, times[-1]), stop)
        updated = []
        for (event, _), record, t, happened in zip(events, moved, times, crossed):
            counts = happened & (t <= stop)
            row = pnp.where(counts, pnp.minimum(record.occurrences, event.room), event.room)
            written = write_row(record.times, t, row), write_row(record.states, step.at(t), row)
            updated.append(Record(record.value, record.occurrences + counts, *written))
        status = pnp.full_like(step.status, int(Status.EVENT))
        stopped = step._replace(t=stop, y=step.at(stop), status=status)
        return choose(stop < math.inf, stopped, step), updated

    return only_if(reduce(pnp.logical_or, crossed), locate, (step, moved))
