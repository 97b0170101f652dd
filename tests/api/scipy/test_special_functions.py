"""The special functions that have formulas of their own for XLA, or for their derivatives."""

import os

import mpmath as mp
import numpy as np
import pytest
import scipy.special

import pullback as pb
from benchmarks import accuracy
from pullback.scipy import special

SOAK = bool(os.environ.get("PULLBACK_SOAK"))
EDGES = [np.nan, np.inf, -np.inf, 0, 1]
SHAPES = np.array([1e-3, 0.5, 1, 3, 40, 2e4])
VALUES = {
    "exp1": [[*EDGES, -1, 1e-300, 0.3, 1.99, 2.01, 30, 700]],
    "expi": [[*EDGES, -700, -2.01, -1.99, 1e-300, 0.3, 20, 41.9, 42.1, 700]],
    "erfcinv": [[*EDGES, -1, 1e-300, 1e-9, 0.3, 1.001, 1.999, 2, 3]],
    "ellipk": [[*EDGES, -1e200, -3, 1e-9, 0.6, 1 - 1e-15, 2]],
    "ellipe": [[*EDGES, -1e200, -3, 1e-9, 0.6, 1 - 1e-15, 2]],
    "zeta": [[np.nan, np.inf, 0, 1, -41.3, -4, -0.51, -0.49, 0.5, 1.001, 2, 60, 1e300]],
    "betainc": [SHAPES[:, None, None], SHAPES[:, None], [-1, 0, 1e-9, 0.1, 0.499, 0.9, 1, np.nan]],
    "kv": [[[0], [2.5]], [0, 1e-3, 1, 50]],
}


def test_both_backends_give_scipys_values():
    def each(module):
        return {name: getattr(module, name)(*map(np.array, xs)) for name, xs in VALUES.items()}

    expected = each(scipy.special)
    # The table of primitives compiles each of them too, away from these edges.
    for found in [each(special), *([pb.jit(lambda: each(special))()] if SOAK else [])]:
        for name, values in found.items():
            np.testing.assert_allclose(values, expected[name], 1e-11, 1e-305, err_msg=name)


SWEPT = {
    "exp1": [1e-9, 3, 600],
    "expi": [-50, 1e-9, 3],
    "erfcinv": [1e-9, 1.7],
    "ellipk": [-1e30, -0.51, 1e-9, 0.49, 0.51, 0.997],
    "ellipe": [-1e30, -0.51, 1e-9, 0.49, 0.51, 0.997],
    "zeta": [-7.3, 0.3, 30],
    "zeta(3.5, x)": [0.01, 500],
    "betainc(2.5, 0.7, x)": [1e-9, 0.98],
    "betainc(x, 3, 0.4)": [1e-3, 1, 90],
    "betainc(2.5, x, 0.1)": [1e-3, 1, 90],
    **{f"{kind}v(2.3, x)": [1e-3] for kind in "jyik"},
}


@pytest.mark.parametrize("name", SWEPT)
def test_two_derivatives_agree_with_mpmath(name):
    (function,) = (f for f in accuracy.FUNCTIONS if f.name == name)
    points = np.array(SWEPT[name], float)
    first = pb.grad(lambda x: function.call(pb, x))
    exact = [accuracy.exact_derivatives(function.exact, x)[:2] for x in points]
    found = pb.vmap(lambda x: pb.jvp(first, (x,), (1.0,)))(points)
    np.testing.assert_allclose(np.transpose(found), np.array(exact, float), 1e-12)


@pytest.mark.parametrize(
    ("function", "exact", "point"),
    [
        (special.betaincc, lambda *xs: 1 - accuracy.beta_probability(*xs), [2.0, 1.5, 0.7]),
        (special.zeta, mp.zeta, [2.5, 0.7]),
    ],
)
def test_mixed_derivatives_agree_with_mpmath(function, exact, point):
    steps = np.eye(len(point), dtype=int)
    expected = [[mp.diff(exact, point, (a + b).tolist()) for a in steps] for b in steps]
    found = pb.hessian(lambda x: function(*x))(np.array(point))
    np.testing.assert_allclose(found, np.array(expected, float), 1e-12)


def test_a_bessel_functions_order_has_no_derivative():
    with pytest.raises(NotImplementedError, match="jv: has no derivative in its order"):
        pb.grad(special.jv)(1.5, 2.0)


def test_scipys_own_ufuncs_reach_ours():
    assert pb.grad(scipy.special.zeta)(0.0) == pytest.approx(-np.log(2 * np.pi) / 2)
    assert pb.grad(scipy.special.kv, 1)(0, 1.0) == pytest.approx(-scipy.special.k1(1))
