"""Distributions against SciPy's, on a grid of valid and invalid parameters."""

import itertools

import numpy as np
import pytest
import scipy.stats

import pullback as pb
from tests.support import assert_close

stats = pb.scipy.stats
UNIVARIATE = [
    (family, name)
    for family in sorted(set(stats.__all__) - {"dirichlet", "multivariate_normal"})
    for name in getattr(stats, family).__all__
]
PARAMETERS = [-1.5, -1.0, 0.0, 0.5, 1.0, 3.0, np.nan]


@pytest.mark.parametrize(("family", "name"), UNIVARIATE)
def test_invalid_parameters_give_nan_as_in_scipy(family, name):
    theirs = getattr(scipy.stats, family)
    if name.endswith("pmf"):
        axes = [[-1.0, 0, 1, 2, 5, np.nan], *[PARAMETERS] * theirs.numargs]
    else:
        axes = [[-2, 0.3, 0.7, 4, np.nan], *[PARAMETERS] * theirs.numargs, [0.1], PARAMETERS]
    args = np.array(list(itertools.product(*axes))).T
    with np.errstate(all="ignore"):
        expected = getattr(theirs, name)(*args)
    ours = getattr(getattr(stats, family), name)
    for run in (ours, pb.jit(ours, backend="numpy")):
        assert_close(run(*args), expected)


def test_invalid_multivariate_parameters_give_nan():
    assert np.isnan(stats.dirichlet.logpdf([[0.5, 2], [0.5, 2]], [-0.5, 2])).all()
    for cov in (-1.0, 0.0, np.array([[1.0, 2], [2, 1]])):
        assert np.isnan(stats.multivariate_normal.logpdf(np.ones(2), np.zeros(2), cov))


def test_an_invalid_parameter_has_no_finite_derivative():
    assert np.isnan(pb.grad(stats.gamma.logpdf, (0, 1, 3))(1.0, -0.5, 0.0, 1.0)).all()
    assert np.isnan(pb.grad(stats.norm.cdf, 2)(1.0, 0.0, -1.0))


def test_t_with_infinite_freedom_is_normal():
    assert_close(pb.value_and_grad(stats.t.logpdf)(2.0, np.inf), (scipy.stats.norm.logpdf(2), -2.0))


# A function of one number, a point, and the first two derivatives there.
EDGES = {
    "bernoulli at 0": (lambda p: stats.bernoulli.pmf(1, p), 0.0, 1, 0),
    "bernoulli at 1": (lambda p: stats.bernoulli.pmf(0, p), 1.0, -1, 0),
    "binom": (lambda p: stats.binom.pmf(1, 3, p), 0.0, 3, -12),
    "binom at 1": (lambda p: stats.binom.pmf(1, 3, p), 1.0, 0, 6),
    "poisson": (lambda mu: stats.poisson.pmf(1, mu), 0.0, 1, -2),
    "beta": (lambda x: stats.beta.pdf(x, 2, 2), 1.0, -6, -12),
    "gamma": (lambda x: stats.gamma.pdf(x, 2, scale=2), 0.0, 0.25, -0.25),
    "gamma's scale": (lambda scale: stats.gamma.pdf(0, 1.5, scale=scale), 2.0, 0, 0),
    "gamma's shape": (lambda a: stats.gamma.pdf(0, a), 2.5, 0, 0),
    "chi2": (lambda x: stats.chi2.pdf(x, 4), 0.0, 0.25, -0.25),
    "dirichlet": (lambda x: stats.dirichlet.pdf(x[None], np.array([2.0, 2])), 0.0, 6, -12),
    "density at infinity": (lambda loc: stats.norm.pdf(np.inf, loc, 3), 2.0, 0, 0),
    "probability at infinity": (lambda scale: stats.norm.cdf(np.inf, 1, scale), 2.0, 0, 0),
    "t with infinite freedom": (lambda x: stats.t.logpdf(x, np.inf), 2.0, -2, -1),
    "t's infinite freedom": (lambda df: stats.t.logpdf(2.0, df), np.inf, 0, 0),
}


@pytest.mark.parametrize("name", EDGES)
def test_slopes_are_right_at_the_edge_of_the_support(name):
    function, point, *expected = EDGES[name]
    for mode in (pb.grad, pb.jacfwd):
        found = [mode(function)(point), mode(mode(function))(point)]
        np.testing.assert_allclose(found, expected, 1e-12, 1e-12)
