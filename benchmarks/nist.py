"""NIST's 27 nonlinear regression problems, with their models in plain NumPy.

Run it as `python -m benchmarks.nist FOLDER`, where the folder holds the `.dat` files of NIST's
Statistical Reference Datasets. It prints how many digits agree with the certified values.
"""

import re
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import scipy.optimize

import pullback as pb

CERTIFIED_DIGITS = 11


def rational(b, x):
    count = len(b) // 2 + 1
    above = sum(b[n] * x**n for n in range(count))
    return above / (1 + sum(c * x**n for n, c in enumerate(b[count:], 1)))


def enso(b, x):
    angles = 2 * np.pi * x[:, None] / np.stack([12.0, b[3], b[6]])
    return b[0] + np.cos(angles) @ b[1::3] + np.sin(angles) @ b[2::3]


def two_peaks(b, x):
    peaks = (b[n] * np.exp(-((x - b[n + 1]) ** 2) / b[n + 2] ** 2) for n in (2, 5))
    return b[0] * np.exp(-b[1] * x) + sum(peaks)


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD Misra1a": lambda b, x: b[0] * (1 - np.exp(-b[1] * x)),
    "Chwirut1 Chwirut2": lambda b, x: np.exp(-b[0] * x) / (b[1] + b[2] * x),
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": enso,
    "Eckerle4": lambda b, x: b[0] / b[1] * np.exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Gauss1 Gauss2 Gauss3": two_peaks,
    "Hahn1 Kirby2 Thurber": rational,
    "Lanczos1 Lanczos2 Lanczos3": lambda b, x: np.exp(-np.outer(x, b[1::2])) @ b[::2],
    "MGH09": lambda b, x: b[0] * (x**2 + x * b[1]) / (x**2 + x * b[2] + b[3]),
    "MGH10": lambda b, x: b[0] * np.exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + b[1] * np.exp(-x * b[3]) + b[2] * np.exp(-x * b[4]),
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x) ** -0.5),
    "Misra1d": lambda b, x: b[0] * b[1] * x / (1 + b[1] * x),
    "Nelson": lambda b, time, heat: b[0] - b[1] * time * np.exp(-b[2] * heat),
    "Rat42": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)),
    "Rat43": lambda b, x: b[0] / (1 + np.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - np.arctan(b[2] / (x - b[3])) / np.pi,
}


class Problem(NamedTuple):
    residuals: Callable
    starts: np.ndarray
    parameters: np.ndarray
    deviations: np.ndarray


def read(path: Path, model: Callable) -> Problem:
    rows = re.findall(r"^ +b\d+ *= *(\S+) +(\S+) +(\S+) +(\S+)", path.read_text(), re.M)
    *starts, parameters, deviations = np.array(rows, float).T
    y, *predictors = np.loadtxt(path, skiprows=60).T
    y = np.log(y) if path.stem == "Nelson" else y
    return Problem(lambda b: model(b, *predictors) - y, np.array(starts), parameters, deviations)


def digits(found, certified) -> float:
    error = np.nan_to_num(np.abs(np.asarray(found) / certified - 1), nan=1).max()
    return -np.log10(np.clip(error, 10.0**-CERTIFIED_DIGITS, 1)) + 0.0


def deviations(residuals: np.ndarray, jacobian: np.ndarray) -> np.ndarray:
    rows, columns = jacobian.shape
    inverse = np.linalg.inv(np.linalg.qr(jacobian, mode="r"))
    return np.linalg.norm(inverse, axis=1) * np.linalg.norm(residuals) / np.sqrt(rows - columns)


def at_certified_parameters(problem: Problem) -> float:
    value, jacobian = pb.value_and_jacobian(problem.residuals)(problem.parameters)
    return digits(deviations(np.asarray(value), np.asarray(jacobian)), problem.deviations)


def fitted(problem: Problem, start: np.ndarray) -> float:
    fit = pb.optimize.least_squares(problem.residuals, start)
    return min(digits(fit.x, problem.parameters), digits(fit.stderr, problem.deviations))


def by_differences(problem: Problem, start: np.ndarray, **options: float) -> float:
    with np.errstate(all="ignore"):
        fit = scipy.optimize.least_squares(problem.residuals, start, **options)
        found = deviations(fit.fun, fit.jac)
    return min(digits(fit.x, problem.parameters), digits(found, problem.deviations))


def scores(problem: Problem) -> list[float]:
    tight = partial(by_differences, ftol=1e-15, xtol=1e-15, gtol=1e-15)
    fits = [
        fit(problem, start) for fit in (fitted, by_differences, tight) for start in problem.starts
    ]
    return [at_certified_parameters(problem), *fits]


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    solvers = "Pullback", "SciPy", "SciPy at 1e-15"
    columns = ["deviations alone", *(f"{name}, start {n}" for name in solvers for n in (1, 2))]
    print(f"| problem | {' | '.join(columns)} |\n{'|---' * 8}|")
    table = []
    for names, model in MODELS.items():
        for name in names.split():
            table.append(scores(read(Path(sys.argv[1], f"{name}.dat"), model)))
            print(f"| {name} | {' | '.join(f'{score:.1f}' for score in table[-1])} |")
    print(f"| 6 digits or more | {' | '.join(map(str, (np.array(table) >= 6).sum(0)))} |")
