"""Sharding, on 8 virtual devices. `test_sharding.py` runs this in a process that has them."""

import jax
import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from pullback.sharding import NamedSharding, PartitionSpec, make_mesh
from tests.support import assert_close, draw, generator

MESH = make_mesh((4, 2), ("data", "model"))
X, Y = draw(generator("batch"), (2, 32, 8))
WEIGHTS = draw(generator(1), (8, 16)) / 3, draw(generator(2), (16, 8)) / 4


def over(*axes):
    return NamedSharding(MESH, PartitionSpec(*axes))


def shard(x):
    (shape,) = {part.data.shape for part in x.addressable_shards}
    return shape


def loss(weights, x, y):
    return pnp.mean((pb.nn.relu(x @ weights[0]) @ weights[1] - y) ** 2)


def train(step, weights, *batch):
    state = OPTIMIZER.init(weights)
    for _ in range(4):
        weights, state, value = step(weights, state, *batch)
    return weights, value


OPTIMIZER = pb.optimize.adam(0.1)
STEP = pb.optimize.descent_step(loss, OPTIMIZER)
EXPECTED = train(STEP, WEIGHTS, X, Y)


@pytest.mark.parametrize("wrap", [pb.jit, lambda step: step])
@pytest.mark.parametrize(
    ("layout", "shards"),
    [(over(), [(8, 16), (16, 8)]), ((over(None, "model"), over("model")), [(8, 8), (8, 8)])],
)
def test_parallel_training_matches_one_device_and_stays_partitioned(wrap, layout, shards):
    batch = pb.device_put((X, Y), over("data"))
    assert (batch[0].sharding, shard(batch[0])) == (over("data"), (8, 8))
    found = train(wrap(STEP), pb.device_put(WEIGHTS, layout), *batch)
    assert_close(found, EXPECTED)
    assert list(map(shard, found[0])) == shards
    assert len(found[1].sharding.device_set) == 8


def test_jit_places_its_arguments_and_results_and_gathers_nothing():
    layout = over(None, "model"), over("model")
    gradient = pb.jit(
        lambda w, name, x, y: pb.grad(loss)(w, x, y),
        static_argnums=1,
        in_shardings=[layout, over("data"), over("data")],
        out_shardings=layout,
    )
    for _ in range(3):
        found = gradient(WEIGHTS, "static", X, Y)
    assert_close(found, pb.grad(loss)(WEIGHTS, X, Y))
    assert list(map(shard, found)) == [(8, 8), (8, 8)]
    compiled = gradient.lower(WEIGHTS, "static", X, Y).compile().as_text()
    assert "all-reduce" in compiled
    assert "all-gather" not in compiled
    assert "f64[32," not in compiled


def test_one_function_is_compiled_apart_for_each_sharding():
    assert [shard(pb.jit(pnp.sin, out_shardings=over(axis))(X)) for axis in MESH.axis_names] == [
        (8, 8),
        (16, 8),
    ]


@pytest.mark.parametrize("wrap", [pb.jit, lambda f: f])
def test_a_constraint_holds_under_grad_and_vmap(wrap):
    def spread(x):
        return pnp.sin(pb.lax.with_sharding_constraint(x, over("data")))

    gradient = wrap(pb.grad(lambda x: spread(x).sum()))(X)
    assert shard(gradient) == (8, 8)
    mapped = wrap(pb.vmap(spread))(X[:3])
    assert shard(mapped) == (3, 2)
    assert_close([gradient, mapped], [np.cos(X), np.sin(X[:3])])


def test_unjitted_work_stays_on_another_device():
    device = pb.devices()[5]
    x = pb.device_put(X, device)
    results = [
        x + 1,
        pnp.linalg.svd(x)[1],
        x[x > 0],
        pb.grad(lambda x: x[0, 0])(x),
        pb.vmap(pnp.sort)(x),
    ]
    assert [y.device for y in results] == [device] * len(results)


def test_an_explicit_mesh_and_a_misfit_are_refused():
    explicit = NamedSharding(
        jax.make_mesh((8,), ("x",), (jax.sharding.AxisType.Explicit,)), PartitionSpec("x")
    )
    for use in (
        lambda: pb.device_put(X, explicit),
        lambda: pb.jit(pnp.sin, in_shardings=explicit),
        lambda: pb.lax.with_sharding_constraint(X, explicit),
        lambda: pnp.sin(jax.device_put(np.ones(8), explicit)),
    ):
        with pytest.raises(ValueError, match=r"pullback\.sharding\.make_mesh"):
            use()
    with pytest.raises(ValueError, match="has more axes than the float64"):
        pb.jit(pnp.sum, out_shardings=over("data"))(X)
