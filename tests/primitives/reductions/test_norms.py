"""The Euclidean norm at zero, and at scales where squares overflow or underflow."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.primitives.reductions.norms import euclidean_norm


def rows(x):
    return euclidean_norm(pnp.asarray(x), (x.ndim - 1,))


@pytest.mark.parametrize("dtype", ["float64", "float32", "complex128"])
def test_value_and_gradient_are_accurate_at_every_scale(mode, dtype):
    info = np.finfo(dtype)
    scales = np.ldexp(info.dtype.type(1), np.arange(info.minexp, info.maxexp - 2))
    unit = np.array([3, 4j if dtype == "complex128" else 4], dtype)
    x = scales[:, None] * unit

    def both(x):
        return rows(x), pb.grad(lambda x: rows(x).sum())(x), rows(x[0]), rows(x[-1])

    lengths, gradient, least, greatest = mode(both)(x)
    np.testing.assert_allclose(lengths, 5 * scales, rtol=4 * info.eps)
    np.testing.assert_allclose([least, greatest], 5 * scales[[0, -1]], rtol=4 * info.eps)
    np.testing.assert_allclose(gradient, np.broadcast_to(unit.conj() / 5, x.shape), 4 * info.eps)


def test_at_zero_the_gradient_is_zero_and_the_hessian_is_nan(mode):
    x = np.zeros(2)
    for first in (pb.grad, pb.jacfwd):
        assert mode(first(rows))(x).tolist() == [0, 0]
        for second in (pb.jacrev, pb.jacfwd):
            assert np.isnan(mode(second(first(rows)))(x)).all()


def test_at_zero_the_square_has_its_hessian(mode):
    for first in (pb.grad, pb.jacfwd):
        for second in (pb.jacrev, pb.jacfwd):
            hessian = mode(second(first(lambda x: rows(x) ** 2)))
            assert hessian(np.zeros(2)).tolist() == [[2, 0], [0, 2]]


def test_a_discarded_zero_row_leaves_the_hessian_finite(mode):
    def kept(x):
        return pnp.where(np.array([False, True]), rows(x), 0).sum()

    expected = np.zeros((2, 2, 2, 2))
    expected[1, 0, 1, 0] = 0.5
    for outer in (pb.jacrev, pb.jacfwd):
        np.testing.assert_array_equal(mode(outer(pb.grad(kept)))(np.diag([0.0, 2.0])), expected)


def test_a_norm_that_overflows_has_no_finite_gradient(mode):
    value, gradient = mode(pb.value_and_grad(rows))(np.full(2, 1.7e308))
    assert value == np.inf
    assert np.isnan(gradient).all()


def test_infinity_nan_and_no_entries(mode):
    x = np.array([[np.inf, 1], [np.nan, 1], [0, 0]])
    np.testing.assert_array_equal(mode(rows)(x), [np.inf, np.nan, 0])
    assert mode(rows)(np.zeros((2, 0))).tolist() == [0, 0]
    assert mode(rows)(np.zeros(0)) == 0
