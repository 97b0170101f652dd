import jax.numpy as jnp

import pullback as pb
from pullback.primitives.call import call
from tests.data import (
    X,
)
from tests.primitives.row import Row


def composite(np, x, y):
    return np.sin(x) * y + x


def both_backends(primitive, function, operands):
    return [
        Row(
            primitive,
            lambda *xs: function(jnp, *xs),
            operands,
            function=pb.jit(lambda *xs: function(pb.numpy, *xs), backend=backend),
        )
        for backend in ("xla", "numpy")
    ]


ROWS = [
    *both_backends(call, composite, [X, X]),
]
