"""The keys that lead from the root of a tree to one of its leaves."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

from pullback.core import jax_nodes, tree


@dataclass(frozen=True)
class SequenceKey:
    """A position in a list or a tuple."""

    __module__ = "pullback.tree_util"
    idx: int

    def __str__(self) -> str:
        return f"[{self.idx}]"


@dataclass(frozen=True)
class DictKey:
    """A key of a dict."""

    __module__ = "pullback.tree_util"
    key: Hashable

    def __str__(self) -> str:
        return f"[{self.key!r}]"


@dataclass(frozen=True)
class GetAttrKey:
    """A field of a named tuple or a dataclass."""

    __module__ = "pullback.tree_util"
    name: str

    def __str__(self) -> str:
        return f".{self.name}"


@dataclass(frozen=True)
class FlattenedIndexKey:
    """A position among the children of a class that was registered without keys."""

    __module__ = "pullback.tree_util"
    key: int

    def __str__(self) -> str:
        return f"[<flat index {self.key}>]"


KeyEntry: TypeAlias = Hashable
KeyPath: TypeAlias = tuple[KeyEntry, ...]
_OURS: dict[str, Callable[..., KeyEntry]] = {
    cls.__name__: cls for cls in (SequenceKey, DictKey, GetAttrKey, FlattenedIndexKey)
}
# The classes whose flatten function gives keys.
KEYED: set[type] = set()


def _plain(key: KeyEntry) -> object:
    """What one of our four kinds of key, or of JAX's, holds."""
    if type(key).__name__ not in _OURS:
        return key
    return next(getattr(key, field) for field in ("idx", "key", "name") if hasattr(key, field))


def keystr(keys: Iterable[KeyEntry], *, simple: bool = False, separator: str = "") -> str:
    """A key path as text. If `simple`, it has no brackets, quotes or dots.

    >>> ((path, _),) = pb.tree.leaves_with_path({"layers": [1.0]})
    >>> pb.tree_util.keystr(path), pb.tree_util.keystr(path, simple=True, separator="/")
    ("['layers'][0]", 'layers/0')
    """
    return separator.join(str(_plain(key) if simple else key) for key in keys)


def _keys_in_jax(node: object) -> list[KeyEntry]:
    keys = jax_nodes.keys_of(node)
    return [cls(_plain(key)) if (cls := _OURS.get(type(key).__name__)) else key for key in keys]


def children_with_keys(node: object) -> list[tuple[KeyEntry, object]] | None:
    """The children of a node, each with its key; None for a leaf."""
    children, spec = tree.flatten_to_spec(node, lambda child: child is not node, whole_keys=True)
    if spec.is_leaf():
        return None
    cls, keys = type(node), spec.entries()
    if cls in (dict, defaultdict, OrderedDict):
        keys = list(map(DictKey, keys))
    elif cls in (list, tuple):
        keys = list(map(SequenceKey, keys))
    elif spec.kind.name == "NAMEDTUPLE":
        keys = list(map(GetAttrKey, getattr(node, "_fields", ())))
    elif cls not in KEYED:
        is_jaxs = cls not in tree.registered and node is not None and jax_nodes.is_node(node)
        keys = _keys_in_jax(node) if is_jaxs else list(map(FlattenedIndexKey, keys))
    return list(zip(keys, children))


def with_paths(
    root: object, is_leaf: Callable[[KeyPath, object], bool]
) -> tuple[list[tuple[KeyPath, object]], tree.PyTreeDef]:
    """A tree's leaves, each with its path, and its structure."""
    pairs: list[tuple[KeyPath, object]] = []
    # What `is_leaf` said of each node, in the order in which flattening will meet them.
    verdicts: list[bool] = []
    pending: list[tuple[KeyPath, object]] = [((), root)]
    while pending:
        path, node = pending.pop()
        children = None if is_leaf(path, node) else children_with_keys(node)
        verdicts.append(children is None)
        if children is None:
            pairs.append((path, node))
        else:
            pending += [((*path, key), child) for key, child in reversed(children)]
    answers: Iterator[bool] = iter(verdicts)
    return pairs, tree.PyTreeDef(tree.flatten_known(root, lambda _: next(answers))[1])
