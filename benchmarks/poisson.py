"""The value and gradient of a sparse solve, beside SciPy's solve alone."""

from functools import partial

import numpy as np
import scipy.sparse
import scipy.sparse.linalg

import pullback as pb
from benchmarks.harness import Contest, Table, waiting

SIDE = 500


def system(sparse, conductivity):
    """The five-point matrix of `-div(k grad u)`, with a `k` for each edge, assembled from COO."""
    nodes = np.pad(np.arange(SIDE**2).reshape(SIDE, SIDE), 1, constant_values=-1)
    a = np.concatenate([nodes[:-1, 1:-1].ravel(), nodes[1:-1, :-1].ravel()])
    b = np.concatenate([nodes[1:, 1:-1].ravel(), nodes[1:-1, 1:].ravel()])
    rows, columns = np.concatenate([a, b, a, b]), np.concatenate([a, b, b, a])
    values = np.concatenate([conductivity, conductivity, -conductivity, -conductivity])
    inside = np.flatnonzero((rows >= 0) & (columns >= 0))
    return sparse.csc_array((values[inside], (rows[inside], columns[inside])))


def energy(sparse, conductivity):
    return (sparse.linalg.spsolve(system(sparse, conductivity), np.ones(SIDE**2)) ** 2).sum()


def tables() -> list[Table]:
    first, second = np.random.default_rng(0).uniform(1, 2, (2, 2 * SIDE * (SIDE + 1)))
    both = pb.value_and_grad(partial(energy, pb.scipy.sparse))
    matrix = system(scipy.sparse, first)

    def afresh(function):
        """Compiled code keeps its last factors, so each call gets a matrix that differs."""
        calls = iter(range(10**6))
        return waiting(lambda: function(first + 1e-13 * next(calls) * second))

    def theirs():
        return [(scipy.sparse.linalg.spsolve(matrix, np.ones(SIDE**2)) ** 2).sum()]

    contests = [
        Contest(name, afresh(run), {"SciPy's solve": theirs}, summary=lambda x: x[0], slow=True)
        for name, run in [("un-jitted", both), ("compiled", pb.jit(both))]
    ]
    return [Table(f"Assembly, value and gradient with {SIDE**2:,} unknowns", contests)]
