"""Iterating a function until its result stops changing, and the derivative of where it stops."""

import math
import operator
from collections.abc import Iterable
from functools import partial, reduce
from typing import NamedTuple

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import Function, name_of, public
from pullback._frontend.trees import FlatTree
from pullback.core.array import Array
from pullback.core.errors import ConvergenceError
from pullback.core.trace import active
from pullback.core.types import float_info, is_inexact
from pullback.interpreters.evaluate import evaluate
from pullback.lax._carry import stage_body
from pullback.lax._implicit import custom_linear_solve, custom_root, on_trees
from pullback.lax._loops import while_loop
from pullback.lax._staging import scalar, stage_call
from pullback.primitives.control.callbacks import require
from pullback.tree import map as tree_map

__all__ = ["fixed_point"]

# After this many steps without a smaller change, what is left of it is taken for rounding error.
_STALLED_STEPS = 16
# The error that one step may make in a large entry, in roundings.
_ROUNDINGS = 16


class _State(NamedTuple):
    """`change` is the largest among the entries that have not settled, or zero if all have."""

    steps: ArrayLike
    x: object
    following: object
    change: Array
    least_change: Array
    steps_at_least: ArrayLike


def _arrays(value: object) -> list[Array]:
    return FlatTree.of(value, "fixed_point").arrays


def _largest(sizes: Iterable[Array]) -> Array:
    return reduce(pnp.maximum, [pnp.max(x, initial=0) if x.shape else x for x in sizes])


def _size(value: object) -> Array:
    return _largest(map(pnp.abs, _arrays(value)))


def _precision(value: object) -> float:
    return max(float(float_info(x.dtype).eps) for x in _arrays(value))


def _iterate(
    f: Function, x0: object, tol: Array, unit: float, max_steps: ArrayLike, failure: str | None
) -> object:
    """The fixed point. Without one, it raises the `failure` if there is one, and is NaN if not.

    An entry has settled once it changes by at most `tol` times its size, or times `unit` if that
    is less. Some never do: they tend to zero, or are the rounding error of larger entries.
    """
    start_size = _size(x0)
    noise = _ROUNDINGS * _precision(x0)

    def unsettled(x: Array, following: Array) -> Array:
        change = pnp.abs(following - x)
        return pnp.where(change <= tol * pnp.minimum(pnp.abs(x), unit), 0, change)

    def look_ahead(x: object) -> tuple[object, Array]:
        following = f(x)
        return following, _largest(map(unsettled, _arrays(x), _arrays(following)))

    def has_stalled(state: _State) -> Array:
        return pnp.subtract(state.steps, state.steps_at_least) >= _STALLED_STEPS

    def is_close(state: _State) -> Array:
        size, pairs = _size(state.x), zip(_arrays(state.x), _arrays(state.following))
        moving = _largest(pnp.where(unsettled(x, y) == 0, 0, abs(x) + abs(y)) for x, y in pairs)
        tends_to_zero = moving <= tol * pnp.minimum(pnp.maximum(size, start_size), unit)
        is_noise = state.change <= pnp.maximum(tol * pnp.minimum(size, unit), noise * size)
        return (tends_to_zero | (is_noise & has_stalled(state))) & pnp.isfinite(size)

    def goes_on(state: _State) -> Array:
        is_stuck = has_stalled(state) & is_close(state)
        return pnp.less(state.steps, max_steps) & (state.change > 0) & ~is_stuck

    def step(state: _State) -> _State:
        steps, (following, change) = pnp.add(state.steps, 1), look_ahead(state.following)
        steps_at_least = pnp.where(change < state.least_change, steps, state.steps_at_least)
        least_change = pnp.minimum(change, state.least_change)
        return _State(steps, state.following, following, change, least_change, steps_at_least)

    following, change = look_ahead(x0)
    last = while_loop(goes_on, step, _State(0, x0, following, change, change, 0))
    assert isinstance(last, _State)
    converged = is_close(last)
    if failure:
        converged = require(converged, error=ConvergenceError, message=failure)
    return tree_map(lambda x: pnp.where(converged, x, math.nan), last.x)


@public
def fixed_point(
    f: Function, x0: object, *, tol: ArrayLike | None = None, max_steps: ArrayLike = 1000
) -> object:
    """Repeat `x = f(x)` from `x0`, until no entry of `f(x) - x` exceeds `tol * min(abs(x), 1)`.

    An entry that tends to zero never gets there, so it need only fall below `tol` times the
    largest entry of `x` or `x0`, and below `tol`. A change that has stopped shrinking is accepted
    if it is no more than the rounding error of the largest entry. Otherwise it raises
    `ConvergenceError` after `max_steps`; in compiled or staged code, it gives NaN. `tol` defaults
    to about 1e-12 in float64 and 1e-5 in float32.

    Derivatives, in whatever `f` closes over, solve a linear fixed point of their own, to the same
    tolerance relative to their size.

    >>> heron = lambda a: pb.lax.fixed_point(lambda x: (x + a / x) / 2, 1.0)
    >>> pb.value_and_grad(heron)(16.0)
    (Array(4.), Array(0.125))
    """
    name = "fixed_point"
    traced, start = stage_body(
        lambda x: stage_call(f, [x], name), lambda traced: traced.structure, x0, name
    )
    if not start.arrays or not all(is_inexact(x.dtype) for x in start.arrays):
        raise TypeError(f"{name}: x0 must hold floats, but is {[x.type for x in start.arrays]}.")
    apply = on_trees(partial(evaluate, traced.program, *traced.captured), start, name)
    bound = scalar(_precision(start.value) ** 0.75 if tol is None else tol, f"{name}: tol")
    raises = not active.trace.staging

    def failure(what: str) -> str | None:
        advice = "Raise max_steps or tol, or check that the function is a contraction there."
        return f"{name}: {what} of {name_of(f)} did not converge. {advice}" if raises else None

    def solve(residual: Function, x: object) -> object:
        return _iterate(apply, x, bound, 1.0, max_steps, failure("the iteration"))

    def solve_linear(matvec: Function, y: object) -> object:
        def step(x: object) -> object:
            return tree_map(lambda x, product, y: x + (y - product), x, matvec(x), y)

        return _iterate(step, y, bound, math.inf, max_steps, failure("the derivative"))

    root = custom_root(
        lambda x: tree_map(operator.sub, x, apply(x)),
        start.value,
        solve,
        lambda matvec, y: custom_linear_solve(matvec, y, solve_linear, solve_linear),
    )
    # Where f is linear, its derivative would not notice that the point is NaN.
    return tree_map(lambda x: x * pnp.where(x == x, pnp.ones_like(x), math.nan), root)
