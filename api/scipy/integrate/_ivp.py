"""`solve_ivp` and `odeint`: their arguments, and putting their results together."""

from __future__ import annotations

import math
import operator
import warnings
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import Function, named_like
from pullback._transforms.entry import transformed
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.trace import under
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.scipy._callables import as_arguments, with_arguments
from pullback.scipy._control import check, frozen, known_arrays, nan_unless, plain, real_array
from pullback.scipy.integrate._flow import TIMES
from pullback.scipy.integrate._problem import Problem, event_of
from pullback.scipy.integrate._radau import Radau
from pullback.scipy.integrate._results import MESSAGES, OdeResult, Ragged
from pullback.scipy.integrate._solver import METHODS, OdeSolver, Settings, State
from pullback.scipy.integrate._stepping import Status, Step, interpolate

# How many of a result's times count: a number, all of them, or only that its ends are there.
Length: TypeAlias = Array | int | Literal["ends"] | None


class _Run(NamedTuple):
    """A problem, with its solver and what that takes."""

    problem: Problem
    solver: OdeSolver
    xs: list[Array]
    limits: list[Array]

    def at(self, times: Array) -> _Run:
        return self._replace(xs=[*self.xs[:TIMES], times, *self.xs[TIMES + 1 :]])

    def states(self, ys: Array, axis: int, length: Length = None) -> object:
        """Rows of the solver's as a tree like `y0`, with time as its first or last `axis`."""
        parts = [pnp.moveaxis(part, 0, axis) for part in self.problem.parts(ys)]
        return self.problem.structure.unflatten(
            _first(length, part, axis or -part.ndim) for part in parts
        )

    def times(self, times: Array, length: Length = None) -> Array | Ragged:
        return _first(length, self.problem.turned(times), -1)

    def steps(self) -> tuple[Step, State] | None:
        """Every step that the solver takes, if the values are known."""
        if (known := known_arrays([*self.xs, *self.limits])) is None:
            return None
        return under(EVALUATOR, self.solver.steps, known[: len(self.xs)], known[len(self.xs) :])


def _first(length: Length, x: Array, axis: int) -> Array | Ragged:
    if isinstance(length, str):
        return Ragged(x, pnp.full((), 2), axis, ends_only=True)
    if not isinstance(length, Array):
        return x[(..., slice(length), *[slice(None)] * (-1 - axis))]
    return Ragged(x, length, axis)


class OdeSolution:
    """`dense_output`: the solution as a function of time, which is NaN outside the solve.

    Where values are not known, it keeps no steps and solves again, so give it all times at once.
    """

    def __init__(self, run: _Run, steps: Step | None, reached: Array) -> None:
        self._run, self._steps, self._reached = run, steps, reached
        ends = run.problem.turned(pnp.stack([run.problem.start, reached]))
        self.t_min, self.t_max = ends.min(), ends.max()

    def _values(self, times: Array) -> Array:
        run, steps = self._run.at(times), self._steps
        if steps is None:
            return run.solver.values(run.xs, run.limits)[0]
        index = pnp.minimum(pnp.searchsorted(steps.t, times), len(steps.t) - 1)
        x = (times - steps.start[index]) / steps.width[index]
        return interpolate(pnp.moveaxis(steps.polynomial[index], 1, 0), x[:, None])

    @transformed
    def __call__(self, t: ArrayLike) -> object:
        problem, solver, xs, _ = self._run
        given = problem.turned(real_array(t, "solve_ivp: the dense output's t"))
        if given.ndim > 1:
            raise ShapeError(
                f"solve_ivp: the dense output takes a time or a vector, not {given.type}."
            )
        start, reached = frozen([problem.start, self._reached])
        inside = (given.ravel() >= start) & (given.ravel() <= reached)
        times = pnp.where(inside, given.ravel(), start)
        order = pnp.argsort(times)
        ys = solver.solution(xs, times[order], self._values(*frozen([times[order]])))
        ys = nan_unless(inside[:, None], ys[pnp.argsort(order)])
        if given.ndim:
            return self._run.states(ys, -1)
        return problem.structure.unflatten(problem.parts(ys[0]))


def _with_room(run: _Run, last: State) -> _Run | None:
    """The run with room for all the events that occurred, if they are known to have lacked it."""
    settings, counts = run.solver.settings, [plain(r.occurrences) for r in last.records]
    events = tuple(
        event._replace(room=max(event.room, count)) if isinstance(count, int) else event
        for event, count in zip(settings.events, counts)
    )
    if events == settings.events:
        return None
    return run._replace(solver=OdeSolver.of(run.solver.programs, settings._replace(events=events)))


def _result(run: _Run, t_eval: Array | None, dense_output: bool, has_events: bool) -> OdeResult:
    problem, solver, xs, limits = run
    stepped = run.steps() if t_eval is None or dense_output else None
    steps = stepped and stepped[0]
    ys, last = (None, stepped[1]) if stepped and t_eval is None else solver.values(xs, limits)
    if roomier := _with_room(run, last):
        return _result(roomier, t_eval, dense_output, has_events)

    status = last.step.status
    stopped, failed = status == int(Status.EVENT), status > int(Status.EVENT)
    t_events, y_events, end = [], [], problem.end
    for number, (event, record) in enumerate(zip(solver.settings.events, last.records), 1):
        times = solver.event_times(number, xs, record.times[:-1], record.states[:-1])
        count = plain(record.occurrences)
        t_events.append(run.times(times, count))
        y_events.append(run.states(solver.solution(xs, times, record.states[:-1]), 0, count))
        if event.terminal:
            end = pnp.where(record.occurrences == event.terminal, times[-1], end)

    length: Length = None
    if t_eval is not None and ys is not None:
        times = t_eval
        if any(event.terminal for event in solver.settings.events):
            length = plain((~stopped | (times <= last.step.t)).sum())
    else:
        final = pnp.where(failed, math.nan, last.step.y)[None]
        if steps is None:
            ys, inner = pnp.concatenate([*frozen([problem.initial[None]]), final]), xs[TIMES]
            length = "ends"
        else:
            kept = len(steps.t) if failed else max(len(steps.t) - 1, 1)
            ys, inner = pnp.concatenate([steps.y[:kept], final]), steps.t[1:kept]
        times = pnp.concatenate([problem.start[None], inner, end[None]])

    jacobians = last.step.attempts * isinstance(solver.method, Radau)
    return OdeResult(
        run.times(times, length),
        run.states(solver.solution(xs, times, ys), -1, length),
        OdeSolution(run, steps, last.step.t) if dense_output else None,
        t_events if has_events else None,
        y_events if has_events else None,
        nfev=plain(last.step.evaluations),
        njev=plain(jacobians),
        nlu=plain(2 * jacobians),
        t_reached=problem.turned(pnp.where(failed, last.step.t, end)),
        cause=plain(status),
    )


def _method_name(method: object) -> str:
    name = method.__name__ if isinstance(method, type) else method
    if not isinstance(name, str) or name not in METHODS:
        raise ValueError(f"solve_ivp: method must be one of {list(METHODS)}, not {method!r}.")
    return name


def _require_order(complaint: str, span: Array, *inner: Array) -> None:
    """Times that are traced are checked by the solve, which then fails."""
    if (known := known_arrays([span, *inner])) is not None:
        ends, *others = map(np.asarray, known)
        times = np.concatenate([ends[:1], *others, ends[1:]])
        if not ((times[:-1] <= times[1:]).all() or (times[:-1] >= times[1:]).all()):
            raise ValueError(complaint)


def _one_column(fun: Function) -> Function:
    return named_like(fun, lambda t, y: as_array(fun(t, y[:, None]), "solve_ivp").ravel())


@transformed
def solve_ivp(
    fun: Function,
    t_span: ArrayLike,
    y0: object,
    method: str | type = "RK45",
    t_eval: ArrayLike | None = None,
    dense_output: bool = False,
    events: Function | Sequence[Function] | None = None,
    vectorized: bool = False,
    args: Iterable[object] | None = None,
    *,
    rtol: object = 1e-3,
    atol: object = 1e-6,
    max_step: ArrayLike = math.inf,
    first_step: ArrayLike | None = None,
    jac: object = None,
    max_steps: int | None = None,
    max_events: int = 16,
    **unsupported: object,
) -> OdeResult:
    """Solve `y' = fun(t, y, *args)` from `y0` over `t_span`, as SciPy does.

    The result has derivatives of any order in `y0`, `args`, the times and whatever `fun` closes
    over. Each is found by a solve of its own, to the same tolerance. If the solve fails, `success`
    is false, `message` says why, and what was not reached is NaN.

    Args:
        y0: a vector, or any tree of arrays. Each leaf of the result's `y` has time as a last axis.
        method: "RK45", "RK23" or "DOP853"; or "Radau", which also serves "BDF" and "LSODA".
        jac: it is not called, as the exact Jacobian is worked out from `fun`.
        max_steps: a bound on the steps. Without it, a solve fails once its pace is hopeless.
        max_events: how many occurrences of each event are kept where values are not known.

    >>> def remaining(rate):
    ...     decay = lambda t, y: -rate * y
    ...     return pb.scipy.integrate.solve_ivp(decay, (0, 2), [1.0], rtol=1e-8).y[0, -1]
    >>> print("%.5f %.5f" % pb.value_and_grad(remaining)(0.5))
    0.36788 -0.73576
    """
    refuse("solve_ivp", **unsupported)
    span = real_array(t_span, "solve_ivp: t_span")
    if span.shape != (2,):
        raise ShapeError(f"solve_ivp: t_span must be a start and an end, but is {span.type}.")
    if args is not None and (not isinstance(args, Iterable) or getattr(args, "ndim", 1) == 0):
        raise TypeError("solve_ivp: args must be a tuple. For one argument, write args=(value,).")
    problem, times = Problem("solve_ivp", y0, span), None
    _require_order("solve_ivp: t_span holds NaN.", span)
    if t_eval is not None:
        given = real_array(t_eval, "solve_ivp: t_eval", 1)
        _require_order(
            "solve_ivp: t_eval must be within t_span, and sorted in its direction.", span, given
        )
        times = problem.turned(given)
    watched = [] if events is None else [events] if callable(events) else list(events)
    extra = () if args is None else tuple(args)
    slope, *functions = (with_arguments("solve_ivp", f, extra) for f in (fun, *watched))
    kinds = tuple(event_of(event, max(operator.index(max_events), 1)) for event in watched)
    if not any(event.terminal for event in kinds):
        check(pnp.isfinite(span), "solve_ivp: an infinite t_span needs a terminal event.")
    settings = Settings(_method_name(method), max_steps and operator.index(max_steps), kinds)
    run = _prepared(
        problem,
        [_one_column(slope) if vectorized else slope, *functions],
        settings,
        problem.tolerances(rtol, atol, max_step),
        first_step,
    )
    return _result(run if times is None else run.at(times), times, dense_output, events is not None)


def _prepared(
    problem: Problem,
    functions: Sequence[Function],
    settings: Settings,
    tolerances: list[Array],
    first_step: ArrayLike | None,
) -> _Run:
    programs, captured = problem.staged(functions[0], functions[1:])
    limits = [problem.end]
    if first_step is not None:
        limits.append(real_array(first_step, f"{problem.name}: first_step", 0))
        check(limits[1] > 0, f"{problem.name}: first_step must be positive.")
    xs = [problem.start, pnp.zeros(0, problem.dtype), problem.initial, *tolerances, *captured]
    return _Run(problem, OdeSolver.of(programs, settings), xs, limits)


@transformed
def odeint(
    func: Function,
    y0: object,
    t: ArrayLike,
    args: object = (),
    Dfun: object = None,
    col_deriv: bool = False,
    full_output: bool = False,
    ml: None = None,
    mu: None = None,
    rtol: object = None,
    atol: object = None,
    tcrit: None = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    hmin: float = 0.0,
    ixpr: bool = False,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: bool = False,
    tfirst: bool = False,
) -> object:
    """Solve `y' = func(y, t, *args)` from `y0` at `t[0]`. The result has a row for each time.

    It is `solve_ivp` by the method "Radau", so `Dfun` is not called. `mxstep` bounds the steps for
    each time, on average. After a failure the rows are NaN, with a warning where values are known.

    >>> pb.scipy.integrate.odeint(lambda y, t: -y, 1.0, [0, 1]).round(6)
    Array([[1.      ],
           [0.367879]])
    """
    orders = None if (mxordn, mxords) == (12, 5) else True
    flags = {"full_output": full_output, "hmin": hmin, "ixpr": ixpr, "printmessg": printmessg}
    refuse("odeint", ml=ml, mu=mu, tcrit=tcrit, mxordn=orders)
    refuse("odeint", mxhnil=mxhnil or None, **{name: on or None for name, on in flags.items()})
    times = real_array(t, "odeint: t", 1)
    if not times.size:
        raise ValueError("odeint: t must hold the starting time at least.")
    is_array = tree.flatten(y0)[1] == tree.LEAF
    initial = pnp.atleast_1d(as_array(y0, "odeint: y0")) if is_array else y0
    problem = Problem("odeint", initial, times)
    _require_order("odeint: t must rise throughout, or fall throughout.", times)
    times = problem.turned(times)
    function = with_arguments("odeint", func, as_arguments(args))
    slope = function if tfirst else named_like(function, lambda t, y: function(y, t))
    relative, absolute = (1.49012e-8 if tol is None else tol for tol in (rtol, atol))
    settings = Settings("Radau", operator.index(mxstep) * len(times) or None, ())
    tolerances = problem.tolerances(relative, absolute, hmax or math.inf)
    run = _prepared(problem, [slope], settings, tolerances, abs(h0) or None).at(times)
    ys, last = run.solver.values(run.xs, run.limits)
    if isinstance(cause := plain(last.step.status), int) and cause:
        warnings.warn(f"odeint: {MESSAGES[Status(cause)]}", RuntimeWarning, stacklevel=5)
    return run.states(run.solver.solution(run.xs, times, ys), 0)
