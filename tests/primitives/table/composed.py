import jax.numpy as jnp
import numpy as np

from pullback.primitives.indexing import interpolation, sorting
from pullback.primitives.reductions import counting
from tests.data import REAL, X, data, flags, index
from tests.primitives.row import Row

ROWS = [
    Row(
        counting.count_true,
        lambda x: jnp.sum(x, (0, 2)),
        [flags(3, 2, 4)],
        ("bool",),
        {"axes": (0, 2)},
    ),
    Row(
        sorting.contains,
        lambda t, x: jnp.isin(x, t),
        [index(0, 6, 4), index(0, 6, 2, 3)],
        ("int64",),
    ),
    Row(interpolation.interpolate, jnp.interp, [X, data(5).map(np.sort), data(5)], REAL),
]
