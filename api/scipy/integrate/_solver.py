"""Solving one staged problem: for its values, for its events, and for their derivatives."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

import pullback.numpy as pnp
from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.concrete import HostArray, zeros
from pullback.core.flags import Flags, cut, either, pick, present, spread
from pullback.core.program import Program
from pullback.core.types import float_info
from pullback.interpreters.backends.numpy_code import compile_numpy
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import without_effects
from pullback.interpreters.passes.structure import structure
from pullback.primitives.control.differential import with_tangent
from pullback.primitives.rules import Primals, Tangents
from pullback.scipy._control import (
    Solver,
    arrays_of,
    as_real_vector,
    from_real_vector,
    frozen,
    jacobian_of,
    like,
    mapped,
    nan_unless,
    pulled_in,
    pushed,
    unit_directions,
    unit_of,
)
from pullback.scipy.integrate import _runge_kutta
from pullback.scipy.integrate._adjoint import solve_adjoint
from pullback.scipy.integrate._events import Event, Record, blank_records, watch
from pullback.scipy.integrate._flow import (
    CAPTURED,
    INITIAL,
    START,
    TIMES,
    TOLERANCES,
    Flow,
    sample,
)
from pullback.scipy.integrate._jumps import Jumps
from pullback.scipy.integrate._radau import Radau
from pullback.scipy.integrate._stepping import (
    Method,
    Status,
    Step,
    System,
    Tolerances,
    attempt,
    begin,
    interpolate,
    largest,
    root_mean_square,
)

METHODS: dict[str, Callable[[], Method]] = {
    "RK45": _runge_kutta.dormand_prince,
    "RK23": _runge_kutta.bogacki_shampine,
    "DOP853": _runge_kutta.dop853,
    "Radau": Radau,
    "BDF": Radau,
    "LSODA": Radau,
}


class State(NamedTuple):
    step: Step
    records: list[Record]


class Settings(NamedTuple):
    method: str
    max_steps: int | None
    events: tuple[Event, ...]


_solvers: Cache[object, "OdeSolver"] = Cache(32)


class OdeSolver(Solver):
    """Its programs, the slope's and then each event's, take what they captured, a time and a state.

    Its methods take the list `xs` that `_flow.py` lays out. Those for values also take `limits`:
    the end, and perhaps the length of the first step.
    """

    def __init__(self, programs: Sequence[Program], settings: Settings) -> None:
        super().__init__("solve_ivp")
        self.programs, self.settings, self.method = programs, settings, METHODS[settings.method]()
        self.size = len(programs[0].inputs) - 2 + CAPTURED

    @staticmethod
    def of(programs: Sequence[Program], settings: Settings) -> "OdeSolver":
        key = *map(structure, programs), settings
        return _solvers.get(key) or _solvers.store(key, OdeSolver(programs, settings))

    def _apply(self, number: int, t: Array, y: Array, *xs: Array, quiet: bool = True) -> Array:
        program = without_effects(self.programs[number]) if quiet else self.programs[number]
        return evaluate(program, *xs[CAPTURED : self.size], t, y)[0]

    def _jacobian(self, xs: Primals, t: Array, z: Array) -> Array:
        return jacobian_of(lambda y: self._apply(0, t, y, *xs), z[: xs[INITIAL].size])

    def _system(self, slope: Callable[..., Array], xs: Primals, blocks: int = 1) -> System:
        rtol, atol, max_step = xs[TOLERANCES:CAPTURED]
        return System(
            lambda t, z: slope(t, z, *xs),
            partial(self._jacobian, xs),
            blocks,
            Tolerances(pnp.tile(rtol, blocks), pnp.tile(atol, blocks), max_step),
            root_mean_square if blocks == 1 else largest,
            self.settings.max_steps,
        )

    def _stepper(self, arrays: Primals) -> tuple[State, Callable[[State], State]]:
        xs, (end, *first_step) = cut(arrays, self.size)
        system = self._system(partial(self._apply, 0, quiet=False), xs)

        def event_value(number: int, t: Array, y: Array) -> Array:
            return self._apply(number, t, y, *xs)

        events = [(e, partial(event_value, n)) for n, e in enumerate(self.settings.events, 1)]

        def advance(state: State) -> State:
            return State(
                *watch(events, attempt(self.method, system, state.step, end), state.records)
            )

        h = first_step[0] if first_step else None
        step = begin(self.method, system, xs[START], xs[INITIAL], end, h)
        times = pnp.concatenate([xs[START][None], xs[TIMES], end[None]])
        in_order = pnp.all(times[:-1] <= times[1:])
        step = step._replace(status=pnp.where(in_order, step.status, int(Status.BAD_TIMES)))
        return State(step, blank_records(events, step)), advance

    def _state(self, arrays: Primals) -> State:
        step, *records, _ = cut(arrays, len(Step._fields), *[4] * len(self.settings.events))
        return State(Step(*step), [Record(*record) for record in records])

    def values(self, xs: Primals, limits: Primals) -> tuple[Array, State]:
        """The solution at the times, and the state in which the solve ended."""

        def solve(*arrays: Array) -> list[Array]:
            first, advance = self._stepper(arrays)
            times = pnp.append(arrays[TIMES], arrays[self.size])
            last, ys = sample(advance, lambda state: state.step, first, times)
            is_refused = last.step.status == int(Status.BAD_TIMES)
            return [pnp.where(is_refused, math.nan, ys[:-1]), *arrays_of(last)]

        ys, *last = self.run("values", solve, [*xs, *limits])
        return ys, self._state(last)

    def steps(self, xs: Primals, limits: Primals) -> tuple[Step, State]:
        """Every step, stacked, after one for the start; and the last state. It needs values."""
        arrays = [*xs, *limits]
        types, given = [x.type for x in arrays], [np.asarray(x)[()] for x in arrays]

        def advance(*both: Array) -> list[Array]:
            first, advance = self._stepper(both[: len(arrays)])
            return arrays_of(advance(like(first, both[len(arrays) :])))

        start = self.program("start", lambda *xs: arrays_of(self._stepper(xs)[0]), types)
        following = compile_numpy(self.program("advance", advance, types + start.output_types))
        state = compile_numpy(start)(*given)
        taken = [step := Step._make(state[: len(Step._fields)])]
        while step.t < given[self.size] and not step.status:
            state = following(*given, *state)
            if not (step := Step._make(state[: len(step)])).rejected:
                taken.append(step)
        stacked = Step(*(HostArray(np.stack(column)) for column in zip(*taken)))
        return stacked, self._state(list(map(HostArray, state)))

    def _flow(self, xs: Primals, directions: Sequence[Tangents]) -> tuple[Flow, list[Array], Array]:
        """The problem of a derivative, its list, and the factor that its result lacks."""
        flow = Flow(lambda *xs: xs[INITIAL], partial(self._apply, 0), lambda zs, *xs: zs)
        slots, arrays, factor = unit_directions(xs, directions)
        for nonzero in slots:
            flow = flow.derivative(nonzero)
        return flow, arrays, factor

    def _jumps(
        self, flow: Flow, xs: Primals, directions: Sequence[Tangents], wanted: Flags = ()
    ) -> Jumps | None:
        """None, unless the slope has a switch that the derivative can move."""
        flags = [present(direction)[0] for direction in directions] + [wanted] * bool(wanted)
        jumps = Jumps(
            without_effects(self.programs[0]),
            xs[CAPTURED : self.size],
            either(*(each[CAPTURED : self.size] for each in flags)),
            lambda t, z: flow.slope(t, z, *xs),
            xs[START],
            len(flags),
        )
        return jumps if jumps.movable.any() else None

    def _walk(
        self, flow: Flow, xs: Primals, directions: Sequence[Tangents], jumps: Jumps | None
    ) -> tuple[Step, Callable[[Step], Step], System]:
        z, end = flow.initial(*xs), xs[TIMES][-1]
        system = self._system(flow.slope, xs, z.size // xs[INITIAL].size)
        first = begin(self.method, system, xs[START], z, end, None)
        changes = None
        if directions:
            # The last direction's parts, as `_flow` scaled them, end the list.
            nonzero = present(directions[-1])[0]
            changes = spread(nonzero, xs[len(xs) - sum(nonzero) :])[CAPTURED:]

        def advance(step: Step) -> Step:
            step = attempt(self.method, system, step, end)
            return jumps.after_step(step, changes) if jumps else step

        return first, advance, system

    def forward(self, xs: Primals, directions: Sequence[Tangents]) -> Array:
        flow, xs, factor = self._flow(xs, directions)
        first, advance, _ = self._walk(flow, xs, directions, self._jumps(flow, xs, directions))
        return factor * flow.read(sample(advance, lambda step: step, first, xs[TIMES])[1], *xs)

    def backward(
        self, xs: Primals, directions: Sequence[Tangents], cotangent: Array, wanted: Flags
    ) -> list[Array]:
        flow, xs, factor = self._flow(xs, directions)
        switching = self._jumps(flow, xs, directions, wanted)
        first, advance, system = self._walk(flow, xs, directions, switching)
        wanted += (False,) * (len(xs) - len(wanted))
        integrated = (False,) * CAPTURED + wanted[CAPTURED:]

        # Unless a time has a derivative, nothing reads these states, and they are not computed.
        zs = sample(advance, lambda step: step, first, xs[TIMES])[1]
        jumps, *from_read = pulled_in(flow.read, [zs, *xs], (True, *wanted), cotangent)
        unit, count = unit_of([abs(jumps)], factor), first.y.size
        blanks = [zeros(x.type) for x in pick(xs, integrated)]
        tolerances = _adjoint_tolerances(system.tolerances, first.y, pick(xs, integrated))

        def system_along(step: Step, origin: Array) -> System:
            def point(back: Array) -> tuple[Array, Array]:
                x = ((origin - step.start) - back) / step.width
                return origin - back, interpolate(
                    step.polynomial, pnp.minimum(x, 1) if switching else x
                )

            def slope(back: Array, adjoint: Array) -> Array:
                t, z = point(back)
                rates = pulled_in(
                    partial(flow.slope, t), [z, *xs], (True, *integrated), adjoint[:count]
                )
                return as_real_vector(rates, adjoint.dtype)

            return system._replace(
                slope=slope,
                jacobian=lambda back, _: system.jacobian(*point(back)).T,
                tolerances=tolerances,
                norm=largest,
                dense=False,
            )

        def entering(step: Step, t: Array, adjoint: Array) -> Array:
            if not switching:
                return adjoint
            return switching.before_end(step, adjoint, t >= step.t, wanted[CAPTURED : self.size])

        size = as_real_vector([first.y, *blanks], unit.dtype).size
        last = solve_adjoint(
            self.method, advance, first, system_along, entering, xs[TIMES], jumps / unit, size
        )
        initial, *integrals = from_real_vector(unit * last, [first.y, *blanks])
        from_flow = spread(integrated, integrals)
        if wanted[START]:
            from_flow[START] = -(initial @ first.slope)
        if wanted[TIMES]:
            from_flow[TIMES] = (jumps * flow.slopes(zs, xs)).sum(1)
        shares = zip(
            from_read, pulled_in(flow.initial, xs, wanted, initial), pick(from_flow, wanted)
        )
        return [
            (factor * (a + b if c is None else a + b + c)).astype(a.dtype) for a, b, c in shares
        ]

    def solution(self, xs: Primals, times: Array, ys: Array) -> Array:
        """`ys`, the values at these rising times, with derivatives. The last rows may be NaN."""
        if not times.size:
            return ys
        reached = pnp.isfinite(ys).all(1)
        start, fixed = frozen([xs[START], times])
        times = pnp.where(reached, times, pnp.where(reached, fixed, start).max())
        result = self.differentiable(ys, [xs[START], times, *xs[INITIAL:]])
        return nan_unless(reached[:, None], result)

    def event_times(self, number: int, xs: Primals, times: Array, ys: Array) -> Array:
        """The times of an event, with the derivatives that keep its function at zero."""
        happened = pnp.isfinite(times)
        # What did not happen stands at the start, so that no NaN meets a cotangent of zero.
        start, initial = frozen([xs[START], xs[INITIAL]])
        filler = pnp.where(happened, times, start).max()
        last = pnp.where(happened[0], ys[pnp.maximum(happened.sum() - 1, 0)], initial)

        def tangent(times: Array, arrays: Primals, changes: Tangents) -> Array:
            *xs, ys, happened = arrays

            def values(ys: Array, times: Array, *xs: Array) -> Array:
                return mapped(lambda t, y: self._apply(number, t, y, *xs), times, ys)

            def states(*xs: Array) -> Array:
                return self.differentiable(ys, [xs[START], times, *xs[INITIAL:]])

            _, drift = pushed(lambda *xs: values(states(*xs), times, *xs), xs, changes[:-2])
            reached = states(*xs)
            motion = mapped(lambda t, y: self._apply(0, t, y, *xs), times, reached)
            direction = [motion, pnp.ones_like(times)]
            _, rate = pushed(lambda ys, ts: values(ys, ts, *xs), [reached, times], direction)
            return -drift / pnp.where(happened, rate, 1)

        extra = [pnp.where(happened[:, None], ys, last), happened]
        found = with_tangent("event", pnp.where(happened, times, filler), [*xs, *extra], tangent)
        return nan_unless(happened, found)


def _adjoint_tolerances(forward: Tolerances, state: Array, arrays: Primals) -> Tolerances:
    """The adjoint has other units than the state, and starts at a size of about 1.

    The gradient in a large number is small, and needs a tolerance that is smaller in proportion.
    """
    rtol = forward.rtol.min()
    least = pnp.maximum(1e-6 * rtol, 100 * float(float_info(rtol.dtype).eps))
    sizes = pnp.maximum(abs(as_real_vector([pnp.ones_like(state), *arrays], rtol.dtype)), 1)
    sizes = pnp.where(pnp.isfinite(sizes), sizes, 1)
    return Tolerances(rtol, pnp.clip(forward.atol.min(), least, rtol) / sizes, forward.max_step)
