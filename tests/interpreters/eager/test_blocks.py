"""Large elementwise operations, whose un-jitted gradients are worked out in blocks and in place."""

import tracemalloc

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import MODES, assert_close, draw, generator

X, Y = draw(generator("large"), (2, 700, 400))
ROW = X[0] / 3


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y, b: pnp.tanh(x * x - y) * b + pnp.exp(-(y**2)),
        lambda x, y, b: (z := pnp.sin(x)) / (2 + z * z) - z + b[0] * z - (z - y) * z,
        lambda x, y, b: pnp.where(y > 0, pnp.sqrt(y * abs(x)), pnp.maximum(x, b[None]) * y),
        lambda x, y, b: pnp.cos(x * y)[1:] * pnp.exp(x)[:-1] + pnp.exp(y)[5] * b,
        lambda x, y, b: pnp.exp(1j * x * b).real.astype("float32") * Y + x[:, :1] ** 3 * y,
    ],
)
def test_blocks_agree_with_the_general_rules(function):
    def twice(*args):
        value, pull_back = pb.vjp(function, *args)
        return value, pull_back(value), pull_back(value)

    assert_close(MODES["kernels"](twice)(X, Y, ROW), MODES["general"](twice)(X, Y, ROW))


def test_a_chain_keeps_little_more_than_its_own_values():
    gradient, x = pb.grad(lambda x: pnp.sum(pnp.tanh(x) ** 2)), pnp.array(np.ones(10**6))
    gradient(x)
    tracemalloc.start()
    gradient(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2.5 * x.nbytes
