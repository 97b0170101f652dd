"""An initial value problem as functions of a list of arrays, and the problem of its derivative.

The derivative of `y' = f(t, y)` in a direction solves `s' = df`, so it is the second half of a
problem of twice the size. That has a derivative in turn, which gives every order.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeVar, cast

import pullback.numpy as pnp
from pullback.core.array import Array
from pullback.core.flags import Flags, cut, spread
from pullback.lax._loops import scan
from pullback.primitives.rules import Primals, Tangents
from pullback.scipy._control import loop, mapped, pushed
from pullback.scipy.integrate._stepping import Step

S = TypeVar("S")

# Where things stand in the list. The tolerances come before whatever the functions close over.
START, TIMES, INITIAL, TOLERANCES, CAPTURED = 0, 1, 2, 3, 6


class Flow(NamedTuple):
    """`initial(*xs)` is the state, `slope(t, z, *xs)` its rate, and `read(zs, *xs)` the result."""

    initial: Callable[..., Array]
    slope: Callable[..., Array]
    read: Callable[..., Array]

    def slopes(self, zs: Array, xs: Primals) -> Array:
        return mapped(lambda t, z: self.slope(t, z, *xs), xs[TIMES], zs)

    def derivative(self, nonzero: Flags) -> "Flow":
        """Its list is this one's, and then the `nonzero` parts of a direction."""

        def parts(both: Primals) -> tuple[list[Array], Tangents]:
            xs, changes = cut(both, len(nonzero))
            return xs, spread(nonzero, changes)

        def initial(*both: Array) -> Array:
            xs, dxs = parts(both)
            z, dz = pushed(self.initial, xs, dxs)
            if (delay := dxs[START]) is not None:
                dz = dz - delay * self.slope(xs[START], z, *xs)
            return pnp.concatenate([z, dz])

        def slope(t: Array, state: Array, *both: Array) -> Array:
            (xs, dxs), (z, dz) = parts(both), pnp.split(state, 2)
            return pnp.concatenate(pushed(partial(self.slope, t), [z, *xs], [dz, *dxs]))

        def read(states: Array, *both: Array) -> Array:
            (xs, dxs), (zs, dzs) = parts(both), pnp.split(states, 2, axis=1)
            if (delays := dxs[TIMES]) is not None:
                dzs = dzs + delays[:, None] * self.slopes(zs, xs)
            return pushed(self.read, [zs, *xs], [dzs, *dxs])[1]

        return Flow(initial, slope, read)


def sample(
    advance: Callable[[S], S], step_of: Callable[[S], Step], state: S, times: Array
) -> tuple[S, Array]:
    """The solution at each of the rising times, or NaN if the steps do not reach it."""

    def reach(state: S, t: Array) -> tuple[S, Array]:
        state = loop(lambda state: step_of(state).goes_on(t), advance, state)
        step = step_of(state)
        return state, pnp.where(t <= step.t, step.at(t), math.nan)

    return cast(tuple[S, Array], scan(reach, state, times))
