"""The less common forms of JAX's low-level functions."""

import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import lax
from tests.support import assert_close, draw, generator, in_jax

RNG = generator("operations")
X, IMAGES, KERNEL = draw(RNG, (3, 3)), draw(RNG, (4, 2, 5)), draw(RNG, (6, 2, 3))
ODD = np.array([-np.inf, -2.5, -0.5, 0.49999999999999994, 1.5, 2.5, np.inf, np.nan])


def best(s, x):
    def larger(a, b):
        return tuple(s.lax.select(b[0] > a[0], y, x) for x, y in zip(a, b))

    return (x, s.numpy.arange(9).reshape(3, 3)), (-np.inf, 0), larger


CALLS = {
    "permuted broadcast": lambda s: s.lax.broadcast_in_dim(X, (3, 2, 3), (2, 0)),
    "dilated window": lambda s: s.lax.reduce_window(
        X, 0.0, s.lax.add, (3, 2), (2, 1), "SAME", (2, 3)
    ),
    "dilated product": lambda s: s.lax.reduce_window(
        X, 1.0, s.lax.mul, (2, 3), (1, 2), "SAME", (2, 1), (2, 1)
    ),
    "window of a tree": lambda s: s.lax.reduce_window(*best(s, X), (2, 2), (1, 1), "VALID"),
    "reduce a tree": lambda s: s.lax.reduce(*best(s, X), (1,)),
    "reduce nothing": lambda s: s.lax.reduce(X[:0], 1.0, s.lax.mul, (0,)),
    "crossed limits": lambda s: s.lax.clamp(X, X.T, -X),
    "NaN limits": lambda s: s.lax.clamp(ODD[::-1], np.roll(ODD, 3), ODD),
    "round": lambda s: s.lax.round(ODD),
    "round to even": lambda s: s.lax.round(ODD, s.lax.RoundingMethod.TO_NEAREST_EVEN),
    "wide product": lambda s: s.lax.mul(np.int8(100), np.int8(100), out_dtype=np.int32),
    "dot": lambda s: s.lax.dot(X, X, dimension_numbers=(((0,), (0,)), ((1,), (1,)))),
    "batch groups": lambda s: s.lax.conv_general_dilated(
        IMAGES, KERNEL, (2,), "SAME", batch_group_count=2
    ),
    "consistent padding": lambda s: s.lax.conv_transpose(
        IMAGES, draw(generator(0), (3, 5, 2)), (2,), [(0, 1)], use_consistent_padding=True
    ),
    "wrapping": lambda s: s.lax.convert_element_type(2**32 + 5, "int32"),
    "empty bitcast": lambda s: s.lax.bitcast_convert_type(np.zeros((0, 2), "u2"), "u4"),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_it_has_jaxs_value(call):
    expected = in_jax(call, jax)
    assert_close(call(pb), expected)
    assert_close(pb.jit(lambda: call(pb))(), expected)


def test_a_windows_function_gets_scalars():
    sums = lax.reduce_window(np.arange(4.0), 0.0, lambda a, b: pnp.stack([a, b]).sum(), (2,))
    assert_close(sums, np.array([1.0, 3.0, 5.0]))


def test_reduce_keeps_the_order_and_has_derivatives():
    def compose(f, g):
        return f[0] * g[0], f[1] * g[0] + g[1]

    def offset(x):
        return lax.reduce((x, x), (1.0, 0.0), compose, (0,))[1]

    def by_steps(x):
        return lax.scan(lambda total, a: (total * a + a, None), 0.0, x)[0]

    x = draw(RNG, (7,))
    assert_close(pb.value_and_grad(offset)(x), pb.value_and_grad(by_steps)(x))


@pytest.mark.parametrize("size", [3, 30])
@pytest.mark.parametrize("value", [1.0, np.nan])
def test_the_first_extreme_of_a_window_of_any_size_takes_the_gradient(size, value):
    x = pnp.zeros(size).at[1:].set(value)
    slope = pb.grad(lambda x: lax.reduce_window(x, -np.inf, lax.max, (size,))[0])(x)
    assert_close(slope, np.eye(size)[1])


@pytest.mark.parametrize(
    "call",
    [
        lambda: lax.broadcast_in_dim(np.ones(2), (2, 2), (0, 1)),
        lambda: lax.pad(np.ones(2), np.ones(2), [(0, 0, 0)]),
        lambda: lax.pad(np.ones(2), 0.0, [(0, 0, -1)]),
        lambda: lax.pad(np.ones(2), 0.0, [(-3, 0, 0)]),
        lambda: lax.reduce_window(np.ones(2), np.zeros(1), lax.add, (1,)),
        lambda: lax.conv_transpose(IMAGES, np.ones((1, 5, 1)), (1,), "FULL"),
    ],
)
def test_what_has_no_meaning_raises(call):
    with pytest.raises(ValueError, match=r"^(broadcast_in_dim|pad|reduce_window|conv_transpose):"):
        call()
