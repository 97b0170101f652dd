import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

import pullback.numpy as pnp
from pullback.primitives.indexing import ordering
from pullback.primitives.random import rejection, threefry
from pullback.primitives.structural.layout import iota
from tests.data import ORDERED, Data, data, positive
from tests.primitives.row import Row


def words(*shape):
    return Data(lambda rng, dtype: rng.integers(0, 2**32, shape, np.uint32))


def first_bits(key):
    counters = iota(shape=(3,), axis=0, dtype=threefry.WORD)
    return threefry.random_bits(pnp.asarray(key), counters, dtype=np.dtype(np.uint64))


ROWS = [
    Row(threefry.derive_keys, jax.vmap(jax.random.fold_in), [words(3, 2), words(3)], ("uint32",)),
    Row(
        threefry.random_bits,
        lambda key: jax.random.bits(key, (3,)),
        [words(2)],
        ("uint32",),
        function=first_bits,
    ),
    Row(
        ordering.top_positions,
        lambda x: lax.top_k(x, 3)[1].astype(jnp.int64),
        [data(2, 40)],
        ORDERED,
        {"k": 3},
    ),
]


def constant(*values):
    return Data(lambda rng, dtype: np.array(values, dtype))


# JAX draws other numbers, and a draw is not smooth in its parameters: see `test_random.py`.
ROWS += [
    Row(rejection.log_gamma_draw, None, [words(3, 2), positive(3)], ("float64",)),
    Row(rejection.poisson_draw, None, [words(3, 2), constant(3.0, 40.0, 0.0)], ("float64",)),
    Row(
        rejection.binomial_draw,
        None,
        [words(2, 2), constant(5.0, 400.0), constant(0.7, 0.3)],
        ("float64",),
    ),
]
