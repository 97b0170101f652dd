import jax.numpy as jnp
import numpy as np
from jax import lax

from pullback.core.types import INDEX
from pullback.primitives.compilation import sharding
from pullback.primitives.indexing import gather, ordering, scatter, sorting
from pullback.primitives.linalg import correlation, dot
from pullback.primitives.reductions import cumulative, extremes
from pullback.primitives.structural import joining, layout, slicing, sums
from pullback.sharding import NamedSharding, PartitionSpec, make_mesh
from tests.data import ALL, CUBE, INEXACT, NUMBERS, ORDERED, REAL, X, data, index
from tests.primitives.row import Row

WINDOW = (range(2, -1, -2), 1, range(1, 4))
NUMPY_WINDOW = np.s_[::-2, 1, 1:]


def product(subscripts, x, y):
    params = {"subscripts": subscripts, "precision": "highest"}
    return Row(
        dot.dot, lambda a, b: jnp.einsum(subscripts, a, b), [data(*x), data(*y)], NUMBERS, params
    )


def recur(a, b):
    y = [b[0]]
    for step in range(1, len(b)):
        y.append(a[step] * y[-1] + b[step])
    return jnp.stack(y)


def one_by_one(method):
    """A scatter as a loop, which JAX can differentiate even where indices repeat."""

    def peer(x, updates, i):
        x = jnp.asarray(x)
        for position, update in zip(i, updates):
            chosen = (jnp.arange(len(x)) == position)[:, None]
            x = jnp.where(chosen, method(x, update), x)
        return x

    return peer


def scatters(primitive, method, dtypes, **params):
    return [
        Row(
            primitive,
            one_by_one(method),
            [data(3, 2), data(6, 2), positions],
            dtypes,
            {"in_range": in_range, **params},
        )
        for in_range, positions in [(True, index(0, 3, 6)), (False, index(-1, 4, 6))]
    ]


ONE_DEVICE = NamedSharding(make_mesh((1,), ("x",)), PartitionSpec())

ROWS = [
    Row(layout.reshape, lambda x: x.reshape(3, 1, 2), [X], ALL, {"shape": (3, 1, 2)}),
    Row(layout.permute, lambda x: x.transpose(1, 2, 0), [CUBE], ALL, {"order": (1, 2, 0)}),
    Row(
        layout.iota,
        lambda: jnp.indices((2, 3, 2))[1],
        [],
        ("int32",),
        {"shape": (2, 3, 2), "axis": 1, "dtype": INDEX},
    ),
    Row(
        sums.broadcast,
        lambda x: jnp.broadcast_to(x, (2, 3, 4)),
        [data(3, 1)],
        ALL,
        {"shape": (2, 3, 4)},
    ),
    Row(
        sums.reduce_sum, lambda x: jnp.sum(x, (0, 2)).astype(x.dtype), [CUBE], ALL, {"axes": (0, 2)}
    ),
    Row(slicing.slice_, lambda x: x[NUMPY_WINDOW], [CUBE], ALL, {"window": WINDOW}),
    Row(
        slicing.embed,
        lambda x: jnp.zeros((3, 2, 4), x.dtype).at[NUMPY_WINDOW].set(x),
        [X],
        ALL,
        {"shape": (3, 2, 4), "window": WINDOW},
    ),
    Row(
        slicing.overwrite,
        lambda x, y: jnp.asarray(x).at[NUMPY_WINDOW].set(y),
        [CUBE, X],
        ALL,
        {"window": WINDOW},
    ),
    Row(
        slicing.overwrite,
        lambda x, y: jnp.asarray(x).at[1, 1:].set(y),
        [X, data(2)],
        REAL,
        {"window": (1, range(1, 3))},
    ),
    Row(
        joining.concatenate,
        lambda *xs: jnp.concatenate(xs, 1),
        [X, data(2, 0), data(2, 1)],
        ALL,
        {"axis": 1},
    ),
    Row(
        cumulative.cumsum,
        lambda x: jnp.cumsum(x, 1).astype(x.dtype),
        [X],
        ALL,
        {"axis": 1, "reverse": False},
    ),
    Row(
        cumulative.cumprod,
        lambda x: jnp.cumprod(x, 1, x.dtype),
        [X],
        NUMBERS,
        {"axis": 1, "reverse": False},
    ),
    Row(
        cumulative.cumprod,
        lambda x: lax.cumprod(x, 0, reverse=True),
        [data(6, 2)],
        REAL,
        {"axis": 0, "reverse": True},
    ),
    Row(sharding.constraint, lambda x: x, [X], params={"sharding": ONE_DEVICE}),
    Row(
        cumulative.product_of_others,
        lambda x: jnp.stack([jnp.delete(x, n, 0).prod(0) for n in range(5)]),
        [data(5, 2)],
        params={"axis": 0},
    ),
    Row(
        cumulative.recurrence,
        recur,
        [data(7, 2), data(7, 2)],
        INEXACT,
        {"axis": 0, "reverse": False},
    ),
    Row(
        extremes.reduce_prod,
        lambda x: jnp.prod(x, (0, 2), x.dtype),
        [CUBE],
        NUMBERS,
        {"axes": (0, 2)},
    ),
    Row(extremes.reduce_prod, lambda x: jnp.prod(x, 0), [X], REAL, {"axes": (0,)}),
    Row(extremes.reduce_max, lambda x: jnp.max(x, (0, 2)), [CUBE], ORDERED, {"axes": (0, 2)}),
    Row(extremes.reduce_min, lambda x: jnp.min(x, 1), [CUBE], ORDERED, {"axes": (1,)}),
    Row(extremes.argmax, lambda x: jnp.argmax(x, 1), [X], ORDERED, {"axis": 1}),
    Row(extremes.argmin, lambda x: jnp.argmin(x, 0), [X], ORDERED, {"axis": 0}),
    Row(ordering.argsort, lambda x: jnp.argsort(x, 1).astype(int), [X], ORDERED, {"axis": 1}),
    Row(sorting.sort, lambda x: jnp.sort(x, 1), [CUBE], ALL, {"axis": 1}),
    *(
        Row(
            sorting.search,
            lambda a, v, side=side: jnp.searchsorted(a, v, side).astype(int),
            [data(length).map(np.sort), X],
            NUMBERS,
            {"side": side},
        )
        for side, length in [("left", 5), ("right", 40)]
    ),
    Row(
        cumulative.cummax,
        lambda x: jnp.stack([x[: n + 1].max(0) for n in range(6)]),
        [data(6, 2)],
        ORDERED,
        {"axis": 0, "reverse": False},
    ),
    Row(
        cumulative.cummin,
        lambda x: lax.cummin(x, 1, reverse=True),
        [X],
        REAL,
        {"axis": 1, "reverse": True},
    ),
    *(
        Row(
            correlation.slide,
            lambda x, w: jnp.correlate(x, w.conj()).astype(x.dtype),
            [data(7), data(width)],
            dtypes,
            {"precision": "highest"},
        )
        for width, dtypes in [(3, NUMBERS), (6, ("float64",))]
    ),
    product("ij,jk->ik", (2, 3), (3, 4)),
    product("ji,kj->ki", (3, 2), (4, 3)),
    product("j,jk->k", (3,), (3, 4)),
    product("i,j->ji", (2,), (3,)),
    product("ibjl,lkjb->kbi", (2, 3, 2, 4), (4, 5, 2, 3)),
    Row(
        gather.gather,
        lambda x, i, j: jnp.asarray(x)[i, j],
        [CUBE, index(0, 3, 2, 3), index(0, 2, 2, 3)],
        ALL,
    ),
    Row(gather.gather, lambda x, i: jnp.asarray(x)[i], [X, index(0, 2)], REAL),
    *scatters(gather.scatter_add, jnp.add, ALL),
    *scatters(scatter.scatter_set, lambda old, new: new, ALL, unique=False),
    *scatters(scatter.scatter_mul, jnp.multiply, ALL),
    *scatters(scatter.scatter_max, jnp.maximum, ORDERED),
    *scatters(scatter.scatter_min, jnp.minimum, ORDERED),
]
