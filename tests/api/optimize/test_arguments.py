"""The solvers take SciPy's forms of arguments, refuse ambiguous ones, and count only real data."""

from collections import OrderedDict

import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from scipy.optimize import BFGS, Bounds, LinearConstraint, NonlinearConstraint

from pullback import optimize
from tests.support import assert_close, draw, generator

TIMES = np.linspace(0, 4, 40)
LEVELS = 3 * np.exp(-0.7 * TIMES) + draw(generator("levels"), (40,)) / 20
MATRIX = np.array([[3.0, 1.0], [-2.0, 1.0]])


def bowl(x, centre=3.0):
    return np.sum((x - centre) ** 2)


def cubic(x, a=1.0, b=0.0):
    return MATRIX @ x + x**3 - a - b


def cubic_jacobian(x, *args):
    return MATRIX + np.diag(3 * x**2)


def one_step(fun, x0, jac, **rest):
    x = x0 - jac(x0) / 2
    return scipy.optimize.OptimizeResult(x=x, fun=fun(x))


def disc(x):
    return 1 - x @ x


CALLS = [
    lambda o, **k: o.minimize(bowl, [0, 0], (2.0,), "bfgs", **k),
    lambda o, **k: o.minimize(bowl, pd.Series([0, 0]), 2.0, jac="3-point", **k),
    lambda o, **k: o.minimize(lambda x: (bowl(x), 2 * (x - 3)), [0, 0], jac=True, **k),
    lambda o, **k: o.minimize(bowl, [0, 0], (), one_step, lambda x: x - 3, **k),
    lambda o, **k: o.minimize(
        bowl, [0, 0], (), "dogleg", lambda x: 2 * x - 6, lambda x: 2 * np.eye(2), **k
    ),
    lambda o, **k: o.minimize(
        bowl, [0, 0], (), "Newton-CG", lambda x: 2 * x - 6, None, lambda x, p: 2 * p, **k
    ),
    lambda o, **k: o.minimize(bowl, [0, 0], method="trust-constr", hess=BFGS(), **k),
    lambda o, **k: o.minimize(bowl, [0, 0, 0], bounds=[(0, 1)], **k),
    lambda o, **k: o.minimize(bowl, [0, 0], bounds=zip([0, None], [1, 2]), **k),
    lambda o, **k: o.minimize(bowl, [0, 0], bounds=np.array([[0, 1], [0, 2]]), **k),
    lambda o, **k: o.minimize(bowl, [0, 0], bounds=[(np.zeros(1), np.ones(1)), (2, 2)], **k),
    lambda o, **k: o.minimize(bowl, [0, 0], bounds=Bounds(0, 1, True), **k),
    lambda o, **k: o.minimize(bowl, [0, 0], method="TNC", options={"scale": np.ones(2)}, **k),
    lambda o, **k: o.minimize(
        bowl, [0, 0], constraints={"type": "INEQ", "fun": disc, "jac": None}, **k
    ),
    lambda o, **k: o.minimize(
        bowl, [0, 0], constraints=NonlinearConstraint(disc, 0, 1, lambda x: -2 * x), **k
    ),
    lambda o, **k: o.least_squares(cubic, [0, 0], args=[1, 2], **k),
    lambda o, **k: o.least_squares(cubic, [0, 0], cubic_jacobian, (-9, 9), "dogbox", **k),
    lambda o, **k: o.least_squares(
        cubic, [0, 0], "3-point", np.array([[-1, -1], [1, 0.5]]), diff_step=1e-6, **k
    ),
    lambda o, **k: o.least_squares(cubic, [0, 0], jac_sparsity=np.ones((2, 2)), x_scale="jac", **k),
    lambda o, **k: o.root(cubic, [0, 0], (2.0,), "lm", options={"col_deriv": 1}, **k),
    lambda o, **k: o.root(cubic, [0, 0], options={"col_deriv": True, "diag": [1, 2]}, **k),
    lambda o, **k: o.root(
        cubic, [0, 0], jac=lambda x: cubic_jacobian(x).T, options={"col_deriv": 1}, **k
    ),
    lambda o, **k: o.root(lambda x: (cubic(x), cubic_jacobian(x)), [0, 0], jac=True, **k),
    lambda o, **k: o.root(cubic, [0, 0], method="Krylov", **k),
]


@pytest.mark.parametrize("call", CALLS)
def test_scipys_forms_give_scipys_answer(call):
    assert_close(call(optimize, jit=False).x, call(scipy.optimize).x, tol=1e-4)


def test_a_dense_linear_constraint_joins_sparse_ones():
    limits = [NonlinearConstraint(disc, 0, 1), LinearConstraint([[1, 0]], 0, 0.5)]
    found = optimize.minimize(bowl, [0.1, 0.1], sparse=True, constraints=limits, jit=False)
    assert_close(found.x, np.array([0.5, 0.75**0.5]), tol=1e-2)


def misses(p):
    return [p["z"] - 3, p["a"] - 3]


def loss(p):
    return sum(miss**2 for miss in misses(p))


@pytest.mark.parametrize(
    ("solve", "f", "options"),
    [
        (optimize.minimize, loss, {"bounds": [(0, 1), (0, 2)]}),
        (optimize.minimize, loss, {"bounds": Bounds(0, [1, 2])}),
        (optimize.minimize, loss, {"constraints": LinearConstraint([[1, 0]], 0, 1)}),
        (optimize.minimize, loss, {"method": "Powell", "options": {"direc": np.eye(2)}}),
        (optimize.least_squares, misses, {"bounds": (0, [1, 2])}),
        (optimize.least_squares, misses, {"x_scale": [1, 2]}),
        (optimize.root, misses, {"options": {"diag": [1, 2]}}),
    ],
)
def test_a_flat_argument_is_refused_for_a_dict_in_another_order(solve, f, options):
    with pytest.raises(ValueError, match=r"keys \['z', 'a'\] are not in sorted order"):
        solve(lambda p: f(p[0]), [{"z": 0.5, "a": 0.5}], jit=False, **options)


def test_flat_bounds_are_taken_where_they_have_one_meaning():
    same = optimize.minimize(loss, {"z": 0, "a": 0}, bounds=[(0, 1)] * 2, jit=False)
    ordered = optimize.minimize(loss, OrderedDict(z=0, a=0), bounds=[(0, 1), (0, 2)], jit=False)
    assert (same.x, ordered.x) == ({"z": 1, "a": 1}, {"z": 1, "a": 2})


def misfit(p):
    return p[0] * np.exp(-p[1] * TIMES) - LEVELS


@pytest.mark.parametrize("sparse", [False, True])
def test_standard_errors_count_only_real_rows_and_determined_parameters(sparse):
    def errors(f, start):
        return optimize.least_squares(f, start, sparse=sparse, jit=False).stderr

    chosen = errors(lambda p: misfit(p)[TIMES < 1], [1, 1])
    assert_close(errors(lambda p: np.where(TIMES < 1, misfit(p), 0), [1, 1]), chosen, tol=1e-5)
    redundant = errors(lambda p: misfit([p[0] * p[1], p[2]]), [1, 2, 1, 0])
    rate = errors(misfit, [1, 1])[1]
    assert_close(redundant, np.array([np.inf, np.inf, rate, np.inf]), tol=1e-5)
    assert np.isinf(errors(lambda p: np.where(TIMES < 0.2, misfit(p), 0), [1, 1])).all()


def test_two_arrays_of_bounds_for_two_unknowns_are_ambiguous():
    bounds = np.array([0.0, 1.0]), np.array([2.0, 3.0])
    with pytest.raises(ValueError, match="could be"):
        optimize.minimize(lambda x: x @ x, np.zeros(2), bounds=bounds)
