import jax
import numpy as np
import pytest
import scipy.stats

import pullback as pb
from pullback import random
from tests.support import MODES, assert_close

KEY = random.key(7)
CONTINUOUS = {
    "exponential": ((), scipy.stats.expon()),
    "gumbel": ((), scipy.stats.gumbel_r()),
    "laplace": ((), scipy.stats.laplace()),
    "logistic": ((), scipy.stats.logistic()),
    "cauchy": ((), scipy.stats.cauchy()),
    "maxwell": ((), scipy.stats.maxwell()),
    "lognormal": ((0.5,), scipy.stats.lognorm(0.5)),
    "pareto": ((3.0,), scipy.stats.pareto(3)),
    "rayleigh": ((2.0,), scipy.stats.rayleigh(0, 2)),
    "weibull_min": ((2.0, 3.0), scipy.stats.weibull_min(3, 0, 2)),
    "triangular": ((0.0, 1.0, 4.0), scipy.stats.triang(0.25, 0, 4)),
    "wald": ((2.0,), scipy.stats.invgauss(2)),
    "truncated_normal": ((40.0, 41.0), scipy.stats.truncnorm(40, 41)),
    "gamma": ((0.3,), scipy.stats.gamma(0.3)),
    "loggamma": ((4.0,), scipy.stats.loggamma(4)),
    "beta": ((0.5, 3.0), scipy.stats.beta(0.5, 3)),
    "chisquare": ((3.0,), scipy.stats.chi2(3)),
    "t": ((4.0,), scipy.stats.t(4)),
    "f": ((4.0, 6.0), scipy.stats.f(4, 6)),
    "generalized_normal": ((1.5,), scipy.stats.gennorm(1.5)),
}
DISCRETE = [
    ("poisson", (3.0,), scipy.stats.poisson(3)),
    ("poisson", (80.0,), scipy.stats.poisson(80)),
    ("binomial", (9, 0.8), scipy.stats.binom(9, 0.8)),
    ("binomial", (300, 0.4), scipy.stats.binom(300, 0.4)),
    ("geometric", (0.3,), scipy.stats.geom(0.3)),
]


@pytest.mark.parametrize("name", CONTINUOUS)
def test_continuous_draws_follow_their_distribution(name):
    parameters, distribution = CONTINUOUS[name]
    draws = getattr(random, name)(KEY, *parameters, shape=(5000,))
    assert scipy.stats.kstest(np.asarray(draws), distribution.cdf).pvalue > 1e-3


@pytest.mark.parametrize(("name", "parameters", "distribution"), DISCRETE)
def test_counts_follow_their_distribution(name, parameters, distribution):
    values, counts = np.unique(
        getattr(random, name)(KEY, *parameters, shape=(20000,)), return_counts=True
    )
    assert np.abs(counts.cumsum() / 20000 - distribution.cdf(values)).max() < 0.012


def test_vectors_have_their_constraints_and_means():
    shares = np.array([0.2, 0.3, 0.5])
    assert_close(random.dirichlet(KEY, 10 * shares, (4000,)).mean(0), shares, tol=0.01)
    counts = random.multinomial(KEY, 10, shares, shape=(4000, 3))
    assert (counts.sum(1) == 10).all()
    assert_close(counts.mean(0) / 10, shares, tol=0.01)
    assert np.linalg.norm(random.ball(KEY, 3, shape=(500,)), axis=1).max() <= 1
    assert set(random.rademacher(KEY, (50,)).tolist()) == {-1, 1}


@pytest.mark.parametrize("a", [0.2, 5.0])
def test_gamma_has_the_gradient_of_its_quantile(mode, a):
    x, slope = mode(lambda a: pb.jvp(lambda a: random.gamma(KEY, a, (5,)), (a,), (1.0,)))(a)
    quantiles = scipy.stats.gamma.cdf(np.asarray(x), a)
    ahead, behind = (scipy.stats.gamma.ppf(quantiles, a + h) for h in (1e-6, -1e-6))
    assert_close(slope, (ahead - behind) / 2e-6, tol=1e-6)


@pytest.mark.parametrize("backend", ["general", "xla"])
def test_in_32_bit_mode_the_draws_are_stock_jaxs(backend):
    def draws(s):
        first, second = s.random.split(s.random.PRNGKey(3))
        return [
            *(
                getattr(s.random, name)(first, (5,))
                for name in ("bits", "uniform", "normal", "gumbel")
            ),
            s.random.bernoulli(second, 0.4, (9,)),
            s.random.randint(second, (9,), 0, 100),
            s.random.permutation(second, 9),
        ]

    with pb.config(default_float="float32"):
        assert_close(MODES[backend](lambda: draws(pb))(), draws(jax))
