"""Distributions against SciPy's, on a grid of valid and invalid parameters."""

import itertools

import numpy as np
import pytest
import scipy.stats

import pullback as pb
from tests.support import assert_close, difference, pairing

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
    if hasattr(theirs, "pmf"):
        points = [-1.0, 0.2, 0.9, np.nan] if name == "ppf" else [-1.0, 0, 1, 2, 5, np.nan]
        axes = [points, *[PARAMETERS] * theirs.numargs]
    else:
        axes = [[-2, 0.3, 0.7, 4, np.nan], *[PARAMETERS] * theirs.numargs, [0.1], PARAMETERS]
    args = np.array(list(itertools.product(*axes))).T
    with np.errstate(all="ignore"):
        expected = getattr(theirs, name)(*args)
        if name == "logcdf":
            # Beyond a discrete support, SciPy forgets to look at the parameters.
            expected[np.isnan(theirs.sf(*args))] = np.nan
    ours = getattr(getattr(stats, family), name)
    for run in (ours, pb.jit(ours, backend="numpy")):
        assert_close(run(*args), expected)


SHAPES = {
    "beta": [2.5, 1.5], "chi2": [3.0], "gamma": [0.7], "lognorm": [0.8], "t": [4.5],
    "truncnorm": [-0.5, 2.0], "nbinom": [2.5, 0.4], "poisson": [2.5], "bernoulli": [0.3],
}  # fmt: skip


@pytest.mark.parametrize("family", [*SHAPES, "cauchy", "expon", "laplace", "logistic", "uniform"])
def test_tails_and_quantiles_have_scipys_slopes(family):
    discrete = hasattr(getattr(scipy.stats, family), "pmf")
    points = np.array([0.5, 3.5]) if discrete else np.array([0.13, 0.55, 0.97])
    arguments = [points, *map(np.array, SHAPES.get(family, []) + ([] if discrete else [0.1, 1.3]))]
    tangents = [np.full(x.shape, n + 1.0) for n, x in enumerate(arguments)]
    for name in ["logcdf", "sf"] + ["ppf"] * (not discrete):
        ours, theirs = (getattr(getattr(module, family), name) for module in (stats, scipy.stats))
        slopes = difference(theirs, arguments, tangents, 1e-7)
        assert_close(pb.jvp(ours, arguments, tangents)[1], slopes, 1e-6)
        gradient = pb.vjp(ours, *arguments)[1](np.ones_like(points))
        assert pairing(gradient, tangents) == pytest.approx(slopes.sum(), 1e-6)


@pytest.mark.parametrize(
    ("family", "x", "shapes"),
    [
        ("t", [-np.inf, -1e9, -0.09, 0, 0.11, 40], [7.0]),
        ("truncnorm", [50.001, 50.3, np.inf], [50, np.inf]),
        ("truncnorm", [-np.inf, -60, 2.999], [-np.inf, 3]),
        ("cauchy", [-1e30, 1e30], []),
        ("gamma", [1e-30, 500], [2.0]),
        ("binom", [0, 500, 990, np.inf], [1000, 0.3]),
    ],
)
def test_far_tails_keep_their_digits(family, x, shapes):
    for name in ("cdf", "sf"):
        ours, theirs = (getattr(getattr(module, family), name) for module in (stats, scipy.stats))
        np.testing.assert_allclose(ours(x, *shapes), theirs(x, *shapes), 1e-10)
        np.testing.assert_allclose(
            np.exp(getattr(getattr(stats, family), f"log{name}")(x, *shapes)),
            theirs(x, *shapes),
            1e-10,
        )


def test_a_compiled_quantile_has_second_derivatives():
    density, z = scipy.stats.t(3).pdf, scipy.stats.t.ppf(0.8, 3)
    found = pb.jit(pb.grad(pb.grad(stats.gamma.ppf)))(0.75, 1.0)
    assert found == pytest.approx(16)
    assert pb.grad(pb.grad(stats.t.ppf))(0.8, 3.0) == pytest.approx(
        4 * z / (3 + z * z) / density(z) ** 2
    )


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
    "t's probability at zero": (lambda x: stats.t.cdf(x, 1), 0.0, 1 / np.pi, 0),
    "a half line": (lambda s: stats.truncnorm.logpdf(0, 0, np.inf / s, 0, s), 2.0, -0.5, 0.25),
    "t with infinite freedom": (lambda x: stats.t.logpdf(x, np.inf), 2.0, -2, -1),
    "t's infinite freedom": (lambda df: stats.t.logpdf(2.0, df), np.inf, 0, 0),
}


@pytest.mark.parametrize("name", EDGES)
def test_slopes_are_right_at_the_edge_of_the_support(name):
    function, point, *expected = EDGES[name]
    for mode in (pb.grad, pb.jacfwd):
        found = [mode(function)(point), mode(mode(function))(point)]
        np.testing.assert_allclose(found, expected, 1e-12, 1e-12)
