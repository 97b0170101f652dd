"""The type of an array: its shape and dtype."""

import math
import sys
from typing import NamedTuple, TypeAlias

import numpy as np

Shape: TypeAlias = tuple[int, ...]
Axes: TypeAlias = tuple[int, ...]
DType: TypeAlias = np.dtype
Scalar: TypeAlias = bool | int | float | complex
# NumPy returns a scalar in place of a 0-d array. We keep it: it has the same methods, and its
# arithmetic is ten times quicker.
Value: TypeAlias = np.ndarray

BOOL: DType = np.dtype(np.bool_)
INDEX: DType = np.dtype(np.int64)
_FLOAT32: DType = np.dtype(np.float32)


def kind(dtype: DType) -> str:
    """NumPy's letter for a dtype (b, u, i, f or c), with bfloat16 counted as a float."""
    letter = dtype.kind
    return letter if letter in "buic" else "f"


def is_inexact(dtype: DType) -> bool:
    """Whether values of this dtype have derivatives."""
    return dtype.kind not in "bui"


def real_dtype(dtype: DType) -> DType:
    """The dtype of the real part."""
    return np.dtype(dtype.char.lower()) if dtype.kind == "c" else dtype


def accumulation_dtype(dtype: DType) -> DType:
    """The dtype in which to add up many values: float32 for half precision."""
    return _FLOAT32 if dtype.itemsize == 2 and is_inexact(dtype) else dtype


def float_info(dtype: DType) -> "np.finfo[np.floating]":
    """`np.finfo`, which does not know bfloat16. Whoever has that dtype has imported ml_dtypes."""
    owner = sys.modules["ml_dtypes"] if dtype.name == "bfloat16" else np
    info: np.finfo[np.floating] = owner.finfo(dtype)
    return info


class ArrayType(NamedTuple):
    """All that is known of an array while staging."""

    shape: Shape
    dtype: DType

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def with_shape(self, shape: Shape) -> "ArrayType":
        return ArrayType(shape, self.dtype)

    def with_dtype(self, dtype: DType) -> "ArrayType":
        return ArrayType(self.shape, dtype)

    def stacked(self, size: int) -> "ArrayType":
        """The type of `size` such arrays along a new first axis."""
        return ArrayType((size, *self.shape), self.dtype)

    def __repr__(self) -> str:
        return f"{self.dtype.name}[{','.join(map(str, self.shape))}]"


class Typed:
    """Anything with an array type: an array, or a variable of a program."""

    __slots__ = ("type",)
    type: ArrayType

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> DType:
        return self.type.dtype

    @property
    def ndim(self) -> int:
        return len(self.type.shape)

    @property
    def size(self) -> int:
        return math.prod(self.type.shape)
