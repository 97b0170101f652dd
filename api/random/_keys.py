"""Making keys, deriving new ones, and the raw bits that every distribution starts from."""

import math

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, as_shape
from pullback._frontend.boundary import public
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.concrete import HostArray, zeros
from pullback.core.types import ArrayType, DType, Shape
from pullback.primitives.elementwise.bits import shift_right
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.random.threefry import WORD, derive_keys, random_bits
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import iota, reshaped

_KEY = ArrayType((2,), WORD)
_GENERATOR = "threefry2x32"


def check_key(key: Array, name: str) -> None:
    if key.type == _KEY:
        return
    several = key.dtype == WORD and key.shape[-1:] == (2,)
    advice = "Take one, or map over them with vmap" if several else "Make one with random.key(seed)"
    raise TypeError(f"{name}: expected one key, of type {_KEY}, but got {key.type}. {advice}.")


def _check_generator(impl: str | None, name: str) -> None:
    if impl not in (None, _GENERATOR):
        raise NotImplementedError(f"{name}: the only `impl` is {_GENERATOR!r}, not {impl!r}.")


def _integer_scalar(x: ArrayLike, name: str, what: str) -> Array:
    array = as_array(x, name)
    if array.shape or array.dtype.kind not in "iu":
        advice = " For several, use vmap." if array.shape else ""
        raise TypeError(f"{name}: {what} must be one integer, but is {array.type}.{advice}")
    return array


@public
def key(seed: ArrayLike, *, impl: str | None = None) -> Array:
    """The key for an integer seed: an array of two uint32 words.

    >>> pb.random.key(42)
    Array([ 0, 42], dtype=uint32)
    """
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
def key_data(keys: ArrayLike) -> Array:
    """The words of one key or several. A key is its own data, so this only checks it."""
    array = as_array(keys, "key_data")
    if array.dtype != WORD or array.shape[-1:] != (2,):
        raise TypeError(f"key_data: keys are of type uint32[...,2], but got {array.type}.")
    return array._kept()


@public
def wrap_key_data(key_bits_array: ArrayLike, *, impl: str | None = None) -> Array:
    """The keys that these words stand for, such as those of `jax.random.key_data`."""
    _check_generator(impl, "wrap_key_data")
    return key_data(key_bits_array)


def _counters(shape: Shape) -> Array:
    if math.prod(shape) > 2**32:
        raise ValueError(f"One key gives at most 2**32 numbers, not shape {shape}. Split it first.")
    return reshaped(iota(shape=(math.prod(shape),), axis=0, dtype=WORD), shape)


@operation
def _split(key: Array, /, *, shape: Shape) -> Array:
    check_key(key, "split")
    return derive_keys(key, _counters(shape))


@public
def split(key: ArrayLike, num: Ints = 2) -> Array:
    """`num` independent keys, along the first axis. `num` may also be a shape.

    >>> key, subkey = pb.random.split(pb.random.key(0))
    >>> subkey
    Array([ 928981903, 3453687069], dtype=uint32)
    """
    return _split(key, shape=as_shape(num, "split"))


@operation
def _fold_in(key: Array, data: Array, /) -> Array:
    check_key(key, "fold_in")
    return derive_keys(key, cast(_integer_scalar(data, "fold_in", "the data"), WORD))


@public
def fold_in(key: ArrayLike, data: ArrayLike) -> Array:
    """A new key, from a key and the low 32 bits of an integer such as a step number."""
    return _fold_in(key, np.uint32(data % 2**32) if type(data) is int else data)


def unsigned(key: Array, shape: Shape, itemsize: int) -> Array:
    return random_bits(key, _counters(shape), dtype=np.dtype(f"u{itemsize}"))


@operation
def _bits(key: Array, /, *, shape: Shape, dtype: DType) -> Array:
    check_key(key, "bits")
    if dtype.kind != "u":
        raise ValueError(f"bits: dtype must be an unsigned integer, not {dtype}.")
    return unsigned(key, shape, dtype.itemsize)


@public
def bits(key: ArrayLike, shape: Ints = (), dtype: DTypeLike | None = None) -> Array:
    """Unsigned integers whose every bit is random."""
    chosen = dtypes.resolve(np.uint64 if dtype is None else dtype, "bits")
    return _bits(key, shape=as_shape(shape, "bits"), dtype=chosen)


PRNGKey = key
