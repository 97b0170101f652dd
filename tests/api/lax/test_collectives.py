"""Collectives across the lanes of a `vmap`. `tests/sharded` runs them across devices."""

import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback import lax
from tests.support import assert_close, difference, draw, generator, in_jax, peer_jit

X = draw(generator("lanes"), (2, 3, 6, 3))
V = X[0, :, 0]

# A name, its axes, and its other arguments. "i" has 2 lanes and "j" 3, each of shape (6, 3).
COLLECTIVES = [
    ("psum", "i", {}),
    ("pmean", ("i", "j"), {}),
    ("pmax", "j", {}),
    ("pmin", ("j", "i"), {}),
    ("all_gather", "i", {"axis": 1}),
    ("all_gather", "j", {"axis": 1, "tiled": True}),
    ("psum_scatter", "j", {"scatter_dimension": 1}),
    ("psum_scatter", "i", {"tiled": True}),
    ("all_to_all", "j", {"split_axis": 1, "concat_axis": 0}),
    ("all_to_all", "i", {"split_axis": 0, "concat_axis": 1, "tiled": True}),
    ("ppermute", "j", {"perm": [(0, 1), (1, 2), (2, 0)]}),
    ("axis_index", "j", None),
    ("axis_size", ("i", "j"), None),
]


def applied(system, x, table=COLLECTIVES):
    return [
        x * getattr(system.lax, name)(axes)
        if options is None
        else getattr(system.lax, name)(x, axes, **options)
        for name, axes, options in table
    ]


def on_lanes(system, function):
    return system.vmap(system.vmap(function, axis_name="j"), axis_name="i")


def test_each_collective_gives_jaxs_value_and_a_true_derivative():
    ours = on_lanes(pb, lambda x: applied(pb, x))
    assert_close(ours(X), in_jax(peer_jit(on_lanes(jax, lambda x: applied(jax, x))), X))
    direction = draw(generator("direction"), X.shape)

    def sizes(x):
        return pnp.stack([pnp.sin(y + np.arange(y.size).reshape(y.shape)).sum() for y in ours(x)])

    expected = difference(sizes, [X], [direction])
    assert_close(pb.jvp(sizes, (X,), (direction,))[1], expected, 1e-6)
    assert_close(pnp.tensordot(pb.jacrev(sizes)(X), direction, 4), expected, 1e-6)


def test_a_gradient_inside_is_jaxs():
    def gradient(system):
        def loss(x):
            return sum((y**2).sum() for y in applied(system, x, COLLECTIVES[:2] + COLLECTIVES[9:]))

        return on_lanes(system, system.grad(loss))

    assert_close(gradient(pb)(X), in_jax(peer_jit(gradient(jax)), X))


@pb.custom_jvp
def custom(x):
    return lax.psum(x, "i")


custom.defjvps(lambda t, y, x: lax.psum(t, "i"))
WRAPPERS = {
    "jit": pb.jit(lambda x: lax.psum(x, "i"), backend="numpy"),
    "checkpoint": pb.checkpoint(lambda x: lax.psum(x, "i")),
    "custom": custom,
    "vmap": pb.vmap(lambda x: lax.psum(x, "i")),
    "scan": lambda x: lax.map(lambda entry: lax.psum(entry, "i"), x),
    "while": lambda x: lax.while_loop(
        lambda c: c[0] < 1, lambda c: (c[0] + 1, lax.psum(c[1], "i")), (0, x)
    )[1],
    "cond": lambda x: lax.cond(x[0] > 0, *[lambda: lax.psum(x, "i")] * 2),
}


@pytest.mark.parametrize("name", WRAPPERS)
def test_a_collective_finds_its_axis_from_inside_anything(name):
    def total(x, axis=0):
        return pb.vmap(WRAPPERS[name], axis, axis_name="i", axis_size=len(x))(x)

    assert_close(total(V), np.tile(V.sum(0), (3, 1)))
    assert_close(total(V[:2, 0], None), np.tile(2 * V[:2, 0], (2, 1)))
    assert_close(pb.grad(lambda x: (total(x) * V).sum())(V), np.tile(V.sum(0), (3, 1)))


def test_a_loop_with_no_batched_operand_knows_its_lane():
    count = pb.jit(lambda: lax.fori_loop(0, 2, lambda _, n: n + lax.axis_index("i"), 0))
    assert pb.vmap(count, axis_name="i", axis_size=3)().tolist() == [0, 2, 4]


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: lax.psum(x, "k"), NameError, r"unbound axis name 'k'.*\['i'\]"),
        (lambda x: lax.psum(x, ("i", "i")), ValueError, "repeated"),
        (lambda x: lax.psum_scatter(x[1:], "i"), ValueError, "must be 3"),
        (lambda x: lax.ppermute(x, "i", [(0, 1), (2, 1)]), ValueError, "distinct"),
        (lambda x: lax.ppermute(x, "i", [(0, 3)]), ValueError, "below 3"),
        (lambda x: lax.psum(x, "i", axis_index_groups=[[0]]), NotImplementedError, "groups"),
    ],
)
def test_a_misuse_is_explained(function, error, message):
    with pytest.raises(error, match=message):
        pb.vmap(function, axis_name="i")(V)
