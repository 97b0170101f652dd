"""Work against precision for differential equations, beside Diffrax and SciPy.

Run it as `python -m benchmarks.ode [--chart FILE] [NAME ...]`. The loss is the sum of squares of
the solution at ten times, and its gradient is in the logarithms of the parameters. Each system
runs each of its methods at several tolerances, and is compared by the quickest at a given error.
"""

import argparse
import time
from collections import defaultdict
from functools import partial

import diffrax
import jax
import jax.numpy as jnp
import numpy as np
import scipy.integrate
from matplotlib.figure import Figure

import pullback as pb
import pullback.numpy as pnp
from benchmarks.ode_problems import PROBLEMS, Problem, reference

TOLERANCES = 10.0 ** -np.arange(3, 11)
ERRORS = (1e-3, 1e-5, 1e-7)
ROUNDS = 5
COLOURS = {"Pullback": "#1f6fb4", "Diffrax": "#d9730d", "SciPy": "#6b6b6b"}


def ours(problem, method, tolerance, logs):
    p = pnp.exp(logs)
    return pb.scipy.integrate.solve_ivp(
        lambda t, y: problem.slope(pnp, y, p),
        (0, problem.end),
        problem.start,
        method,
        problem.times,
        rtol=tolerance,
        atol=tolerance * problem.floor,
    ).y


def with_diffrax(problem, method, tolerance, logs):
    """Its default adjoint, which needs a bound on the steps. A run that hits it is inaccurate."""
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda t, y, p: problem.slope(jnp, y, p)),
        getattr(diffrax, method)(),
        0.0,
        problem.end,
        None,
        jnp.array(problem.start, float),
        jnp.exp(logs),
        saveat=diffrax.SaveAt(ts=problem.times),
        stepsize_controller=diffrax.PIDController(tolerance, tolerance * problem.floor),
        max_steps=16384 if problem.stiff else 4096,
        throw=False,
    ).ys.T


def with_scipy(problem, method, tolerance, logs):
    p = np.exp(logs)
    return scipy.integrate.solve_ivp(
        lambda t, y: problem.slope(np, y, p),
        (0, problem.end),
        problem.start,
        method,
        problem.times,
        rtol=tolerance,
        atol=tolerance * problem.floor,
    ).y


def entrants(problem: Problem):
    """For each system and method, its solution and its gradient, from a tolerance and a point."""
    for name, system, solve, methods in [
        ("Pullback", pb, ours, ["Radau"] if problem.stiff else ["RK45", "DOP853"]),
        ("Diffrax", jax, with_diffrax, ["Kvaerno5"] if problem.stiff else ["Tsit5", "Dopri8"]),
    ]:
        for method in methods:
            f = partial(solve, problem, method)
            gradient = system.grad(lambda *args, f=f: (f(*args) ** 2).sum(), 1)
            yield "gradient", name, method, system.jit(gradient)
            yield "solution", name, method, system.jit(f)
    method = "LSODA" if problem.stiff else "DOP853"
    yield "solution", "SciPy", method, partial(with_scipy, problem, method)


def timed(function, *args):
    start = time.perf_counter()
    result = np.asarray(function(*args))
    return time.perf_counter() - start, result


def measure(problem: Problem):
    """The first calls' seconds, and a curve of (error, seconds), for each entrant."""
    logs = np.log(problem.parameters)
    pairs = [reference(problem, row, 3e-14) for row in np.diag(np.array(problem.parameters, float))]
    exact = {"solution": pairs[0][0], "gradient": np.array([2 * (y * s).sum() for y, s in pairs])}
    functions = {entrant[:3]: entrant[3] for entrant in entrants(problem)}
    first = {key: timed(f, TOLERANCES[0], logs)[0] for key, f in functions.items()}
    curves = defaultdict(list)
    for tolerance in TOLERANCES:
        rounds = [[timed(f, tolerance, logs) for f in functions.values()] for _ in range(ROUNDS)]
        for key, runs in zip(functions, zip(*rounds)):
            error = abs(runs[0][1] - exact[key[0]]).max() / abs(exact[key[0]]).max()
            if np.isfinite(error):
                curves[key].append((error, min(seconds for seconds, _ in runs)))
    return first, curves


def seconds_at(curves, what: str, system: str, error: float) -> float:
    """The least time in which any of a system's methods is this accurate, between measurements."""
    best = np.inf
    for curve in (np.log(c) for key, c in curves.items() if key[:2] == (what, system)):
        if (reached := np.flatnonzero(curve[:, 0] <= np.log(error))).size:
            pair = curve[max(reached[0] - 1, 0) : reached[0] + 1][::-1]
            best = min(best, np.exp(np.interp(np.log(error), *pair.T)))
    return best


def row(problem: Problem, first, curves) -> str:
    cells = [problem.name]
    for error in ERRORS:
        mine, theirs = (seconds_at(curves, "gradient", s, error) for s in ("Pullback", "Diffrax"))
        ratio = f"{mine / theirs:.2g}" if np.isfinite(theirs) else "-"
        cells.append(f"{mine * 1e3:.2f} ms, {ratio}" if np.isfinite(mine) else "-")
    mine, theirs = (
        [seconds for key, seconds in first.items() if key[:2] == ("gradient", system)]
        for system in ("Pullback", "Diffrax")
    )
    cells.append(f"{max(mine):.1f} s, {max(mine) / min(theirs):.2f}")
    return f"| {' | '.join(cells)} |"


def draw(results, path: str) -> None:
    figure = Figure(figsize=(3 * len(results), 6), layout="constrained")
    panels = figure.subplots(2, len(results), squeeze=False)
    for column, (name, curves) in zip(panels.T, results.items()):
        for axes, what in zip(column, ("solution", "gradient")):
            for (kind, system, method), curve in curves.items():
                if kind == what:
                    style = "s--" if method in ("DOP853", "Dopri8") else "o-"
                    label, colour = f"{system} {method}", COLOURS[system]
                    axes.loglog(*np.transpose(curve), style, color=colour, label=label, ms=3)
            axes.set(title=f"{name}: {what}", xlabel="relative error")
            axes.invert_xaxis()
            axes.legend(fontsize=7, frameon=False)
    for axes in panels[:, 0]:
        axes.set_ylabel("seconds")
    figure.savefig(path, dpi=90)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[problem.name for problem in PROBLEMS])
    parser.add_argument("--chart")
    arguments = parser.parse_args()
    jax.config.update("jax_enable_x64", True)
    # So that no first call pays for starting XLA.
    pb.jit(pnp.sin)(1.0)
    errors = " | ".join(f"error {error:.0e}" for error in ERRORS)
    print(f"| problem | {errors} | first call |\n{'|---' * (len(ERRORS) + 2)}|")
    results = {}
    for problem in (p for p in PROBLEMS if p.name in arguments.names):
        first, results[problem.name] = measure(problem)
        print(row(problem, first, results[problem.name]), flush=True)
    if arguments.chart:
        draw(results, arguments.chart)


if __name__ == "__main__":
    main()
