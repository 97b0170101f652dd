"""Making your own classes pytrees, and `pullback.tree`'s functions under their longer names."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Self, TypeAlias, TypeVar

import optree

from pullback._frontend.key_paths import (
    KEYED,
    DictKey,
    FlattenedIndexKey,
    GetAttrKey,
    KeyEntry,
    KeyPath,
    SequenceKey,
    children_with_keys,
    keystr,
)
from pullback._frontend.missing import explaining
from pullback.core.keys import KeyArray
from pullback.core.tree import NAMESPACE, IsLeaf, LabelledEntry, PyTreeDef, register, tuple_of
from pullback.tree import all as tree_all
from pullback.tree import broadcast as tree_broadcast
from pullback.tree import flatten as tree_flatten
from pullback.tree import flatten_with_path as tree_flatten_with_path
from pullback.tree import leaves as tree_leaves
from pullback.tree import leaves_with_path as tree_leaves_with_path
from pullback.tree import map as tree_map
from pullback.tree import map_with_path as tree_map_with_path
from pullback.tree import reduce as tree_reduce
from pullback.tree import reduce_associative as tree_reduce_associative
from pullback.tree import structure as tree_structure
from pullback.tree import transpose as tree_transpose
from pullback.tree import unflatten as tree_unflatten

__all__ = [
    "DictKey", "FlattenedIndexKey", "GetAttrKey", "KeyEntry", "KeyPath", "Partial", "PyTreeDef",
    "SequenceKey", "all_leaves", "flatten_one_level", "flatten_one_level_with_keys", "is_tree_node",
    "keystr", "register_dataclass", "register_pytree_node", "register_pytree_node_class",
    "register_pytree_with_keys", "register_pytree_with_keys_class", "register_static", "tree_all",
    "tree_broadcast", "tree_flatten", "tree_flatten_with_path", "tree_leaves",
    "tree_leaves_with_path", "tree_map", "tree_map_with_path", "tree_reduce",
    "tree_reduce_associative", "tree_structure", "tree_transpose", "tree_unflatten",
    "treedef_children", "treedef_is_leaf", "treedef_tuple",
]  # fmt: skip

T = TypeVar("T")
Aux = TypeVar("Aux")
Pairs: TypeAlias = Iterable[tuple[KeyEntry, object]]


def register_pytree_node(
    nodetype: type[T],
    flatten_func: Callable[[T], tuple[Iterable[object], Aux]],
    unflatten_func: Callable[[Aux, Sequence[object]], T],
    flatten_with_keys_func: Callable[[T], tuple[Pairs, Aux]] | None = None,
) -> None:
    """Make a class a pytree node.

    `flatten_func(node)` returns `(children, aux)`, and `unflatten_func(aux, children)` the node.
    `aux` is static: `jit` compiles again when it changes.
    """
    if flatten_with_keys_func:
        register_pytree_with_keys(nodetype, flatten_with_keys_func, unflatten_func)
    else:
        register(nodetype, flatten_func, unflatten_func)


def register_pytree_with_keys(
    nodetype: type[T],
    flatten_with_keys: Callable[[T], tuple[Pairs, Aux]],
    unflatten_func: Callable[[Aux, Sequence[object]], T],
    flatten_func: Callable[[T], tuple[Iterable[object], Aux]] | None = None,
) -> None:
    """`register_pytree_node`, for a function that gives each child as a pair `(key, child)`.

    The keys appear in paths and in errors. `flatten_func` must agree with it, so is not needed.
    """

    def flatten(node: T) -> tuple[object, ...]:
        children, aux = flatten_with_keys(node)
        pairs = list(children)
        return [child for _, child in pairs], aux, [key for key, _ in pairs]

    register(nodetype, flatten, unflatten_func, path_entry_type=LabelledEntry)
    KEYED.add(nodetype)


def register_pytree_node_class(cls: type[T]) -> type[T]:
    """Register a class that has a method `tree_flatten` and a class method `tree_unflatten`."""
    register(cls, *(getattr(cls, name) for name in ("tree_flatten", "tree_unflatten")))
    return cls


def register_pytree_with_keys_class(cls: type[T]) -> type[T]:
    """Register a class that has `tree_flatten_with_keys` and a class method `tree_unflatten`."""
    flatten, unflatten = (getattr(cls, x) for x in ("tree_flatten_with_keys", "tree_unflatten"))
    register_pytree_with_keys(cls, flatten, unflatten)
    return cls


def register_static(cls: type[T]) -> type[T]:
    """Make a hashable class a node with no leaves, so that `jit` compiles for each value."""
    register_pytree_node(cls, lambda node: ((), node), lambda node, _: node)
    return cls


def register_dataclass(
    nodetype: type[T],
    data_fields: Sequence[str] | None = None,
    meta_fields: Sequence[str] | None = None,
    drop_fields: Sequence[str] = (),
) -> type[T]:
    """Make a dataclass a pytree node, whose children are `data_fields`; `meta_fields` are static.

    Without these lists, a field is static if its metadata says so.

    >>> from dataclasses import dataclass, field
    >>> @pb.tree_util.register_dataclass
    ... @dataclass
    ... class Layer:
    ...     weight: float
    ...     name: str = field(metadata={"static": True})
    >>> pb.grad(lambda layer: layer.weight**2)(Layer(3.0, "first"))
    Layer(weight=Array(6.), name='first')
    """
    is_dataclass = dataclasses.is_dataclass(nodetype)
    if (data_fields is None) != (meta_fields is None) or (data_fields is None and not is_dataclass):
        raise TypeError(
            "register_dataclass: give a dataclass, or both data_fields and meta_fields."
        )
    declared = dataclasses.fields(nodetype) if dataclasses.is_dataclass(nodetype) else ()
    static = {
        f.name: f.metadata.get("static") for f in declared if f.init and f.name not in drop_fields
    }
    data = (
        tuple(name for name in static if not static[name])
        if data_fields is None
        else tuple(data_fields)
    )
    meta = (
        tuple(name for name in static if static[name])
        if meta_fields is None
        else tuple(meta_fields)
    )
    if is_dataclass and sorted(data + meta) != sorted(static):
        raise ValueError(
            f"register_dataclass: data_fields and meta_fields must name each of {list(static)} "
            f"once, but name {list(data + meta)}."
        )

    keys = tuple(map(GetAttrKey, data))

    def flatten(node: T) -> tuple[object, ...]:
        children = [getattr(node, name) for name in data]
        return children, tuple(getattr(node, name) for name in meta), keys

    def unflatten(aux: tuple[object, ...], children: Sequence[object]) -> T:
        return nodetype(**dict(zip(meta + data, (*aux, *children))))

    register(nodetype, flatten, unflatten, path_entry_type=LabelledEntry)
    KEYED.add(nodetype)
    return nodetype


class Partial(functools.partial[object]):
    """`functools.partial` as a pytree: the function is static, and its arguments are children.

    >>> pb.jit(lambda f, x: f(x))(pb.tree_util.Partial(pnp.multiply, 2.0), 3.0)
    Array(6.)
    """

    def __new__(cls, func: Callable[..., object], /, *args: object, **kwargs: object) -> Self:
        # `functools.partial` would merge an inner one's arguments with these, and make them leaves.
        is_partial = isinstance(func, functools.partial)
        return super().__new__(cls, _Opaque(func) if is_partial else func, *args, **kwargs)


@dataclasses.dataclass(frozen=True)
class _Opaque:
    func: Callable[..., object]

    def __call__(self, /, *args: object, **kwargs: object) -> object:
        return self.func(*args, **kwargs)


register(
    Partial,
    lambda node: ((node.args, node.keywords), node.func),
    lambda func, parts: Partial(func, *parts[0], **parts[1]),
)


def all_leaves(iterable: Iterable[object], is_leaf: IsLeaf = None) -> bool:
    """Whether none of the items is a node."""
    return all(tree_structure(x, is_leaf)._spec.is_leaf() for x in iterable)


def flatten_one_level_with_keys(tree: object) -> tuple[list[tuple[KeyEntry, object]], object]:
    """A node's children, each with its key, and its static data."""
    children = children_with_keys(tree)
    root = tree_structure(tree, lambda child: child is not tree).node_data()
    if children is None or root is None:
        raise ValueError(f"flatten_one_level: a {type(tree).__name__} is a leaf, not a node.")
    cls, data = root
    return children, tuple(data) if cls is dict and isinstance(data, list) else data


def flatten_one_level(tree: object) -> tuple[list[object], object]:
    """A node's children, and its static data."""
    pairs, data = flatten_one_level_with_keys(tree)
    return [child for _, child in pairs], data


def is_tree_node(typ: type) -> bool:
    """Whether instances of this class are nodes. One of JAX's counts once it has been met."""
    registry: Callable[..., object] = vars(optree.register_pytree_node)["get"]
    return typ is not KeyArray and registry(typ, namespace=NAMESPACE) is not None


def treedef_children(treedef: PyTreeDef) -> list[PyTreeDef]:
    """The structures of the root's children."""
    return treedef.children()


def treedef_is_leaf(treedef: PyTreeDef) -> bool:
    """Whether the root has no children, as a leaf and None have not."""
    return treedef.num_nodes == 1


def treedef_tuple(treedefs: Iterable[PyTreeDef]) -> PyTreeDef:
    """The structure of a tuple of trees that have these structures."""
    return tuple_of(treedefs)


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
