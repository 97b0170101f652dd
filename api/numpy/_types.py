"""Dtypes, and questions about them."""

from __future__ import annotations

import builtins
from typing import Literal, TypeAlias

import numpy as np
from numpy import (
    character,
    complexfloating,
    dtype,
    flexible,
    floating,
    generic,
    inexact,
    integer,
    number,
    object_,
    signedinteger,
    unsignedinteger,
)
from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.boundary import public
from pullback._frontend.devices import Device
from pullback.core import types
from pullback.core.array import Array
from pullback.core.keys import KEY_DTYPE, prng_key
from pullback.core.lazy import jax
from pullback.core.types import DType, float_info
from pullback.interpreters.backends.xla import host_device
from pullback.numpy._creation import array

__all__ = [
    "bool", "bool_", "can_cast", "cdouble", "character", "complex64", "complex128", "complex_",
    "complexfloating", "csingle", "double", "dtype", "finfo", "flexible", "float16", "float32",
    "float64", "float_", "floating", "generic", "iinfo", "inexact", "int8", "int16", "int32",
    "int64", "int_", "integer", "iscomplexobj", "isdtype", "isrealobj", "isscalar", "issubdtype",
    "number", "object_", "promote_types", "signedinteger", "single", "uint", "uint8", "uint16",
    "uint32", "uint64", "unsignedinteger",
]  # fmt: skip

Kind: TypeAlias = DTypeLike | tuple[DTypeLike, ...]


class ScalarType(type):
    """Stands for NumPy's type of the same name, and when called converts even a tracer."""

    dtype: DType

    def __call__(cls, x: ArrayLike = 0) -> Array:
        return array(x, cls.dtype)

    def __eq__(cls, other: object) -> builtins.bool:
        return (
            other is cls
            or other is cls.dtype.type
            or (isinstance(other, np.dtype) and other == cls.dtype)
        )

    def __ne__(cls, other: object) -> builtins.bool:
        return not cls == other

    def __hash__(cls) -> int:
        return hash(cls.dtype.type)

    def __instancecheck__(cls, instance: object) -> builtins.bool:
        return isinstance(instance, cls.dtype.type)


def scalar_type(like: DTypeLike) -> ScalarType:
    members = {"dtype": np.dtype(like), "__module__": "pullback.numpy"}
    return ScalarType(np.dtype(like).name, (), members)


bool = bool_ = scalar_type("?")
int8, int16, int32, int64 = map(scalar_type, ["i1", "i2", "i4", "i8"])
uint8, uint16, uint32, uint64 = map(scalar_type, ["u1", "u2", "u4", "u8"])
float16, float32, float64, complex64, complex128 = map(scalar_type, "efdFD")
int_, uint, single, csingle = int64, uint64, float32, complex64
float_ = double = float64
complex_ = cdouble = complex128


def _dtype_of(x: DTypeLike | Array) -> DType:
    return x.dtype if isinstance(x, Array | np.ndarray) else dtypes.named(x)


class _FloatInfo:
    """NumPy's `finfo`, with Python floats as the array API asks."""

    eps: float
    max: float
    min: float
    tiny: float

    def __init__(self, info: np.finfo[np.floating]) -> None:
        self._info = info

    def __getattr__(self, name: str) -> object:
        value = getattr(object.__getattribute__(self, "_info"), name)
        return float(value) if isinstance(value, self._info.dtype.type) else value

    def __repr__(self) -> str:
        return repr(self._info)


@public
def finfo(dtype: DTypeLike | Array, /) -> _FloatInfo:
    """The limits of a float dtype: `eps`, `max`, `smallest_normal` and others."""
    return _FloatInfo(float_info(_dtype_of(dtype)))


@public
def iinfo(dtype: DTypeLike | Array, /) -> np.iinfo[np.integer]:
    """The limits of an integer dtype."""
    return np.iinfo(_dtype_of(dtype))


@public
def promote_types(a: DTypeLike, b: DTypeLike) -> DType:
    """The dtype in which values of these two are combined."""
    return dtypes.promote(dtypes.named(a), dtypes.named(b))


@public
def can_cast(
    from_: DTypeLike | Array,
    to: DTypeLike,
    casting: Literal["no", "equiv", "safe", "same_kind", "unsafe"] = "safe",
) -> builtins.bool:
    """Whether NumPy's `casting` rule allows the conversion."""
    return np.can_cast(_dtype_of(from_), dtypes.named(to), casting)


@public
def issubdtype(arg1: DTypeLike, arg2: DTypeLike) -> builtins.bool:
    """Whether a dtype is of a kind such as `floating`, which bfloat16 is."""
    arg1, arg2 = (dtypes.named(x) if isinstance(x, str) else x for x in (arg1, arg2))
    arg1, arg2 = (prng_key if KEY_DTYPE.__eq__(x) else x for x in (arg1, arg2))
    if np.issubdtype(arg1, arg2):
        return True
    name = getattr(arg1, "__name__", str(arg1))
    return name == "bfloat16" and arg2 in (floating, inexact, number)


_KINDS = {
    "bool": "b", "signed integer": "i", "unsigned integer": "u", "integral": "iu",
    "real floating": "f", "complex floating": "c", "numeric": "iufc",
}  # fmt: skip


@public
def isdtype(dtype: DTypeLike, kind: Kind) -> builtins.bool:
    """Whether a dtype is another, or of a kind such as "real floating", or any in a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, one) for one in kind)
    if not isinstance(kind, str):
        return dtypes.named(dtype) == dtypes.named(kind)
    if kind not in _KINDS:
        raise ValueError(f"isdtype: kind must be a dtype or one of {list(_KINDS)}, not {kind!r}.")
    return types.kind(dtypes.named(dtype)) in _KINDS[kind]


@public
def iscomplexobj(x: ArrayLike) -> builtins.bool:
    """Whether the dtype is complex."""
    return x is not None and as_array(x, "iscomplexobj").dtype.kind == "c"


@public
def isrealobj(x: ArrayLike) -> builtins.bool:
    """Whether the dtype is not complex."""
    return not iscomplexobj(x)


def isscalar(element: object) -> builtins.bool:
    """Whether it is a number or an array with no axes."""
    return not element.ndim if isinstance(element, Array | np.ndarray) else np.isscalar(element)


class NamespaceInfo:
    """What the array API standard lets a library ask about this namespace."""

    def capabilities(self) -> dict[str, object]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 64}

    def default_device(self) -> jax.Device:
        return host_device()

    def devices(self) -> tuple[jax.Device, ...]:
        return tuple(dict.fromkeys([host_device(), *jax.devices()]))

    def default_dtypes(self, *, device: Device = None) -> dict[str, DType]:
        letters = {"real floating": "f", "complex floating": "c", "integral": "i", "indexing": "i"}
        return {name: dtypes.default(letter) for name, letter in letters.items()}

    def dtypes(self, *, device: Device = None, kind: Kind | None = None) -> dict[str, DType]:
        every = [dtypes.narrowed(np.dtype(letter)) for letter in "?bhilBHILfdFD"]
        return {x.name: x for x in every if kind is None or isdtype(x, kind)}
