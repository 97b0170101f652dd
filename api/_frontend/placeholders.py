"""Stand-ins for arrays, which have only a shape and a dtype."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.arrays import as_array
from pullback._frontend.axes import Ints, as_shape
from pullback._frontend.boundary import public
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.keys import KEY_DTYPE, KeyArray, KeyDType
from pullback.core.lazy import jax
from pullback.core.types import ArrayType, Shape


class ShapeDtypeStruct:
    """A shape and a dtype, which stand for an array in `eval_shape` and `make_program`.

    >>> pb.ShapeDtypeStruct((2, 3), "float32").size
    6
    """

    __module__ = "pullback"

    def __init__(
        self,
        shape: Ints,
        dtype: DTypeLike | KeyDType,
        *,
        sharding: jax.sharding.Sharding | None = None,
        weak_type: bool = False,
    ) -> None:
        self.shape: Shape = as_shape(shape, "ShapeDtypeStruct")
        self.dtype = KEY_DTYPE if KEY_DTYPE.__eq__(dtype) else dtypes.named(cast(DTypeLike, dtype))
        self.sharding = sharding
        self.weak_type = weak_type

    @classmethod
    def like(cls, x: Array) -> ShapeDtypeStruct:
        """The shape and dtype of an array."""
        return cls(x.shape, x.dtype, weak_type=getattr(x, "weak_type", False))

    def _as_keys(self) -> ShapeDtypeStruct:
        return ShapeDtypeStruct(self.shape[:-1], KEY_DTYPE)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ShapeDtypeStruct) and (self.shape, self.dtype) == (
            other.shape,
            other.dtype,
        )

    def __hash__(self) -> int:
        return hash((self.shape, self.dtype))

    def __repr__(self) -> str:
        return f"ShapeDtypeStruct(shape={self.shape}, dtype={self.dtype.name})"


class ShapedArray(ShapeDtypeStruct):
    """What `typeof` returns."""

    def __repr__(self) -> str:
        return f"{'~' * self.weak_type}{self.dtype.name}[{','.join(map(str, self.shape))}]"


@public
def typeof(x: object) -> ShapedArray:
    """The `shape`, `dtype` and `weak_type` of an array, a tracer or a number. `~` marks weakness.

    >>> pb.typeof(pnp.ones((2, 3), "float32")), pb.typeof(1.0)
    (float32[2,3], ~float64[])
    """
    (array,) = placeholders([x])
    typed = array if isinstance(array, KeyArray) else as_array(array, "typeof")
    return ShapedArray(typed.shape, typed.dtype, weak_type=typed.weak_type)


def _placeholder(leaf: object) -> object:
    if isinstance(leaf, Array) or not (hasattr(leaf, "shape") and hasattr(leaf, "dtype")):
        return leaf
    if KEY_DTYPE.__eq__(leaf.dtype):
        return KeyArray(Filled(ArrayType((*leaf.shape, 2), np.dtype(np.uint32)), 0))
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
