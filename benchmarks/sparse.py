"""Sparse derivatives with 100,000 unknowns, beside asdex and dense `jacfwd`."""

from collections.abc import Iterator
from functools import partial

import asdex
import jax
import numpy as np
import scipy.sparse

import pullback as pb
from benchmarks.harness import Contest, Table
from benchmarks.small_programs import rosenbrock


def brusselator(xp, unknowns):
    def slope(state):
        u, v = state
        spread = sum(xp.roll(state, step, axis) for step in (1, -1) for axis in (1, 2)) - 4 * state
        return 10 * spread + xp.stack([1 + u * u * v - 4.4 * u, 3.4 * u - u * u * v])

    side = round((unknowns / 2) ** 0.5)
    return "jacobian", slope, np.random.default_rng(0).uniform(size=(2, side, side))


def chained_rosenbrock(xp, unknowns):
    return "hessian", partial(rosenbrock, xp), np.linspace(-1, 1, unknowns)


def bundle_adjustment(xp, unknowns):
    """Each point is seen by three cameras, which have a rotation, a place and a lens."""
    rng, count = np.random.default_rng(0), max(unknowns // 900, 3)
    point = np.repeat(np.arange((unknowns - 9 * count) // 3), 3)
    camera = (rng.integers(count, size=len(point) // 3)[point] + np.arange(len(point)) % 3) % count
    seen = rng.normal(size=(len(point), 2))

    def residuals(x):
        cameras, p = x[: 9 * count].reshape(-1, 9)[camera], x[9 * count :].reshape(-1, 3)[point]
        turn, place, lens = cameras[:, :3], cameras[:, 3:6], cameras[:, 6:]
        p = p + xp.cross(turn, p + xp.cross(turn, p) / 2) + place
        flat = p[:, :2] / (p[:, 2:] + 20)
        radius = xp.sum(flat**2, 1, keepdims=True)
        return lens[:, :1] * (1 + radius * (lens[:, 1:2] + radius * lens[:, 2:])) * flat - seen

    return "jacobian", residuals, rng.normal(size=9 * count + len(point)) / 2


PROBLEMS = {
    "2-D Brusselator": brusselator,
    "Rosenbrock Hessian": chained_rosenbrock,
    "bundle adjustment": bundle_adjustment,
}


def ours(problem, unknowns):
    kind, function, x = problem(pb.numpy, unknowns)
    return partial(getattr(pb.sparse, kind)(function), x)


def in_asdex(problem, unknowns):
    kind, function, x = problem(jax.numpy, unknowns)

    def flat(vector):
        y = function(vector.reshape(x.shape))
        return y.ravel() if y.ndim else y

    derivative = jax.jit(getattr(asdex, kind)(flat, x.ravel()))
    return lambda: jax.block_until_ready(derivative(x.ravel()))


def dense(problem, unknowns):
    kind, function, x = problem(pb.numpy, unknowns)
    derivative = pb.jit((pb.hessian if kind == "hessian" else pb.jacfwd)(function))
    return lambda: np.asarray(derivative(x)).reshape(-1, x.size)


def summary(matrix):
    """Its product with a vector, which is comparable however it is stored."""
    if hasattr(matrix, "nse"):
        matrix = scipy.sparse.coo_array((matrix.data, np.asarray(matrix.indices).T), matrix.shape)
    return matrix @ np.cos(np.arange(matrix.shape[1])) if matrix.ndim == 2 else matrix


def by_jvp(problem, unknowns):
    kind, function, x = problem(pb.numpy, unknowns)
    direction = np.cos(np.arange(x.size)).reshape(x.shape)
    return pb.jvp(pb.grad(function) if kind == "hessian" else function, (x,), (direction,))[
        1
    ].ravel()


def first_call(side, problem, unknowns):
    return lambda: side(problem, unknowns)()


def tables() -> Iterator[Table]:
    first, later, scaling = [], [], []
    for name, problem in PROBLEMS.items():
        calls = [first_call(side, problem, 10**5) for side in (ours, in_asdex)]
        first.append(Contest(name, calls[0], {"asdex": calls[1]}, 0.5, summary=summary))
        peers = {"asdex": in_asdex(problem, 10**5)}
        later.append(Contest(name, ours(problem, 10**5), peers, 1, summary=summary))
        peers = {"dense": dense(problem, 2000)}
        later.append(
            Contest(f"{name}, 2,000 unknowns", ours(problem, 2000), peers, summary=summary)
        )
        large, peers = first_call(ours, problem, 10**6), {"100,000 unknowns": calls[0]}
        expected = partial(by_jvp, problem, 10**6)
        scaling.append(Contest(name, large, peers, 10, expected=expected, summary=summary))
    yield Table("Sparse derivatives, 100,000 unknowns: the first call", first)
    yield Table("Sparse derivatives: later calls", later)
    yield Table("Sparse derivatives, a million unknowns: the first call", scaling)
