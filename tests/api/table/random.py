import numpy as np

from tests.api.row import Row
from tests.data import CUBE, Data, P, X, data, index, positive

KEY = Data(lambda rng, dtype: rng.integers(0, 2**32, 2, np.uint32))
UNIT = X.map(lambda x: 1 / (1 + np.exp(-x)))
COVARIANCE = data(3, 3).map(lambda x: x @ x.T + np.eye(3))


def drawn(name, *args, **kwargs):
    return Row(f"random.{name}", KEY, *args, **kwargs)


# JAX takes a second to compile each use of gamma: `test_random.py` has that family.
ROWS = [
    Row("random.PRNGKey", index(-(2**60), 2**60)),
    drawn("key_data"),
    drawn("split", (2, 3)),
    drawn("fold_in", index(0, 2**32)),
    drawn("bits", (3,)),
    drawn("uniform", (2, 3), minval=X, maxval=P.map(lambda x: x + 2)),
    drawn("normal", (2, 3), np.complex128),
    drawn("truncated_normal", X.map(lambda x: -abs(x)), positive(3)),
    drawn("bernoulli", UNIT, (4, 2, 3)),
    drawn("randint", (2, 3), -3, index(1, 1000, 3)),
    drawn("categorical", CUBE, 1, (5, 3, 4)),
    drawn("permutation", CUBE, 2),
    drawn("choice", CUBE, (2, 5), p=positive(4), axis=2),
    drawn("multivariate_normal", X, COVARIANCE, (4, 2)),
    drawn("orthogonal", 2, (2,), m=3),
]
