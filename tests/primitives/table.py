"""One row or more for each primitive: how to apply it, to what, and the same function in JAX."""

from collections.abc import Callable
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import lax

import pullback as pb
from pullback.core.types import INDEX
from pullback.primitives import (
    arithmetic,
    casts,
    cumulative,
    dot,
    gather,
    kinks,
    layout,
    logic,
    powers,
    reductions,
    scatter,
    slicing,
    smooth,
    sums,
)
from pullback.primitives.call import call
from tests.support import draw

REAL = ("float64", "float32")
COMPLEX = ("complex128", "complex64")
INEXACT = (*REAL, "complex128")
NUMBERS = (*INEXACT, "int32")
ALL = (*NUMBERS, "bool")
ORDERED = (*REAL, "int32", "bool")
BITS = ("int32", "bool")


def data(*shape):
    def make(rng, dtype):
        if dtype in BITS:
            return np.asarray(rng.integers(0, 2 if dtype == "bool" else 4, shape)).astype(dtype)
        return draw(rng, shape, dtype)

    return make


def positive(*shape):
    """Data in the right half plane, away from zero and from branch cuts."""

    def make(rng, dtype):
        x = data(*shape)(rng, dtype)
        return np.asarray(x - x.real + abs(x.real) + 1).astype(dtype)

    return make


def index(low, high, *shape):
    return lambda rng, dtype: np.asarray(rng.integers(low, high, shape))


def flags(*shape):
    return lambda rng, dtype: np.asarray(rng.random(shape) < 0.5)


class Row(NamedTuple):
    primitive: object
    peer: Callable
    operands: list
    dtypes: tuple = INEXACT
    params: dict | None = None
    # How to apply a primitive whose parameters are programs.
    function: Callable | None = None

    def __call__(self, *operands):
        if self.function:
            return self.function(*operands)
        return self.primitive(*map(pb.numpy.asarray, operands), **(self.params or {}))


X, P = data(2, 3), positive(2, 3)
CUBE = data(3, 2, 4)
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
    Row(arithmetic.add, jnp.add, [X, X], ALL),
    Row(arithmetic.sub, jnp.subtract, [X, X], NUMBERS),
    Row(arithmetic.neg, jnp.negative, [X], NUMBERS),
    Row(arithmetic.mul, jnp.multiply, [X, X], ALL),
    Row(arithmetic.div, jnp.divide, [X, P]),
    Row(arithmetic.floor_divide, jnp.floor_divide, [X, P], (*REAL, "int32")),
    Row(arithmetic.remainder, jnp.remainder, [X, P], (*REAL, "int32")),
    Row(arithmetic.add_n, lambda x, y, z: x + y + z, [X, X, X], ALL),
    Row(logic.equal, jnp.equal, [X, X], ALL),
    Row(logic.not_equal, jnp.not_equal, [X, X], ALL),
    Row(logic.less, jnp.less, [X, X], ORDERED),
    Row(logic.less_equal, jnp.less_equal, [X, X], ORDERED),
    Row(logic.is_finite, jnp.isfinite, [X], ALL),
    Row(logic.bit_and, jnp.bitwise_and, [X, X], BITS),
    Row(logic.bit_or, jnp.bitwise_or, [X, X], BITS),
    Row(logic.bit_xor, jnp.bitwise_xor, [X, X], BITS),
    Row(logic.bit_not, jnp.invert, [X], BITS),
    Row(logic.select, jnp.where, [flags(2, 3), X, X], ALL),
    Row(
        casts.convert,
        lambda x: x.astype(complex),
        [X],
        ("float64", "complex64", "int32"),
        {"dtype": np.dtype(complex)},
    ),
    Row(
        casts.convert,
        lambda x: x.astype(np.int32),
        [X],
        (*REAL, "bool"),
        {"dtype": np.dtype(np.int32)},
    ),
    Row(casts.real, jnp.real, [X], COMPLEX),
    Row(casts.imag, jnp.imag, [X], COMPLEX),
    Row(casts.conj, jnp.conj, [X], COMPLEX),
    Row(casts.make_complex, lax.complex, [X, X], REAL),
    Row(casts.stop_gradient, lax.stop_gradient, [X]),
    Row(smooth.exp, jnp.exp, [X]),
    Row(smooth.expm1, jnp.expm1, [X]),
    Row(smooth.log, jnp.log, [P]),
    Row(smooth.log1p, jnp.log1p, [P]),
    Row(smooth.sin, jnp.sin, [X]),
    Row(smooth.cos, jnp.cos, [X]),
    Row(smooth.sqrt, jnp.sqrt, [P]),
    Row(smooth.rsqrt, lax.rsqrt, [P]),
    Row(smooth.tanh, jnp.tanh, [X]),
    Row(smooth.sech_squared, lambda x: jnp.cosh(x) ** -2, [X]),
    Row(smooth.sigmoid, lax.logistic, [X]),
    Row(powers.square, jnp.square, [X], NUMBERS),
    Row(powers.integer_power, lambda x: x**3, [X], NUMBERS, {"n": 3}),
    Row(powers.integer_power, lambda x: x**-2, [P], INEXACT, {"n": -2}),
    Row(powers.power, jnp.power, [P, X], NUMBERS),
    Row(powers.power_log, lambda x, y: x**y * jnp.log(x) ** 2, [P, X], INEXACT, {"logs": 2}),
    Row(kinks.absolute, jnp.abs, [X], ALL),
    Row(kinks.sign, jnp.sign, [X], (*REAL, "int32")),
    # JAX takes a complex sign for a constant.
    Row(kinks.sign, lambda z: z / jnp.abs(z), [X], COMPLEX),
    Row(kinks.floor, jnp.floor, [X], REAL),
    Row(kinks.ceil, jnp.ceil, [X], REAL),
    Row(kinks.maximum, jnp.maximum, [X, X], ORDERED),
    Row(kinks.minimum, jnp.minimum, [X, X], ORDERED),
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
        slicing.concatenate,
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
    Row(
        cumulative.recurrence,
        recur,
        [data(7, 2), data(7, 2)],
        INEXACT,
        {"axis": 0, "reverse": False},
    ),
    Row(
        reductions.reduce_prod,
        lambda x: jnp.prod(x, (0, 2), x.dtype),
        [CUBE],
        NUMBERS,
        {"axes": (0, 2)},
    ),
    Row(reductions.reduce_prod, lambda x: jnp.prod(x, 0), [X], REAL, {"axes": (0,)}),
    Row(reductions.reduce_max, lambda x: jnp.max(x, (0, 2)), [CUBE], ORDERED, {"axes": (0, 2)}),
    Row(reductions.reduce_min, lambda x: jnp.min(x, 1), [CUBE], ORDERED, {"axes": (1,)}),
    Row(reductions.argmax, lambda x: jnp.argmax(x, 1), [X], ORDERED, {"axis": 1}),
    Row(reductions.argmin, lambda x: jnp.argmin(x, 0), [X], ORDERED, {"axis": 0}),
    Row(reductions.argsort, lambda x: jnp.argsort(x, 1).astype(int), [X], ORDERED, {"axis": 1}),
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
    *both_backends(call, composite, [X, X]),
]
