"""Sparse matrices with traced values, and their solvers, against SciPy and dense algebra."""

import numpy as np
import pytest
import scipy.sparse
import scipy.sparse.linalg

import pullback as pb
import pullback.numpy as pnp
from pullback.scipy import sparse
from pullback.scipy.sparse.linalg import LinearOperator, cg, gmres, spsolve
from tests.support import MODES, assert_close, draw, generator

RNG = generator("sparse")
ROWS, COLUMNS = np.array([[3, 0, 1, 2, 0, 3, 1, 0, 2], [3, 0, 1, 2, 2, 1, 0, 2, 3]])
VALUES = draw(RNG, 9) + 4 * (ROWS == COLUMNS)
B, DENSE = draw(RNG, 4), draw(RNG, (4, 4))
CONSTANT = scipy.sparse.csr_array(np.triu(DENSE))
staged = MODES["numpy"]

EXPRESSIONS = {
    "conversions": lambda s, a: a.tocsc().T.tocoo().tocsr(),
    "sums": lambda s, a: sum([a, a.T * 2, -a / 4]) - CONSTANT + (CONSTANT - a),
    "dense sum": lambda s, a: DENSE - a,
    "products": lambda s, a: (a @ B, B @ a, a.dot(DENSE), DENSE[:2] @ a),
    "sparse products": lambda s, a: (CONSTANT @ a @ a.T, a.multiply(CONSTANT)),
    "star": lambda s, a: (a * B, a * a, np.float64(2) * a),
    "indexing": lambda s, a: (a.tocsr()[[3, 0, 0], :][:, B > 0], a.tocsc()[1:, ::-1]),
    "entries": lambda s, a: (a.tocsr()[0, 2], a.tocsr()[0, 1], a.tocsr()[[0, 1], [2, 3]]),
    "reductions": lambda s, a: (a.sum(), a.sum(0), a.sum(axis=-1), a.diagonal(), a.diagonal(-1)),
    "compressed": lambda s, a: s.csc_array(((b := a.tocsr()).data, b.indices, b.indptr)),
    "diags": lambda s, a: s.diags([a.data[:3], a.data[4:5], a.data[:2]], [0, 1, -1], (3, 4)),
    "one diagonal": lambda s, a: s.diags_array(a.data, offsets=-2, format="csc"),
    "kron": lambda s, a: s.kron(a, CONSTANT[:2]),
}


def dense(result):
    if isinstance(result, tuple):
        return [dense(part) for part in result]
    if sparse.issparse(result):
        return result.toarray()
    return np.asarray(result) if isinstance(result, np.matrix) else result


@pytest.mark.parametrize("style", ["coo_array", "csr_matrix"])
@pytest.mark.parametrize("expression", EXPRESSIONS.values(), ids=EXPRESSIONS)
def test_an_operation_and_its_derivative_are_scipys(expression, style):
    def apply(module, values):
        return dense(expression(module, getattr(module, style)((values, (ROWS, COLUMNS)))))

    direction = draw(generator(), 9)
    moved = apply(scipy.sparse, VALUES + 1e-20j * direction)
    expected = apply(scipy.sparse, VALUES), pb.tree.map(lambda x: 1e20 * x.imag, moved)
    found = staged(lambda x: pb.jvp(lambda x: apply(sparse, x), (x,), (direction,)))(VALUES)
    assert_close(found, expected)


def matrix(values, style=sparse.csr_array):
    return style((values, (ROWS, COLUMNS)), (4, 4))


def test_a_matrix_is_a_tree_whose_pattern_jit_knows_again():
    traces = []
    doubled = staged(lambda a: traces.append(a) or 2 * a)
    for values in (VALUES, VALUES + 1):
        assert_close(doubled(matrix(values)).to_scipy().toarray(), 2 * matrix(values).toarray())
    assert len(traces) == 1


SOLVERS = {
    "csr": lambda a, b: spsolve(a, b),
    "coo": lambda a, b: spsolve(a.tocoo(), b[:, None]),
    "gmres": lambda a, b: gmres(a, b, B, rtol=1e-13, restart=3, M=sparse.diags(1 / a.diagonal()))[
        0
    ],
    "cg": lambda a, b: cg(a.conj().T @ a, a.conj().T @ b, rtol=0, atol=1e-12)[0],
}


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_solve_has_the_derivatives_of_a_dense_one(solver):
    def derivatives(solve):
        def loss(x):
            return (abs(solve(matrix(x[:9] * (1 + 0.5j)), x[9:])) ** 2).sum()

        x = np.concatenate([VALUES, B])
        return pb.jvp(pb.value_and_grad(loss), (x,), (x**2,))

    expected = derivatives(lambda a, b: pnp.linalg.solve(a.toarray(), b))
    assert_close(derivatives(SOLVERS[solver]), expected, 1e-9)


@pytest.mark.parametrize("run", [lambda f: f, pb.jit])
def test_one_factorisation_serves_the_value_and_all_derivatives(run, monkeypatch):
    calls, splu = [], scipy.sparse.linalg.splu
    monkeypatch.setattr(scipy.sparse.linalg, "splu", lambda *args: calls.append(0) or splu(*args))

    def loss(values):
        return (spsolve(matrix(values), B) ** 2).sum()

    run(lambda x: pb.hessian(loss)(x))(VALUES).block_until_ready()
    assert len(calls) == 1
    run(pb.vmap(pb.value_and_grad(loss)))(np.stack([VALUES, 2 * VALUES]))[1].block_until_ready()
    assert len(calls) == 3


def test_a_loop_with_one_matrix_shares_its_factors(monkeypatch):
    calls, splu = [], scipy.sparse.linalg.splu
    monkeypatch.setattr(scipy.sparse.linalg, "splu", lambda *args: calls.append(0) or splu(*args))
    gradient = pb.grad(lambda b: spsolve(CONSTANT, spsolve(CONSTANT, b)).sum())(B)
    assert_close(gradient, np.linalg.matrix_power(CONSTANT.toarray(), -2).sum(0))
    assert len(calls) == 1


def free_chain(stiffness):
    """Springs in a row that nothing holds, whose matrix is singular but for rounding."""
    stretch = scipy.sparse.diags_array([1.0, -1.0], offsets=[0, 1], shape=(20, 21))
    return stretch.T @ sparse.diags_array(stiffness * np.linspace(0.1, 0.7, 20)) @ stretch


@pytest.mark.parametrize("stiffness", [0.0, 1.1])
def test_a_singular_matrix_is_loud(stiffness):
    with pytest.raises(np.linalg.LinAlgError, match="singular"):
        spsolve(free_chain(stiffness), np.ones(21))
    assert np.isnan(pb.jit(lambda k: spsolve(free_chain(k), np.ones(21)))(stiffness)).all()


@pytest.mark.parametrize("solve", [cg, gmres])
def test_an_iteration_that_does_not_converge_is_loud(solve):
    def total(k):
        x, info = solve(free_chain(k), np.ones(21), maxiter=3)
        return x.sum(), info

    (value, info), gradient = pb.value_and_grad(total, has_aux=True)(1.0)
    assert info == 3
    assert np.isnan([value, gradient]).all()


@pytest.mark.parametrize("solve", [cg, gmres])
def test_an_operator_may_be_a_function_and_the_right_side_tiny_or_zero(solve):
    def x(b):
        return solve(LinearOperator((4, 4), lambda v: v * np.arange(1, 5)), b, rtol=1e-12)[0]

    sides = np.stack([B, 1e-200 * B, 0 * B])
    np.testing.assert_allclose(pb.vmap(x)(sides), sides / np.arange(1, 5), 1e-10)
    assert_close(pb.grad(lambda b: x(b).sum())(0 * B), 1 / np.arange(1, 5))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: staged(lambda i: sparse.coo_array((B, (i, i))))(np.arange(4)), "pattern is fixed"),
        (lambda: sparse.coo_array((B, (ROWS, COLUMNS))), "same length"),
        (lambda: matrix(VALUES) + 1, "would fill"),
        (lambda: matrix(VALUES) + CONSTANT[:2], "cannot add"),
        (lambda: matrix(VALUES).asformat("lil"), "format must be"),
        (lambda: spsolve(CONSTANT[:2], B), "square"),
        (lambda: cg(CONSTANT, DENSE), "must be a vector"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        call()
