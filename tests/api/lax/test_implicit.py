import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import lax
from tests.support import MODES, assert_close

MATRIX = np.array([[0.2, 0.3], [-0.1, 0.4]])
DERIVATIVES = [pb.jacrev, pb.jacfwd, pb.hessian, lambda f: pb.jacrev(pb.jacrev(f))]


def unrolled(f, x):
    return lax.fori_loop(0, 80, lambda _, x: f(x), x)


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_a_fixed_point_has_the_derivatives_of_its_iteration(mode, derivative):
    def solution(solve):
        return lambda p: solve(
            lambda x: {"x": pnp.tanh(MATRIX @ x["x"] * p[0] + p)}, {"x": pnp.zeros(2)}
        )

    point = np.array([0.7, -0.2])
    expected = derivative(solution(unrolled))(point)
    assert_close(mode(derivative(solution(lax.fixed_point)))(point), expected, tol=1e-9)


def test_a_fixed_point_is_solved_for_each_lane_and_for_tiny_cotangents(mode):
    def root(a):
        return 1e-30 * lax.fixed_point(lambda x: x - (x * x - a) / 10, 1.0, tol=1e-11)

    slopes = mode(pb.vmap(pb.grad(root)))(np.array([4.0, 16.0]))
    assert_close(slopes * 1e30, np.array([0.25, 0.125]), tol=1e-9)


@pytest.mark.parametrize("start", [0.0, 1.0])
def test_a_fixed_points_entries_are_accurate_whatever_their_sizes(mode, start):
    def solution(b):
        return lax.fixed_point(lambda x: np.array([0.1, 0.5, 0.9]) * x + b, pnp.full(3, start))

    for b in (np.full(3, 1e-13), np.array([1e15, 1.0, 1e-20])):
        np.testing.assert_allclose(mode(solution)(b), b / [0.9, 0.5, 0.1], rtol=1e-10)
    slopes = pb.jvp(solution, (b,), (b,))[1]
    np.testing.assert_allclose(slopes, b / [0.9, 0.5, 0.1], rtol=1e-10)


def test_a_fixed_point_may_be_zero_or_lost_in_rounding():
    assert abs(lax.fixed_point(lambda x: 0.9 * x, 1.0)) < 1e-12
    steps = []

    def flickering(x):
        pb.debug.callback(steps.append, x[0])
        return pnp.stack([x[0] / 2 + 1e9, 1e-9 - x[1]])

    assert_close(lax.fixed_point(flickering, pnp.zeros(2))[0], 2e9)
    assert len(steps) < 100


@pytest.mark.parametrize("f", [lambda x: 1e-13 - x, lambda x: x + 1e-20, lambda x: x + np.inf])
def test_small_steps_are_not_taken_for_convergence(f):
    with pytest.raises(pb.errors.ConvergenceError):
        lax.fixed_point(f, 0.0)


@pytest.mark.parametrize("start", [0.5, 1.0], ids=["value", "only the derivative"])
def test_failing_to_converge_is_an_error_or_compiled_a_nan(start):
    def repelled(p):
        return lax.fixed_point(lambda x: 2 * x - p, start, tol=1e-9, max_steps=20)

    for derivative in (pb.grad, pb.jacfwd):
        with pytest.raises(pb.errors.ConvergenceError, match="did not converge"):
            derivative(repelled)(1.0)
        for backend in ("xla", "numpy"):
            assert np.isnan(MODES[backend](derivative(repelled))(1.0))
    assert np.isnan(pb.jit(repelled)(1.0)) == (start == 0.5)


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_custom_root_does_not_differentiate_its_solver(mode, derivative):
    def bisect(f, _):
        def halve(_, ends):
            middle = sum(ends) / 2
            return lax.cond(f(middle) > 0, lambda: (ends[0], middle), lambda: (middle, ends[1]))

        return lax.fori_loop(0, 60, halve, (0.0, 9.0))[0], {"steps": 60}

    def cube_root(a):
        return lax.custom_root(lambda x: x**3 - a, 1.0, bisect, lambda g, y: y / g(1.0), True)[0]

    assert_close(mode(derivative(cube_root))(5.0), derivative(pnp.cbrt)(5.0))


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_custom_linear_solve_transposes_its_matrix(mode, derivative):
    def richardson(matvec, b):
        return unrolled(lambda x: x + b - matvec(x), b), 80

    def solution(p, implicit=True):
        def matvec(x):
            return x - p[0] * MATRIX @ x

        if not implicit:
            return richardson(matvec, p**2)[0]
        return lax.custom_linear_solve(matvec, p**2, richardson, richardson, has_aux=True)[0]

    points = np.array([[0.7, -0.2], [0.1, 0.4]])
    expected = pb.vmap(derivative(lambda p: solution(p, implicit=False)))(points)
    assert_close(mode(pb.vmap(derivative(solution)))(points), expected)


def test_reverse_mode_asks_for_a_transpose_solve():
    with pytest.raises(TypeError, match="needs transpose_solve"):
        pb.grad(lambda b: lax.custom_linear_solve(lambda x: x, b, lambda _, b: b))(1.0)


@pytest.mark.parametrize(
    ("f", "start"),
    [
        (lambda x: 0.985 * x + 0.015, np.float32(1e7)),
        (lambda x: x + 1, np.float32(2e5)),
        (lambda x: np.float32([0.5, 0.9999]) * x + np.float32([1e3, 1e-2]), np.zeros(2, "f4")),
        (lambda x: np.array([0.5, 0.999]) * x + np.array([1e6, 1e-8]), np.zeros(2)),
    ],
)
def test_a_large_start_or_neighbour_does_not_excuse_an_entry_that_still_moves(f, start):
    with pytest.raises(pb.errors.ConvergenceError):
        lax.fixed_point(f, start)


def test_a_derivative_that_still_moves_is_refused():
    rates, b = np.float32([0.5, 0.9999]), np.float32([1e3, 1e-2])
    with pytest.raises(pb.errors.ConvergenceError, match="the derivative"):
        pb.grad(lambda p: lax.fixed_point(lambda x: rates * x + p, 0 * b) @ b)(0 * b)
