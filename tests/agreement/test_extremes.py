"""Random programs that feed maxima from shared products, which XLA may round in two ways."""

import os
import subprocess
import sys

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import ROUNDS, assert_close, generator

# Each takes a square matrix and a vector.
PRODUCTS = [
    lambda c, g: c * g[:, None] - g[:, None] * g[None],
    lambda c, g: c * 1.7 * 0.13 + c * g[None],
    lambda c, g: (c - g[:, None] * g[None]) / 0.2,
    lambda c, g: (c * c.T + 0.3 * g).T,
]
# Each gives a vector.
EXTREMES = [
    lambda z: z.max(0),
    lambda z: z.min(1),
    lambda z: pnp.linalg.norm(z, np.inf, 0),
    lambda z: pb.lax.cummax(z, 1).mean(1),
    lambda z: pb.lax.cummin(z, 0, reverse=True).mean(0),
    lambda z: pb.ops.segment_max(z.T, np.arange(len(z)) % 2, 2).sum(0),
    lambda z: pnp.zeros(len(z)).at[np.arange(z.size) % len(z)].min(z.ravel()),
    lambda z: pnp.fmin(z, z.T * 0.9).mean(0),
    lambda z: pnp.maximum(z, z[::-1] * 1.1).mean(1),
    lambda z: pnp.nanmax(z, 1),
    lambda z: pnp.ptp(z, 0),
    lambda z: pb.scipy.special.logsumexp(z, 1),
    lambda z: pb.nn.log_softmax(z, 0)[0],
    lambda z: pnp.sort(z, 1)[:, -1],
    lambda z: pb.lax.top_k(z, 2)[0][:, 0],
    lambda z: pb.lax.reduce_window(z, -np.inf, pb.lax.max, (2, 1), (1, 1), "SAME").mean(0),
]
PROGRAMS = len(EXTREMES) * (4 * ROUNDS or 1)


def check(number):
    rng = generator("extremes", number)
    size = rng.choice([5, 40, 70])
    chosen = [number % len(EXTREMES), rng.integers(len(EXTREMES))]
    steps = [(PRODUCTS[rng.integers(len(PRODUCTS))], EXTREMES[n]) for n in chosen]

    def f(c, g):
        for product, extreme in steps:
            g = g - 0.13 * extreme(product(c, g))
        return pnp.cos(g).sum()

    both = pb.value_and_grad(f, (0, 1))
    arrays = rng.normal(size=(size, size)), rng.normal(size=size)
    assert_close(pb.jit(both)(*arrays), both(*arrays), tol=1e-8)


@pytest.mark.parametrize("number", range(PROGRAMS))
def test_a_compiled_gradient_finds_the_same_winners(number):
    check(number)


def test_it_does_so_without_the_optimisations_of_xla():
    script = f"from {__name__} import *\nfor number in range(PROGRAMS): check(PROGRAMS + number)"
    environment = os.environ | {"JAX_DISABLE_MOST_OPTIMIZATIONS": "1"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
