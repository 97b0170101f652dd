"""Pytrees."""

import dataclasses
from collections import OrderedDict, defaultdict, namedtuple

import jax
import pytest

import pullback as pb

Pair = namedtuple("Pair", "a b")


@pb.tree_util.register_dataclass
@dataclasses.dataclass
class Layer:
    weight: object
    name: str = dataclasses.field(metadata={"static": True})


@pb.tree_util.register_pytree_node_class
class Box:
    def __init__(self, content):
        self.content = content

    def tree_flatten(self):
        return [self.content], None

    @classmethod
    def tree_unflatten(cls, data, children):
        return cls(*children)


@pytest.mark.parametrize(
    "tree",
    [
        1,
        None,
        (),
        {"b": 1, "a": [2, None]},
        Pair(1, (2,)),
        OrderedDict(b=1, a=2),
        defaultdict(int, b=1, a=2),
    ],
)
def test_leaves_are_those_of_jax_and_rebuild_the_tree(tree):
    leaves, structure = pb.tree.flatten(tree)
    assert leaves == jax.tree.leaves(tree)
    rebuilt = pb.tree.unflatten(structure, leaves)
    assert (rebuilt, type(rebuilt)) == (tree, type(tree))


def test_registered_classes_pass_through_transformations(mode):
    gradient = mode(pb.grad(lambda box: box.content.weight * len(box.content.name)))
    assert gradient(Box(Layer(1.0, "abc"))).content == Layer(3.0, "abc")


def test_mapping_over_unlike_trees_shows_both():
    with pytest.raises(ValueError, match=r"expected \{'a': \*\}, but got \{'b': \*\}"):
        pb.tree.map(max, {"a": 1}, {"b": 1})
