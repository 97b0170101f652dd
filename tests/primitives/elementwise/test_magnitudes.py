"""A squared magnitude is smooth at zero, however it is written."""

import operator
from functools import reduce

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import lax
from pullback.numpy.linalg import norm
from tests.support import MODES, assert_close

Y, TURN = np.array([1.0, 2.0]), 0.6 + 0.8j


def squared_twice(function):
    return lambda x: (lambda size: (size * size).sum())(function(x))


# Each is the squared distance from Y.
DISTANCES = {
    "abs": lambda x: (abs(x - Y) ** 2).sum(),
    "square": lambda x: np.square(np.fabs(x - Y)).sum(),
    "float exponent": lambda x: np.power(abs(x - Y), 2.0).sum(),
    "array exponent": lambda x: (abs(x - Y) ** np.full(2, 2.0)).sum(),
    "product": squared_twice(lambda x: abs(x - Y)),
    "product of two calls": lambda x: (abs(2 * x - Y - x) * abs(2 * x - Y - x)).sum(),
    "scaled product": lambda x: (0.5 * abs(x - Y) * abs(x - Y)).sum() * 2,
    "dot": lambda x: abs(x - Y) @ abs(x - Y),
    "entries": lambda x: abs(x - Y)[0] ** 2 + abs(x - Y)[1] ** 2,
    "where": lambda x: (pnp.where(x < 9, abs(x - Y), 0) ** 2).sum(),
    "stacked": lambda x: (pnp.stack([abs(r) for r in x - Y]) ** 2).sum(),
    "Huber's loss": lambda x: (lambda q: 0.5 * q * q)(pnp.minimum(abs(x - Y), 1)).sum() * 2,
    "complex": lambda x: (abs(TURN * (x - Y)) ** 2).sum(),
    "spectrum": lambda x: (abs(pnp.fft.fft(x - Y)) ** 2).mean(),
    "norm": lambda x: norm(x - Y) ** 2,
    "complex norm": squared_twice(lambda x: norm(TURN * (x - Y), keepdims=True)),
    "scaled norm": lambda x: (norm(x - Y) / 3) ** 2 * 9,
    "norms of rows": lambda x: (norm((x - Y)[:, None], axis=1) ** 2).sum(),
    "hypot": lambda x: pnp.hypot(*(x - Y)) ** 2,
    "std": lambda x: pnp.std(pnp.concatenate([x - Y, Y - x])) ** 2 * 2,
    "vmap": lambda x: pb.vmap(lambda r: abs(r) ** 2)(x - Y).sum(),
    "jit": pb.jit(lambda x: norm(x - Y) ** 2, backend="numpy"),
}


@pytest.mark.parametrize("name", DISTANCES)
def test_the_hessian_is_right_at_a_perfect_fit_and_beside_it(name):
    function = DISTANCES[name]
    for x in (Y, Y + np.array([0, 0.5])):
        assert_close(pb.grad(function)(x), 2 * (x - Y))
        assert_close(pb.grad(lambda x: pb.grad(function)(x)[0])(x), np.array([2.0, 0]))
        assert_close(pb.jacfwd(pb.jacfwd(function))(x), 2 * np.eye(2))
        assert_close(MODES["numpy"](pb.hessian(function))(x), 2 * np.eye(2))


@pytest.mark.parametrize("size", [abs, lambda x: abs(TURN * x), lambda x: norm(x * np.ones(1))])
def test_higher_orders_are_right(size):
    for function, fourth in [
        (lambda x: size(x) ** 4, 24.0),
        (lambda x: pnp.exp(size(x) ** 2), 12.0),
    ]:
        assert_close(pb.grad(pb.jacfwd(pb.grad(pb.grad(function))))(0.0), np.array(fourth))


def jitted(function):
    return pb.jit(function, backend="numpy")


def once(step, x):
    return lax.while_loop(lambda c: c[0] < 1, lambda c: (c[0] + 1, step(c[1])), (0, x))[1]


SPLIT = {
    "out of jit": lambda r: jitted(abs)(r) ** 2,
    "into jit": lambda r: jitted(pnp.square)(abs(r)),
    "one factor": lambda r: abs(r) * jitted(abs)(r),
    "two calls": lambda r: jitted(abs)(r) * jitted(abs)(r),
    "checkpoint": lambda r: pb.checkpoint(abs)(r) ** 2,
    "out of cond": jitted(lambda r: lax.cond(r[0] < 1, abs, pnp.sin, r) ** 2),
    "into cond": jitted(lambda r: lax.cond(r[0] < 1, pnp.square, pnp.sin, abs(r))),
    "two scans": lambda r: lax.map(lambda y: y * y, lax.map(abs, r)),
    "into a norm": lambda r: jitted(lambda a: norm(a) ** 2)(abs(r)),
    "many steps": lambda r: reduce(operator.mul, [2, 0.5] * 5, abs(r)) ** 2,
    "two loops": lambda r: once(pnp.square, once(abs, r)),
}


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", SPLIT)
def test_a_square_across_a_program_gives_no_wrong_curvature(name):
    def function(x):
        return SPLIT[name](x).sum()

    x = np.array([0.0, -3])
    assert_close(pb.jacfwd(function)(x), 2 * x)
    assert_close(pb.hessian(function)(x + 0.5), 2 * np.eye(2))
    for hessian in (pb.hessian(function), pb.jacrev(pb.jacfwd(function))):
        found = np.asarray(hessian(x))
        assert not np.isfinite(found[0, 0])
        assert found[1, 1] == 2


def test_a_kink_that_is_not_squared_keeps_its_convention_across_a_program():
    hessian = pb.hessian(lambda x: jitted(lambda a, b: a + b**2)(jitted(abs)(x), x))
    assert_close(hessian(0.0), np.array(2.0))


@pytest.mark.parametrize("size", [abs, norm])
def test_two_distances_that_are_scaled_by_zero_are_not_taken_for_one(size):
    def function(p):
        return (p[0] * size(p[1] - np.array([1.0])) * (p[0] * size(p[1] - np.array([-2.0])))).sum()

    assert_close(pb.hessian(function)(np.zeros(2)), np.diag([4.0, 0]))


def test_other_products_of_magnitudes_keep_the_convention():
    assert_close(pb.hessian(lambda x: abs(x[0]) * abs(x[1]))(np.zeros(2)), np.zeros((2, 2)))


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_scaling_before_squaring_still_keeps_a_square_in_range():
    slope = pb.jacfwd(lambda x: (norm(x) / 1e200) ** 2)(np.array([3e200, 4e200]))
    assert_close(slope * 1e200, np.array([6.0, 8]))
    assert_close(pb.jvp(lambda x: (abs(x) * 1e200) ** 2, (0.0,), (1.0,)), (np.array(0.0),) * 2)


def test_a_long_chain_of_magnitudes_needs_no_recursion():
    def function(x):
        y = abs(x)
        for _ in range(500):
            y = pnp.where(x > 1, y, abs(x))
        return y**2

    assert_close(pb.jacfwd(function)(3.0), np.array(6.0))
