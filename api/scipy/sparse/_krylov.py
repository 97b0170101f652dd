"""Krylov iterations. Each returns its last iterate, and whether the residual met the goal."""

import math
from collections.abc import Callable
from typing import NamedTuple

import pullback.numpy as pnp
from pullback.core.array import Array
from pullback.scipy._control import loop
from pullback.scipy.linalg import solve_triangular

Map = Callable[[Array], Array]


def length(x: Array) -> Array:
    return pnp.sqrt(pnp.vdot(x, x).real)


class _Descent(NamedTuple):
    x: Array
    residual: Array
    direction: Array
    weight: Array
    steps: Array


def conjugate_gradients(
    a: Map, m: Map, b: Array, x: Array, goal: Array, most_steps: int
) -> tuple[Array, Array]:
    """Hestenes and Stiefel's method, with the preconditioner `m`."""

    def step(state: _Descent) -> _Descent:
        x, residual, direction, previous, steps = state
        guess = m(residual)
        weight = pnp.vdot(residual, guess)
        direction = guess + weight / previous * direction
        image = a(direction)
        distance = weight / pnp.vdot(direction, image)
        moved = x + distance * direction, residual - distance * image
        return _Descent(*moved, direction, weight, steps + 1)

    start = _Descent(x, b - a(x), pnp.zeros_like(b), pnp.ones((), b.dtype), pnp.zeros((), int))
    last = loop(lambda s: (length(s.residual) > goal) & (s.steps < most_steps), step, start)
    return last.x, length(last.residual) <= goal


class _Arnoldi(NamedTuple):
    """`rotation` turns the Hessenberg matrix so far into the `triangle`, held transposed."""

    basis: Array
    triangle: Array
    rotation: Array
    k: Array


def _correction(a: Map, residual: Array, goal: Array, size: int) -> Array:
    """The vector of a Krylov space of at most this size that leaves the least residual."""
    start, places = length(residual), pnp.arange(size + 1)

    def extend(state: _Arnoldi) -> _Arnoldi:
        basis, triangle, rotation, k = state
        vector, column = a(basis[k]), pnp.zeros(size + 1, basis.dtype)
        # Once is not enough to keep the basis orthogonal.
        for _ in range(2):
            shares = (basis @ vector.conj()).conj()
            vector, column = vector - shares @ basis, column + shares
        below = length(vector)
        column = rotation @ column
        radius = pnp.hypot(abs(column[k]), below)
        cosine, sine = column[k] / radius, below / radius
        upper, lower = rotation[k], rotation[k + 1]
        rotation = rotation.at[k].set(cosine.conj() * upper + sine * lower)
        return _Arnoldi(
            basis.at[k + 1].set(vector / pnp.where(below > 0, below, 1)),
            triangle.at[k].set(pnp.where(places == k, radius, column)[:size]),
            rotation.at[k + 1].set(cosine * lower - sine * upper),
            k + 1,
        )

    first = pnp.pad((residual / start)[None], ((0, size), (0, 0)))
    identities = (pnp.eye(n, dtype=first.dtype) for n in (size, size + 1))
    basis, triangle, rotation, k = loop(
        lambda s: (s.k < size) & (start * abs(s.rotation[s.k, 0]) > goal),
        extend,
        _Arnoldi(first, next(identities), next(identities), pnp.zeros((), int)),
    )
    side = pnp.where(places < k, start * rotation[:, 0], 0)[:size]
    return solve_triangular(triangle.T, side) @ basis[:size]


def minimal_residuals(
    a: Map, m: Map, b: Array, x: Array, goal: Array, most_steps: int, restart: int
) -> tuple[Array, Array]:
    """Saad and Schultz's GMRES. `m` acts on the right, so that the residual is the true one."""

    def cycle(state: tuple[Array, ...]) -> tuple[Array, ...]:
        x, residual, _, cycles = state
        x = x + m(_correction(lambda v: a(m(v)), residual, goal, restart))
        return x, b - a(x), length(residual), cycles + 1

    def goes_on(state: tuple[Array, ...]) -> Array:
        _, residual, previous, cycles = state
        return (length(residual) > goal) & (length(residual) < previous) & (cycles < most_steps)

    start: tuple[Array, ...] = x, b - a(x), pnp.full_like(goal, math.inf), pnp.zeros((), int)
    x, residual, *_ = loop(goes_on, cycle, start)
    return x, length(residual) <= goal
