"""Reductions at their awkward points: no entries, ties, zeros and masks."""

import itertools

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.primitives.reductions.cumulative import cummax
from tests.support import assert_close, draw, generator

AXES = [None, (), 0, -1, (0, 2), (-1, 1, 0)]


@pytest.mark.parametrize("shape", [(2, 3, 2), (2, 0, 3)], ids=str)
def test_any_axes_reduce_as_in_numpy(mode, shape):
    x = draw(generator(), shape)

    def reduced(xp, x):
        options = {"sum": {}, "prod": {}, "any": {}, "max": {"initial": 0.5}}
        options |= {"all": {"where": x > 0}, "min": {"initial": 9, "where": x > 0}}
        return [
            getattr(xp, name)(x, axis, keepdims=number % 2 == 0, **extra)
            for name, extra in options.items()
            for number, axis in enumerate(AXES)
        ]

    assert_close(mode(lambda x: reduced(pnp, x))(x), reduced(np, x))


def test_no_entries_have_an_empty_gradient(mode):
    def loss(x):
        parts = [pnp.sum(x), pnp.prod(x), pnp.max(x, initial=2.0), pnp.prod(x, 0).sum()]
        return sum(parts) + pnp.cumprod(x, 0).sum() + pnp.max(x, 1).sum() + (x.T @ x).sum()

    assert_close(mode(pb.value_and_grad(loss))(np.ones((0, 3))), [6.0, np.ones((0, 3))])


@pytest.mark.parametrize("name", ["max", "min", "argmax", "argmin"])
def test_no_entries_have_no_extreme(name):
    with pytest.raises(ValueError, match="nothing to compare"):
        getattr(pnp, name)(pnp.ones((0, 3)), 0)


def test_ties_share_the_gradient_equally(mode):
    x = np.array([[3.0, 1.0, 3.0], [3.0, 1.0, 0.0]])

    def gradients(x):
        losses = [
            pnp.max,
            lambda x: pnp.min(x, 0).sum(),
            lambda x: cummax(x[0], axis=0, reverse=False).sum(),
        ]
        return [pb.grad(loss)(x) for loss in losses]

    expected = [(x == 3) / 3, [[0.5, 0.5, 0], [0.5, 0.5, 1]], [[2.5, 0, 0.5], [0, 0, 0]]]
    assert_close(mode(gradients)(x), [np.array(y) for y in expected])


def product_derivative(x, order):
    """Of `prod(x)`: the product of the other entries, and zero where an index repeats."""
    result = np.zeros((4,) * order)
    for index in itertools.permutations(range(len(x)), order):
        result[index] = np.prod(np.delete(x, index))
    return result


@pytest.mark.parametrize("order", [1, 2, 3])
def test_products_have_exact_derivatives_at_zeros(mode, order):
    ids = np.array([1, 0, 1, 1])
    functions = [
        lambda x: pnp.prod(x.reshape(2, 2)),
        lambda x: pnp.cumprod(x).sum(),
        lambda x: pb.ops.segment_prod(x, ids, 3).prod(),
    ]
    for step in [pb.jacrev, pb.jacfwd, pb.jacrev][:order]:
        functions = list(map(step, functions))
    derivatives = mode(lambda x: [function(x) for function in functions])
    for x in np.array([[2.0, 0, 3, 5], [0, 7, 0, 2], [0, 0, 3, 0], [0, 0, 0, 0]]):
        running = sum(product_derivative(x[:n], order) for n in range(1, 5))
        expected = [product_derivative(x, order), running, product_derivative(x, order)]
        for result, exact in zip(derivatives(x), expected):
            np.testing.assert_array_equal(result, exact)


def test_half_precision_accumulates_in_single(mode):
    results = mode(lambda x: [x.sum(0), x.mean(0), x.cumsum(0)[-1]])(pnp.ones((4000, 2), "f2"))
    assert_close(results, [np.full(2, n, "f2") for n in (4000, 1, 4000)])


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda x: pnp.sum(x, 2), np.exceptions.AxisError, "sum"),
        (lambda x: pnp.sum(x, (0, -2)), ValueError, "repeated"),
        (lambda x: pnp.sum(x, where=x), TypeError, "boolean"),
        (lambda x: pnp.sum(x, out=x), NotImplementedError, "immutable"),
        (lambda x: pnp.max(x, where=x > 0), ValueError, "initial"),
        (lambda x: pnp.cumulative_sum(x), ValueError, "which axis"),
    ],
)
def test_a_bad_reduction_is_explained(use, error, message):
    with pytest.raises(error, match=message):
        use(pnp.ones((2, 3)))
