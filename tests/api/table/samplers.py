"""Samplers whose draws `test_random.py` checks against their distributions."""

from pullback import random
from tests.api.row import Row
from tests.api.table.random import KEY, UNIT, drawn
from tests.data import P, index, positive

PARAMETERS = {
    "cauchy exponential gumbel laplace logistic maxwell rademacher": [(2, 3)],
    "chisquare dirichlet gamma loggamma lognormal pareto poisson rayleigh t wald": [P],
    "beta f": [P, positive(3)],
    "weibull_min": [positive(), positive(), (3,)],
    "generalized_normal": [positive(), (3,)],
    "geometric": [UNIT],
    "binomial": [index(0, 50, 3), UNIT],
    "multinomial": [7, P.map(lambda x: x / x.sum(-1, keepdims=True))],
    "triangular": [P.map(lambda x: -x), 0.0, P],
    "ball": [3],
}
ROWS = [
    *(
        drawn(name, *parameters).without_reference()
        for names, parameters in PARAMETERS.items()
        for name in names.split()
    ),
    Row("random.wrap_key_data", KEY).without_reference().then(lambda xp, key: random.key_data(key)),
]
