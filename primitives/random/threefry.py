"""Threefry-2x32 with 20 rounds (Salmon et al., 2011), which scrambles a counter under a key.

Keys have shape `lanes + (2,)`. Counters are uint32, and have shape `lanes + anything`.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import TypeAlias, cast

import numpy as np

from pullback.core.errors import ShapeError
from pullback.core.lazy import jax, lax
from pullback.core.primitive import FUSIBLE, Primitive
from pullback.core.types import ArrayType, DType, Value
from pullback.primitives.rules import without_derivative
from pullback.primitives.special.formulas import NUMPY, XLA, Library
from pullback.primitives.structural.sums import batch_all

WORD = np.dtype(np.uint32)
Words: TypeAlias = tuple[Value, Value]
# The block, and the key schedule and rotations in the order in which they will be used.
_State: TypeAlias = tuple[Value, Value, tuple[Value, ...], tuple[Value, ...]]

_ROTATIONS = tuple(np.array(n, WORD) for n in (13, 15, 26, 6, 17, 29, 16, 24))
_PARITY, _WIDTH = np.array(0x1BD11BDA, WORD), np.array(32, WORD)
# So many entries stay in the processor's cache through all the rounds.
_CHUNK = 1 << 15
# Unrolled, the rounds fuse and run twice as quickly, but take twice as long to compile.
_WORTH_UNROLLING = 1024


_ROUNDS: Value = np.arange(1, 6, dtype=WORD)


def _four_rounds(number: Value, state: _State) -> _State:
    x, y, schedule, rotations = state
    for distance in rotations[:4]:
        x += y
        wrapped = y >> (_WIDTH - distance)
        y <<= distance
        y |= wrapped
        y ^= x
    x += schedule[1]
    y += schedule[2] + number
    return x, y, schedule[1:] + schedule[:1], rotations[4:] + rotations[:4]


def _scrambled(xp: Library, key: Words, counters: Value | int) -> Words:
    y = key[1] + counters
    state: _State = xp.zeros_like(y) + key[0], y, (*key, key[0] ^ key[1] ^ _PARITY), _ROTATIONS
    if xp is NUMPY:
        state = reduce(lambda s, n: _four_rounds(n, s), _ROUNDS, state)
    else:
        bounds = np.uint32(1), np.uint32(6)
        state = lax.fori_loop(*bounds, _four_rounds, state, unroll=y.size >= _WORTH_UNROLLING)
    return state[:2]


def scrambled(xp: Library, key: Words, counters: Value | int) -> Words:
    """The two words that a key makes of each counter. The key's words have at least one axis."""
    if xp is XLA or max(key[0].size, np.size(counters)) <= _CHUNK:
        return _scrambled(xp, key, counters)
    operands = np.broadcast_arrays(*key, np.asarray(counters, WORD))
    first, second, flat = (x.reshape(-1) for x in operands)
    words = np.empty((2, flat.size), WORD)
    for start in range(0, flat.size, _CHUNK):
        part = slice(start, start + _CHUNK)
        own = slice(1) if key[0].size == 1 else part
        words[0, part], words[1, part] = _scrambled(xp, (first[own], second[own]), flat[part])
    return words[0].reshape(operands[0].shape), words[1].reshape(operands[0].shape)


def as_bits(words: Words, dtype: DType) -> Value:
    if dtype.itemsize == 8:
        joined: Value = words[0].astype(dtype) << 32 | words[1].astype(dtype)
        return joined
    return (words[0] ^ words[1]).astype(dtype, copy=False)


def _keyed(name: str, result: Callable[..., ArrayType], finish: Callable[..., Value]) -> Primitive:
    def abstract(keys: ArrayType, counters: ArrayType, **params: DType) -> ArrayType:
        if keys != ArrayType((*counters.shape[: keys.ndim - 1], 2), WORD) or counters.dtype != WORD:
            raise ShapeError(f"{name}: the keys {keys} do not fit the counters {counters}.")
        return result(counters, **params)

    def run(xp: Library, keys: Value, counters: Value, **params: DType) -> Value:
        # An extra axis, since NumPy's scalars warn when they wrap around.
        shape = (1, *keys.shape[:-1]) + (1,) * (counters.ndim + 1 - keys.ndim)
        key = keys[..., 0].reshape(shape), keys[..., 1].reshape(shape)
        value: Value = finish(xp, scrambled(xp, key, counters[None]), **params)[0]
        return value

    primitive: Primitive = Primitive(
        name,
        abstract=abstract,
        numpy=lambda *values, **params: run(NUMPY, *values, **params),
        xla=lambda *arrays, **params: cast("jax.Array", run(XLA, *arrays, **params)),
        jvp=without_derivative(lambda: primitive),
        batch=lambda size, xs, batched, **params: primitive(
            *batch_all(size, xs, batched), **params
        ),
        hints=FUSIBLE,
    )
    return primitive


# A new key for each counter.
derive_keys = _keyed(
    "derive_keys",
    lambda counters: counters.with_shape((*counters.shape, 2)),
    lambda xp, words: xp.stack(words, -1),
)

# An unsigned integer for each counter.
random_bits = _keyed(
    "random_bits",
    lambda counters, dtype: counters.with_dtype(dtype),
    lambda xp, words, dtype: as_bits(words, dtype),
)
