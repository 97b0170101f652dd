"""Users' trees of arguments and results, as the flat lists of arrays that traces work with."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from pullback._frontend.arrays import as_array, is_array_like
from pullback._frontend.boundary import Function
from pullback._frontend.stand_ins import Kind, as_given
from pullback._frontend.static import static_key
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import InPlaceError
from pullback.core.flags import omit, pick
from pullback.core.trace import Tracer, escaped, is_usable
from pullback.core.tree import IsLeaf, PyTreeDef


class HoldsResiduals:
    """A function that is a pytree. Flattening stages it, and its leaves need not be finite."""


def holds_residuals(node: object) -> bool:
    return isinstance(node, HoldsResiduals)


def argument_path(structure: PyTreeDef, position: int) -> str:
    """Where a leaf of a pair `(args, kwargs)` stands, as in `argument 1['w']`."""
    argument, _, path = tree.leaf_path(structure, position)[4:].partition("]")
    return f"argument {argument}{path}"


def leaf_arrays(
    leaves: Sequence[object], locate: Callable[[int], str], advice: str = ""
) -> list[Array]:
    """Leaves as arrays. `locate` says where a bad one stands, from its position."""
    arrays = []
    for position, leaf in enumerate(leaves):
        try:
            arrays.append(as_array(leaf, ""))
        except InPlaceError:
            raise
        except TypeError as error:
            raise TypeError(f"{locate(position)}{error} {advice}".rstrip()) from None
    return arrays


def flatten_arrays(value: object, what: str) -> tuple[list[Array], PyTreeDef]:
    """A tree's leaves as arrays that are safe to keep. `what` names the tree in errors."""
    leaves, structure = tree.flatten(value)
    arrays = leaf_arrays(leaves, lambda n: what + tree.leaf_path(structure, n))
    return [checked(x._kept()) for x in arrays], structure


def with_arrays(value: object) -> object:
    """A tree whose numbers and ndarrays are `Array`s, as they are when it is staged."""
    leaves, structure = tree.flatten(value)
    return structure.unflatten(
        as_array(x, "an argument")._kept() if is_array_like(x) else x for x in leaves
    )


def checked(x: Array) -> Array:
    if isinstance(x, Tracer) and not is_usable(x):
        raise escaped(x)
    return x


def weak_types(arrays: Iterable[Array]) -> tuple[bool, ...]:
    return tuple([x.weak_type for x in arrays])


def with_weak_types(arrays: Iterable[Array | None], flags: Iterable[bool]) -> list[Array | None]:
    return [None if x is None else x._with_weak_type(flag) for x, flag in zip(arrays, flags)]


class Flattened:
    """A user's function of trees, as a function of arrays. Calling it records what it returned.

    Traces know nothing of weak types, so this restores them on the way in and on the way out. It
    also marks the arguments with their `kinds`.
    """

    structure: PyTreeDef
    weak: tuple[bool, ...]

    def __init__(
        self,
        function: Function,
        arguments: PyTreeDef,
        weak: Sequence[bool],
        name: str,
        kinds: Sequence[Kind] = (),
    ) -> None:
        self.function = function
        self.arguments = arguments
        self.weak_arguments = weak
        self.name = name
        self.kinds = kinds or [None] * len(weak)

    def call(self, arrays: Sequence[Array]) -> object:
        arguments = self.arguments.unflatten(map(as_given, arrays, self.weak_arguments, self.kinds))
        assert isinstance(arguments, tuple)
        return self.function(*arguments)

    def record(self, result: object) -> list[Array]:
        arrays, self.structure = flatten_arrays(result, f"{self.name}: the result")
        self.weak = weak_types(arrays)
        return arrays

    def __call__(self, *arrays: Array) -> list[Array]:
        return self.record(self.call(arrays))

    def result(self, arrays: Iterable[Array | None]) -> object:
        """A tree like the function's result."""
        return self.structure.unflatten(with_weak_types(arrays, self.weak))


def argument_arrays(leaves: Sequence[object], structure: PyTreeDef, name: str) -> list[Array]:
    """The leaves of a pair `(args, kwargs)` as arrays."""
    advice = "Name it in static_argnums or static_argnames, or close over it."
    arrays = leaf_arrays(leaves, lambda n: f"{name}: {argument_path(structure, n)}", advice)
    return list(map(checked, arrays))


def _is_data(leaf: object) -> bool:
    """Python's integers, and what is not a number, are static."""
    is_array = hasattr(leaf, "__array__") and not isinstance(leaf, type)
    return is_array or isinstance(leaf, float | complex)


class FlatTree(NamedTuple):
    """A tree's arrays and its structure. The other leaves are `static`, each with its position."""

    arrays: list[Array]
    structure: PyTreeDef
    static: tuple[tuple[int, object], ...] = ()

    @classmethod
    def of(cls, value: object, what: str) -> FlatTree:
        """Every leaf must be an array or a number."""
        return cls(*flatten_arrays(value, what))

    @classmethod
    def mixed(
        cls, values: Sequence[object], kinds: tuple[type, ...], is_leaf: IsLeaf = None
    ) -> FlatTree:
        """A tuple in which leaves of these kinds are arrays. A value with none is kept whole."""

        def is_array(leaf: object) -> bool:
            return isinstance(leaf, kinds)

        def stops(node: object) -> bool:
            return id(node) in whole or bool(is_leaf and is_leaf(node))

        whole = {id(x) for x in values if not any(map(is_array, tree.flatten(x, is_leaf)[0]))}
        skeleton, leaves = cls.skeleton(tuple(values), is_array, stops)
        return skeleton._replace(arrays=[checked(as_array(x, "an array")._kept()) for x in leaves])

    @classmethod
    def skeleton(
        cls, value: object, is_array: Callable[[object], bool] = _is_data, is_leaf: IsLeaf = None
    ) -> tuple[FlatTree, list[object]]:
        """A tree without its arrays, which a cache may keep, and those leaves as they were."""
        leaves, structure = tree.flatten(value, is_leaf)
        flags = list(map(is_array, leaves))
        return cls([], structure, tuple(omit(enumerate(leaves), flags))), pick(leaves, flags)

    def with_leaves(self, arrays: Iterable[object]) -> object:
        leaves = list(arrays)
        for position, leaf in self.static:
            leaves.insert(position, leaf)
        return self.structure.unflatten(leaves)

    def holding(self, arrays: Iterable[Array]) -> object:
        """The same tree, with other arrays that are as weak as these."""
        return self.with_leaves(with_weak_types(arrays, weak_types(self.arrays)))

    @property
    def value(self) -> object:
        return self.with_leaves(self.arrays)

    def key(self, name: str, identify: Callable[[object], object] = lambda leaf: leaf) -> object:
        """A key for all but the arrays."""
        static = tuple((position, identify(leaf)) for position, leaf in self.static)
        return tree.exact_structure(self.structure), static_key({"among the leaves": static}, name)
