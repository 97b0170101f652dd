"""Functions of a matrix's values and vectors, at repeated values, against smooth equivalents."""

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.numpy import linalg
from pullback.scipy.linalg import expm, polar
from tests.support import MODES, assert_close, draw, generator

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

WEIGHTS = draw(generator("weights"), (3, 3))
ROTATION = np.linalg.qr(WEIGHTS)[0]
UNITARY = np.linalg.qr(draw(generator("unitary"), (3, 3), complex))[0]
POINTS = {
    "identity": np.eye(3),
    "equal but for rounding": ROTATION @ np.diag([2.0, 2, 5]) @ ROTATION.T,
    "distinct": ROTATION @ np.diag([1.0, 2, 5]) @ ROTATION.T,
}


def hermitian(a):
    return (a + a.conj().mT) / 2


def by_eigh(function):
    return lambda a: function(*linalg.eigh(a))


def by_svd(function):
    return lambda a: function(*linalg.svd(a, full_matrices=False))


def exponential(a):
    return expm(hermitian(a))


def tall(a):
    return pnp.concatenate([a - np.eye(3), np.zeros((1, 3))])


def by_eig(a):
    w, v = linalg.eig(a)
    return (v @ pnp.diag(pnp.exp(w)) @ linalg.inv(v)).real


def twisted(a):
    return UNITARY @ (a + 1j * (a - a.T)) @ UNITARY.conj().T


def cooled(a):
    w, v = linalg.eigh(a)
    return (v * pnp.exp(-a[0, 0] * w)) @ v.T


# A function by way of the vectors, and the same function by smooth steps.
REBUILT = {
    "scaled columns": (by_eigh(lambda w, v: (v * pnp.exp(w)) @ v.T), exponential),
    "diagonal matrix": (by_eigh(lambda w, v: v @ pnp.diag(pnp.exp(w)) @ v.T), exponential),
    "einsum": (by_eigh(lambda w, v: pnp.einsum("ik,k,jk", v, pnp.exp(w), v)), exponential),
    "one entry": (
        by_eigh(lambda w, v: pnp.sum(v[0] * v[1] * pnp.exp(w))),
        lambda a: exponential(a)[0, 1],
    ),
    "solving": (
        by_eigh(lambda w, v: v @ (v.T @ WEIGHTS[0] / w)),
        lambda a: linalg.solve(hermitian(a), WEIGHTS[0]),
    ),
    "quadratic form": (
        by_eigh(lambda w, v: pnp.sum((WEIGHTS[0] @ v) ** 2 / w)),
        lambda a: WEIGHTS[0] @ linalg.solve(hermitian(a), WEIGHTS[0]),
    ),
    "normalised": (
        by_eigh(lambda w, v: (v * pb.nn.softmax(w)) @ v.T),
        lambda a: exponential(a) / exponential(a).trace(),
    ),
    "another parameter": (cooled, lambda a: exponential(-a[0, 0] * a)),
    "complex": (
        lambda a: by_eigh(lambda w, v: (v * pnp.exp(1j * w)) @ v.conj().T)(twisted(a)).imag,
        lambda a: expm(1j * hermitian(twisted(a))).imag,
    ),
    "stack": (
        lambda a: pb.vmap(by_eigh(lambda w, v: (v / w) @ v.T))(
            pnp.stack([a, a + np.diag([1, 2, 4])])
        ),
        lambda a: linalg.inv(hermitian(pnp.stack([a, a + np.diag([1, 2, 4])]))),
    ),
    "eig": (by_eig, expm),
    "polar factor": (by_svd(lambda u, s, vh: u @ vh), lambda a: polar(a)[0]),
    "cubed singular values": (by_svd(lambda u, s, vh: (u * s**3) @ vh), lambda a: a @ a.T @ a),
    "tall, with zeros": (
        lambda a: by_svd(lambda u, s, vh: (u * s) @ vh)(tall(a))[1:],
        lambda a: tall(a)[1:],
    ),
}


@pytest.mark.parametrize("name", REBUILT)
def test_a_rebuilt_matrix_has_its_derivative(name):
    rebuilt, smooth = REBUILT[name]
    for a in POINTS.values():
        expected = pb.jacfwd(smooth)(a)
        assert_close(pb.jacfwd(rebuilt)(a), expected, 1e-9)
        assert_close(pb.jacrev(rebuilt)(a), expected, 1e-9)
    gradient, expected = (pb.grad(lambda a, f=f: (f(a) * WEIGHTS).sum()) for f in REBUILT[name])
    staged = MODES["numpy"](gradient)
    for a in POINTS.values():
        assert_close(gradient(a), expected(a), 1e-9)
        assert_close(staged(a), expected(a), 1e-9)


SYMMETRIC = {
    "log-determinant": (
        lambda a: pnp.log(linalg.eigvalsh(a)).sum(),
        lambda a: linalg.slogdet(hermitian(a))[1],
    ),
    "product": (lambda a: linalg.eigh(a)[0].prod(), lambda a: linalg.det(hermitian(a))),
    "logsumexp": (
        lambda a: pb.nn.logsumexp(linalg.eigvalsh(a)),
        lambda a: pnp.log(exponential(a).trace()),
    ),
    "singular values": (lambda a: (linalg.svdvals(a) ** 4).sum(), lambda a: ((a @ a.T) ** 2).sum()),
    "nuclear norm": (lambda a: linalg.norm(a, "nuc"), lambda a: (polar(a)[0] * a).sum()),
    "eigvals": (lambda a: (linalg.eigvals(a) ** 3).sum().real, lambda a: (a @ a @ a).trace()),
}


@pytest.mark.parametrize("name", SYMMETRIC)
def test_a_symmetric_function_of_the_values_has_its_second_derivative(name):
    function, smooth = SYMMETRIC[name]
    a = POINTS["equal but for rounding"]
    # The polar factor has only a first derivative of its own there.
    gradient = (lambda a: polar(a)[0]) if name == "nuclear norm" else pb.grad(smooth)
    expected = pb.jacfwd(gradient)(a)
    for outer in (pb.jacfwd, pb.jacrev):
        for inner in (pb.jacfwd, pb.grad):
            assert_close(outer(inner(function))(a), expected, 1e-9)
    assert_close(MODES["numpy"](pb.hessian(function))(a), expected, 1e-9)


def values_apart(a):
    v = linalg.eigh(a)[1]
    return ((v * pnp.log(linalg.eigvalsh(a))) @ v.T)[0, 1]


@pytest.mark.parametrize(
    "function",
    [
        by_eigh(lambda w, v: v[0, 0] * v[1, 0]),
        by_eigh(lambda w, v: ((v * np.arange(3)) @ v.T)[0, 1]),
        values_apart,
        pb.grad(lambda a: linalg.eigvalsh(a)[0]),
    ],
)
def test_what_depends_on_the_choice_of_vectors_or_was_not_followed_is_not_finite(function):
    for a in (POINTS["identity"], POINTS["equal but for rounding"]):
        for mode in (pb.jacfwd, pb.jacrev):
            assert not np.isfinite(mode(function)(a)).all()


@pytest.mark.parametrize("similar", [np.eye(2), WEIGHTS[:2, :2]])
@pytest.mark.parametrize("matrix", [[[0.0, 1], [-1, -2]], [[3.0, 1], [0, 3]], [[0.0, 1], [0, 0]]])
def test_the_values_of_a_defective_matrix_have_no_finite_slope(matrix, similar):
    a = similar @ matrix @ np.linalg.inv(similar)
    for mode in (pb.jacfwd, pb.jacrev):
        assert np.isnan(mode(lambda a: linalg.eigvals(a).real)(a)).all()


def test_a_badly_scaled_matrix_is_not_taken_for_defective():
    a = np.array([[1.0, 1e12], [0, 2]])
    assert_close(
        pb.grad(lambda a: linalg.eigvals(a).prod().real)(a), np.array([[2, 0], [-1e12, 1]])
    )


def test_a_compiled_svd_of_an_infinity_is_nan():
    stack = np.stack([WEIGHTS, WEIGHTS + np.diag([np.inf, 0, 0])])
    assert_close(pb.jit(linalg.svd)(stack)[1], np.stack([np.linalg.svd(WEIGHTS)[1], [np.nan] * 3]))
