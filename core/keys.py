"""Typed random keys: an array of uint32 words, whose last axis is hidden.

To a transformation, keys are a tree node with the words as its one child. So no primitive or
program knows of them.
"""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import NoReturn, Self

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import HostArray
from pullback.core.errors import ShapeError
from pullback.core.lazy import jax
from pullback.core.types import Shape

GENERATOR = "threefry2x32"


class extended(np.generic):
    """The kind of the dtypes that NumPy does not have."""

    __module__ = "pullback.dtypes"


class prng_key(extended):
    """The kind of a typed key's dtype."""

    __module__ = "pullback.dtypes"


class KeyDType:
    """The dtype of typed keys."""

    name = "key<fry>"
    type = prng_key
    itemsize = 8

    def __eq__(self, other: object) -> bool:
        return getattr(other, "name", None) == self.name

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return self.name


KEY_DTYPE = KeyDType()


class KeyAsNumbers(TypeError):
    """Keys were given where numbers are needed."""

    def __str__(self) -> str:
        return (
            "A random key is not an array of numbers. Get its words with random.key_data(key), "
            "and the key back with random.wrap_key_data."
        )


def _moving(method: str) -> Callable[..., KeyArray]:
    def move(self: KeyArray, *args: object, **kwargs: object) -> KeyArray:
        return KeyArray.of(*(getattr(x, method)(*args, **kwargs) for x in self._halves()))

    return move


class KeyArray:
    """One random key, or an array of them. It can be indexed, reshaped and compared.

    >>> keys = pb.random.split(pb.random.key(0), 6)
    >>> keys.shape, keys.reshape(2, 3)[0].shape, keys.dtype
    ((6,), (3,), key<fry>)
    """

    __module__ = "pullback.random"
    __slots__ = ("_words",)
    dtype = KEY_DTYPE
    weak_type = False

    def __init__(self, words: Array) -> None:
        self._words = words

    @classmethod
    def of(cls, high: Array, low: Array) -> KeyArray:
        words = high[..., None].repeat(2, -1)
        return cls(words.at[..., 1].set(low))

    def _halves(self) -> tuple[Array, Array]:
        return self._words[..., 0], self._words[..., 1]

    @property
    def shape(self) -> Shape:
        return self._words.shape[:-1]

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self._words.nbytes

    @property
    def device(self) -> object:
        return self._words.device

    @property
    def sharding(self) -> object:
        return self._words.sharding

    @property
    def T(self) -> KeyArray:
        return self.transpose()

    @property
    def at(self) -> _At:
        return _At(self._words, ())

    copy, flatten, ravel, repeat = map(_moving, ["copy", "flatten", "ravel", "repeat"])
    reshape, squeeze, swapaxes = map(_moving, ["reshape", "squeeze", "swapaxes"])
    take, transpose = map(_moving, ["take", "transpose"])

    def delete(self) -> None:
        self._words.delete()

    def is_deleted(self) -> bool:
        return self._words.is_deleted()

    def block_until_ready(self) -> Self:
        self._words.block_until_ready()
        return self

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("len: a single key has no length. Make several with random.split.")
        return self.shape[0]

    def __iter__(self) -> Iterator[KeyArray]:
        return (KeyArray(self._words[position]) for position in range(len(self)))

    def __getitem__(self, index: object) -> KeyArray:
        is_row = type(index) is int and self.shape
        return KeyArray(self._words[index if is_row else _before_words(index)])

    def __eq__(self, other: object) -> Array:  # type: ignore[override]
        if not is_key(other):
            return NotImplemented
        return (self._words == words_of(other)).all(-1)

    def __ne__(self, other: object) -> Array:  # type: ignore[override]
        return ~(self == other) if is_key(other) else NotImplemented

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        raise KeyAsNumbers

    def __reduce__(self) -> tuple[object, ...]:
        return KeyArray, (self._words,)

    def __repr__(self) -> str:
        return f"Array({self.shape}, dtype={self.dtype}) overlaying:\n{self._words}"


def _before_words(index: object) -> tuple[object, ...]:
    parts = index if isinstance(index, tuple) else (index,)
    return (*parts, *([] if any(part is ... for part in parts) else [...]), slice(None))


class _At:
    def __init__(self, words: Array, index: object) -> None:
        self._words, self._index = words, index

    def __getitem__(self, index: object) -> _At:
        return _At(self._words, _before_words(index))

    def get(self, **options: object) -> KeyArray:
        return KeyArray(self._words.at[self._index].get(**options))

    def set(self, values: object, **options: object) -> KeyArray:
        if not is_key(values):
            raise TypeError("at[].set: only keys can be put into an array of keys.")
        return KeyArray(self._words.at[self._index].set(words_of(values), **options))


def is_jax_key(x: object) -> bool:
    return (
        "jax" in sys.modules
        and isinstance(x, jax.Array)
        and jax.numpy.issubdtype(x.dtype, jax.dtypes.prng_key)
    )


def is_key(x: object) -> bool:
    """Whether it is a typed key, ours or JAX's."""
    return type(x) is KeyArray or (not isinstance(x, Array) and is_jax_key(x))


def words_of(key: object) -> object:
    """The words of a typed key. Anything else, such as a raw key, is returned as it is."""
    if type(key) is KeyArray:
        return key._words
    if isinstance(key, Array) or not is_jax_key(key):
        return key
    assert isinstance(key, jax.Array)
    if str(key.dtype) != KEY_DTYPE.name:
        raise NotImplementedError(f"The only generator is {GENERATOR}, but a key is {key.dtype}.")
    return jax.random.key_data(key)


def rebuild(_: None, children: Sequence[object]) -> object:
    """The node for these words. What is not an array, such as a None tangent, stands for itself."""
    (words,) = children
    if isinstance(words, Array):
        if words.type.shape[-1:] != (2,):
            raise ShapeError(
                "A single key has no axis to map over. Make several with random.split."
            )
        return KeyArray(words)
    if isinstance(words, np.ndarray):
        return rebuild(None, [HostArray(np.array(words))])
    if "jax" in sys.modules and isinstance(words, jax.Array):
        return jax.random.wrap_key_data(words, impl=GENERATOR)
    # A `ShapeDtypeStruct` has this method.
    return words._as_keys() if hasattr(words, "_as_keys") else words
