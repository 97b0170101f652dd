"""Questions about dtypes, under the names that `jax.dtypes` gives them."""

from typing import TYPE_CHECKING

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, is_array_like
from pullback._frontend.boundary import public
from pullback._frontend.missing import explaining
from pullback.core.keys import KEY_DTYPE, KeyDType, extended, prng_key
from pullback.core.types import DType, kind
from pullback.numpy._bfloat16 import bfloat16
from pullback.numpy._types import finfo, iinfo, issubdtype

__all__ = [
    "bfloat16", "canonicalize_dtype", "extended", "finfo", "iinfo", "issubdtype", "itemsize_bits",
    "prng_key", "result_type", "scalar_type_of",
]  # fmt: skip


@public
def canonicalize_dtype(
    dtype: DTypeLike | KeyDType, allow_extended_dtype: bool = False
) -> DType | KeyDType:
    """The dtype that an array made with this one has, which depends on `default_float`."""
    if not isinstance(dtype, KeyDType):
        return dtypes.resolve(dtype, "canonicalize_dtype")
    if not allow_extended_dtype:
        raise ValueError(f"canonicalize_dtype: {dtype} needs allow_extended_dtype=True.")
    return KEY_DTYPE


@public
def result_type(
    *args: ArrayLike | DTypeLike, return_weak_type_flag: bool = False
) -> DType | tuple[DType, bool]:
    """The dtype in which these arrays or dtypes are combined, and if asked whether it is weak."""
    dtype = pnp.result_type(*args)
    if not return_weak_type_flag:
        return dtype
    return dtype, all(map(_is_weak, args))


def _is_weak(x: object) -> bool:
    if isinstance(x, type):
        return any(x is cls for cls in (int, float, complex))
    return is_array_like(x) and as_array(x, "result_type").weak_type


@public
def scalar_type_of(x: ArrayLike) -> type:
    """The Python type of an array's entries: bool, int, float or complex."""
    return {"b": bool, "f": float, "c": complex}.get(kind(pnp.result_type(x)), int)


@public
def itemsize_bits(dtype: DTypeLike) -> int:
    """The number of bits in one entry."""
    return 8 * dtypes.named(dtype).itemsize


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
