"""A mask on whole rows costs a product nothing, and still keeps their NaNs out."""

import itertools

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.primitives.compilation.pipeline import optimize
from pullback.primitives.compilation.row_masks import _after_reshape
from tests.support import assert_close, draw, generator

X = draw(generator("rows"), (2, 3, 4))
WEIGHTS = draw(generator(1), (4, 6)), draw(generator(2), (6, 5))
LABELS = np.array([[0, 4, -1], [-1, 2, 2]])


def loss(weights, x, labels):
    logits = pnp.tanh(x.reshape(6, 4) @ weights[0]).reshape(2, 3, 6) @ weights[1]
    picked = pnp.take_along_axis(pb.nn.log_softmax(logits), labels[..., None], -1)
    return pnp.where(labels >= 0, picked[..., 0], 0).sum()


def test_a_classifier_with_padding_has_only_plain_products():
    gradient, padded = pb.grad(loss, (0, 1)), np.where(LABELS[..., None] < 0, np.nan, X)
    program = pb.make_program(gradient)(WEIGHTS, X, LABELS)
    assert "masked_dot" in str(program)
    assert "masked_dot" not in {str(e.primitive) for e in optimize(program).equations}
    assert_close(pb.jit(gradient)(WEIGHTS, padded, LABELS), gradient(WEIGHTS, X, LABELS))


def test_a_mask_on_columns_still_keeps_out_a_weights_nan():
    def f(x, w, keep):
        return pnp.where(keep, x @ w, 0).sum()

    keep = np.arange(6) < 4
    found = pb.jit(pb.grad(f, (0, 1)))(X, np.where(keep, WEIGHTS[0], np.nan), keep)
    assert_close(found, pb.grad(f, (0, 1))(X, WEIGHTS[0], keep))


@pytest.mark.parametrize("old", [(2, 6), (3, 4), (2, 3, 2), (12, 1)])
def test_an_axis_that_counts_as_even_after_a_reshape_is_even(old):
    for even, new in itertools.product(
        itertools.product([False, True], repeat=len(old)), [(4, 3), (6, 2), (2, 2, 3), (1, 12)]
    ):
        distinct = draw(generator(), [1 if flag else n for flag, n in zip(even, old)])
        values = np.broadcast_to(distinct, old).reshape(new)
        for axis, flag in enumerate(_after_reshape(even, old, new)):
            assert not (flag and np.ptp(values, axis).any())
