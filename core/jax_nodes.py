"""Classes that are registered as pytrees with JAX, such as Equinox modules, as nodes of ours."""

from __future__ import annotations

import sys
from collections.abc import Iterable

import numpy as np

from pullback.core.concrete import Concrete, DeviceArray, Filled
from pullback.core.keys import KeyArray, rebuild
from pullback.core.lazy import jax
from pullback.core.trace import active
from pullback.core.types import real_dtype


def is_node(value: object) -> bool:
    return "jax" in sys.modules and not jax.tree_util.all_leaves([value])


def children(node: object) -> tuple[list[object], object]:
    """A node's children, and JAX's structure of the node alone."""
    found, structure = jax.tree_util.tree_flatten(node, lambda child: child is not node)
    return found, structure


def keys_of(node: object) -> list[object]:
    """JAX's key for each of a node's children."""
    pairs, _ = jax.tree_util.tree_flatten_with_path(node, lambda child: child is not node)
    return [path[0] for path, _ in pairs]


def static_data(data: object) -> object:
    """What the class's own flatten function gave, if `data` is such a structure."""
    if "jax" in sys.modules and isinstance(data, jax.tree_util.PyTreeDef):
        return data.node_data()
    return data


def _for_equinox(leaf: object) -> object:
    if isinstance(leaf, KeyArray) and isinstance(leaf._words, Concrete):
        return rebuild(None, [jax.numpy.asarray(leaf._words.value)])
    if not isinstance(leaf, Concrete):
        return leaf
    if leaf.weak_type and not leaf.shape:
        return leaf.item()
    # jax would narrow its own 64-bit array on first use.
    if isinstance(leaf, DeviceArray) and real_dtype(leaf.dtype).itemsize < 8:
        return leaf.buffer
    return np.broadcast_to(leaf.scalar, leaf.shape) if type(leaf) is Filled else np.asarray(leaf)


def rebuild_module(structure: jax.tree_util.PyTreeDef, parts: Iterable[object]) -> object:
    """An Equinox module, which outside a transformation holds NumPy's or JAX's arrays.

    Equinox passes over any other class in silence, so it would filter out our arrays, and save an
    empty file.
    """
    if active.trace.parent is active.trace:
        parts = jax.tree.map(_for_equinox, list(parts), is_leaf=is_module)
    return jax.tree_util.tree_unflatten(structure, parts)


def is_module(value: object) -> bool:
    return "equinox" in sys.modules and isinstance(value, sys.modules["equinox"].Module)
