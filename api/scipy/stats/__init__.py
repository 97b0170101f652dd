"""Densities of common distributions, with SciPy's parameters. Invalid ones give NaN."""

from pullback.scipy.stats import (
    bernoulli,
    beta,
    binom,
    cauchy,
    chi2,
    dirichlet,
    expon,
    gamma,
    laplace,
    logistic,
    multivariate_normal,
    norm,
    poisson,
    t,
    uniform,
)

__all__ = [
    "bernoulli", "beta", "binom", "cauchy", "chi2", "dirichlet", "expon", "gamma", "laplace",
    "logistic", "multivariate_normal", "norm", "poisson", "t", "uniform",
]  # fmt: skip
