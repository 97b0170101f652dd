"""Turning what users pass into arrays, and making operands agree in dtype and shape."""

import array
import sys
from collections.abc import Callable, Iterable, Sequence
from functools import reduce
from itertools import chain
from typing import Protocol, TypeAlias
from typing import cast as cast_type

import numpy as np

from pullback._frontend import dtypes
from pullback.core.array import Array
from pullback.core.concrete import AcceleratorArray, Borrowed, Filled, HostArray
from pullback.core.errors import ShapeError
from pullback.core.keys import KeyAsNumbers, is_jax_key
from pullback.core.lazy import jax
from pullback.core.options import options
from pullback.core.trace import Tracer
from pullback.core.types import ArrayType, DType, Scalar, Shape, Value, is_inexact
from pullback.interpreters.backends.xla import wrapper_for
from pullback.primitives.compilation.sharding import require_automatic
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import stretched


class SupportsArray(Protocol):
    def __array__(self) -> Value: ...


ArrayLike: TypeAlias = Array | Scalar | SupportsArray | Sequence["ArrayLike"]

_LETTERS: dict[type, str] = {bool: "b", int: "i", float: "f", complex: "c"}


def _from_scalar(x: Scalar, letter: str) -> Array:
    dtype = dtypes.default(letter)
    if isinstance(x, int) and abs(x) >> (8 * dtype.itemsize - 1):
        # It stays exact for as long as it can: promotion decides what it must fit in.
        dtype = np.dtype("i8" if -(2**63) <= x < 2**63 else "u8" if 0 < x < 2**64 else "f8")
    return Filled(ArrayType((), dtype), x, weak_type=True)


def _from_numpy(x: Value, name: str) -> Array:
    if x.dtype in dtypes.AS_THEY_ARE[options.default_float] and x.shape:
        return Borrowed(x)
    if not dtypes.is_supported(x.dtype):
        advice = "Convert it with .astype(float)" if x.dtype.kind in "Of" else "Pass numbers"
        raise TypeError(f"{name}: expected numbers, but got data of dtype {x.dtype}. {advice}.")
    dtype = dtypes.narrowed(x.dtype if x.dtype.isnative else x.dtype.newbyteorder("="))
    if dtype != x.dtype:
        return HostArray(x.astype(dtype))
    return Borrowed(x) if x.shape else Filled(ArrayType((), dtype), x[()])


_PYTHON_NUMBERS = frozenset(_LETTERS)


def _is_numeric(item: object) -> bool:
    return item.dtype.kind in "biufcV" if type(item) is np.ndarray else hasattr(item, "__array__")


def _leaves(items: Sequence[object], name: str, converting: bool) -> list[Array]:
    """The arrays in nested lists, with one example of each type of scalar.

    When `converting` to a given dtype, other items are left to NumPy, which reads `Decimal`s.
    """
    kinds = set(map(type, items))
    scalars = {cls for cls in kinds if cls in _LETTERS or issubclass(cls, np.number | np.bool_)}
    leaves = [as_array(cls(0), name) for cls in scalars]
    for item in items if kinds != scalars else ():
        if isinstance(item, list | tuple):
            leaves += _leaves(item, name, converting)
        elif converting and not _is_numeric(item):
            continue
        elif type(item) not in scalars:
            leaves.append(as_array(item, name))
    return leaves


def _holds_only(items: Sequence[object], allowed: frozenset[type]) -> bool:
    kinds = set(map(type, items))
    if kinds and kinds <= {list, tuple}:
        return _holds_only(list(chain.from_iterable(cast_type(list[list[object]], items))), allowed)
    return kinds <= allowed


def _stacked(item: object, dtype: DType, name: str) -> Array:
    if not isinstance(item, list | tuple):
        return converted(as_array(item, name), dtype)
    if _holds_only(item, _PYTHON_NUMBERS):
        return HostArray(np.array(item, dtype))
    parts = [_stacked(part, dtype, name) for part in item]
    if len({part.shape for part in parts}) > 1:
        raise ShapeError(f"{name}: the items of a list differ in shape: {describe(parts)}.")
    return concatenate(*(reshaped(part, (1, *part.shape)) for part in parts), axis=0)


def from_sequence(items: Sequence[object], name: str, dtype: DType | None = None) -> Array:
    """Nested lists as a new array. As in NumPy, a Python number in a list is not weak."""
    if not _holds_only(items, _PYTHON_NUMBERS):
        leaves = _leaves(items, name, converting=dtype is not None)
        if any(isinstance(x, Tracer | AcceleratorArray) for x in leaves):
            common = dtype or reduce(dtypes.promote, [x.dtype for x in leaves])
            return _stacked(items, common, name)._with_weak_type(False)
        if (
            dtype
            and dtype.kind in "iu"
            and any(is_inexact(x.dtype) and not x.weak_type for x in leaves)
        ):
            # What NumPy makes of a float that does not fit depends on the processor.
            return cast(from_sequence(items, name), dtype)
    x = _from_numpy(np.array(items, dtype), name)
    return HostArray(x.value) if type(x) is Borrowed else x


class Holder:
    """An object whose contents are an ndarray or an `Array`, as `functionalize`'s arrays are."""

    __slots__ = ()

    def _contents(self) -> Value | Array:
        raise NotImplementedError


def _from_foreign(x: object, name: str) -> Array:
    if isinstance(x, Holder):
        return as_array(x._contents(), name)
    if "numpy.ma" in sys.modules and isinstance(x, np.ma.MaskedArray):
        raise TypeError(f"{name}: a masked array's mask would be lost. Pass x.filled(value).")
    if "jax" in sys.modules and isinstance(x, jax.Array):
        if isinstance(x, jax.core.Tracer):
            raise TypeError(
                f"{name}: got one of JAX's tracers. Wrap the function in pullback.interop.to_jax, "
                "and pass it all that JAX traces."
            )
        if is_jax_key(x):
            raise KeyAsNumbers
        require_automatic(x.sharding, name)
        return as_array(wrapper_for(x)(x, ArrayType(x.shape, x.dtype), x.weak_type), name)
    if hasattr(x, "__array__") or isinstance(x, range | memoryview | bytearray | array.array):
        return _from_numpy(np.asarray(x), name)
    for cls, letter in _LETTERS.items():
        if isinstance(x, cls):
            return _from_scalar(cls(x), letter)
    shown = f"the string {x!r}" if isinstance(x, str) else f"a value of type {type(x).__name__}"
    raise TypeError(f"{name}: expected an array or a number, but got {shown}.")


def as_array(x: object, name: str) -> Array:
    """`x` as an array. It may borrow the caller's memory: call `_kept` on whatever is kept."""
    if isinstance(x, Array):
        if x._stand_in:
            x = x._current()._like(x.weak_type)
        dtype = dtypes.narrowed(x.type.dtype)
        if dtype is x.type.dtype or (x.weak_type and type(x) is Filled and dtype.kind in "iu"):
            return x
        return cast(x, dtype)._with_weak_type(x.weak_type)
    if type(x) is np.ndarray:
        return _from_numpy(x, name)
    if isinstance(x, Scalar) and type(x) in _LETTERS:
        return _from_scalar(x, _LETTERS[type(x)])
    if isinstance(x, list | tuple):
        return from_sequence(x, name)
    return _from_foreign(x, name)


def is_array_like(x: object) -> bool:
    return isinstance(x, Scalar | list | tuple | range) or hasattr(x, "__array__")


def describe(arrays: Iterable[Array]) -> str:
    """The arrays' distinct types, for an error message."""
    types = list(dict.fromkeys(str(x.type) for x in arrays))
    return " and ".join(types[:4]) + (" and others" if len(types) > 4 else "")


def converted(x: Array, dtype: DType) -> Array:
    """`x` in a dtype that promotion chose. A Python integer that does not fit raises."""
    if x.weak_type and type(x) is Filled and dtype.kind in "iu" and x.dtype.kind in "iu":
        return Filled(x.type.with_dtype(dtype), x.scalar.item())
    return cast(x, dtype)


def promoted(
    arrays: Sequence[Array], adjust: Callable[[DType], DType] | None = None
) -> list[Array]:
    """The arrays in their common dtype, after `adjust` has had its say."""
    dtype = arrays[0].type.dtype
    for x in arrays:
        if x.type.dtype is not dtype:
            dtype = dtypes.result_dtype(arrays)
            break
    if adjust:
        dtype = adjust(dtype)
    return [x if x.type.dtype is dtype else converted(x, dtype) for x in arrays]


def common_shape(shapes: Iterable[Shape], name: str) -> Shape:
    distinct = list(dict.fromkeys(shape for shape in shapes if shape))
    if len(distinct) < 2:
        return distinct[0] if distinct else ()
    try:
        return np.broadcast_shapes(*distinct)
    except ValueError:
        raise ShapeError(
            f"{name}: shapes {' and '.join(map(str, distinct))} cannot be broadcast together. "
            "Counting from the last axis, lengths must be equal or 1; add an axis with x[:, None]."
        ) from None


def broadcast_together(arrays: Sequence[Array], name: str) -> list[Array]:
    shape = common_shape([x.type.shape for x in arrays], name)
    return [stretched(x, shape) for x in arrays]


def broadcast_to(x: Array, shape: Shape, name: str) -> Array:
    if x.ndim > len(shape) or any(a not in (1, b) for a, b in zip(x.shape[::-1], shape[::-1])):
        raise ShapeError(
            f"{name}: shape {x.shape} cannot be broadcast to {shape}. "
            "Counting from the last axis, each length must be the same or 1."
        )
    return stretched(x, shape)
