"""Linear algebra at the edges: large stacks, thin matrices, and arguments that conflict."""

import numpy as np
import pytest
import scipy.linalg

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close, draw, generator


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
@pytest.mark.parametrize("shape", [(1, 1), (4, 4), (3, 5), (5, 2)])
def test_a_long_stack_has_the_factors_of_each_matrix(shape, dtype):
    stack = draw(generator("stack"), (2, 50, *shape), dtype)
    stack[0, 0, :, 0] = 0
    factors, pivots = pb.scipy.linalg.lu_factor(stack)
    getrf = scipy.linalg.get_lapack_funcs("getrf", [stack])
    for lane in np.ndindex(2, 50):
        assert_close((factors[lane], pivots[lane]), getrf(stack[lane])[:2])


@pytest.mark.parametrize("size", [4, 70])
def test_a_matrix_that_is_not_finite_gives_nan_without_a_warning_at_any_size(size):
    a = pnp.ones((size, size)).at[0, 0].set(np.nan)
    assert np.isnan([pnp.linalg.det(a), *pnp.linalg.slogdet(a)]).all()
    assert not np.isfinite(pnp.linalg.inv(a)).any()


@pytest.mark.parametrize("shape", [(2, 3000), (3000, 2)])
def test_derivatives_of_a_thin_pseudo_inverse_hold_no_large_square(shape):
    def loss(a):
        return pnp.linalg.pinv(a, 0.1).sum() + pnp.linalg.lstsq(a, a[:, 0] ** 2)[0].sum()

    a = np.ones(shape)
    for derivative in (pb.grad(loss), lambda a: pb.jvp(pb.grad(loss), (a,), (a,))):
        assert "3000,3000" not in str(pb.make_program(derivative)(a))


@pytest.mark.parametrize("shape", [(3, 5), (5, 3)])
def test_pseudo_inverse_has_derivatives_at_a_lower_rank(shape):
    rng = generator("rank")
    factors = draw(rng, (shape[0], 2), complex), draw(rng, (2, shape[1]), complex)
    pb.check_grads(lambda a, b: pnp.linalg.pinv(a @ b), factors, order=1)


def test_two_cutoffs_are_refused():
    with pytest.raises(ValueError, match="only one"):
        pnp.linalg.pinv(np.eye(2), rtol=0.1, rcond=0.5)
    with pytest.raises(ValueError, match="only one"):
        pnp.linalg.matrix_rank(np.eye(2), rtol=0.1, tol=0.5)


def test_lstsq_fits_an_ill_conditioned_basis():
    t = np.linspace(0, 1, 60)
    basis = np.vander(t, 14)
    assert abs(basis @ pnp.linalg.lstsq(basis, np.exp(t))[0] - np.exp(t)).max() < 1e-12


def test_lstsq_takes_a_traced_cutoff_and_has_no_finite_numpy_residual_at_a_lower_rank():
    fit = pb.jit(lambda a, cutoff: pnp.linalg.lstsq(a, np.arange(3.0), cutoff, numpy_resid=True))
    solution, residuals, rank, _ = fit(np.ones((3, 2)), np.array(1e-9))
    assert_close([solution, residuals], [np.full(2, 0.5), np.full(1, np.nan)])
    assert rank == 1


def test_eigh_of_the_upper_triangle_has_numpys_signs(mode):
    a = draw(generator("upper"), (4, 4))
    found = mode(lambda a: pnp.linalg.eigh(a, "U", symmetrize_input=False)[1])(a)
    assert_close(found, np.linalg.eigh(a, "U")[1])


def test_full_qr_is_the_reduced_one():
    assert pnp.linalg.qr(np.ones((4, 2)), "full").Q.shape == (4, 2)


def test_empty_matrices_have_empty_derivatives():
    thin = lambda a: pnp.linalg.svd(a, full_matrices=False)  # noqa: E731
    for f, shape in [(thin, (3, 0)), (pnp.linalg.eigh, (0, 0)), (pnp.linalg.eig, (0, 0))]:
        values, tangents = pb.jvp(f, (np.ones(shape),), (np.ones(shape),))
        assert_close(tangents, values)


def test_toeplitz_broadcasts_its_stacks():
    assert pb.scipy.linalg.toeplitz([1, 2], [[0, 3], [0, 4]]).tolist() == [
        [[1, 3], [2, 1]],
        [[1, 4], [2, 1]],
    ]


def test_a_half_precision_norm_does_not_overflow_on_the_way():
    found = pnp.linalg.norm(pnp.ones(50**3, "float16"), 3)
    assert (found.dtype, found) == (np.float16, 50)


@pytest.mark.parametrize("dtype", ["float64", "complex64"])
@pytest.mark.parametrize("shape", [(4, 4), (2, 5, 3), (3, 5), (1, 1), (0, 2), (2, 0)])
def test_raw_qr_has_numpys_reflectors(shape, dtype, mode):
    a = draw(generator("raw"), shape, dtype)
    assert_close(mode(lambda a: pnp.linalg.qr(a, "raw"))(a), np.linalg.qr(a, "raw"))


def test_raw_qr_skips_a_column_that_needs_no_reflection(mode):
    a = draw(generator("raw"), (3, 5, 4))
    a[0, 1:, 0], a[1, :, 1], a[2] = 0, 0, np.triu(a[2])
    assert_close(mode(lambda a: pnp.linalg.qr(a, "raw"))(a), np.linalg.qr(a, "raw"))


@pytest.mark.parametrize("shape", [(3, 3), (4, 2)])
def test_raw_qr_has_derivatives(shape):
    pb.check_grads(lambda a: pnp.linalg.qr(a, "raw"), (draw(generator("raw"), shape),), order=1)


@pytest.mark.parametrize("dtype", ["float64", "complex128"])
def test_a_hermitian_svd_has_numpys_signs(dtype, mode):
    a = draw(generator("hermitian"), (3, 5, 5), dtype)
    a = a + a.conj().mT
    found = mode(lambda a: pnp.linalg.svd(a, hermitian=True))(a)
    assert_close(found, np.linalg.svd(a, hermitian=True))


def test_a_singular_hermitian_svd_has_unitary_factors():
    a = np.diag([0.0, -2.0, 1.0])
    u, s, vh = pnp.linalg.svd(a, hermitian=True)
    assert_close([u * s @ vh, u @ u.T, vh @ vh.T], [a, np.eye(3), np.eye(3)])


@pytest.mark.parametrize("name", ["eigh", "svd"])
def test_single_precision_vectors_have_numpys_signs_when_compiled(name):
    a = generator("signs").normal(size=(20, 7, 7)).astype(np.float32)
    a = a + a.mT
    assert_close(pb.jit(getattr(pnp.linalg, name))(a), getattr(np.linalg, name)(a))


@pytest.mark.parametrize("dtype", [float, complex])
def test_a_complete_qr_of_a_tall_matrix_has_derivatives(dtype):
    a = draw(generator("tall"), (4, 2), dtype)
    pb.check_grads(lambda a: pnp.linalg.qr(a, "complete"), (a,))


@pytest.mark.parametrize("lanes", [2, 100])
@pytest.mark.parametrize("spoilt", [[[1, np.nan], [4, 3]], [[np.inf, 2], [np.inf, 3]]])
def test_spoilt_factors_are_nan_throughout_in_their_own_lane_alone(mode, lanes, spoilt):
    a = np.tile([[1.0, 2.0], [4.0, 3.0]], (lanes, 1, 1))
    a[0] = spoilt
    factors, pivots = map(np.asarray, mode(pb.scipy.linalg.lu_factor)(a))
    assert np.isnan(factors[0]).all()
    assert factors[1].tolist() == [[4, 3], [0.25, 1.25]]
    assert pivots[:2].tolist() == [[0, 1], [1, 1]]


def test_an_infinite_diagonal_entry_holds_its_unknown_at_zero(mode):
    a = np.array([[np.inf, 1.0], [1.0, 2.0]])
    assert_close(mode(pnp.linalg.solve)(a, np.ones(2)), np.array([0, 0.5]))
