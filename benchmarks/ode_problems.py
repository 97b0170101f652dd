"""Six standard initial value problems, from Hairer, Nørsett and Wanner's books.

Each slope takes the array namespace first, so that every system runs the same code.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy.integrate


class Problem(NamedTuple):
    name: str
    slope: Callable
    start: list[float]
    end: float
    parameters: list[float]
    stiff: bool = False
    # The absolute tolerance, as a part of the relative one.
    floor: float = 1e-2

    @property
    def times(self) -> np.ndarray:
        return np.linspace(0, self.end, 11)[1:]


def lotka_volterra(xp, y, p):
    return xp.stack([y[0] * (p[0] - p[1] * y[1]), y[1] * (p[3] * y[0] - p[2])])


def arenstorf(xp, y, p):
    moon, earth = p[0], 1 - p[0]
    near = earth / ((y[0] + moon) ** 2 + y[1] ** 2) ** 1.5
    far = moon / ((y[0] - earth) ** 2 + y[1] ** 2) ** 1.5
    across = y[0] + 2 * y[3] - near * (y[0] + moon) - far * (y[0] - earth)
    return xp.stack([y[2], y[3], across, y[1] - 2 * y[2] - (near + far) * y[1]])


def pleiades(xp, y, masses):
    positions = y[:14].reshape(2, 7)
    gaps = positions[:, None, :] - positions[:, :, None]
    squares = (gaps * gaps).sum(0) + np.eye(7)
    pulls = (masses * gaps / (squares * xp.sqrt(squares))).sum(2)
    return xp.concatenate([y[14:], pulls.ravel()])


def van_der_pol(xp, y, p):
    return xp.stack([y[1], p[0] * (1 - y[0] * y[0]) * y[1] - y[0]])


def robertson(xp, y, k):
    slow, fast, back = k[0] * y[0], k[1] * y[1] * y[1], k[2] * y[1] * y[2]
    return xp.stack([back - slow, slow - back - fast, fast])


def hires(xp, y, k):
    bound = k[3] * y[5] * y[7]
    return xp.stack(
        [
            -k[0] * y[0] + k[1] * y[1] + k[2] * y[2] + 0.0007,
            k[0] * y[0] - (k[1] + k[2]) * y[1],
            -(k[0] + k[2]) * y[2] + k[1] * y[3] + 0.035 * y[4],
            k[2] * y[1] + k[0] * y[2] - 1.12 * y[3],
            -1.745 * y[4] + k[1] * (y[5] + y[6]),
            -bound + 0.69 * y[3] + k[0] * y[4] - k[1] * y[5] + 0.69 * y[6],
            bound - 1.81 * y[6],
            1.81 * y[6] - bound,
        ]
    )


_STARS = [
    3, 3, -1, -3, 2, -2, 2, 3, -3, 2, 0, 0, -4, 4,
    0, 0, 0, 0, 0, 1.75, -1.5, 0, 0, 0, -1.25, 1, 0, 0,
]  # fmt: skip
PROBLEMS = [
    Problem("Lotka-Volterra", lotka_volterra, [1, 1], 10, [1.5, 1, 3, 1]),
    Problem("Arenstorf", arenstorf, [0.994, 0, 0, -2.00158510637908], 16, [0.012277471]),
    Problem("Pleiades", pleiades, _STARS, 3, [1, 2, 3, 4, 5, 6, 7]),
    Problem("Van der Pol", van_der_pol, [2, 0], 2000, [1000], stiff=True),
    Problem("Robertson", robertson, [1, 0, 0], 1e5, [0.04, 3e7, 1e4], stiff=True, floor=1e-4),
    Problem(
        "HIRES", hires, [1, *[0] * 6, 0.0057], 321.8122, [1.71, 0.43, 8.32, 280], True, floor=1e-4
    ),
]


def reference(problem: Problem, direction: np.ndarray, tolerance: float) -> list[np.ndarray]:
    """SciPy's solution, and its derivative in one direction of the parameters.

    The equations of that derivative come from a complex step, so no autodiff is involved.
    """
    size, moved = len(problem.start), problem.parameters + 1e-30j * direction

    def slope(t, z):
        both = problem.slope(np, z[:size] + 1e-30j * z[size:], moved)
        return np.concatenate([both.real, both.imag * 1e30])

    start = np.concatenate([problem.start, np.zeros(size)])
    method = "LSODA" if problem.stiff else "DOP853"
    options = {"rtol": tolerance, "atol": tolerance * problem.floor}
    found = scipy.integrate.solve_ivp(
        slope, (0, problem.end), start, method, problem.times, **options
    )
    return np.split(found.y, 2)
