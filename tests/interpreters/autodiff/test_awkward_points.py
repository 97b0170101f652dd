"""Derivatives where other systems give NaN or a wrong number, in both modes on each backend."""

from math import exp, inf, log, nan, pi, sqrt

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from benchmarks import accuracy
from pullback import lax, nn
from pullback.numpy import linalg
from pullback.scipy import special, stats
from pullback.scipy.linalg import funm_hermitian, polar
from tests.support import MODES

I2, REPEATED = np.eye(2), np.diag([2.0, 2.0, 5.0])
FIRST = np.array([True, False])
CORNER = np.array([[0, 0, 1.0], [0, 0, 0], [0, 0, 0]])
ROTATION = linalg.qr(np.arange(9.0).reshape(3, 3) ** 2)[0]

root = pb.custom_vjp(pnp.sqrt)
root.defvjp(lambda x: (root(x), x), lambda x, ct: (ct / (2 * root(x)),))


def distances(x):
    squares = (x[:, None] - x) ** 2
    return pnp.where(np.eye(2, dtype=bool), 0, pnp.sqrt(squares)).sum()


def rank_one_corner(a):
    u, s, vh = linalg.svd(a)
    return u[0, 0] * s[0] * vh[0, 2]


def exponential_by_vectors(a):
    values, v = linalg.eigh(a)
    return (v * pnp.exp(values) @ v.T)[0, 1]


# A function, a point, and its derivatives of first and perhaps higher order. None skips an order.
RIGHT = {
    # Discarded values
    "where": (lambda x: pnp.where(x > 0, pnp.log(x), x**3), -1.0, 3, -6),
    "masked quotient": (lambda x: pnp.where(FIRST, x / (5.0 * FIRST), 0).sum(), [1.0, 1], [0.2, 0]),
    "index": (lambda x: pnp.log(x).reshape(2, 1)[0, 0], [2.0, 0], [0.5, 0], [[-0.25, 0], [0, 0]]),
    "gather": (lambda x: pnp.sqrt(x)[np.array([0, 0])].sum(), [4.0, -4], [0.5, 0]),
    "overwritten": (lambda x: pnp.sqrt(x).at[1].set(0).sum(), [4.0, -4], [0.25, 0]),
    "loser of maximum": (lambda x: pnp.maximum(pnp.sqrt(x * x), 2), 0.0, 0, 0),
    "loser of max": (lambda x: pnp.max(pnp.log(x)), [0.0, 2], [0, 0.5]),
    "loser of sort": (lambda x: pnp.sort(pnp.log(x))[1], [0.0, 2], [0, 0.5]),
    "loser of median": (lambda x: pnp.median(pnp.log(x)), [0.0, 2, inf], [0, 0.5, 0]),
    "clipped": (lambda x: pnp.clip(1 / x, -3, 3), 0.0, 0, 0),
    "nansum": (lambda x: pnp.nansum(pnp.sqrt(x)), [4.0, -4], [0.25, 0], [[-1 / 32, 0], [0, 0]]),
    "nanmean of data": (lambda x: pnp.nanmean(x * np.array([3, nan])), 1.0, 3),
    "nanstd": (lambda x: pnp.nanstd(pnp.sqrt(x)), [1.0, -1, 4], [-0.25, 0, 0.125]),
    "nanmax": (lambda x: pnp.nanmax(pnp.sqrt(x)), [4.0, -4], [0.25, 0]),
    "nanprod": (lambda x: pnp.nanprod(pnp.sqrt(x)), [4.0, -4], [0.25, 0]),
    "where=": (lambda x: pnp.mean(pnp.log(x), where=FIRST), [2.0, 0], [0.5, 0]),
    "softmax where=": (
        lambda x: nn.softmax(pnp.log(x), where=x > 0)[0],
        [1.0, 0, 1],
        [0.25, 0, -0.25],
    ),
    "running sum": (lambda x: pnp.cumsum(pnp.sqrt(x))[0], [4.0, -4], [0.25, 0]),
    "running product": (lambda x: pnp.cumprod(pnp.sqrt(x))[0], [4.0, -4], [0.25, 0]),
    "row of a product": (lambda x: pnp.prod(pnp.sqrt(x), 1)[0], [[4.0], [-4]], [[0.25], [0]]),
    "distances": (distances, [0.0, 3], [-2, 2], [[0, 0], [0, 0]]),
    "across jit": (lambda x: pb.jit(lambda y: y[0])(pb.jit(pnp.sqrt)(x)), [4.0, -4], [0.25, 0]),
    "across checkpoint": (lambda x: pb.checkpoint(pnp.sqrt)(x)[0], [4.0, -4], [0.25, 0]),
    "across a custom rule": (lambda x: root(pnp.log(x))[0], [exp(1), -1], [0.5 / exp(1), 0]),
    "in a loop": (
        lambda x: lax.fori_loop(0, 2, lambda _, y: pnp.where(y > 0, pnp.sqrt(y), 3 * y), x),
        -1.0,
        9,
        0,
    ),
    "batched cond": (
        lambda x: pb.vmap(lambda y: lax.cond(y > 0, pnp.sqrt, pnp.square, y))(x).sum(),
        [4.0, -4],
        [0.25, -8],
    ),
    "minus infinity": (
        lambda x: special.logsumexp(x + np.array([0, -inf, 0])),
        [1.0, 1, 1],
        [0.5, 0, 0.5],
    ),
    "dead path": (lambda x: pnp.logaddexp(special.logsumexp(x - np.full(2, inf)), x**2), 3.0, 6, 2),
    "cooled minus infinity": (
        lambda t: special.logsumexp(pnp.where(FIRST, 3.0, -inf) / t),
        1.0,
        -3,
        6,
    ),
    "guarded log of zero": (
        lambda w: special.logsumexp(pnp.where(w > 0, pnp.log(w), -inf)),
        [2.0, 0],
        [0.5, 0],
    ),
    "weight of zero": (lambda w: special.logsumexp(np.array([0.0, 1]), b=w), [1.0, 0], [1, exp(1)]),
    "knots beside a gap": (
        lambda x: pnp.interp(x, np.arange(5.0), np.array([0, 2, nan, 1, 4])).sum(),
        [1.0, 3],
        [2, 3],
    ),
    "dead path with weights": (
        lambda x: pnp.logaddexp(special.logsumexp(x - np.full(2, inf), b=x), pnp.log(x)),
        2.0,
        0.5,
        -0.25,
    ),
    # A constant was chosen, and what follows is steep there.
    "root of maximum": (lambda x: pnp.sqrt(pnp.maximum(x, 0)), -1.0, 0, 0),
    "root of relu": (lambda x: pnp.sqrt(2 * nn.relu(x).sum()), [-1.0, -2], [0, 0]),
    "root of a triangle": (lambda x: pnp.sqrt(pnp.triu(x)).sum(), [[4.0], [4]], [[0.25], [0]]),
    "root of padding": (lambda x: pnp.sqrt(pnp.pad(x, 1)).sum(), [4.0], [0.25], [[-1 / 32]]),
    "root of a set entry": (lambda x: pnp.sqrt(x.at[0].set(0)).sum(), [1.0, 4], [0, 0.25]),
    # Zeros
    "prod": (pnp.prod, [0.0, 2, 0], [0, 0, 0], [[0, 0, 2], [0, 0, 0], [2, 0, 0]]),
    "cumprod": (lambda x: pnp.cumprod(x).sum(), [2.0, 0, 4], [1, 10, 0]),
    "zeroth power": (lambda x: x**0.0, 0.0, 0, 0),
    "powers": (lambda x: (x ** np.arange(4.0)).sum(), 0.0, 1, 2, 6),
    "zero base": (lambda x: x[0] ** x[1], [0.0, 3], [0, 0], [[0, 0], [0, 0]]),
    "zero exponent": (
        lambda x: x[0] ** x[1],
        [2.0, 0],
        [0, log(2)],
        [[0, 0.5], [0.5, log(2) ** 2]],
    ),
    "xlogy": (lambda x: special.xlogy(x[0], x[1]), [0.0, 3], [log(3), 0]),
    "norm": (linalg.norm, [0.0, 0], [0, 0]),
    "3-norm": (lambda x: linalg.norm(x, 3), [0.0, 0], [0, 0]),
    "squared norm": (lambda x: linalg.norm(x) ** 2, [0.0, 0], [0, 0]),
    "bell": (lambda x: pnp.exp(-(linalg.norm(x) ** 2)), [0.0, 0], None, -2 * I2),
    "std": (pnp.std, [0.1, 0.1, 0.1], [0, 0, 0]),
    "std of one": (pnp.std, [7.0], [0]),
    "hypot": (lambda x: pnp.hypot(*x), [0.0, 0], [0, 0]),
    "hypot on the diagonal": (lambda x: pnp.hypot(*x), [1.0, 1], None, (2 * I2 - 1) / sqrt(8)),
    "complex abs": (lambda x: abs(x[0] + 1j * x[1]), [0.0, 0], [0, 0]),
    "tie": (pnp.min, [1.0, 1, 2], [0.5, 0.5, 0]),
    "singular": (linalg.det, [[2.0, 4], [1, 2]], [[2, -1], [-4, 2]]),
    "singular, by pivots": (linalg.det, np.diag([1.0, 2, 0, 3]), np.diag([0, 0, 6, 0])),
    "twice singular": (lambda x: linalg.det(pnp.diag(pnp.array([x, 2, x, 4]))), 0.0, 0, 16),
    "nearly singular": (lambda x: linalg.det(pnp.diag(pnp.array([x, 2, 1 + x, 4]))), 1e-14, 8, 16),
    # Tails, overflow and removable singularities
    "tiny norm": (linalg.norm, [5e-200, 12e-200], [5 / 13, 12 / 13]),
    "huge norm": (linalg.norm, [5e200, 12e200], [5 / 13, 12 / 13]),
    "tiny quotient": (lambda x: x[0] / x[1], [1e-200, 2e-200], [5e199, -2.5e199]),
    "tiny angle": (lambda x: pnp.arctan2(*x), [3e-200, 4e-200], [1.6e199, -1.2e199]),
    "angle": (lambda x: pnp.angle(x[0] + 1j * x[1]), [1.0, 2], [-0.4, 0.2]),
    "arcsinh": (lambda x: pnp.arcsinh(pnp.exp(x)), 500.0, 1),
    "sigmoid": (special.expit, 50.0, exp(-50), -exp(-50)),
    "tanh": (pnp.tanh, -30.0, 4 * exp(-60), 8 * exp(-60)),
    "expm1": (pnp.expm1, -50.0, exp(-50)),
    "softplus": (nn.softplus, 0.0, 0.5, 0.25),
    "softplus tail": (lambda x: pnp.logaddexp(0, x), 50.0, 1, exp(-50)),
    "sinc": (pnp.sinc, 0.0, 0, -(pi**2) / 3),
    "sinc nearby": (pnp.sinc, 1e-9, -(pi**2) * 1e-9 / 3, None, None, pi**4 / 5),
    # Repeated eigenvalues and singular values
    "eigenvalues": (lambda a: (linalg.eigh(a)[0] ** 2).sum(), REPEATED, 2 * REPEATED),
    "singular values": (lambda a: (linalg.svd(a)[1] ** 2).sum(), REPEATED, 2 * REPEATED),
    "nuclear norm": (lambda a: linalg.norm(a, "nuc"), I2, I2),
    "vectors": (exponential_by_vectors, I2, (1 - I2) * exp(1) / 2),
    "a simple vector": (
        lambda a: linalg.eigh(a)[1][::2, 2].prod(),
        REPEATED,
        (CORNER + CORNER.T) / 6,
    ),
    "rank one": (rank_one_corner, np.diag([2.0, 0, 0]), CORNER),
    "polar by vectors": (
        lambda a: pnp.matmul(*linalg.svd(a)[::2])[1, 0],
        I2,
        [[0, -0.5], [0.5, 0]],
    ),
    "values equal but for rounding": (
        lambda t: (linalg.eigvalsh(ROTATION @ REPEATED @ ROTATION.T + t * CORNER) ** 2).sum(),
        0.0,
        None,
        1,
    ),
    "pinv": (lambda a: linalg.pinv(a)[0, 1], I2, [[0, -1], [0, 0]]),
    "polar": (lambda a: polar(a)[0][1, 0], 2 * I2, [[0, -0.25], [0.25, 0]]),
    "matrix root": (lambda a: funm_hermitian(a, pnp.sqrt)[0, 1], 4 * I2, (1 - I2) / 8),
    "nearly repeated": (
        lambda a: funm_hermitian(a, pnp.exp)[0, 1],
        np.diag([1, 1 + 1e-12]),
        (1 - I2) * exp(1) / 2,
    ),
    "closure of a matrix function": (
        lambda t: funm_hermitian(t * I2, lambda x: x**t).trace(),
        2.0,
        8 * (1 + log(2)),
    ),
}
# The chain rule alone does not get there. These may give NaN or infinity, but no other number.
MAY_REFUSE = {
    "log of zero weight": (lambda x: pnp.logaddexp(pnp.log(0 * x), x), 1.0, 1),
    "mixture": (
        lambda w: special.logsumexp(pnp.log(pnp.stack([w, 1 - w])) + FIRST),
        0.0,
        exp(1) - 1,
    ),
    "mixture's other weight": (
        lambda w: pnp.logaddexp2(pnp.log2(w[0]) + w[1], 0),
        [0.0, 0],
        [1 / log(2), 0],
        [[-1 / log(2), 1], [1, 0]],
    ),
    "mixture across jit": (
        lambda w: pnp.logaddexp(pb.jit(pnp.log1p, backend="numpy")(-w), 0),
        1.0,
        -1,
    ),
    "mixture in a loop": (
        lambda w: lax.fori_loop(0, 2, lambda _, y: pnp.logaddexp(y, 0), special.xlogy(1, w)),
        0.0,
        0.5,
    ),
    "log-logistic": (
        lambda x: stats.logistic.cdf(pnp.log(x)) + stats.logistic.pdf(pnp.log(x)),
        0.0,
        2,
    ),
    "root squared": (lambda x: pnp.sqrt(x) ** 2, 0.0, 1),
    "overflowing sigmoid": (lambda x: x + 1 / (1 + pnp.exp(-x)), -800.0, 1),
}


def derivatives(function, point, count):
    results = []
    for mode in (pb.jacrev, pb.jacfwd):
        orders = [function]
        while len(orders) <= count:
            orders.append(mode(orders[-1]))
        results.append([derivative(point) for derivative in orders[1:]])
    return results


def by_linearize(function):
    def gradient(x):
        push = pb.linearize(function, x)[1]
        return pnp.stack([push(t) for t in np.eye(x.size).reshape(-1, *x.shape)]).reshape(x.shape)

    return gradient


def by_forward_jacobian(function):
    # With more outputs than inputs, it goes forwards.
    return lambda x: pb.value_and_jacobian(lambda x: pnp.tile(function(x), x.size + 1))(x)[1][0]


ENTRY_POINTS = {
    "jvp": lambda f: (
        lambda x: pnp.stack(
            [pb.jvp(f, (x,), (t,))[1] for t in np.eye(x.size).reshape(-1, *x.shape)]
        ).reshape(x.shape)
    ),
    "linearize": by_linearize,
    "vjp": lambda f: lambda x: pb.vjp(f, x)[1](np.array(1.0))[0],
    "jacfwd in chunks": lambda f: pb.jacfwd(f, chunk_size=2),
    "jacrev in chunks": lambda f: pb.jacrev(f, chunk_size=2),
    "value_and_jacobian": by_forward_jacobian,
}


def assert_right(name, found, right):
    found = np.where(np.isfinite(found) | (name in RIGHT), found, right)
    np.testing.assert_allclose(found, right, 1e-9, 1e-12 * np.max(np.abs(right)) + 1e-300)


@pytest.mark.parametrize("name", [*RIGHT, *MAY_REFUSE])
def test_every_entry_point_gives_the_same_gradient(name):
    function, point, expected, *_ = (RIGHT | MAY_REFUSE)[name]
    for entry_point in ENTRY_POINTS.values() if expected is not None else ():
        assert_right(name, entry_point(function)(np.array(point)), expected)


@pytest.mark.parametrize("name", [*RIGHT, *MAY_REFUSE])
def test_derivatives_are_right_or_at_worst_not_finite(name):
    function, point, *expected = (RIGHT | MAY_REFUSE)[name]
    for run in MODES.values():
        results = run(lambda x: derivatives(function, x, len(expected)))(np.array(point))
        if np.ndim(point) and expected[0] is not None:
            results.append([run(pb.grad(function))(np.array(point))])
        for found, right in (pair for orders in results for pair in zip(orders, expected)):
            if right is not None:
                assert_right(name, found, right)


def test_a_slope_in_a_weight_of_zero_may_overflow(mode):
    def mixture(w, terms):
        return special.logsumexp(terms, b=w)

    w, terms = np.array([0, 2], "float32"), np.array([-10, -110], "float32")
    np.testing.assert_allclose(mode(mixture)(w, terms), log(2) - 110, 1e-6)
    for derivative in (pb.grad, pb.jacfwd):
        slopes = mode(derivative(mixture, (0, 1)))(w, terms)
        np.testing.assert_allclose(slopes, [[inf, 0.5], [0, 1]], 1e-6)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("tanh", [-300, 1e-200, 25]),
        ("arcsinh", [1e-200, 1e100, 1e250]),
        ("sinc", [1e-100, 1e-5, 0.3]),
        ("softplus", [-500, 1e-9, 500]),
        ("1e-200 / x", [1e-160, -1e-250, 3]),
        ("arctan2(1e-200, x)", [3e-308, 1e-150, -2]),
        ("digamma", [1e-30, 1e12, 1e200]),
        ("i1", [3e-308, 1e-5, 600]),
    ],
)
def test_two_derivatives_are_accurate_far_out(name, points):
    (function,) = (f for f in accuracy.FUNCTIONS if f.name == name)
    assert max(accuracy.worst_errors(function, np.array(points, float), [pb])) < 1e-12
