"""Stand-ins for arrays, which have only a shape and a dtype."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.axes import Ints, as_shape
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.types import ArrayType, DType, Shape


class ShapeDtypeStruct:
    """A shape and a dtype, which stand for an array in `eval_shape` and `make_program`.

    >>> pb.ShapeDtypeStruct((2, 3), "float32").size
    6
    """

    __module__ = "pullback"

    def __init__(self, shape: Ints, dtype: DTypeLike, *, weak_type: bool = False) -> None:
        self.shape: Shape = as_shape(shape, "ShapeDtypeStruct")
        self.dtype: DType = np.dtype(dtype)
        self.weak_type = weak_type

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return ArrayType(self.shape, self.dtype).size

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ShapeDtypeStruct) and (self.shape, self.dtype) == (
            other.shape,
            other.dtype,
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype.name})"


def _placeholder(leaf: object) -> object:
    if isinstance(leaf, Array) or not (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
        return leaf
    if not isinstance(leaf.dtype, np.dtype) or not dtypes.is_supported(leaf.dtype):
        return leaf
    type = ArrayType(tuple(leaf.shape), dtypes.resolve(leaf.dtype, "eval_shape"))
    return Filled(type, 0, getattr(leaf, "weak_type", False))


def placeholders(values: Sequence[object]) -> tuple[object, ...]:
    """The trees, with an array that takes no memory for anything that has a shape and a dtype."""
    leaves, structure = tree.flatten(tuple(values))
    result = structure.unflatten(map(_placeholder, leaves))
    assert isinstance(result, tuple)
    return result
