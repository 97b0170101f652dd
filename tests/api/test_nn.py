"""What the table of functions leaves out of `pullback.nn`: half precision, masks and edge cases."""

from functools import partial

import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close, draw, generator, in_jax, peer_jit


def test_attention_keeps_its_scores_in_float32(mode):
    rows = [[16, 1]], [[32, 0], [32, 2]], [[0, 0], [1, 1]]
    q, k, v = (pnp.array(x, pnp.bfloat16).reshape(1, -1, 1, 2) for x in rows)
    result = mode(partial(pb.nn.dot_product_attention, scale=1.0))(q, k, v)
    assert result.dtype == pnp.bfloat16
    assert_close(result.astype(float).ravel(), np.full(2, 1 / (1 + np.exp(-2))), tol=4e-3)


@pytest.mark.parametrize(
    "options",
    [
        {"local_window_size": (2, 1), "return_residual": True},
        {"query_seq_lengths": np.int32([5, 2]), "key_value_seq_lengths": np.int32([3, 4])},
    ],
)
def test_attention_masks_as_jax_does(options):
    rng = generator("attention")
    operands = [draw(rng, (2, 5, heads, 3), np.float32) for heads in (4, 2, 2)]
    expected = in_jax(peer_jit(partial(jax.nn.dot_product_attention, **options)), *operands)
    assert_close(pb.nn.dot_product_attention(*operands, **options), expected)


def test_attention_names_shapes_that_do_not_fit():
    with pytest.raises(pb.errors.ShapeError, match="K divides N"):
        pb.nn.dot_product_attention(np.ones((5, 3, 2)), np.ones((5, 2, 2)), np.ones((5, 2, 2)))


def test_statistics_do_not_overflow_float16(mode):
    result = mode(pb.nn.standardize)(np.float16([-1000, 1000]))
    assert (result.dtype, result.tolist()) == (np.float16, [-1, 1])
    assert float(mode(pb.nn.logmeanexp)(np.ones(70_000, np.float16))) == 1


def test_gelu_has_a_slope_far_out_in_float16(mode):
    assert float(mode(pb.grad(pb.nn.gelu))(np.float16(300))) == 1


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("he_normal", "complex128"), ("glorot_uniform", "complex64"), ("delta_orthogonal", "float64")],
)
def test_initializers_draw_what_jax_draws(name, dtype):
    def weights(system):
        return getattr(system.nn.initializers, name)()(system.random.key(3), (4, 2, 3), dtype)

    assert_close(weights(pb), in_jax(peer_jit(partial(weights, jax))))
