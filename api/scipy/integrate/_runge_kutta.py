"""Explicit Runge-Kutta pairs. The stages are a loop, so that the slope is compiled once."""

import importlib
from collections.abc import Sequence
from functools import cache

import numpy as np

import pullback.numpy as pnp
from pullback.core.array import Array
from pullback.core.types import Value
from pullback.lax._loops import scan
from pullback.primitives.indexing.dynamic import write_row
from pullback.scipy.integrate._stepping import Step, System, Trial, combined


class RungeKutta:
    """The first `count` stages make a step, and the last of those is the slope at its end.

    Any others serve only the interpolant, whose rows beyond the cubic's have the weights `dense`.
    """

    def __init__(
        self,
        rows: Sequence[Sequence[float] | Value],
        count: int,
        errors: Sequence[Value],
        dense: Sequence[Value],
        error_power: int,
    ) -> None:
        self.weights = np.array([np.pad(row, (0, len(rows) + 1 - len(row))) for row in rows])
        self.nodes = self.weights.sum(1)
        self.nodes[count - 2] = 1
        self.count, self.errors, self.dense = count, errors, dense
        self.error_power, self.degree = error_power, 3 + len(dense)

    def _stages(self, system: System, step: Step, h: Array, count: int) -> Array:
        def stage(slopes: Array, row: tuple[Array, Array, Array]) -> tuple[Array, None]:
            number, node, weights = row
            slope = system.slope(step.t + node * h, step.y + (weights @ slopes) * h)
            return write_row(slopes, slope, number), None

        tableau = self.nodes[: count - 1], self.weights[: count - 1, :count]
        rows = np.arange(1, count), *(x.astype(h.dtype) for x in tableau)
        slopes, _ = scan(stage, pnp.pad(step.slope[None], ((0, count - 1), (0, 0))), rows)
        assert isinstance(slopes, Array)
        return slopes

    def trial(self, system: System, step: Step, h: Array) -> Trial:
        count = len(self.weights) + 1 if system.dense else self.count
        slopes = self._stages(system, step, h, count)
        main = slopes[: self.count]
        change = h * combined(self.weights[self.count - 2, : self.count], main)
        y, slope = step.y + change, main[-1]
        scale = system.scale(pnp.maximum(abs(step.y), abs(y)))
        error, *cruder = (system.norm(h * combined(e, main) / scale) for e in self.errors)
        if cruder:
            # Estimates of orders 5 and 3 make one of order 7.
            error = pnp.where(
                error > 0, error / pnp.sqrt(1 + (0.1 * cruder[0] / error) ** 2), error
            )
        rows = [step.y]
        if system.dense:
            rows += [change, h * step.slope - change, 2 * change - h * (step.slope + slope)]
            rows += [h * combined(weights, slopes) for weights in self.dense]
        return Trial(y, slope, pnp.stack(rows), error, count - 1)


@cache
def bogacki_shampine() -> RungeKutta:
    """P. Bogacki and L. F. Shampine, A 3(2) pair of Runge-Kutta formulas (1989)."""
    rows = [[1 / 2], [0, 3 / 4], [2 / 9, 1 / 3, 4 / 9]]
    return RungeKutta(rows, 4, [np.array([-5 / 72, 1 / 12, 1 / 9, -1 / 8])], [], 3)


@cache
def dormand_prince() -> RungeKutta:
    """J. R. Dormand and P. J. Prince's 5(4) pair (1980), with Shampine's interpolant (1986)."""
    rows = [
        [1 / 5],
        [3 / 40, 9 / 40],
        [44 / 45, -56 / 15, 32 / 9],
        [19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729],
        [9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656],
        [35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84],
    ]
    error = [71 / 57600, 0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40]
    dense = [
        -12715105075 / 11282082432, 0, 87487479700 / 32700410799, -10690763975 / 1880347072,
        701980252875 / 199316789632, -1453857185 / 822651844, 69997945 / 29380423,
    ]  # fmt: skip
    return RungeKutta(rows, 7, [np.array(error)], [np.array(dense)], 5)


@cache
def dop853() -> RungeKutta:
    """Hairer, Nørsett and Wanner's method of order 8. SciPy holds their 160 published numbers."""
    table = importlib.import_module("scipy.integrate").DOP853
    rows = [*table.A[1:], table.B, *table.A_EXTRA]
    return RungeKutta(rows, 13, [table.E5, table.E3], list(table.D), 8)
