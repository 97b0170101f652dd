"""The primitives that carry masks. With finite data, each is the plain one of cleared operands."""

import jax.numpy as jnp
import numpy as np

import pullback.numpy as pnp
from pullback.primitives.elementwise.base import steep
from pullback.primitives.elementwise.poles import fade, is_live
from pullback.primitives.linalg import solves
from pullback.primitives.linalg.convolution import Sweep, masked_convolution
from pullback.primitives.linalg.correlation import masked_slide
from pullback.primitives.linalg.dot import masked_dot
from tests.data import X, data
from tests.primitives.row import Row
from tests.primitives.table.linalg import SQUARE, grouped

DOUBLE = ("float64",)
HIGHEST = {"precision": "highest"}


def masked(twin, peer, operands, params, system=lambda x: [x]):
    """The last operand is masked where it is negative."""

    def function(x, y):
        x, y = pnp.asarray(x), pnp.asarray(y)
        first = system(x)
        flags = (False,) * len(first) + (True,)
        return twin(*first, pnp.where(y > 0, y, 0), y > 0, masked=flags, **params)

    return Row(twin, lambda x, y: peer(x, jnp.where(y > 0, y, 0)), operands, DOUBLE, None, function)


def factored(a):
    factors, pivots = solves.lu.bind([a], {})
    return a, factors, solves.row_order(pivots, size=3)


ROWS = [
    Row(is_live, lambda x: x > -np.inf, [X], DOUBLE),
    Row(steep, lambda x: x, [X], DOUBLE),
    Row(
        fade, lambda x: x, [X], DOUBLE, None, lambda x: fade(pnp.ones(x.shape, bool), pnp.array(x))
    ),
    masked(
        masked_dot, jnp.matmul, [data(2, 3), data(3, 4)], {"subscripts": "ij,jk->ik", **HIGHEST}
    ),
    masked(masked_slide, jnp.correlate, [data(6), data(3)], HIGHEST),
    masked(
        masked_convolution,
        grouped,
        [data(2, 5, 2, 2), data(3, 2, 2, 3)],
        {"sweeps": (Sweep(-1, 3, 2, 3, 2),), **HIGHEST},
    ),
    masked(
        solves.masked_triangular_solve,
        lambda a, b: jnp.linalg.solve(a * np.tri(3), b),
        [SQUARE, data(3, 2)],
        {"lower": True, "unit": False, "transpose": False},
    ),
    masked(
        solves.masked_solve, jnp.linalg.solve, [SQUARE, data(3, 2)], {"transpose": False}, factored
    ),
]
