"""Sparse derivatives against dense ones, and patterns against what is really nonzero."""

import numpy as np
import pytest
import scipy.sparse
from hypothesis import given, settings

import pullback as pb
import pullback.numpy as pnp
from pullback import lax, sparse
from pullback.sparse._colouring import colour
from tests.random_programs import programs
from tests.support import assert_close, draw, generator

POINTS = draw(generator("points"), (40, 12))
X = POINTS[0]
BAND = np.eye(5, 12, 2) + 3 * np.eye(5, 12, 7)
IDS = np.array([0, 0, 1, 3, 3, 3, 1, 0, 4, 4, 1, 0])


def straight_through(x):
    rounded = pb.custom_jvp(pnp.round)
    rounded.defjvps(lambda t, y, x: t[::-1])
    return rounded(x)


def until_small(x):
    def step(y):
        return y.at[1:].add(y[:-1] * (np.arange(11) % 3 < 2)) / 3

    return lax.while_loop(lambda y: abs(y).max() > 0.01, step, x)


EXACT = {
    "elementwise": lambda x: pnp.sin(x) * x[::-1] + pnp.floor(pnp.roll(x, 1)),
    "structural": lambda x: pnp.pad(pnp.tile(x.reshape(3, 4).T[1:], 2), 1, "reflect"),
    "indices": lambda x: x.at[IDS[2:4]].set(x[9:11]).at[IDS].add(x**2)[pnp.argsort(IDS)[::2]],
    "segments": lambda x: pb.ops.segment_sum(x, IDS, 4) + pb.ops.segment_prod(x, IDS[::-1], 4),
    "reductions": lambda x: [f(x.reshape(3, 4), 1) for f in (pnp.sum, pnp.prod, pnp.max, pnp.std)],
    "running": lambda x: [pnp.cumsum(x[:5]), lax.cumprod(x.reshape(3, 4), 1, reverse=True)],
    "constant matrix": lambda x: [BAND @ x, x.reshape(2, 6) @ BAND[:, :6].T, (BAND * x).sum(1)],
    "products": lambda x: pnp.einsum("bij,bj->ib", x[:8].reshape(2, 2, 2), x[8:].reshape(2, 2)),
    "constant mask": lambda x: pnp.where(IDS > 1, x, x[0]) + pnp.triu(x.reshape(3, 4)).ravel(),
    "varying mask": lambda x: pnp.where(x[5] > 0, x[:3], x[3:6]),
    "varying index": lambda x: x.reshape(3, 4)[x[:3].argmax(), 1:] + pnp.sort(x.reshape(4, 3))[0],
    "varying update": lambda x: lax.dynamic_update_slice(x[:3], x[5:6], [x[:3].argmax()]),
    "convolve": lambda x: (
        pnp.convolve(x[2:], np.array([1.0, 0, -2])) + pnp.convolve(x[:2], np.ones(11))
    ),
    "convolution": lambda x: lax.conv(x.reshape(1, 2, 6), np.ones((3, 2, 2)), (2,), "SAME"),
    "lanes": lambda x: pnp.fft.rfft(x.reshape(4, 3)),
    "solve": lambda x: pnp.linalg.solve(x[:8].reshape(2, 2, 2), x[8:].reshape(2, 2, 1)),
    "stopped": lambda x: x * lax.stop_gradient(x[0]) + straight_through(x),
    "cond": lambda x: lax.cond(x[0] > 0, lambda: x[1:3], pb.checkpoint(lambda: x[5:7] ** 2)),
    "scan": lambda x: lax.scan(lambda c, r: (pnp.stack([c[1], r]), c.prod()), x[:2], x[2:]),
    "map": lambda x: lax.map(lambda row: row[0] * row[1:], x.reshape(4, 3)),
    "stencil": lambda x: lax.fori_loop(0, 3, lambda _, y: y * pnp.roll(y, 1), x),
    "settling": lambda x: lax.fori_loop(0, 1000, lambda _, y: y + pnp.sin(y[::-1]) / 1e3, x),
    "counter": lambda x: lax.fori_loop(1, 12, lambda i, y: y.at[i].set(x[i] * x[i - 1]), x),
    "while": until_small,
    "sparse product": lambda x: sparse.matmul(scipy.sparse.csc_array(BAND), x**2),
    "nothing": lambda x: pnp.ones(2),
}


def flat(function):
    return lambda *args: pb.tree.ravel(function(*args))[0]


@pytest.mark.parametrize("name", EXACT)
def test_the_pattern_is_exact_and_the_jacobian_equals_the_dense_one(name):
    function = EXACT[name]
    dense = np.asarray(pb.vmap(pb.jacfwd(flat(function)))(POINTS))
    assert_close(sparse.jacobian_sparsity(function, X).toarray(), (dense != 0).any(0))
    jacobian = sparse.jacobian(function)
    assert type(jacobian(X)) is scipy.sparse.csr_array
    assert_close([jacobian(x).toarray() for x in POINTS[:3]], list(dense[:3]))


@pytest.mark.parametrize("name", EXACT)
def test_the_hessian_equals_the_dense_one(name):
    def scalar(x):
        return pnp.sin(flat(EXACT[name])(x).real).sum()

    assert_close(sparse.hessian(scalar, jit=False)(X).toarray(), pb.hessian(scalar)(X))


@settings(max_examples=40)
@given(programs(depth=1, length=3))
def test_random_programs_agree_with_dense_derivatives(program):
    def function(x):
        return program.on(pb)(x[:9].reshape(3, 3), x[3:].reshape(3, 3)).ravel()

    def scalar(x):
        return (function(x)[::4] ** 2).sum()

    jacobian, hessian = sparse.jacobian(function, jit=False), sparse.hessian(scalar, jit=False)
    for x in POINTS[:2]:
        assert_close(jacobian(x).toarray(), pb.jacrev(function)(x), tol=1e-9)
    assert_close(hessian(X).toarray(), pb.hessian(scalar)(X), tol=1e-9)


@pytest.mark.parametrize("seed", range(20))
def test_every_entry_can_be_read_from_a_colouring(seed):
    rng = generator(seed)
    matrix = scipy.sparse.random_array((30, 30), density=rng.uniform(0, 0.2), rng=rng).tocsr()
    for symmetric, values in [(False, matrix), (True, matrix + matrix.T)]:
        forward, colours, positions = colour(values != 0, symmetric, True)
        seeds = colours == np.arange(30)[:, None]
        assert_close((seeds @ (values.T if forward else values)).ravel()[positions], values.data)


def test_few_colours_are_needed_whichever_way_a_full_line_runs():
    def products(function, symmetric):
        find = sparse.hessian_sparsity if symmetric else sparse.jacobian_sparsity
        found = colour(find(function, np.ones(500)), symmetric, True)
        return found.forward, found.products

    assert products(lambda x: x * x[0], False) == (True, 2)
    assert products(lambda x: (x, x.sum()), False) == (False, 2)
    assert products(lambda x: (x[0] * x**2).sum(), True) == (True, 2)


def test_trees_and_lists_are_in_raveled_order():
    def function(p, scale, *, name):
        return {"z": p["b"] * scale, "y": (p[name] ** 2, p["b"])}

    found = sparse.jacobian(function)({"b": 2.0, "a": [1.0, 3.0]}, 5.0, name="a")
    assert found.toarray().tolist() == [[2, 0, 0], [0, 6, 0], [0, 0, 1], [0, 0, 5]]


def test_a_pattern_follows_the_arguments_without_tracing_again():
    def function(x, ids, matrix, time):
        traces.append(time)
        return x[ids] ** 2 * time + matrix @ x

    traces, ids, matrix = [], IDS[:5].copy(), BAND.copy()
    jacobian = sparse.jacobian(function)
    for time in (0.0, 1.0, 2.0):
        found = jacobian(X, ids, matrix, time)
        assert_close(found.toarray(), matrix + 2 * time * np.eye(12)[ids] * X)
        assert found.nnz <= 15
        found.indices[:] = 0
        ids[2] += 1
        matrix[:] = np.roll(matrix, int(time), 1)
    assert len(traces) == 1


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda x: x - x.mean(), r"pattern of (sub|add) at test_sparse.py.*1e\+10 entries"),
        (pnp.cumsum, "pattern of cumsum"),
        (lambda x: lax.while_loop(lambda y: y[0] < 1, lambda y: y + pnp.roll(y, 1), x), "whole"),
        (lambda x: (x * x[0]).at[0].set(x.sum()), "some rows and some columns"),
    ],
)
def test_a_pattern_that_is_too_large_is_refused_with_its_cause(function, cause):
    with pytest.raises(MemoryError, match=cause):
        sparse.jacobian(function)(np.ones(100_000))


@pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
@pytest.mark.parametrize("shape", [(12,), (12, 3), (2, 12, 3)])
def test_matmul_matches_a_dense_product_and_differentiates_the_data(mode, layout, shape):
    a, x = scipy.sparse.coo_array(BAND).asformat(layout), draw(generator(shape), shape)
    assert_close(mode(lambda x: sparse.matmul(a, x))(x), BAND @ x)
    found = mode(pb.grad(lambda d, x: pnp.sin(sparse.matmul(a, x, data=d)).sum(), (0, 1)))(
        a.data, x
    )
    matrix, vector = pb.grad(lambda m, x: pnp.sin(m @ x).sum(), (0, 1))(BAND, x)
    assert_close(found, (matrix[a.tocoo().coords], vector))


def test_bad_input_is_explained():
    a = scipy.sparse.csr_array(BAND)
    with pytest.raises(ValueError, match="cannot multiply float64"):
        sparse.matmul(a, np.ones(5))
    with pytest.raises(ValueError, match="stores 10 values"):
        sparse.matmul(a, X, data=X)
    with pytest.raises(TypeError, match="must be real and not an integer"):
        sparse.jacobian(pnp.sin)(IDS)
    with pytest.raises(TypeError, match="must return a real scalar"):
        sparse.hessian(pnp.sin)(X)
    with pytest.raises(TypeError, match="called inside jit"):
        pb.jit(sparse.jacobian(pnp.sin))(X)
