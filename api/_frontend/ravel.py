"""Trees of arrays as one vector."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple

import numpy as np

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, promoted
from pullback._frontend.stand_ins import Kind, as_given, kinds_of
from pullback._frontend.trees import leaf_arrays
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.errors import ShapeError
from pullback.core.tree import PyTreeDef
from pullback.core.types import ArrayType, Value
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.slicing import sliced


def raveled(arrays: Sequence[Array]) -> Array:
    """The entries of all the arrays in turn, in their common dtype."""
    if not arrays:
        return zeros(ArrayType((0,), dtypes.default("f")))
    parts = [reshaped(x, (x.size,)) for x in promoted(arrays)]
    return (concatenate(*parts, axis=0) if parts[1:] else parts[0])._with_weak_type(False)


class Layout(NamedTuple):
    """Where the leaves of a tree stand in its vector."""

    structure: PyTreeDef
    types: tuple[ArrayType, ...]
    kinds: tuple[Kind, ...]

    @classmethod
    def of(cls, arrays: Sequence[Array], structure: PyTreeDef, point: object = None) -> "Layout":
        """The leaves that it unravels stand for those of the `point`, if one is given."""
        kinds = kinds_of(tree.flatten(point, is_numbers)[0]) or (None,) * len(arrays)
        return cls(structure, tuple(x.type for x in arrays), kinds)

    @property
    def size(self) -> int:
        return sum(type.size for type in self.types)

    def _spans(self) -> Iterator[tuple[range, ArrayType]]:
        ends = accumulate(type.size for type in self.types)
        return ((range(end - type.size, end), type) for end, type in zip(ends, self.types))

    def unravel(self, vector: ArrayLike) -> object:
        x = as_array(vector, "unravel")._kept()
        if x.shape != (self.size,):
            raise ShapeError(f"unravel: needs a vector of {self.size} entries, but got {x.type}.")
        return self.structure.unflatten(
            as_given(cast(reshaped(sliced(x, (span,)), type.shape), type.dtype), False, kind)
            for (span, type), kind in zip(self._spans(), self.kinds)
        )

    def as_numpy(self, vector: Value) -> object:
        """A tree of NumPy arrays and scalars, in the vector's dtype."""
        parts = (
            vector[s.start : s.stop].reshape(type.shape).copy()[()] for s, type in self._spans()
        )
        return self.structure.unflatten(parts)


def is_numbers(items: object) -> bool:
    """Whether it is a list or tuple of numbers, or of equally long ones."""
    if not isinstance(items, list | tuple) or hasattr(items, "_fields"):
        return False
    if all(isinstance(item, int | float | complex | np.number) for item in items):
        return bool(items)
    return (
        all(map(is_numbers, items)) and len({np.array(item, object).shape for item in items}) == 1
    )


def point_arrays(value: object, what: str) -> tuple[list[Array], PyTreeDef]:
    """A solver's point. A list of numbers is one array there, as it is to SciPy."""
    leaves, structure = tree.flatten(value, is_numbers)
    arrays = leaf_arrays(leaves, lambda n: what + tree.leaf_path(structure, n))
    return [x._with_weak_type(False) for x in arrays], structure
