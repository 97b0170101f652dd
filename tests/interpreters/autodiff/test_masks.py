"""Discarded values that meet products, solves, loops and a Jacobian's basis."""

from math import inf, nan

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import lax, nn
from pullback.numpy import linalg
from pullback.scipy.linalg import expm, solve_triangular
from tests.support import MODES, assert_close, draw, generator

SEEN = np.array([True, False, True])
W = draw(generator("masks"), (3, 3))
KERNEL = draw(generator("kernel"), (2, 3, 2))


def definite(w, rows):
    return rows[:, :, None] * rows[:, None, :] + w @ w.T + np.eye(3)


def by_own_solver(a, b):
    return lax.custom_linear_solve(
        lambda x: a @ x, b, lambda _, b: linalg.solve(a, b), symmetric=True
    )


def convolved(w, x):
    return lax.conv_general_dilated(x[:, None], w.reshape(3, 1, 3), (1,), "SAME")


def attention(w, x):
    scores = pnp.where(SEEN, (x @ w) @ (x @ w.T).T, -inf)
    return nn.softmax(scores) @ pnp.where(SEEN[:, None], x @ w, 0)


def attention_by_lengths(w, x):
    heads = (x @ w)[:, None]
    return nn.dot_product_attention(heads, heads, heads, mask=SEEN)


def recurrent(w, x):
    return lax.fori_loop(0, 2, lambda _, h: pnp.tanh(h @ w), x)


def until_small(w, x):
    return pb.vmap(lambda h: lax.while_loop(lambda h: h @ h > 0.1, lambda h: h @ w / 9, h))(x)


# Functions of weights and three rows of data, whose result has a row for each.
BY_ROWS = {
    "matrix times vector": lambda w, x: x @ w[0],
    "two layers": lambda w, x: pnp.tanh(nn.relu(x @ w) @ w) @ w,
    "columns": lambda w, x: (w @ pnp.sin(w @ x.T)).T,
    "complex": lambda w, x: ((x @ (w + 1j * w.T)) ** 2).real,
    "einsum": lambda w, x: pnp.einsum("bi,ij,bj->b", x, w, x),
    "outer": lambda w, x: pnp.einsum("bi,j->bij", x, w[0]),
    "vmap": lambda w, x: pb.vmap(lambda row: w @ pnp.tanh(w @ row))(x),
    "convolution": lambda w, x: convolved(w, pnp.tanh(convolved(w, x)).sum(1)),
    "window": lambda w, x: pnp.convolve(pnp.sin(x[:, 0] * w[0, 0]).repeat(2), w[1, :2])[1::2],
    "fft": lambda w, x: pnp.fft.irfft(pnp.fft.rfft(x * w) ** 2) + pnp.fft.fft(x * w).real[:, :2],
    "right-hand sides": lambda w, x: linalg.solve(w, (x * w).T).T,
    "solve": lambda w, x: linalg.solve(definite(w, x), w[0]),
    "custom solve": lambda w, x: pb.vmap(lambda a: by_own_solver(a, w[0]))(definite(w, x)),
    "cholesky": lambda w, x: linalg.cholesky(definite(w, x)),
    "triangular": lambda w, x: solve_triangular(definite(w, x), w + 0 * x[:, None]),
    "slogdet": lambda w, x: linalg.slogdet(definite(w, x))[1],
    "qr": lambda w, x: pnp.add(*linalg.qr(definite(w, x))),
    "eigh": lambda w, x: linalg.eigh(definite(w, x))[1] ** 2,
    "eigvals": lambda w, x: (linalg.eigvals(definite(w, x)) ** 2).sum(-1).real,
    "svd": lambda w, x: linalg.svd(definite(w, x))[0] ** 2,
    "pinv": lambda w, x: linalg.pinv(definite(w, x)),
    "expm": lambda w, x: expm(definite(w, x) / 99),
    "attention": attention,
    "nn's attention": attention_by_lengths,
    "loop": recurrent,
    "batched loop": until_small,
    "checkpoint": lambda w, x: pb.checkpoint(lambda w: pnp.tanh(x @ w) @ w)(w),
}
# XLA takes long to compile, and these have all of its ways of mending a result.
COMPILED = ["matrix times vector", "two layers", "window", "triangular"]


def data(missing):
    x = draw(generator("rows"), (3, 3))
    x[1, :2] = missing
    return x


def loss_of(function):
    return lambda w, x: (function(w, x)[SEEN] ** 2).sum()


def derivatives(function):
    def compute(x):
        gradient = pb.grad(loss_of(function))
        curvature = pb.grad(lambda w: (gradient(w, x) * W).sum())(W)
        return gradient(W, x), pb.jvp(lambda w: gradient(w, x), (W,), (W,))[1], curvature

    return compute


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", BY_ROWS)
def test_a_discarded_row_does_not_reach_two_derivatives(name):
    compute = derivatives(BY_ROWS[name])
    expected = compute(data(0.5))
    assert all(np.isfinite(x).all() and np.any(x) for x in expected)
    assert_close(MODES["numpy"](compute)(data(nan)), expected, 1e-8)
    assert_close(compute(data(nan)), expected, 1e-8)
    for mode in ["kernels", "xla"][: 1 + (name in COMPILED)]:
        assert_close(MODES[mode](pb.grad(loss_of(BY_ROWS[name])))(W, data(nan)), expected[0], 1e-8)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["two layers", "convolution", "fft", "cholesky", "solve"])
def test_a_nan_in_a_row_that_is_kept_stays(name):
    def loss(w, x):
        return BY_ROWS[name](w, x)[1:].sum()

    assert np.isnan(pb.grad(loss)(W, data(nan))).any()


def test_each_lane_of_a_product_discards_its_own_rows(mode):
    def loss(w, x, kept):
        return pnp.where(kept[:, None], x @ w, 0).sum()

    x, kept = np.array([[1.0, inf], [2, 3], [nan, 4]]), np.array([[1, 1, 0], [0, 1, 0]], bool)
    slopes = mode(pb.vmap(pb.grad(loss), (None, None, 0)))(np.ones((2, 1)), x, kept)
    assert_close(slopes[..., 0], np.array([[3, inf], [2, 3]]))


def test_much_data_is_cleared_in_blocks():
    x, seen = draw(generator("much"), (1100, 64)), np.arange(1100) % 7 > 0
    gradient = pb.jit(pb.grad(lambda w, x: pnp.nansum(x @ w)))
    assert_close(gradient(x[0], np.where(seen[:, None], x, nan)), x[seen].sum(0))


def test_the_later_rows_of_a_triangular_system_are_discarded(mode):
    def first(a):
        return solve_triangular(pnp.sqrt(a), np.ones(2), lower=True)[0]

    a = np.array([[4.0, -1], [-1, 0]])
    assert_close(mode(pb.grad(first))(a), np.array([[-1 / 16, 0], [0, 0]]))


def test_relu_and_pooling_make_products_carry_no_mask():
    def loss(w, x):
        y = lax.reduce_window(nn.relu(x @ w), -inf, lax.max, (2, 1), (2, 1), "VALID")
        return nn.relu(y @ w).sum()

    assert "masked" not in str(pb.make_program(pb.grad(loss))(W, np.ones((4, 3))))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_relu_discards_an_infinite_slope_across_a_product(mode):
    gradient = mode(pb.grad(lambda x: nn.relu(pnp.sqrt(x) @ np.ones((2, 1)) - 1).sum()))
    assert_close(gradient(np.array([[0.0, 0], [4, 4]])), np.array([[0, 0], [0.25, 0.25]]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_infinite_kernel_over_padding_is_nan_on_both_backends(dtype):
    def padded(x, w):
        return lax.conv_general_dilated(x, w, (1,), "SAME")

    x, w = np.ones((1, 1, 4), dtype), np.array([[[inf, inf, 1]]], dtype)
    for run in (padded, pb.jit(padded)):
        assert_close(run(x, w), np.array([[[nan, inf, inf, inf]]], dtype))


def test_per_example_gradients_do_not_copy_the_weights():
    def loss(w, x):
        return nn.relu(nn.relu(x * w[0, 0]) @ w).sum()

    program = pb.make_program(pb.vmap(pb.grad(loss, 1), (None, 0)))(np.eye(5), np.ones((7, 5)))
    assert max(y.size for equation in program.equations for y in equation.outputs) == 35


def floor(x):
    return pnp.maximum(x, 0)


def second_step(body):
    return lambda x: lax.while_loop(lambda c: c[0] < 2, lambda c: (c[0] + 1, body(*c)), (0, x))[1]


floor_by_rule = pb.custom_vjp(floor)
floor_by_rule.defvjp(lambda x: (floor(x), x), lambda x, ct: (pnp.where(x > 0, ct, 0),))
doubled = pb.custom_jvp(lambda x: 2 * x)
doubled.defjvps(lambda t, y, x: 2 * t)

# Each is the root of the larger of x and 0, with something between the choice and the root.
ACROSS = {
    "after jit": lambda x: pnp.sqrt(pb.jit(floor, backend="numpy")(x)),
    "into jit": lambda x: pb.jit(pnp.sqrt, backend="numpy")(floor(x)),
    "checkpoint": lambda x: pnp.sqrt(pb.checkpoint(floor)(x)),
    "into cond": lambda x: lax.cond(x[1] > 0, pnp.sqrt, pnp.sin, floor(x)),
    "constant branch": lambda x: pnp.sqrt(
        lax.map(lambda y: lax.cond(y > 0, lambda: y, lambda: 0.0), x)
    ),
    "into scan": lambda x: lax.map(pnp.sqrt, floor(x)),
    "scan's carry": lambda x: pnp.sqrt(lax.scan(lambda c, _: (floor(c), None), x, length=2)[0]),
    "next step": second_step(lambda step, x: lax.cond(step == 0, floor, pnp.sqrt, x)),
    "zero start": lambda x: lax.fori_loop(
        0, 2, lambda i, y: pnp.sqrt(y) + (1 - i) * floor(x), 0 * W[0, :2]
    ),
    "product": lambda x: pnp.sqrt(floor(x)[:, None] @ np.ones(1)),
    "solve": lambda x: pnp.sqrt(linalg.solve(np.eye(1), floor(x)[None])[0]),
    "fft": lambda x: pnp.sqrt(pnp.fft.fft(floor(x)[:, None]).real[:, 0]),
    "running product": lambda x: pnp.sqrt(pnp.cumprod(floor(x)[:, None], 1)[:, 0]),
    "custom_jvp": lambda x: pnp.sqrt(doubled(floor(x)) / 2),
    "custom_vjp": lambda x: pnp.sqrt(floor_by_rule(floor(x))),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ACROSS)
def test_masks_go_forwards_across(name):
    function, x, ones = ACROSS[name], np.array([-1.0, 4]), np.ones(2)

    def slope(x):
        return pb.jvp(function, (x,), (ones,))[1]

    assert_close(slope(x), np.array([0, 0.25]))
    assert_close(MODES["numpy"](slope)(x), np.array([0, 0.25]))
    assert_close(pb.linearize(function, x)[1](ones), np.array([0, 0.25]))
    assert_close(pb.jvp(slope, (x,), (ones,))[1], np.array([0, -1 / 32]))
    assert_close(pb.hvp(lambda x: function(x).sum())(x, ones), np.array([0, -1 / 32]))


JACOBIANS = {
    "jacfwd": pb.jacfwd,
    "jacrev": pb.jacrev,
    "chunks of columns": lambda f: pb.jacfwd(f, chunk_size=2),
    "chunks of rows": lambda f: pb.jacrev(f, chunk_size=2),
    "value_and_jacobian": lambda f: lambda x: pb.value_and_jacobian(f)(x)[1],
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", JACOBIANS)
def test_an_infinite_entry_of_a_jacobian_does_not_spread(name):
    matrix = np.array([[1.0, 2, 3], [4, inf, 6]])

    def function(x):
        return pnp.concatenate([pnp.sqrt(x), matrix @ x])

    expected = np.concatenate([np.diag([inf, 0.5, 0.25]), matrix])
    for run in (MODES["general"], MODES["xla" if name == "jacrev" else "numpy"]):
        assert_close(run(JACOBIANS[name](function))(np.array([0.0, 1, 4])), expected)


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_jacobian_with_an_infinite_entry_has_its_effects_once():
    calls = []

    def function(x):
        pb.debug.callback(calls.append, x)
        return pnp.sqrt(x)

    assert_close(pb.jacfwd(function)(np.array([0.0, 4])), np.diag([inf, 0.25]))
    assert len(calls) == 1


def test_an_infinite_entry_of_a_sparse_jacobian_does_not_spread():
    jacobian = pb.sparse.jacobian(lambda x: pnp.sqrt(x[:-1]) + x[1:], jit=False)
    assert_close(jacobian(np.array([0.0, 4, 1])).toarray(), np.array([[inf, 1, 0], [0, 0.25, 1]]))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_weight_of_zero_gives_no_wrong_mixed_derivative():
    def mixture(w, logits):
        return nn.logsumexp(pnp.log(w) + logits)

    for outer in (pb.jacfwd, pb.jacrev):
        for inner in (pb.grad(mixture, 1), pb.jit(pb.grad(mixture, 1), backend="numpy")):
            assert np.isnan(outer(inner)(np.array([1.0, 0]), np.zeros(2))[:, 1]).all()


def test_a_confident_class_keeps_its_gradient_in_float32(mode):
    small = np.array([1, -1]) * np.exp(-20.0)
    for function in (nn.log_softmax, nn.softmax, pb.grad(nn.logsumexp)):
        logits = np.array([20, 0], np.float32)
        np.testing.assert_allclose(pb.jacfwd(function)(logits)[0], small, 1e-5)
        np.testing.assert_allclose(
            mode(pb.grad(lambda z, f=function: f(z)[0]))(logits), small, 1e-5
        )
