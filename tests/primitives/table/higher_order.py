import jax
import jax.numpy as jnp
import numpy as np

import pullback as pb
from pullback.primitives.compilation.call import call
from pullback.primitives.control import callbacks
from pullback.primitives.control.barrier import barrier
from pullback.primitives.control.checkpoint import checkpoint
from pullback.primitives.control.cond import cond
from pullback.primitives.control.custom import custom_jvp, custom_linear
from pullback.primitives.control.lanes import guard
from pullback.primitives.control.linear_solve import linear_solve
from pullback.primitives.control.scan import scan
from pullback.primitives.control.while_loop import replay, while_
from pullback.primitives.indexing import dynamic
from tests.data import ALL, CUBE, P, X, data, flags, index
from tests.primitives.row import Row

DOUBLE = ("float64",)


def composite(s, x, y):
    return s.numpy.sin(x) * y + x


def in_both(primitive, function, operands, dtypes=DOUBLE):
    """A row for a function that takes Pullback or JAX first."""

    def on(system):
        return lambda *xs: function(system, *map(system.numpy.asarray, xs))

    return Row(primitive, on(jax), operands, dtypes, function=on(pb))


def branch(s, number, x, y):
    return s.lax.switch(number, [lambda: composite(s, x, y), lambda: x @ y.T @ x, lambda: y + 1])


def running(s, start, xs, weight):
    last, ys = s.lax.scan(lambda c, x: (composite(s, c, x), c * weight), start, xs)
    return last + ys


def repeated(s, steps, x, y):
    def step(i, x):
        return composite(s, x, y) / 2

    if s is pb:
        return s.lax.while_loop(lambda c: c[0] < steps, lambda c: (c[0] + 1, step(*c)), (0, x))[1]
    return s.lax.fori_loop(0, 4, lambda i, x: jnp.where(i < steps, step(i, x), x), x)


def with_jvp(s, x, y):
    f = s.custom_jvp(lambda x, y: x * y)
    f.defjvps(lambda t, z, x, y: t * y, lambda t, z, x, y: t * x)
    return f(x, y)


def with_vjp(s, x, y):
    f = s.custom_vjp(lambda x, y: x * y)
    f.defvjp(lambda x, y: (f(x, y), (x, y)), lambda saved, ct: (ct * saved[1], ct * saved[0]))
    return f(x, y)


def solved(s, diagonal, b):
    def solve(matvec, b):
        return b / matvec(s.numpy.ones_like(b))

    return s.lax.custom_linear_solve(lambda x: diagonal * x, b, solve, solve)


def guarded(s, active, x):
    active = active.at[1].set(True)
    return s.numpy.where(active[:, None], guard(active, x) if s is pb else x, 0)


def observed(s, x):
    s.debug.callback(lambda x: None, x)
    return x * 2


ROWS = [
    *(
        Row(
            call,
            lambda *xs: composite(jax, *xs),
            [X, X],
            function=pb.jit(lambda *xs: composite(pb, *xs), backend=backend),
        )
        for backend in ("xla", "numpy")
    ),
    in_both(cond, branch, [index(0, 3), X, X]),
    in_both(scan, running, [data(3), X, data()], ("float64", "complex128")),
    in_both(while_, repeated, [index(0, 5), X, X]),
    in_both(
        replay,
        lambda s, n, x, y: s.grad(lambda y: repeated(s, n, x, y).sum())(y),
        [index(1, 5), data(2), data(2)],
    ),
    in_both(guard, guarded, [flags(2), X]),
    in_both(checkpoint, lambda s, *xs: s.checkpoint(lambda *xs: composite(s, *xs))(*xs), [X, X]),
    in_both(custom_jvp, with_jvp, [X, X]),
    in_both(custom_linear, with_vjp, [X, X]),
    in_both(linear_solve, solved, [P, X]),
    in_both(callbacks.effect, observed, [X]),
    Row(
        callbacks.callback,
        jnp.sort,
        [index(-(2**62), 2**62, 4)],
        ("int64",),
        function=lambda x: pb.pure_callback(np.sort, x, x),
    ),
    Row(barrier, None, [X], DOUBLE, function=pb.lax.optimization_barrier),
    Row(callbacks.io_callback, None, [X], DOUBLE, function=lambda x: pb.io_callback(np.sort, x, x)),
    Row(
        callbacks.require,
        lambda x: x,
        [index(1, 2, 3).map(lambda x: x)],
        ("bool",),
        {"error": ValueError, "message": ""},
    ),
    Row(
        dynamic.dynamic_slice,
        lambda x, i, k: jax.lax.dynamic_slice(x, (i, 0, k), (2, 2, 2)),
        [CUBE, index(0, 2), index(0, 3)],
        ALL,
        {"axes": (0, 2), "shape": (2, 2, 2)},
    ),
    Row(
        dynamic.dynamic_update,
        lambda x, block, k: jax.lax.dynamic_update_slice(x, block, (0, 0, k)),
        [CUBE, data(3, 2, 2), index(0, 3)],
        ALL,
        {"axes": (2,)},
    ),
]
