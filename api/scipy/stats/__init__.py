"""Common distributions, with SciPy's parameters. Invalid ones give NaN."""

from typing import TYPE_CHECKING

from pullback._frontend.missing import explaining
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
    lognorm,
    multivariate_normal,
    nbinom,
    norm,
    poisson,
    t,
    truncnorm,
    uniform,
)

__all__ = [
    "bernoulli", "beta", "binom", "cauchy", "chi2", "dirichlet", "expon", "gamma", "laplace",
    "logistic", "lognorm", "multivariate_normal", "nbinom", "norm", "poisson", "t", "truncnorm",
    "uniform",
]  # fmt: skip


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
