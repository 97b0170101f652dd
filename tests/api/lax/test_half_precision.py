"""Long sums of float16 and bfloat16, which stall at 2,048 and 256 in their own precision."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import lax

COUNT = 4096


def scanned(b):
    return lax.scan(lambda _, x: (None, x + b), None, pnp.ones((COUNT, 1), b.dtype))[1]


def carried(b):
    return lax.scan(lambda b, x: (b, x + b), b, pnp.ones((COUNT, 1), b.dtype))[1]


def looped(b):
    def step(state):
        return state[0] + 1, state[1] + b[state[0] % 1].astype(float)

    return lax.while_loop(lambda state: state[0] < COUNT, step, (0, 0.0))[1]


def slope(f):
    return lambda x: pb.grad(lambda b: f(b).astype(float).sum())(x[:1])


SUMS = {
    "conv": lambda x: lax.conv(x[None, None], x[None, None], (1,), "VALID"),
    "window": lambda x: lax.reduce_window(x, 0.0, lax.add, (COUNT,)),
    "own window": lambda x: lax.reduce_window(x, 0.0, lambda a, b: a + b, (COUNT,)),
    "reduce": lambda x: lax.reduce(x, 0.0, lax.add, (0,)),
    "scan": slope(scanned),
    "carry": slope(carried),
    "while_loop": slope(looped),
}


@pytest.mark.parametrize("dtype", [pnp.float16, pnp.bfloat16])
@pytest.mark.parametrize("backend", ["numpy", "xla"])
@pytest.mark.parametrize("total", SUMS.values(), ids=SUMS)
def test_a_long_sum_does_not_stall(total, backend, dtype):
    result = pb.jit(total, backend=backend)(pnp.ones(COUNT, dtype))
    assert (result.dtype, result.astype(float).item()) == (dtype, COUNT)


def test_short_sums_are_rounded_once():
    x = pnp.array([256, 1, 1, 0], pnp.bfloat16)
    assert lax.reduce_window(x, 0.0, lax.add, (3,)).astype(float).tolist() == [258, 2]
    assert lax.associative_scan(lax.add, x).astype(float).tolist() == [256, 256, 258, 258]


def test_a_weights_gradient_is_summed_in_float32_after_the_loop():
    def loss(w, xs):
        return lax.scan(lambda h, x: (h * 0 + x, w @ h), xs[0], xs)[1].astype(float).sum()

    w, xs = pnp.ones((64, 64), pnp.bfloat16), pnp.ones((1024, 64), pnp.bfloat16)
    np.testing.assert_array_equal(pb.jit(pb.grad(loss))(w, xs).astype(float), 1024)
