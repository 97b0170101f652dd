"""Making your own classes pytrees, and `pullback.tree`'s functions under their longer names."""

import dataclasses
from collections.abc import Callable, Iterable, Sequence
from typing import TypeVar

import optree

from pullback.core.tree import PyTreeDef, register
from pullback.tree import all as tree_all
from pullback.tree import flatten as tree_flatten
from pullback.tree import leaves as tree_leaves
from pullback.tree import map as tree_map
from pullback.tree import reduce as tree_reduce
from pullback.tree import structure as tree_structure
from pullback.tree import transpose as tree_transpose
from pullback.tree import unflatten as tree_unflatten

__all__ = [
    "PyTreeDef", "register_dataclass", "register_pytree_node", "register_pytree_node_class",
    "tree_all", "tree_flatten", "tree_leaves", "tree_map", "tree_reduce", "tree_structure",
    "tree_transpose", "tree_unflatten",
]  # fmt: skip

T = TypeVar("T")
Aux = TypeVar("Aux")


def register_pytree_node(
    nodetype: type[T],
    flatten_func: Callable[[T], tuple[Iterable[object], Aux]],
    unflatten_func: Callable[[Aux, Sequence[object]], T],
) -> None:
    """Make a class a pytree node.

    `flatten_func(node)` returns `(children, aux)`, and `unflatten_func(aux, children)` the node.
    `aux` is static: `jit` compiles again when it changes.
    """
    register(nodetype, flatten_func, unflatten_func)


def register_pytree_node_class(cls: type[T]) -> type[T]:
    """Register a class that has a method `tree_flatten` and a class method `tree_unflatten`."""
    flatten, unflatten = (getattr(cls, name) for name in ("tree_flatten", "tree_unflatten"))
    register(cls, flatten, unflatten)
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

    def flatten(node: T) -> tuple[object, ...]:
        return (
            [getattr(node, name) for name in data],
            tuple(getattr(node, name) for name in meta),
            data,
        )

    def unflatten(aux: tuple[object, ...], children: Sequence[object]) -> T:
        return nodetype(**dict(zip(meta + data, (*aux, *children))))

    register(nodetype, flatten, unflatten, path_entry_type=optree.GetAttrEntry)
    return nodetype
