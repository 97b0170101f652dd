"""Control flow, and the slicing that loops use."""

import numpy as np

from tests.api.row import Row
from tests.data import CUBE, P, X, data, flags, index

V = data(3)


def lax(name, *args, **kwargs):
    return Row(f"lax.{name}", *args, **kwargs)


def halved(x):
    return x / 2


def step(carry, x):
    return carry / 2 + x, carry * x


def counting(state):
    return state[0] + 1, state[1] * state[1] / 4


ROWS = [
    lax("cond", flags(), halved, abs, X),
    lax("switch", index(-1, 4), [halved, abs, lambda x: x * x], X),
    lax("scan", step, data(2), data(5, 2)),
    lax("map", lambda x: x * x[0], X),
    lax("fori_loop", 1, 4, lambda n, x: x * n + 1, X),
    lax("while_loop", lambda state: state[0] < 2, counting, (0, X)).by_differences(),
    lax("associative_scan", lambda a, b: a + b, CUBE, axis=2),
    lax("custom_root", halved, V, lambda f, x: x * 0, lambda g, y: 2 * y),
    lax("custom_linear_solve", halved, V, lambda f, b: 2 * b, symmetric=True),
    lax("fixed_point", lambda x: x / 4 + 3, P)
    .like(lambda f, x: np.full_like(x, 4))
    .by_differences(),
    lax("add_n", [X, X, X]).like(sum).by_differences(),
    lax("stop_gradient", X),
    lax("slice_in_dim", CUBE, 1, 4, 2, 2),
    lax("dynamic_slice", CUBE, (index(-1, 4), index(0, 2), index(0, 4)), (2, 1, 2)),
    lax("dynamic_index_in_dim", CUBE, index(0, 4), 2, False),
    lax("dynamic_update_slice", X, data(1, 2), (index(0, 2), index(-1, 4))),
    lax("dynamic_update_index_in_dim", X, data(2), index(0, 3), 1),
]
