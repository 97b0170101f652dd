"""Loops that write into arrays, under `functionalize`, beside NumPy's own run and PyTorch.

PyTorch refuses to overwrite what it has saved for the backward pass, so each loop copies such
operands with `keep`. For NumPy and Pullback that does nothing.
"""

import importlib.util
from functools import partial

import numpy as np

import pullback as pb
from benchmarks.harness import Contest, Table, waiting

rng = np.random.default_rng(0)
WRITES = 300


def as_is(x):
    return x


def gauss_seidel(a, keep=as_is):
    for _ in range(7):
        for i in range(1, len(a) - 1):
            a[i, 1:-1] += a[i - 1, 1:-1] + a[i + 1, 1:-1] + a[i, 2:]
            for j in range(1, len(a) - 1):
                a[i, j] += a[i, j - 1]
                a[i, j] /= 5.0
    return (a * a).sum()


def cholesky(a, keep=as_is):
    for i in range(len(a)):
        for j in range(i):
            a[i, j] = (a[i, j] - keep(a[i, :j]) @ keep(a[j, :j])) / keep(a[j, j])
        a[i, i] = (a[i, i] - keep(a[i, :i]) @ keep(a[i, :i])) ** 0.5
    return (a * a).sum()


def substitution(a, keep=as_is):
    x = a[0] * 0
    for i in range(len(a)):
        x[i] = (1 - a[i, :i] @ keep(x[:i])) / a[i, i]
    return (x * x).sum()


def rank_update(a, keep=as_is):
    c = a @ a.T
    for i in range(len(a)):
        for k in range(a.shape[1]):
            c[i, : i + 1] += 1.5 * a[i, k] * a[: i + 1, k]
    return (c * c).sum()


def diffusion(a, keep=as_is):
    b = a * 1
    for _ in range(800):
        b[1:-1] = (a[:-2] + a[1:-1] + a[2:]) / 3
        a[1:-1] = (b[:-2] + b[1:-1] + b[2:]) / 3
    return (a * a).sum()


def recurrence(a, keep=as_is):
    for i in range(1, len(a)):
        a[i] = 0.5 * a[i] + keep(a[i - 1]) * keep(a[i - 1]) * 0.1
    return (a * a).sum()


def definite(size):
    factor = rng.random((size, size))
    return factor @ factor.T + size * np.eye(size)


def in_torch(function, a):
    if not importlib.util.find_spec("torch"):
        return {}
    import torch

    leaf = torch.tensor(a, requires_grad=True)
    return {"PyTorch": lambda: torch.autograd.grad(function(leaf.clone(), torch.clone), leaf)}


def loop(name, function, a):
    """The gradient is checked against a complex step, along one direction."""
    pure = pb.functionalize(function)
    direction = rng.normal(size=a.shape)
    peers = {"NumPy's value alone": lambda: function(a.copy())} | in_torch(function, a)
    step = 1e-20
    return Contest(
        name,
        partial(pb.grad(pure), a),
        peers,
        expected=lambda: function(a + 1j * step * direction).imag / step,
        summary=lambda x: np.sum(np.asarray(x) * direction) if np.ndim(x) else x,
        slow=True,
    )


def write_some(x):
    for i in range(1, WRITES):
        x[i] = np.sin(x[i - 1]) + x[i]
    return x[WRITES - 1]


def write_in_a_loop(x):
    def step(i, x):
        return x.at[i].set(pb.numpy.sin(x[i - 1]) + x[i])

    return pb.lax.fori_loop(1, 10 * WRITES, lambda i, x: step(1 + i % (WRITES - 1), x), x)[
        WRITES - 1
    ]


def scaling(name, function):
    large, small = np.full(1000 * WRITES, 0.5), np.full(WRITES, 0.5)
    peers = {"an array of 300": waiting(function, small)}
    return Contest(name, waiting(function, large), peers, summary=lambda x: np.ravel(x)[:WRITES])


def tables():
    yield Table(
        "Un-jitted gradients of loops that write",
        [
            loop("Gauss-Seidel, 50 x 50, mostly scalars", gauss_seidel, rng.random((50, 50))),
            loop("a scalar recurrence, 10,000 steps", recurrence, rng.random(10_000)),
            loop("Cholesky, 100 x 100", cholesky, definite(100)),
            loop("forward substitution, 2,000 x 2,000", substitution, definite(2000)),
            loop("a symmetric rank update, 70 x 50", rank_update, rng.random((70, 50))),
            loop("diffusion, 3,200 points", diffusion, rng.random(3200)),
        ],
    )
    pure = pb.functionalize(write_some)
    yield Table(
        "Writing single entries of an array of 300,000",
        [
            scaling("`grad`, 300 writes", pb.grad(pure)),
            scaling("`jvp`, 300 writes", lambda x: pb.jvp(pure, (x,), (x,))[1]),
            scaling("`jit(grad)`, 300 writes", pb.jit(pb.grad(pure))),
            scaling("`jit(grad)` of a `fori_loop`, 3,000 writes", pb.jit(pb.grad(write_in_a_loop))),
        ],
    )
