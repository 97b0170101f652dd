"""Sparse derivatives with 100,000 unknowns, beside asdex and dense `jacfwd`."""

import multiprocessing
import resource
import sys
from collections.abc import Iterator
from functools import partial

import asdex
import jax
import numpy as np
import scipy.sparse

import pullback as pb
from benchmarks.harness import Call, Contest, Table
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
    _, product = pb.jvp(pb.grad(function) if kind == "hessian" else function, (x,), (direction,))
    return product.ravel()


def first_call(side, problem, unknowns):
    return side(problem, unknowns)()


def own_peak(call: Call) -> int:
    jax.config.update("jax_enable_x64", True)
    call()
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def peak_of_new_process(call: Call) -> int:
    # A child of this process would start with its peak.
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.apply(own_peak, [call])


def first_calls(name, problem) -> list[Contest]:
    """Time and memory beside asdex, and time at ten times the size."""
    small, large = (partial(first_call, ours, problem, size) for size in (10**5, 10**6))
    peers = {"asdex": partial(first_call, in_asdex, problem, 10**5)}
    right_small, right_large = (partial(by_jvp, problem, size) for size in (10**5, 10**6))
    contest = partial(Contest, summary=summary, slow=True)
    return [
        contest(name, small, peers),
        contest("its peak memory", small, peers, expected=right_small, memory=peak_of_new_process),
        contest("with a million unknowns", large, {"100,000": small}, expected=right_large),
    ]


def later_calls(name, problem) -> list[Contest]:
    contest = partial(Contest, summary=summary)
    return [
        contest(name, ours(problem, 10**5), {"asdex": in_asdex(problem, 10**5)}),
        contest("with 2,000 unknowns", ours(problem, 2000), {"dense": dense(problem, 2000)}),
    ]


def tables() -> Iterator[Table]:
    for title, contests in [("The first call", first_calls), ("Later calls", later_calls)]:
        rows = [row for item in PROBLEMS.items() for row in contests(*item)]
        yield Table(f"{title}, with 100,000 unknowns", rows)
