"""Which dtype a result has: NumPy 2's promotion, narrowed to 32 bits if `default_float` says so."""

import importlib
from collections.abc import Sequence
from functools import cache, reduce

import numpy as np
from numpy.typing import DTypeLike

from pullback.core.array import Array
from pullback.core.options import options
from pullback.core.types import DType, is_inexact, kind

_NARROWED = {
    np.dtype(wide): np.dtype(narrow)
    for wide, narrow in [("i8", "i4"), ("u8", "u4"), ("f8", "f4"), ("c16", "c8")]
}
_WIDEST = {"b": np.dtype(bool), "i": np.dtype("i8"), "f": np.dtype("f8"), "c": np.dtype("c16")}
_RANK = {"b": 0, "u": 1, "i": 1, "f": 2, "c": 3}
_FLOAT16 = np.dtype(np.float16)
# The commonest dtypes, which need neither checking nor converting.
AS_THEY_ARE = {
    "float64": frozenset(map(np.dtype, ["f8", "f4", "i8", "i4", "?"])),
    "float32": frozenset(map(np.dtype, ["f4", "i4", "?"])),
}


def is_supported(dtype: DType) -> bool:
    return dtype.char in "?bhilqBHILQefdFD" or dtype.name == "bfloat16"


def narrowed(dtype: DType) -> DType:
    return dtype if options.default_float == "float64" else _NARROWED.get(dtype, dtype)


def default(letter: str) -> DType:
    """The dtype of a Python bool, int, float or complex: "b", "i", "f" or "c"."""
    return narrowed(_WIDEST[letter])


def named(dtype: DTypeLike) -> DType:
    """`np.dtype`, which knows the name "bfloat16" only once ml_dtypes is loaded."""
    if type(dtype) is str and dtype == "bfloat16":
        importlib.import_module("ml_dtypes")
    return np.dtype(dtype)


def resolve(dtype: DTypeLike, name: str) -> DType:
    """A user's `dtype` argument."""
    resolved = named(dtype).newbyteorder("=")
    if not is_supported(resolved):
        raise TypeError(
            f"{name}: arrays cannot have dtype {resolved}. Use a numeric dtype or bool."
        )
    return narrowed(resolved)


@cache
def _promote_pair(a: DType, b: DType, narrow: bool) -> DType:
    if a == b:
        return a
    if narrow and is_inexact(a) != is_inexact(b):
        return a if is_inexact(a) else b
    # NumPy does not know bfloat16, which holds the same integers as float16 does.
    bfloat16 = [dtype for dtype in (a, b) if dtype.name == "bfloat16"]
    if bfloat16:
        other = b if a == bfloat16[0] else a
        promoted = np.promote_types(np.float32 if is_inexact(other) else _FLOAT16, other)
        return bfloat16[0] if promoted == _FLOAT16 else promoted
    promoted = np.promote_types(a, b)
    return np.dtype(np.int32) if narrow and is_inexact(promoted) > is_inexact(a) else promoted


def promote(a: DType, b: DType) -> DType:
    return narrowed(_promote_pair(a, b, options.default_float == "float32"))


def result_dtype(arrays: Sequence[Array]) -> DType:
    """A weak operand can change the kind of the result, but not its precision."""
    strong = [x.type.dtype for x in arrays if not x.weak_type]
    weak = [x.type.dtype for x in arrays if x.weak_type]
    if not strong:
        return reduce(promote, weak)
    dtype = reduce(promote, strong)
    for other in weak:
        if other is not dtype and _RANK[kind(other)] > _RANK[kind(dtype)]:
            complex_of_float = is_inexact(dtype)
            dtype = (
                promote(dtype, np.dtype("c8"))
                if complex_of_float
                else default(kind(other).replace("u", "i"))
            )
    return dtype


def inexact(dtype: DType) -> DType:
    """The dtype in which NumPy computes `sin` or `sqrt` of this dtype."""
    if is_inexact(dtype):
        return dtype
    return default("f") if options.default_float == "float32" else promote(dtype, _FLOAT16)


def quotient(dtype: DType) -> DType:
    """The dtype of a quotient or a mean."""
    return dtype if is_inexact(dtype) else default("f")


def accumulator(dtype: DType) -> DType:
    """The dtype of a sum or a product."""
    if is_inexact(dtype):
        return dtype
    return narrowed(np.dtype(np.uint64)) if dtype.kind == "u" else default("i")
