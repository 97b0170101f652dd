"""Pytrees: nested containers, flattened to a list of leaves and a structure."""

from __future__ import annotations

import sys
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from typing import TypeAlias, cast

import numpy as np
import optree
from optree.utils import total_order_sorted

from pullback.core import jax_nodes, keys
from pullback.core.array import Array
from pullback.core.cache import Cache, hashable_key
from pullback.core.errors import TreeError
from pullback.core.lazy import jax

NAMESPACE = "pullback"
IsLeaf: TypeAlias = Callable[[object], bool] | None
Spec: TypeAlias = optree.PyTreeSpec

# The same function, without optree's recursive alias, which no user's container matches.
_flatten: Callable[..., tuple[list[object], Spec]] = optree.tree_flatten
# For a tree whose classes have all been met before.
flatten_known = partial(_flatten, namespace=NAMESPACE)

_register: Callable[..., object] = partial(optree.register_pytree_node, namespace=NAMESPACE)
_BUILT_IN = frozenset({bool, int, float, complex, str, np.ndarray})
_leaf_classes: Cache[type, bool] = Cache(1024)
_adopted: set[type] = set()
_adopting = threading.Lock()
_LONGEST_DESCRIPTION = 300
# The flatten and unflatten functions of the classes that were registered with us.
registered: dict[type, tuple[Callable[..., object], ...]] = {}

_register(keys.KeyArray, lambda key: ((key._words,), None), keys.rebuild)


class LabelledEntry(optree.PyTreeEntry):
    """A step of a path, for a class whose flatten function gives a key for each child."""

    def codify(self, node: str = "") -> str:
        return f"{node}{self.entry}"


def register(cls: type, *functions: Callable[..., object], **options: object) -> None:
    if cls in _adopted:
        _adopted.remove(cls)
        optree.unregister_pytree_node(cls, namespace=NAMESPACE)
    _register(cls, *functions, **options)
    registered[cls] = functions


def _adopt_from_jax(leaves: Iterable[object], is_leaf: IsLeaf) -> bool:
    """Make nodes of the leaves that are nodes to JAX, such as Equinox modules. Were there any?"""
    found = False
    for cls, leaf in {type(leaf): leaf for leaf in leaves}.items():
        if isinstance(leaf, jax.core.Tracer) or keys.is_key(leaf):
            continue
        if cls in _BUILT_IN or isinstance(leaf, Array | np.generic | jax.Array):
            # Any other class is asked about each time, as it may be registered later.
            _leaf_classes.store(cls, True)
        elif cls in registered:
            continue
        elif jax_nodes.is_node(leaf) and not (is_leaf and is_leaf(leaf)):
            found = True
            is_module = jax_nodes.is_module(leaf)
            rebuild = jax_nodes.rebuild_module if is_module else jax.tree_util.tree_unflatten
            with _adopting:
                if cls not in _adopted:
                    _register(cls, jax_nodes.children, rebuild)
                    _adopted.add(cls)
    return found


def _opening_jax_keys(leaves: list[object], spec: Spec) -> tuple[list[object], Spec]:
    """The same, with each of JAX's typed keys flattened as one of ours is."""
    flags = list(map(keys.is_jax_key, leaves))
    if not any(flags):
        return leaves, spec
    _, opened = flatten_known(keys.KeyArray(cast(Array, 0)))
    remaining = iter(flags)
    spec = spec.transform(f_leaf=lambda leaf: opened if next(remaining) else leaf)
    return [keys.words_of(x) if flag else x for x, flag in zip(leaves, flags)], spec


# A built-in method, as optree calls it on every node.
_is_our_key: Callable[[object], bool] = partial(type.__instancecheck__, keys.KeyArray)


def flatten_to_spec(
    tree: object, is_leaf: IsLeaf = None, whole_keys: bool = False
) -> tuple[list[object], Spec]:
    """`flatten` for hot paths: the structure is optree's own, whose equality is approximate."""
    stops = is_leaf
    if whole_keys:
        stops = (lambda node: is_leaf(node) or _is_our_key(node)) if is_leaf else _is_our_key
    leaves, spec = _flatten(tree, stops, namespace=NAMESPACE)
    if "jax" not in sys.modules or _leaf_classes.keys() >= set(map(type, leaves)):
        return leaves, spec
    if _adopt_from_jax(leaves, is_leaf):
        return flatten_to_spec(tree, is_leaf, whole_keys)
    return (leaves, spec) if whole_keys else _opening_jax_keys(leaves, spec)


def _sort_if_dict(node: object) -> object:
    if type(node) is dict and len(node) > 1:
        return {key: node[key] for key in total_order_sorted(node)}
    return node


def _class_and_data(cls: type, data: object, children: object) -> tuple[type, object]:
    return cls, data


class PyTreeDef:
    """The structure of a pytree, without its leaves."""

    __slots__ = ("_ordered", "_spec")

    def __init__(self, spec: Spec, ordered: bool = False) -> None:
        self._spec = spec
        # Whether its dicts are known to be sorted already.
        self._ordered = ordered

    @property
    def num_leaves(self) -> int:
        return self._spec.num_leaves

    @property
    def num_nodes(self) -> int:
        return self._spec.num_nodes

    def children(self) -> list[PyTreeDef]:
        """The structures of the root's children."""
        return [PyTreeDef(child) for child in self._spec.children()]

    def node_data(self) -> tuple[type, object] | None:
        """The root's class and its static data, such as a dict's keys; None for a leaf."""
        root = self._spec.one_level()
        if root is None:
            return None
        cls, data = root.walk([(object, None)] * root.num_leaves, _class_and_data)
        return cls, None if data is cls else data

    def unflatten(self, leaves: Iterable[object]) -> object:
        """A tree of this structure. Dicts come out sorted by key, as in JAX."""
        if self._ordered:
            return self._spec.unflatten(leaves)
        return self._spec.traverse(leaves, _sort_if_dict)

    def flatten_up_to(self, tree: object) -> list[object]:
        """The subtrees of `tree` that stand where this structure has leaves."""
        up_to: Callable[..., Iterable[object]] = self._spec.flatten_up_to
        return list(up_to(tree))

    def compose(self, inner: PyTreeDef) -> PyTreeDef:
        """This structure with `inner` in place of each leaf."""
        return PyTreeDef(self._spec.compose(inner._spec))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PyTreeDef) and self._spec == other._spec

    def __hash__(self) -> int:
        return hash((self.num_leaves, self.num_nodes))

    def __repr__(self) -> str:
        return f"PyTreeDef({describe(self)})"


LEAF = PyTreeDef(optree.treespec_leaf(), ordered=True)
_TUPLES = [PyTreeDef(_flatten((0,) * length)[1], ordered=True) for length in range(8)]
_LEAVES = (Array, np.ndarray, float)


def flatten(
    tree: object, is_leaf: IsLeaf = None, whole_keys: bool = False
) -> tuple[list[object], PyTreeDef]:
    """Typed keys give their words, as transformations need, unless `whole_keys` is set."""
    # Most trees are one array, or a few arguments that are. optree takes microseconds for those.
    if isinstance(tree, _LEAVES):
        return [tree], LEAF
    if type(tree) is tuple and len(tree) < len(_TUPLES) and is_leaf is None:
        for item in tree:
            if not isinstance(item, _LEAVES):
                break
        else:
            return list(tree), _TUPLES[len(tree)]
    leaves, spec = flatten_to_spec(tree, is_leaf, whole_keys)
    return leaves, PyTreeDef(spec)


def ordered(structure: PyTreeDef, examples: Iterable[object]) -> PyTreeDef:
    """The same structure with its dicts sorted once and for all, which unflattens quicker."""
    return PyTreeDef(flatten_to_spec(structure.unflatten(examples))[1], ordered=True)


def describe(structure: PyTreeDef) -> str:
    """The structure as text, with `*` for each leaf."""
    text = repr(structure._spec).removeprefix("PyTreeSpec(").removesuffix(")")
    return text.removesuffix(f", namespace={NAMESPACE!r}")


def leaf_path(structure: PyTreeDef, position: int) -> str:
    """The way to one leaf, as Python code such as `['w'][0]`."""
    steps = structure._spec.accessors()[position]
    return "".join(step.codify("") for step in steps if step.type is not keys.KeyArray)


def key_words(structure: PyTreeDef) -> list[bool]:
    """Which leaves are the words of typed keys, and so have a last axis that users do not see."""
    return [bool(path) and path[-1].type is keys.KeyArray for path in structure._spec.accessors()]


def classes_in(structure: PyTreeDef) -> set[type]:
    found: set[type] = set()
    structure._spec.walk(range(structure.num_leaves), lambda cls, data, children: found.add(cls))
    return found


def tuple_of(structures: Iterable[PyTreeDef]) -> PyTreeDef:
    return PyTreeDef(optree.treespec_tuple([x._spec for x in structures], namespace=NAMESPACE))


def match(structure: PyTreeDef, tree: object, complaint: str) -> list[object]:
    """`flatten_up_to`, with an error that begins with `complaint` and shows both structures."""
    try:
        return structure.flatten_up_to(tree)
    except ValueError:
        pass
    if any(key_words(structure)):
        # Something else may stand for a key, as None does for its tangent.
        _, plain = flatten(structure.unflatten(range(structure.num_leaves)))
        return list(map(keys.words_of, match(plain, tree, complaint)))
    raise mismatch(structure, flatten(tree)[1], complaint)


def _first_difference(expected: Spec, found: Spec) -> tuple[str, Spec, Spec]:
    """Where two structures part, and what each has there. An expected leaf is blamed last."""
    path = ""
    while (root := expected.one_level()) is not None and root == found.one_level():
        steps = [accessor[0].codify("") for accessor in root.accessors()]
        if root.type in _adopted:
            steps = list(map(str, jax_nodes.keys_of(root.unflatten(range(root.num_leaves)))))
        pairs = [x for x in zip(steps, expected.children(), found.children()) if x[1] != x[2]]
        if not pairs:
            break
        step, expected, found = min(pairs, key=lambda pair: pair[1].is_prefix(pair[2]))
        path += step
    return path, expected, found


def _outline(spec: Spec) -> str:
    text = describe(PyTreeDef(spec))
    if len(text) > _LONGEST_DESCRIPTION and (root := spec.one_level()):
        text = describe(PyTreeDef(root)).replace("*", "...")
    return text if len(text) <= _LONGEST_DESCRIPTION else f"{text[:_LONGEST_DESCRIPTION]}..."


def mismatch(expected: PyTreeDef, found: PyTreeDef, complaint: str) -> TreeError:
    path, ours, theirs = _first_difference(expected._spec, found._spec)
    message = f"{complaint}: expected {_outline(expected._spec)}, but got {_outline(found._spec)}."
    if path:
        message += f" At {path}, {_outline(ours)} was expected, but there is {_outline(theirs)}."
    if ours.type is theirs.type is dict:
        for label, a, b in (("Missing", ours, theirs), ("Extra", theirs, ours)):
            if odd := [f"{path}[{key!r}]" for key in a.entries() if key not in b.entries()]:
                message += f" {label}: {', '.join(odd[:10])}."
    return TreeError(message)


def expand_prefix(prefix: object, tree: object, complaint: str) -> list[object]:
    """An entry of `prefix` for each leaf of `tree`. None is an entry like any other."""
    entries, structure = flatten(prefix, lambda entry: entry is None)
    subtrees = match(structure, tree, complaint)
    return [entry for entry, subtree in zip(entries, subtrees) for _ in flatten(subtree)[0]]


def exact_data(spec: Spec) -> tuple[object, ...]:
    """Keys for what optree's equality confuses or ignores.

    That is 1 and 1.0 among dict keys and static data, and the order of a `defaultdict`, which
    unflattening keeps.
    """
    found: list[object] = []
    has_defaultdict = False

    def visit(cls: type, data: object, children: object) -> None:
        nonlocal has_defaultdict
        has_defaultdict |= cls is defaultdict
        if isinstance(data, list) and all(type(key) is str for key in data):
            return
        if data is not None and not isinstance(data, type):
            found.append(hashable_key(jax_nodes.static_data(data)))

    spec.walk(range(spec.num_leaves), visit)
    if has_defaultdict:
        found += _insertion_orders(spec)
    return tuple(found)


def exact_structure(structure: PyTreeDef) -> object:
    return structure._spec, exact_data(structure._spec)


def _insertion_orders(spec: Spec) -> list[object]:
    orders: list[object] = []
    if spec.type is defaultdict:
        alone = spec.one_level()
        assert alone
        orders.append(tuple(cast(dict[object, int], alone.unflatten(range(spec.num_children)))))
    return orders + [order for child in spec.children() for order in _insertion_orders(child)]
