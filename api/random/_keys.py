"""Making keys, deriving new ones, and the raw bits that every distribution starts from."""

import math
import typing
from typing import TypeAlias, overload

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, as_shape
from pullback._frontend.boundary import public
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.concrete import HostArray, zeros
from pullback.core.keys import GENERATOR, KEY_DTYPE, KeyArray, KeyDType, words_of
from pullback.core.types import ArrayType, DType, Shape
from pullback.primitives.elementwise.bits import shift_right
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.random.threefry import WORD, derive_keys, random_bits
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import iota, reshaped

_KEY = ArrayType((2,), WORD)
# A typed key, or a raw one: its two uint32 words.
Key: TypeAlias = KeyArray | ArrayLike


def raw(key: Key) -> ArrayLike:
    return typing.cast(ArrayLike, words_of(key))


def check_key(key: Array, name: str) -> None:
    if key.type == _KEY:
        return
    several = key.dtype == WORD and key.shape[-1:] == (2,)
    found = f"keys of shape {key.shape[:-1]}" if several else key.type
    advice = "Take one, or map over them with vmap" if several else "Make one with random.key(seed)"
    raise TypeError(f"{name}: expected one key, but got {found}. {advice}.")


def _check_generator(impl: str | None, name: str) -> None:
    if impl not in (None, GENERATOR):
        raise NotImplementedError(f"{name}: the only `impl` is {GENERATOR!r}, not {impl!r}.")


def _integer_scalar(x: ArrayLike, name: str, what: str) -> Array:
    array = as_array(x, name)
    if array.shape or array.dtype.kind not in "iu":
        advice = " For several, use vmap." if array.shape else ""
        raise TypeError(f"{name}: {what} must be one integer, but is {array.type}.{advice}")
    return array


@public
def key(seed: ArrayLike, *, impl: str | None = None) -> KeyArray:
    """The key for an integer seed.

    >>> pb.random.key(42)
    Array((), dtype=key<fry>) overlaying:
    [ 0 42]
    """
    return KeyArray(PRNGKey(seed, impl=impl))


@public
def PRNGKey(seed: ArrayLike, *, impl: str | None = None) -> Array:
    """The same key in raw form, as an array of two uint32 words. It gives the same draws."""
    _check_generator(impl, "key")
    if type(seed) is int:
        if not -(2**63) <= seed < 2**64:
            raise OverflowError(f"key: the seed must fit in 64 bits, but is {seed}.")
        wrapped = seed % 2 ** (8 * dtypes.default("i").itemsize)
        return HostArray(np.array(divmod(wrapped, 2**32), WORD))
    x = reshaped(_integer_scalar(seed, "key", "the seed"), (1,))
    high = shift_right(x, 32) if x.itemsize == 8 else zeros(x.type)
    return concatenate(cast(high, WORD), cast(x, WORD), axis=0)


@public
def key_data(keys: Key) -> Array:
    """The words of one key or several, along a new last axis."""
    array = as_array(raw(keys), "key_data")
    if array.dtype != WORD or array.shape[-1:] != (2,):
        raise TypeError(f"key_data: keys are of type uint32[...,2], but got {array.type}.")
    return array._kept()


@public
def wrap_key_data(key_bits_array: ArrayLike, *, impl: str | None = None) -> KeyArray:
    """The typed keys that these words stand for."""
    _check_generator(impl, "wrap_key_data")
    return KeyArray(key_data(key_bits_array))


@public
def key_impl(keys: Key) -> str:
    """The name of the keys' generator."""
    key_data(keys)
    return GENERATOR


@public
def key_dtype(impl_spec: str | None = None) -> KeyDType:
    """The dtype of typed keys."""
    _check_generator(impl_spec, "key_dtype")
    return KEY_DTYPE


def clone(key: Key) -> Key:
    """The same key. Nothing stops a key from being used twice."""
    return key


def _counters(shape: Shape) -> Array:
    if math.prod(shape) > 2**32:
        raise ValueError(f"One key gives at most 2**32 numbers, not shape {shape}. Split it first.")
    return reshaped(iota(shape=(math.prod(shape),), axis=0, dtype=WORD), shape)


@operation
def _split(key: Array, /, *, shape: Shape) -> Array:
    check_key(key, "split")
    return derive_keys(key, _counters(shape))


@overload
def split(key: KeyArray, num: Ints = 2) -> KeyArray: ...  # type: ignore[overload-overlap]
@overload
def split(key: ArrayLike, num: Ints = 2) -> Array: ...
@public
def split(key: Key, num: Ints = 2) -> Key:
    """`num` independent keys, which are raw if `key` is. `num` may also be a shape.

    >>> key, subkey = pb.random.split(pb.random.key(0))
    >>> pb.random.key_data(subkey)
    Array([ 928981903, 3453687069], dtype=uint32)
    """
    words = raw(key)
    derived = _split(words, shape=as_shape(num, "split"))
    return derived if words is key else KeyArray(derived)


@operation
def _fold_in(key: Array, data: Array, /) -> Array:
    check_key(key, "fold_in")
    return derive_keys(key, cast(_integer_scalar(data, "fold_in", "the data"), WORD))


@overload
def fold_in(key: KeyArray, data: ArrayLike) -> KeyArray: ...  # type: ignore[overload-overlap]
@overload
def fold_in(key: ArrayLike, data: ArrayLike) -> Array: ...
@public
def fold_in(key: Key, data: ArrayLike) -> Key:
    """A new key, from a key and the low 32 bits of an integer such as a step number."""
    words = raw(key)
    derived = _fold_in(words, np.uint32(data % 2**32) if type(data) is int else data)
    return derived if words is key else KeyArray(derived)


def unsigned(key: Array, shape: Shape, itemsize: int) -> Array:
    return random_bits(key, _counters(shape), dtype=np.dtype(f"u{itemsize}"))


@operation
def _bits(key: Array, /, *, shape: Shape, dtype: DType) -> Array:
    check_key(key, "bits")
    if dtype.kind != "u":
        raise ValueError(f"bits: dtype must be an unsigned integer, not {dtype}.")
    return unsigned(key, shape, dtype.itemsize)


@public
def bits(key: Key, shape: Ints = (), dtype: DTypeLike | None = None) -> Array:
    """Unsigned integers whose every bit is random."""
    chosen = dtypes.resolve(np.uint64 if dtype is None else dtype, "bits")
    return _bits(raw(key), shape=as_shape(shape, "bits"), dtype=chosen)
