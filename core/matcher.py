"""Flattening a tree whose structure is probably known, which is quicker than finding it out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.tree import Spec

# It gives a tree's leaves, or None if the tree may have another structure.
Matcher: TypeAlias = Callable[[object], list[object] | None]

_LEAVES = (Array, np.ndarray, float, int, np.generic)


class _Node(NamedTuple):
    cls: type
    data: object
    children: Sequence["_Node | None"]


def never(tree: object) -> None:
    """The matcher that knows no structure."""


def make_matcher(spec: Spec) -> Matcher:
    """Straight-line checks for a structure of tuples, lists, None and dicts with string keys."""
    names: dict[str, object] = {"__name__": "pullback.generated", "LEAVES": _LEAVES}
    lines: list[str] = []
    leaves: list[str] = []
    pending = [("tree", cast(_Node | None, spec.walk([None] * spec.num_leaves, _Node)))]
    while pending:
        name, node = pending.pop()
        if node is None:
            lines.append(f"if not isinstance({name}, LEAVES): return None")
            leaves.append(name)
            continue
        children = [f"n{len(names)}_{number}" for number in range(len(node.children))]
        names[f"{name}_type"] = node.cls
        if node.cls is type(None):
            lines.append(f"if {name} is not None: return None")
            continue
        lines.append(
            f"if type({name}) is not {name}_type or len({name}) != {len(children)}: return None"
        )
        if (issubclass(node.cls, tuple) and node.data is node.cls) or node.cls in (tuple, list):
            lines.append(f"[{', '.join(children)}] = {name}")
        elif node.cls is dict and isinstance(node.data, list) and {*map(type, node.data)} <= {str}:
            # A missing key gives `...`, which is neither a leaf nor a container.
            lines += [
                f"{child} = {name}.get({key!r}, ...)" for child, key in zip(children, node.data)
            ]
        else:
            return never
        pending += reversed(list(zip(children, node.children)))
    lines.append(f"return [{', '.join(leaves)}]")
    exec("def match(tree):\n    " + "\n    ".join(lines), names)
    return cast(Matcher, names.pop("match"))
