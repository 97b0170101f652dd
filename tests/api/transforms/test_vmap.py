"""`vmap`'s axes and nesting."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close, draw, generator

A = draw(generator("vmap"), (2, 3, 4))


@pytest.mark.parametrize("in_axis", [0, 1, -1])
@pytest.mark.parametrize("out_axis", [0, 1, -1])
def test_any_axis_can_be_mapped_to_any_other(in_axis, out_axis):
    expected = np.stack([np.cumsum(lane, 0) for lane in np.moveaxis(A, in_axis, 0)], out_axis)
    assert_close(pb.vmap(lambda x: pnp.cumsum(x, 0), in_axis, out_axis)(A), expected)


def test_axes_may_be_prefixes_of_trees(mode):
    def f(p, shift):
        return {"moved": p["x"] * p["rest"][0] + shift, "shared": p["rest"][1]}

    mapped = pb.vmap(f, ({"x": 1, "rest": None}, 0), {"moved": -1, "shared": None})
    result = mode(mapped)({"x": A[0], "rest": (2.0, A[1])}, A[0, 0])
    assert_close(result, {"moved": A[0] * 2 + A[0, 0], "shared": A[1]})


def test_keyword_arguments_are_mapped_and_shared_ones_may_be_any_object():
    mapped = pb.vmap(lambda x, name, *, y: x * y * len(name), (0, None))
    assert_close(mapped(A, "ab", y=A), 2 * A * A)


def test_a_result_that_is_the_same_in_every_lane_is_repeated():
    assert_close(pb.vmap(lambda: 1.0, axis_size=3)(), np.ones(3))
    assert pb.vmap(lambda x: pnp.ones(2), out_axes=1)(np.zeros(0)).shape == (2, 0)


def test_nested_maps_keep_their_lanes_apart(mode):
    def outer(xs, ys):
        return pb.vmap(lambda x: pb.vmap(lambda y: x - y)(ys))(xs)

    assert_close(mode(outer)(A[0, 0], A[1, :, 0]), np.subtract.outer(A[0, 0], A[1, :, 0]))


def test_per_example_gradients_add_up_to_the_gradient(mode):
    def loss(w, x):
        return pnp.sum(pnp.tanh(x @ w))

    each = mode(pb.vmap(pb.grad(loss), (None, 0)))(A[0, 0], A)
    total = mode(pb.grad(lambda w: pb.vmap(loss, (None, 0))(w, A).sum()))(A[0, 0])
    assert_close(each.sum(0), total)
    assert_close(each[1], pb.grad(loss)(A[0, 0], A[1]))
