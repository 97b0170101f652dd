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
