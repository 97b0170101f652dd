"""What a release stored opens whole. Commit 5797316, version 0.1.0, wrote `format1.pickle`."""

import collections
import pickle
from pathlib import Path

import numpy as np
import pytest

import pullback as pb
import pullback.numpy as pnp
from tests.support import assert_close


@pytest.fixture
def stored():
    return pickle.loads(Path(__file__).with_name("format1.pickle").read_bytes())


def test_arrays_keep_their_values_dtypes_and_weak_types(stored):
    expected = [
        np.array([[1.5, -2.0]]),
        np.arange(3, dtype="int8"),
        np.zeros(2, "complex64"),
        np.full(2, 2, "float32"),
        np.ones(2, pnp.bfloat16),
        np.array([True]),
    ]
    assert all(isinstance(x, pb.Array) and not x.weak_type for x in stored["arrays"])
    assert_close(stored["arrays"], expected)
    assert (stored["weak"] * pnp.ones(1, "float32")).dtype == np.float32


def test_a_key_gives_the_same_draws(stored):
    assert_close(pb.random.normal(stored["key"], (3,)), stored["draws"])


def test_an_optimiser_takes_the_same_next_step(stored):
    params = {"w": pnp.array([1.0, 2.0]), "b": pnp.array(0.5)}
    for name, optimizer in [("adam", pb.optimize.adam(0.1)), ("sgd", pb.optimize.sgd(0.1, 0.9))]:
        step, _ = optimizer.update(params, stored["states"][name], params)
        assert_close(step, stored["steps"][name])


def test_tree_structures_rebuild_their_trees(stored):
    trees = [0, (0, 1), {"a": (0, collections.OrderedDict(z=1)), "b": [2, None]}]
    for structure, tree in zip(stored["structures"], trees, strict=True):
        assert structure == pb.tree.structure(tree)
        assert structure.unflatten(range(structure.num_leaves)) == tree
