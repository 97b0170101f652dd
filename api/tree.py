"""Working with pytrees: dicts, lists, tuples, named tuples, None and registered classes, nested."""

import builtins
import dataclasses
import functools
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

from pullback._frontend.arrays import ArrayLike
from pullback._frontend.boundary import public
from pullback._frontend.key_paths import KeyPath, with_paths
from pullback._frontend.missing import explaining
from pullback._frontend.ravel import Layout, raveled
from pullback._frontend.trees import flatten_arrays
from pullback.core import tree as _tree
from pullback.core.array import Array
from pullback.core.tree import IsLeaf, PyTreeDef

__all__ = [
    "all", "broadcast", "flatten", "flatten_with_path", "leaves", "leaves_with_path", "map",
    "map_with_path", "ravel", "reduce", "reduce_associative", "static", "structure", "transpose",
    "unflatten",
]  # fmt: skip

_NOTHING = object()


def flatten(tree: object, is_leaf: IsLeaf = None) -> tuple[list[object], PyTreeDef]:
    """A tree's leaves and its structure. A dict's entries come in the order of their keys.

    >>> pb.tree.flatten({"b": 1, "a": (2, None)})
    ([2, 1], PyTreeDef({'a': (*, None), 'b': *}))
    """
    return _tree.flatten(tree, is_leaf, whole_keys=True)


@public
def unflatten(treedef: PyTreeDef, leaves: Iterable[object]) -> object:
    """The tree with this structure and these leaves."""
    return treedef.unflatten(leaves)


def leaves(tree: object, is_leaf: IsLeaf = None) -> list[object]:
    """A tree's leaves."""
    return flatten(tree, is_leaf)[0]


def structure(tree: object, is_leaf: IsLeaf = None) -> PyTreeDef:
    """A tree's structure."""
    return flatten(tree, is_leaf)[1]


@public
def map(f: Callable[..., object], tree: object, *rest: object, is_leaf: IsLeaf = None) -> object:
    """The tree of `f` applied to each leaf, and to whatever stands at the same place in `rest`.

    >>> pb.tree.map(lambda x, y: x + y, {"a": 1, "b": [2]}, {"a": 10, "b": [20]})
    {'a': 11, 'b': [22]}
    """
    first, treedef = flatten(tree, is_leaf)
    others = [
        _tree.match(treedef, other, "tree.map: the trees must have one structure") for other in rest
    ]
    return treedef.unflatten([f(*items) for items in zip(first, *others)])


@public
def flatten_with_path(
    tree: object, is_leaf: Callable[..., bool] | None = None, is_leaf_takes_path: bool = False
) -> tuple[list[tuple[KeyPath, object]], PyTreeDef]:
    """`flatten`, with a pair `(path, leaf)` for each leaf. `tree_util.keystr` spells out a path.

    >>> pb.tree.flatten_with_path({"w": [3]})[0]
    [((DictKey(key='w'), SequenceKey(idx=0)), 3)]
    """
    if is_leaf and is_leaf_takes_path:
        return with_paths(tree, is_leaf)
    return with_paths(tree, lambda path, node: bool(is_leaf and is_leaf(node)))


@public
def leaves_with_path(
    tree: object, is_leaf: Callable[..., bool] | None = None, is_leaf_takes_path: bool = False
) -> list[tuple[KeyPath, object]]:
    """A pair `(path, leaf)` for each leaf."""
    return flatten_with_path(tree, is_leaf, is_leaf_takes_path)[0]


@public
def map_with_path(
    f: Callable[..., object],
    tree: object,
    *rest: object,
    is_leaf: Callable[..., bool] | None = None,
    is_leaf_takes_path: bool = False,
) -> object:
    """`map`, for a function that takes each leaf's path first."""
    pairs, treedef = flatten_with_path(tree, is_leaf, is_leaf_takes_path)
    complaint = "tree.map_with_path: the trees must have one structure"
    others = [_tree.match(treedef, other, complaint) for other in rest]
    return treedef.unflatten([f(*pair, *items) for pair, *items in zip(pairs, *others)])


@public
def broadcast(prefix_tree: object, full_tree: object, is_leaf: IsLeaf = None) -> object:
    """A tree like `full_tree`, with each leaf of `prefix_tree` repeated over what it stands for.

    >>> pb.tree.broadcast((1, 2), ({"a": 0, "b": 0}, 0))
    ({'a': 1, 'b': 1}, 2)
    """
    entries, prefix = flatten(prefix_tree, is_leaf)
    subtrees = _tree.match(prefix, full_tree, "tree.broadcast: the first tree must be a prefix")
    parts = [structure(subtree) for subtree in subtrees]
    return prefix.unflatten(x.unflatten([entry] * x.num_leaves) for x, entry in zip(parts, entries))


@public
def reduce_associative(
    operation: Callable[..., object],
    tree: object,
    *,
    identity: object = _NOTHING,
    is_leaf: IsLeaf = None,
) -> object:
    """`reduce` by halves, so that the longest chain of operations is short."""

    def reduced(items: list[object]) -> object:
        half = len(items) // 2
        return operation(reduced(items[:half]), reduced(items[half:])) if half else items[0]

    found = leaves(tree, is_leaf)
    if not found and identity is _NOTHING:
        raise TypeError("tree.reduce_associative: the tree has no leaves, so give an identity.")
    return reduced(found or [identity])


def static(*, metadata: Mapping[str, object] | None = None, **kwargs: object) -> object:
    """A `dataclasses.field` that `tree_util.register_dataclass` treats as static."""
    field: Callable[..., object] = dataclasses.field
    return field(metadata={**(metadata or {}), "static": True}, **kwargs)


@public
def reduce(
    function: Callable[..., object],
    tree: object,
    initializer: object = _NOTHING,
    is_leaf: IsLeaf = None,
) -> object:
    """A tree's leaves folded into one value, from left to right."""
    start = [] if initializer is _NOTHING else [initializer]
    return functools.reduce(function, start + leaves(tree, is_leaf))


def all(tree: object, *, is_leaf: IsLeaf = None) -> bool:
    """Whether every leaf is true."""
    return builtins.all(leaves(tree, is_leaf))


@public
def transpose(
    outer_treedef: PyTreeDef, inner_treedef: PyTreeDef | None, pytree_to_transpose: object
) -> object:
    """A tree of trees turned inside out, such as a list of dicts into a dict of lists."""
    complaint = "tree.transpose: the tree must have the given structures"
    subtrees = _tree.match(outer_treedef, pytree_to_transpose, complaint)
    inner = inner_treedef or structure(subtrees[0])
    rows = [_tree.match(inner, subtree, complaint) for subtree in subtrees]
    return inner.unflatten(
        outer_treedef.unflatten(row[n] for row in rows) for n in range(inner.num_leaves)
    )


@public
def ravel(tree: object) -> tuple[Array, Callable[[ArrayLike], object]]:
    """The leaves' entries as one vector, and the function that makes such a tree from a vector.

    >>> vector, unravel = pb.tree.ravel({"b": 3.0, "a": pnp.zeros(2)})
    >>> vector, unravel(vector + 1)
    (Array([0., 0., 3.]), {'a': Array([1., 1.]), 'b': Array(4.)})
    """
    arrays, structure = flatten_arrays(tree, "ravel: the tree")
    if any(_tree.key_words(structure)):
        raise TypeError(
            "ravel: the tree holds a random key, which a vector of numbers would round."
        )
    return raveled(arrays), public(Layout.of(arrays, structure).unravel)


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
