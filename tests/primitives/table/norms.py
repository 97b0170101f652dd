import jax.numpy as jnp

from pullback.primitives.reductions import norms
from tests.data import CUBE, INEXACT, REAL, P, X, data
from tests.primitives.row import Row


def norm(operand, axes):
    def peer(x):
        return jnp.sqrt(jnp.sum(jnp.abs(x) ** 2, axes))

    return Row(norms.norm, peer, [operand], INEXACT, {"axes": axes})


ROWS = [
    norm(CUBE, (0, 2)),
    norm(data(5), (0,)),
    norm(data(2, 70), (1,)),
    Row(norms.normalised, jnp.divide, [X, P], REAL),
]
