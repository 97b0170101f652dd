"""What all distributions share: checking the key, shape and dtype, and uniform fractions."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, broadcast_to, common_shape
from pullback._frontend.axes import Ints, as_shape
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.quiet import quietly
from pullback.core.types import DType, Shape, float_info, kind
from pullback.primitives.elementwise.arithmetic import sub
from pullback.primitives.elementwise.bits import bitcast, shift_right
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.logic import bit_or
from pullback.random._keys import Key, check_key, raw, unsigned

_KINDS = {"f": "float", "c": "complex", "i": "signed integer", "u": "unsigned integer"}


class Sampler(Protocol):
    def __call__(
        self,
        key: Key,
        shape: Ints | None,
        dtype: DTypeLike | None,
        /,
        *parameters: ArrayLike,
        **options: object,
    ) -> Array: ...


def chosen_dtype(dtype: DTypeLike | None, kinds: str, name: str) -> DType:
    """A user's `dtype`, which must be of one of these kinds, and by default is of the first."""
    chosen = dtypes.default(kinds[0]) if dtype is None else dtypes.resolve(dtype, name)
    if kind(chosen) not in kinds:
        allowed = " or ".join(_KINDS[letter] for letter in kinds)
        raise ValueError(f"{name}: dtype must be a {allowed} type, not {chosen}.")
    return chosen


def sampler(kinds: str = "f") -> Callable[[Callable[..., Array]], Sampler]:
    """Make `function(key, shape, dtype, *parameters)` an operation that checks its arguments.

    It gets parameters that broadcast to the shape, which by default is theirs. They and its result
    are converted to the dtype, but for the parameters of a distribution of integers.
    """

    def decorate(function: Callable[..., Array]) -> Sampler:
        name = function.__name__.lstrip("_")

        def checked(
            key: Array, *parameters: Array, shape: Shape | None, dtype: DType, **options: object
        ) -> Array:
            check_key(key, name)
            if shape is None:
                shape = common_shape([x.shape for x in parameters], name)
            for x in parameters:
                broadcast_to(x, shape, name)
            if kinds[0] == "f":
                parameters = tuple(cast(x, dtype)._with_weak_type(False) for x in parameters)
            return cast(quietly(function, key, shape, dtype, *parameters, **options), dtype)

        checked.__name__ = name
        run = operation(checked)

        def draw(
            key: Key,
            shape: Ints | None,
            dtype: DTypeLike | None,
            /,
            *parameters: ArrayLike,
            **options: object,
        ) -> Array:
            # Beside a narrow integer such as a key, a Python integer would get no kernel.
            numbers = [float(x) if type(x) is int else x for x in parameters]
            shape = None if shape is None else as_shape(shape, name)
            dtype = chosen_dtype(dtype, kinds, name)
            return run(raw(key), *numbers, shape=shape, dtype=dtype, **options)

        return draw

    return decorate


def fractions(key: Array, shape: Shape, dtype: DType) -> Array:
    """Numbers in [0, 1): random digits under the exponent of 1, less that 1."""
    digits = int(float_info(dtype).nmant)
    itemsize = dtype.itemsize if digits > 8 else 1
    bits = cast(unsigned(key, shape, itemsize), np.dtype(f"u{dtype.itemsize}"))
    one = int(np.ones((), dtype).view(bits.dtype))
    return sub(bitcast(bit_or(shift_right(bits, 8 * itemsize - digits), one), dtype=dtype), 1)


def between(key: Array, shape: Shape, dtype: DType, low: float) -> Array:
    """Numbers in [low, 1), for a transformation that is infinite just below."""
    return fractions(key, shape, dtype) * (1 - low) + low


def is_fine(mode: str | None, name: str) -> bool:
    """Whether `mode` asks for twice the usual number of random digits."""
    if mode not in (None, "low", "high"):
        raise ValueError(f"{name}: mode must be 'low' or 'high', not {mode!r}.")
    return mode == "high"
