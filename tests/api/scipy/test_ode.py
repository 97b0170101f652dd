"""`solve_ivp` and `odeint`, against SciPy and against closed forms."""

import os
import tracemalloc

import numpy as np
import pytest
import scipy.integrate

import pullback as pb
import pullback.numpy as pnp
from benchmarks.ode_problems import PROBLEMS, reference
from pullback.scipy.integrate import _stepping, odeint, solve_ivp
from tests.support import MODES, assert_close

SOAK = bool(os.environ.get("PULLBACK_SOAK"))
TIGHT = {"rtol": 1e-8, "atol": 1e-10}
QUICK = {"method": "DOP853", **TIGHT}
staged = MODES["numpy"]


def predation(t, y, birth=1.5):
    return [y[0] * (birth - y[1]), y[1] * (y[0] - 3) + 0.1 * np.sin(t)]


def decay(t, y, rate=1.0):
    return -rate * y


@pytest.mark.parametrize(
    ("method", "span", "options"),
    [
        ("RK45", (0, 4), {}),
        ("RK45", (4, 0), {"atol": [1e-3, 1e-9], "max_step": 0.3, "first_step": 0.01}),
        ("RK23", (0, 4), {"args": (1.2,)}),
        ("DOP853", (0, 4), {"vectorized": True}),
    ],
)
def test_an_explicit_method_takes_scipys_steps(method, span, options):
    ours, theirs = (
        solve(predation, span, [1, 2], method, dense_output=True, **options)
        for solve in (solve_ivp, scipy.integrate.solve_ivp)
    )
    assert (ours.success, ours.status, ours.t_events) == (True, 0, None)
    assert_close([ours.t, ours["y"]], [theirs.t, theirs.y], 1e-8)
    for t in (1.3, [3.1, 0.2, 4.0]):
        assert_close(ours.sol(t), theirs.sol(t), 1e-8)
    assert np.isnan(ours.sol(4.1)).all()


@pytest.mark.parametrize("problem", PROBLEMS, ids=lambda problem: problem.name)
def test_standard_problems_agree_with_scipy(problem):
    tolerance = 1e-11 if SOAK else 1e-6 if problem.stiff else 1e-10

    def solve(p):
        options = {"rtol": tolerance, "atol": tolerance * problem.floor}
        method = "LSODA" if problem.stiff else "DOP853"
        slope = lambda t, y: problem.slope(pnp, y, p)  # noqa: E731
        return solve_ivp(slope, (0, problem.end), problem.start, method, problem.times, **options).y

    p = np.array(problem.parameters, float)
    if not SOAK:
        assert_close(solve(p), reference(problem, 0 * p, 1e-11)[0], 1e-6)
        return
    y, change = reference(problem, p, 3e-14)
    assert_close(pb.jit(lambda p: pb.jvp(solve, (p,), (p,)))(p), (y, change), 1e-6)
    gradient = pb.jit(pb.grad(lambda p: (solve(p) ** 2).sum()))(p)
    assert gradient @ p == pytest.approx(2 * (y * change).sum(), rel=1e-6)


def test_a_stiff_gradient_agrees_with_scipy():
    problem = PROBLEMS[4]._replace(end=1.0)
    k, times = np.array(problem.parameters), [0, problem.end]

    def final(k):
        options = {"rtol": 1e-4, "atol": 1e-8}
        return odeint(lambda y, t: problem.slope(pnp, y, k), problem.start, times, **options)[1, 2]

    _, change = reference(problem, k * [1, 2, 3], 1e-9)
    assert pb.grad(final)(k) @ (k * [1, 2, 3]) == pytest.approx(change[2, -1], 1e-4)


def test_the_stiff_method_is_accurate_between_its_steps():
    times = np.linspace(0, 6, 30)
    y = odeint(lambda y, t: -1e8 * (y - np.sin(t)), 0, times, rtol=1e-5, atol=1e-6)
    assert_close(y[:, 0], np.sin(times), 1e-5)


def test_the_stiff_method_factorises_a_larger_system():
    rates = np.diag(-np.geomspace(1, 1e4, 14)) + 0.1
    found = solve_ivp(lambda t, y: rates @ y, (0, 1), np.ones(14), "BDF", [1], rtol=1e-5)
    assert_close(found.y[:, 0], scipy.linalg.expm(rates).sum(1), 1e-5)


def driven(x):
    """Every kind of input: the start, the last time, `y0`, an argument and a closed-over value."""
    start, end, y0, rate, gain = x
    slope = lambda t, y, rate: gain * t - rate * y  # noqa: E731
    return solve_ivp(slope, (start, end), [y0], args=(rate,), **QUICK).y[0, -1]


def driven_exactly(x):
    start, end, y0, rate, gain = x
    first, last = (gain * (t / rate - 1 / rate**2) for t in (start, end))
    return last + (y0 - first) * np.exp(rate * (start - end))


def test_derivatives_in_every_input_and_every_mix_of_modes():
    x, v = np.array([0.2, 1.1, 0.7, 1.3, 0.9]), np.array([1.0, -2, 3, 1, 2])
    gradient, product = pb.grad(driven_exactly)(x), pb.hessian(driven_exactly)(x) @ v

    def slope(x):
        return pb.jvp(driven, (x,), (v,))[1]

    assert_close(pb.jacfwd(driven)(x), gradient, 1e-7)
    assert_close(pb.jvp(pb.grad(driven), (x,), (v,)), (gradient, product), 1e-7)
    assert_close(pb.grad(slope)(x), product, 1e-7)
    assert_close(pb.grad(lambda x: pb.grad(driven)(x) @ v)(x), product, 1e-7)
    assert_close(pb.jvp(slope, (x,), (v,))[1], product @ v, 1e-7)


def test_lanes_may_run_in_different_directions():
    xs = np.array([[0.2, 1.1, 0.7, 1.3, 0.9], [1.0, -0.5, 2, 0.4, 1], [0.5, 0.5, 1, 1, 1]])
    expected = pb.vmap(pb.grad(driven_exactly))(xs)
    assert_close(pb.grad(lambda xs: pb.vmap(driven)(xs).sum())(xs), expected, 1e-7)


@pytest.mark.parametrize("size", [1.0, 1e-30])
def test_derivatives_are_resolved_when_the_state_is_at_rest(size):
    def final(x):
        slope = lambda t, y: [y[1], -9 * y[0] + 1e6 * x[0] + x[1] * np.sin(7 * t)]  # noqa: E731
        return solve_ivp(slope, (0, 5), [x[2], 0], t_eval=[5], **QUICK).y[0, 0]

    exact = [1e6 * (1 - np.cos(15)) / 9, (7 / 3 * np.sin(15) - np.sin(35)) / 40, np.cos(15)]
    rest = np.zeros(3)
    np.testing.assert_allclose(pb.vjp(final, rest)[1](size)[0] / size, exact, 1e-6)
    assert pb.jvp(final, (rest,), (size * np.eye(3)[1],))[1] / size == pytest.approx(exact[1], 1e-6)


def test_reverse_modes_memory_does_not_grow_with_the_steps():
    def peak(steps):
        def loss(rate):
            options = {"max_step": pnp.array(1 / steps), "t_eval": [1.0], "method": "RK23"}
            return solve_ivp(decay, (0, 1), np.ones(200), args=(rate,), **options).y.mean()

        gradient = staged(pb.grad(loss))
        assert gradient(1.0) == pytest.approx(-np.exp(-1), 1e-3)
        tracemalloc.start()
        gradient(1.0)
        _, size = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return size

    assert peak(3000 if SOAK else 70) < 1.1 * peak(7)


def fall(height, gravity=9.8, **options):
    def ground(t, y):
        return y[0]

    def halfway(t, y):
        return y[0] - height / 2

    ground.terminal, ground.direction = True, -1
    solve = options.pop("solve", solve_ivp)
    slope = lambda t, y: [y[1], -gravity]  # noqa: E731
    return solve(slope, (0, 9), [height, 0], events=[ground, halfway], **options)


@pytest.mark.parametrize("t_eval", [None, np.linspace(0, 9, 19)])
def test_a_terminal_event_ends_the_result_as_in_scipy(t_eval):
    ours, theirs = (
        fall(10.0, t_eval=t_eval, solve=s) for s in (solve_ivp, scipy.integrate.solve_ivp)
    )
    assert ours.status == 1
    for name in ("t", "y", "t_events", "y_events"):
        assert_close(ours[name], theirs[name], 1e-6)
    assert_close(staged(lambda h: fall(h, t_eval=t_eval).y[:, -1])(10.0), theirs.y[:, -1])


def test_an_events_time_and_state_have_derivatives():
    def found(x):
        result = fall(*x)
        return result.t_events[0][0] + 2 * result.t_events[1][-1] + result.y[1, -1]

    def exact(x):
        return (1 + 2**0.5 - x[1]) * np.sqrt(2 * x[0] / x[1])

    x = np.array([10.0, 9.8])
    assert_close(staged(pb.value_and_grad(found))(x), pb.value_and_grad(exact)(x), 1e-6)
    curvature = pb.grad(pb.grad(lambda height: fall(height).t_events[0][0]))(10.0)
    assert curvature == pytest.approx(-np.sqrt(2 / 9.8) / 4 / 10**1.5, 1e-6)


def test_events_are_counted_in_one_direction_and_beyond_their_room():
    def crossing(t, y):
        return y[0]

    def times(speed):
        slope = lambda t, y: [speed * y[1], -speed * y[0]]  # noqa: E731
        return solve_ivp(slope, (0, 20), [1, 0], events=crossing, max_events=2, **QUICK).t_events[0]

    crossing.direction = 1
    expected = np.pi * np.array([1.5, 3.5, 5.5])
    assert_close(times(1.0), expected, 1e-7)
    assert_close(pb.grad(lambda speed: times(speed).sum())(1.0), -expected.sum(), 1e-7)
    kept = staged(times)(1.0)
    assert_close([kept[1], kept[2], kept.length], [expected[1], np.nan, 3], 1e-7)


def test_a_length_that_depends_on_values_is_explained():
    with pytest.raises(TypeError, match="Pass t_eval"):
        staged(lambda y0: solve_ivp(decay, (0, 1), [y0]).y.sum())(1.0)
    with pytest.raises(TypeError, match="Take one entry"):
        staged(lambda height: np.sum(fall(height).t_events[1]))(1.0)


def test_dense_output_has_derivatives_when_compiled():
    def later(x):
        return solve_ivp(decay, (0, 2), [1], dense_output=True, args=x[:1], **QUICK).sol(x[1])[0]

    x = np.array([0.5, 1.2])
    assert_close(pb.jit(pb.grad(later))(x), -x[::-1] * np.exp(-0.6), 1e-7)


def test_the_state_may_be_a_tree_or_complex():
    def slope(t, y):
        return {"wave": 1j * y["wave"], "grid": -y["grid"]}

    def final(grid):
        y0 = {"wave": 1 + 0j, "grid": grid}
        atol = {"wave": 1e-9, "grid": 1e-10}
        return solve_ivp(slope, (0, 1), y0, "DOP853", [0, 1], rtol=1e-8, atol=atol).y

    expected = {"wave": np.exp([0, 1j]), "grid": np.ones((2, 3, 1)) * np.exp([0, -1])}
    assert_close(final(np.ones((2, 3))), expected, 1e-7)


def test_the_slope_may_branch_and_guard_in_python():
    def slope(t, y, dose):
        if dose < 0:
            raise ValueError("A dose cannot be negative.")
        if t < 1:
            inflow = dose
        elif t >= 1:
            inflow = 0
        return [inflow - max(y[0], 0)]

    def final(dose):
        return solve_ivp(slope, (0, 2), [0], args=(dose,), t_eval=[2], **TIGHT).y[0, 0]

    assert_close(pb.value_and_grad(final)(1.0), [np.exp(-1) - np.exp(-2)] * 2, 1e-6)
    with pytest.raises(ValueError, match="dose cannot be negative"):
        final(pnp.array(-1.0))


@pytest.mark.parametrize(
    ("slope", "method", "cause"),
    [
        (lambda t, y: y * y, "RK45", "too small"),
        (lambda t, y: np.sqrt(1 - t) * y, "Radau", "NaN"),
        (lambda t, y: -np.sign(y), "RK23", "too many"),
    ],
)
def test_a_failure_has_its_cause_and_nan_for_what_was_not_reached(
    slope, method, cause, monkeypatch
):
    monkeypatch.setattr(_stepping, "_PACE_STEPS", 200)
    monkeypatch.setattr(_stepping, "_HOPELESS_STEPS", 10**4)
    result = solve_ivp(slope, (0, 2), [1], method, [0.5, 1.5, 2])
    assert (result.success, result.status) == (False, -1)
    assert cause in result.message
    assert result.t_reached == pytest.approx(1, abs=0.01)
    assert np.isnan(result.y[0]).tolist() == [False, True, True]


def test_what_was_reached_before_a_failure_keeps_its_derivative():
    def solve(y0, t_eval=(0.5, 2)):
        return solve_ivp(lambda t, y: y * y, (0, 2), [y0], t_eval=t_eval, rtol=1e-5).y[0]

    assert pb.grad(lambda y0: solve(y0)[0])(1.0) == pytest.approx(4, 1e-4)
    assert np.isnan(pb.grad(lambda y0: solve(y0).sum())(1.0))
    assert np.isnan(solve(1.0, None)[-1])
    assert np.isnan(pb.grad(lambda k: solve_ivp(decay, (0, 1), [np.nan], args=[k]).y[0, -1])(1.0))
    with pytest.warns(RuntimeWarning, match="too many"):
        assert np.isnan(odeint(lambda y, t: -y, 1.0, [0, 99], mxstep=1)[1])


def test_traced_times_that_are_out_of_order_fail():
    result = staged(lambda t: solve_ivp(decay, (0, 1), [1], t_eval=t))(np.array([0.5, 0.4]))
    assert "out of order" in result.message
    assert np.isnan(result.y).all()


def test_single_precision():
    with pb.config(default_float="float32"):
        gradient = pb.grad(lambda k: odeint(lambda y, t: -k * y, 1, [0, 1], rtol=1e-4)[1, 0])(1.0)
    assert_close(gradient, np.float32(-np.exp(-1)))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "Euler"}, "method must be"),
        ({"t_span": (0, np.inf)}, "needs a terminal event"),
        ({"t_eval": [2]}, "within t_span"),
        ({"t_eval": [1, 0]}, "sorted"),
        ({"atol": [1, 1, 1]}, "atol has shape"),
        ({"atol": -1}, "negative"),
        ({"max_step": 0}, "max_step"),
        ({"args": 2.0}, "must be a tuple"),
        ({"lband": 1}, "`lband` is not supported"),
        ({"fun": lambda t, y: [1, 2, 3]}, r"shape \(3,\), but y0 has \(2,\)"),
        ({"fun": lambda t, y: 1j * y}, "Make y0 complex"),
    ],
)
def test_bad_arguments_are_named(options, message):
    with pytest.raises((TypeError, ValueError, NotImplementedError), match=message):
        solve_ivp(**{"fun": decay, "t_span": (0, 1), "y0": [1, 2]} | options)


def final_state(slope):
    return lambda p: solve_ivp(slope, (0, 2), [0.0], args=(p,), **TIGHT).y[0, -1]


@pytest.mark.parametrize(
    ("slope", "gradient"),
    [
        (lambda t, y, p: p[0] if t < p[1] else 0, [0.6, 1.5]),
        (lambda t, y, p: np.where(y < p[1], p[0], 3), [3 * 0.6 / 1.5**2, 1 - 3 / 1.5]),
        (lambda t, y, p: pnp.array([4.0, 1, 2])[np.searchsorted(p[::-1], t)], [-1, 3]),
    ],
)
def test_a_derivative_counts_the_movement_of_a_jump(slope, gradient):
    for derivative in pb.grad, pb.jacfwd:
        found = derivative(final_state(slope))(np.array([1.5, 0.6]))
        assert np.asarray(found) == pytest.approx(gradient, 1e-5)


def test_a_second_derivative_counts_a_kink_and_is_nan_after_a_jump():
    kink = final_state(lambda t, y, p: np.maximum(t - p, 0))
    assert pb.grad(pb.grad(kink))(0.6) == pytest.approx(1, 1e-5)
    assert np.isnan(pb.grad(pb.grad(final_state(lambda t, y, p: p * (t < p))))(0.6))
