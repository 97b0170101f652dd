"""`tree` and `tree_util` answer as JAX's do."""

import collections
import dataclasses
import operator

import equinox as eqx
import jax
import optax
import pytest

import pullback as pb
from pullback import tree_util

Point = collections.namedtuple("Point", "x y")


class Module(eqx.Module):
    weight: object


def example(system):
    """A tree of every kind of node, with classes that only this system knows."""
    util = system.tree_util

    @util.register_dataclass
    @dataclasses.dataclass
    class Layer:
        w: object
        name: str = system.tree.static(default="first")

    @util.register_pytree_with_keys_class
    @dataclasses.dataclass
    class Keyed:
        value: object

        def tree_flatten_with_keys(self):
            return [(util.DictKey("own"), self.value)], None

        @classmethod
        def tree_unflatten(cls, _, children):
            return cls(*children)

    return {
        "b": [1, Point(2, None), collections.OrderedDict(z=3, y=4)],
        "a": (Layer(5), Keyed([6]), util.Partial(max, 7, default=8), Module(9)),
    }


def named(system, pairs):
    return [(repr(path), system.tree_util.keystr(path, simple=True), str(x)) for path, x in pairs]


QUESTIONS = {
    "paths": lambda s, t: named(s, s.tree.leaves_with_path(t)),
    "map": lambda s, t: s.tree.leaves(
        s.tree.map_with_path(lambda path, x, y: f"{s.tree_util.keystr(path)}{x + y}", t, t)
    ),
    "cut": lambda s, t: s.tree.flatten_with_path(t, lambda p, x: len(p) == 2, True)[1].num_leaves,
    "broadcast": lambda s, t: s.tree.leaves(s.tree.broadcast({"a": 0, "b": [1, 2, 3]}, t)),
    "halves": lambda s, t: s.tree.reduce_associative(lambda a, b: f"({a} {b})", t),
    "identity": lambda s, t: s.tree.reduce_associative(operator.add, [], identity=7),
    "level": lambda s, t: [s.tree_util.flatten_one_level(x)[1] for x in (t, t["b"], t["a"][0])],
    "leaves": lambda s, t: [s.tree_util.all_leaves(x) for x in ([1, "a"], [None], t["b"])],
    "nodes": lambda s, t: [s.tree_util.is_tree_node(x) for x in (dict, int, type(t["a"][0]))],
    "root": lambda s, t: [s.tree.structure(x).node_data() for x in (t, t["b"], 1)],
    "tuple": lambda s, t: s.tree_util.treedef_tuple(s.tree.structure(t["b"]).children()).unflatten(
        "abcd"
    ),
    "is_leaf": lambda s, t: [s.tree_util.treedef_is_leaf(s.tree.structure(x)) for x in (1, (), t)],
}


@pytest.mark.parametrize("question", QUESTIONS)
def test_trees_answer_as_in_jax(question):
    ours, theirs = (QUESTIONS[question](system, example(system)) for system in (pb, jax))
    assert ours == theirs


def test_partial_and_static_nodes_cross_jit():
    @tree_util.register_static
    @dataclasses.dataclass(frozen=True)
    class Power:
        n: int

    apply = pb.jit(lambda f, power: f(3.0) ** [1, 2][power.n - 1], backend="numpy")
    scale = tree_util.Partial(operator.mul, 2.0)
    assert [apply(scale, Power(n)) for n in (1, 2)] == [6, 36]
    assert pb.grad(apply)(scale, Power(2)).args == (36,)


def test_optax_sees_into_a_class_that_is_registered_with_us():
    layer = example(pb)["a"][0]
    layer.w = 2.0
    optimizer = pb.interop.from_optax(optax.sgd(0.5))
    assert optimizer.update(layer, optimizer.init(layer))[0].w == -1


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ({"a": [1], "b": [{"w": 1}, {"v": 1}]}, r"Missing: \['b'\]\[1\]\['w'\]. Extra: .*\['v'\]"),
        ({"a": 1, "b": [{"w": 1}, None]}, r"At \['b'\]\[1\], .* there is None"),
    ],
)
def test_a_mismatch_names_the_path(other, message):
    with pytest.raises(pb.errors.TreeError, match=message):
        pb.tree.map(max, {"a": 1, "b": [{"w": 1}, {"w": 1}]}, other)


def test_a_mismatch_of_large_trees_stays_short():
    large = {f"layer{n}": {"w": 0} for n in range(500)}
    with pytest.raises(pb.errors.TreeError, match=r"\['layer77'\]\['w'\]") as caught:
        pb.tree.map(max, large, large | {"layer77": {}})
    assert len(str(caught.value)) < 1000


def test_a_mismatch_names_the_fields_of_jaxs_classes():
    with pytest.raises(pb.errors.TreeError, match=r"At \[0\]\.weight, "):
        pb.tree.map(max, [Module([1])], [Module([1, 2])])
