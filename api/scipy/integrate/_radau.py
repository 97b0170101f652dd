"""Radau IIA, an implicit method of order 5 (Hairer and Wanner, volume II, section IV.8).

The unknowns `Z` are the changes in `y` at three nodes. They solve `inverse(A) Z / h = F(y + Z)`,
and in the eigenvectors of that matrix Newton's method needs one real and one complex system.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

import pullback.numpy as pnp
from pullback.core.array import Array
from pullback.core.types import float_info
from pullback.primitives.control.small_inverse import LARGEST_SMALL, small_inverse
from pullback.scipy._control import loop, mapped
from pullback.scipy.integrate._stepping import Step, System, Trial, combined, interpolate
from pullback.scipy.linalg import lu_factor, lu_solve

_NODES = np.array([(4 - math.sqrt(6)) / 10, (4 + math.sqrt(6)) / 10, 1])
# From Z to the rows of the cubic through it.
_TO_ROWS = np.linalg.inv(np.stack([_NODES, _NODES * (1 - _NODES), _NODES**2 * (1 - _NODES)], 1))
_MOST_ITERATIONS = 8
# An error that about halves the step.
_DIVERGED = 10.0
# The cubic strays furthest from a smooth function near here.
_PROBE = 0.86


def _rates(x: float) -> np.ndarray:
    """From Z to the cubic's derivative at `x`."""
    rates: np.ndarray = np.array([1, 1 - 2 * x, x * (2 - 3 * x)]) @ _TO_ROWS
    return rates


def _eigenbasis() -> tuple[list[complex], list[np.ndarray], list[np.ndarray]]:
    """The real eigenvalue and a complex one, with their right and left eigenvectors."""
    values, right = np.linalg.eig(np.stack(list(map(_rates, _NODES))))
    left, real, other = np.linalg.inv(right), abs(values.imag).argmin(), values.imag.argmax()
    # The third is the conjugate of the second, which so counts twice.
    return (
        [float(values[real].real), complex(values[other])],
        [right[:, real].real, 2 * right[:, other]],
        [left[real].real, left[other]],
    )


_VALUES, _RIGHT, _LEFT = _eigenbasis()


def _divider(shift: Array, jacobian: Array, blocks: int) -> Callable[[Array], Array]:
    """A function that solves `(shift - J) x = b` for the whole system's Jacobian `J`."""
    size = len(jacobian)
    matrix = shift * pnp.eye(size, dtype=jacobian.dtype) - jacobian
    is_small = size <= LARGEST_SMALL
    factors = (small_inverse(matrix),) * 2 if is_small else lu_factor(matrix)

    def divide(b: Array) -> Array:
        rows = b[: blocks * size].reshape(blocks, size)
        x = (factors[0] * rows[:, None]).sum(-1) if is_small else lu_solve(factors, rows.T).T
        return pnp.concatenate([x.ravel(), b[x.size :] / shift]) if b.size > x.size else x.ravel()

    return divide


class _Newton(NamedTuple):
    z: Array
    change: Array
    iterations: Array
    converged: Array
    diverged: Array


class Radau:
    error_power, degree = 4, 3

    def trial(self, system: System, step: Step, h: Array) -> Trial:
        t, y = step.t, step.y
        times = t + h * _NODES.astype(h.dtype)
        jacobian = system.jacobian(t, y)
        # It only speeds up the iteration, which may do without the slope of sqrt at zero.
        jacobian = pnp.where(pnp.isfinite(jacobian), jacobian, 0)
        shifts = [value / h for value in _VALUES]
        dividers = [_divider(shift, jacobian, system.blocks) for shift in shifts]
        rtol = pnp.min(system.tolerances.rtol)
        goal = pnp.maximum(10 * float(float_info(h.dtype).eps) / rtol, pnp.minimum(0.03, rtol**0.5))

        def iterate(state: _Newton) -> _Newton:
            slopes = mapped(system.slope, times, y + state.z)
            first, second = (
                (divide(combined(left, slopes) - shift * combined(left, state.z)))
                for divide, shift, left in zip(dividers, shifts, _LEFT)
            )
            real, other = (right[:, None] for right in _RIGHT)
            change = real.astype(h.dtype) * first + (other.astype(second.dtype) * second).real
            z = state.z + change
            size = system.norm(change / system.scale(pnp.maximum(abs(y), abs(y + z[-1]))))
            rate = size / state.change
            remaining = size * pnp.where(rate < 0.5, rate / (1 - rate), 1)
            count = state.iterations + 1
            is_lost = ((rate >= 1) & (count > 2)) | (count >= _MOST_ITERATIONS) | (size != size)
            return _Newton(z, size, count, remaining < goal, is_lost)

        guess = step.at(times[:, None]) - y if system.dense else pnp.zeros((3, y.size), y.dtype)
        no = pnp.zeros((), bool)
        start = _Newton(guess, pnp.zeros_like(h), pnp.zeros((), int), no, no)
        z, _, iterations, converged, _ = loop(lambda s: ~(s.converged | s.diverged), iterate, start)

        end = y + z[-1]
        scale = system.scale(pnp.maximum(abs(y), abs(end)))

        def error_from(x: float, slope: Array) -> Array:
            return system.norm(dividers[0](slope - combined(_rates(x), z) / h) / scale)

        error, polynomial = error_from(0, step.slope), y[None]
        if system.dense:
            # Where the problem is stiff, the usual estimate lets a step end well and yet be far too
            # long for its cubic. So the equation is also checked inside the step.
            polynomial = pnp.stack([y, *(combined(weights, z) for weights in _TO_ROWS)])
            inside = interpolate(polynomial, pnp.full_like(h, _PROBE))
            points = pnp.stack([t + _PROBE * h, t + h]), pnp.stack([inside, end])
            probed, slope = mapped(system.slope, *points)
            error = pnp.maximum(error, error_from(_PROBE, probed))
        else:
            slope = system.slope(t + h, end)
        error = pnp.where(converged, error, _DIVERGED)
        return Trial(end, slope, polynomial, error, 3 * iterations + 1 + system.dense)
