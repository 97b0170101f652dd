"""SciPy's solvers on trees, and the training optimisers against Optax."""

import pickle

import numpy as np
import optax
import pytest
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, curve_fit

import pullback as pb
import pullback.numpy as pnp
from pullback import optimize
from tests.support import assert_close, draw, generator, in_jax

START = {"a": np.zeros((1, 2)), "b": 0}
TIMES = np.linspace(0, 4, 30)
HEIGHTS = 2 * np.exp(-0.7 * TIMES) + draw(generator("noise"), (30,)) / 50


def bowl(p, centre=1.0):
    return np.sum((p["a"] - centre) ** 2) + np.cosh(p["b"] - 2)


def rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(
    "method",
    [None, "CG", "L-BFGS-B", "TNC", "SLSQP", "Newton-CG", "dogleg", "trust-ncg", "trust-exact",
     "trust-krylov", "trust-constr", "Powell", "COBYQA"],
)  # fmt: skip
def test_every_kind_of_method_gets_what_it_uses(method):
    found = optimize.minimize(bowl, START, args=(3.0,), method=method, tol=1e-9)
    assert_close(found.x, {"a": np.full((1, 2), 3.0), "b": 2.0}, tol=1e-4)


@pytest.mark.parametrize(
    "bounds",
    [
        {"a": (None, np.array([[0.5, 9]])), "b": None},
        [(0, 0.5), (None, None), (0, None)],
        Bounds(-9, [0.5, 9, 9]),
    ],
)
def test_bounds_are_trees_or_flat(bounds):
    found = optimize.minimize(bowl, START, bounds=bounds)
    assert_close(found.x, {"a": np.array([[0.5, 1]]), "b": 2.0}, tol=1e-4)


@pytest.mark.parametrize("options", [{}, {"method": "trust-constr"}, {"sparse": True}])
@pytest.mark.parametrize(
    "constraint",
    [
        {"type": "eq", "fun": lambda p, total: p["a"].sum() ** 3 - total, "args": (1,)},
        NonlinearConstraint(lambda p: np.sum(p["a"] ** 2), 0, 0.5),
        LinearConstraint([[1, 1, 0]], 1, 1),
    ],
)
def test_constraints_take_trees(constraint, options):
    start = {"a": [[0.2, 0.6]], "b": 1}
    found = optimize.minimize(bowl, start, constraints=constraint, **options)
    assert_close(found.x, {"a": np.full((1, 2), 0.5), "b": 2.0}, tol=1e-3)


def test_lists_integers_and_float32_start_like_a_clean_array():
    expected = optimize.minimize(rosenbrock, np.zeros(3)).x
    for start in ([0, 0, 0], (0.0, 0, 0), np.zeros(3, "float32")):
        assert_close(optimize.minimize(rosenbrock, start).x, expected)


def test_without_jit_python_may_branch_and_callbacks_see_trees(capsys):
    seen, results = [], []
    for callback in (
        seen.append,
        lambda intermediate_result: results.append(intermediate_result.x),
    ):
        found = optimize.minimize(
            lambda p: bowl(p) if p["b"] < 50 else p["b"],
            START,
            jit=False,
            callback=callback,
            progress=True,
        )
    assert_close([seen[-1], results[-1]], [found.x] * 2)
    assert capsys.readouterr().out.endswith(f"final loss {found.fun:.10g}\n")


@pytest.mark.parametrize("options", [{}, {"method": "lm"}, {"sparse": True}, {"jit": False}])
def test_least_squares_gives_standard_errors_as_a_tree(options):
    def residuals(p, t):
        return p["size"] * np.exp(-p["rate"] * t) - HEIGHTS

    found = optimize.least_squares(residuals, {"size": 1, "rate": 1}, args=(TIMES,), **options)
    best, covariance = curve_fit(lambda t, rate, size: size * np.exp(-rate * t), TIMES, HEIGHTS)
    found = pickle.loads(pickle.dumps(found))
    assert list(found.stderr) == ["rate", "size"]
    expected = [dict(zip(found.stderr, x)) for x in (best, np.sqrt(np.diag(covariance)))]
    assert_close([found.x, found.stderr], expected, tol=1e-6)


def test_an_undetermined_parameter_has_an_infinite_error():
    found = optimize.least_squares(lambda p: (p[0] + p[1]) * TIMES + p[2] - HEIGHTS, [0, 0, 0])
    assert np.isinf(found.stderr).tolist() == [True, True, False]


def test_least_squares_takes_bounds_as_trees():
    found = optimize.least_squares(
        lambda p: [p["a"] - 5, p["b"] - 5], START, bounds=(-1, {"a": 2, "b": 9})
    )
    assert_close(found.x, {"a": np.full((1, 2), 2.0), "b": 5.0}, tol=1e-6)


@pytest.mark.parametrize(
    ("size", "options"), [(20, {}), (20, {"method": "lm"}), (5000, {"sparse": True})]
)
def test_root_solves_a_boundary_value_problem(size, options):
    def bratu(u):
        return np.diff(np.pad(u, 1), 2) * (size + 1) ** 2 + np.exp(u)

    found = optimize.root(bratu, np.zeros(size), **options)
    assert found.success
    assert abs(bratu(found.x)).max() < 1e-5


@pytest.mark.parametrize("solve", [optimize.minimize, optimize.least_squares, optimize.root])
def test_a_nan_at_the_start_says_so(solve):
    with pytest.raises(ValueError, match=r"is NaN at the start.*debug.explain_nan\(f"):
        solve(pnp.log, -1.0)
    with pytest.raises(ValueError, match=r"is infinite at the start.*debug.explain_nan\(pullback"):
        solve(lambda x: pnp.sqrt(x) + 1, 0.0)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    "make",
    [
        lambda library: library.sgd(0.1),
        lambda library: library.sgd(lambda count: 0.5 ** (count + 1.0), momentum=0.9),
        lambda library: library.sgd(0.1, 0.8, nesterov=True),
        lambda library: library.adam(0.1),
        lambda library: library.adam(0.1, b1=0.5, b2=0.9, eps=0.1, eps_root=0.2),
    ],
)
def test_updates_match_optax(make, dtype):
    def run(library):
        optimizer, params = make(library), {"w": gradients[0]}
        state = optimizer.init(params)
        for gradient in gradients:
            updates, state = optimizer.update({"w": gradient}, state, params)
            params = library.apply_updates(params, updates)
        return params

    gradients = draw(generator("updates"), (6, 3), dtype)
    assert_close(run(optimize), in_jax(run, optax))


def test_a_descent_step_goes_downhill_even_for_complex_parameters(mode):
    optimizer = optimize.adam(0.1)
    step = optimize.descent_step(lambda z, target: abs(z - target) ** 2, optimizer)
    z, _, loss = mode(step)(0j, optimizer.init(0j), 3 + 4j)
    assert_close([z, loss], [0.06 + 0.08j, 25.0], tol=1e-7)


def test_ravel_restores_shapes_and_dtypes(mode):
    tree = {"w": np.ones((2, 2), "float32"), "n": np.arange(2), "z": None}

    def doubled(tree):
        vector, unravel = pb.tree.ravel(tree)
        return unravel(2 * vector)

    assert_close(mode(doubled)(tree), pb.tree.map(lambda x: 2 * x, tree))
