"""How an array function runs: by a cached kernel if it can, and by primitives if not."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from typing import NamedTuple, Protocol

import numpy as np

from pullback import _dtypes
from pullback._arrays import ArrayLike, as_array, is_array_like
from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.config import options
from pullback.core.source import hide_our_frames
from pullback.core.trace import active
from pullback.core.types import ArrayType
from pullback.interpreters.kernel import Kernel, make_kernel
from pullback.interpreters.stage import stage_closed

# Making a kernel costs as much as this many calls without one, so no sequence of calls takes more
# than twice its best time. A call counts once more for each so many entries of its result.
PATIENCE = 8
_ENTRIES_PER_CALL = 10_000
_MOST_OPERANDS = 32

kernels: Cache[object, Kernel] = Cache(4096)
_sightings: Cache[object, int] = Cache(4096)


class Operation(Protocol):
    def __call__(self, *operands: ArrayLike, **static: object) -> Array: ...


def _signature(x: object) -> object:
    """What a kernel must know about an operand that is not an `Array`; None if none can take it."""
    cls = type(x)
    if cls is float:
        return cls
    if type(x) is np.ndarray:
        return (x.shape, x.dtype) if x.dtype.isnative else None
    if type(x) is int:
        return cls if -(2**31) < x < 2**31 else None
    return cls if cls is bool or cls is complex or isinstance(x, np.generic) else None


class _Definition(NamedTuple):
    """A function of `Array`s, with its other arguments as keywords, and the name for its errors."""

    function: Callable[..., Array]
    name: str

    def apply(self, arrays: Sequence[Array], static: Mapping[str, object]) -> Array:
        result = self.function(*arrays, **static)._kept()
        for x in arrays:
            if not x.weak_type:
                return result._with_weak_type(False)
        return result._with_weak_type(static.get("dtype") is None)

    def general(
        self, key: tuple[object, ...], operands: Sequence[object], static: Mapping[str, object]
    ) -> Array:
        name = str(static.get("name", self.name))
        result = self.apply([as_array(x, name) for x in operands], static)
        if None not in key and not active.trace.observed and key not in kernels:
            sightings = _sightings.get(key, 0) + 1 + result.size // _ENTRIES_PER_CALL
            if _sightings.store(key, sightings) >= PATIENCE:
                kernels.store(key, self.derive(operands, static))
        return result

    def derive(self, operands: Sequence[object], static: Mapping[str, object]) -> Kernel:
        examples = [x if isinstance(x, Array) else as_array(x, self.name) for x in operands]
        if any(map(_is_python_integer, examples)) and any(map(_is_narrow_integer, examples)):
            # Whether a Python integer fits depends on its value, which a kernel does not look at.
            return lambda *operands: None
        weak_type = False

        def staged(*tracers: Array) -> list[Array]:
            nonlocal weak_type
            weakened = [x._with_weak_type(like.weak_type) for x, like in zip(tracers, examples)]
            result = self.apply([as_array(x, self.name) for x in weakened], static)
            weak_type = result.weak_type
            return [result]

        types = [
            ArrayType(x.shape, x.dtype) if isinstance(x, np.ndarray | np.generic) else example.type
            for x, example in zip(operands, examples)
        ]
        return make_kernel(stage_closed(staged, types), operands, weak_type)


def _is_python_integer(x: Array) -> bool:
    return x.weak_type and x.dtype.kind in "iu"


def _is_narrow_integer(x: Array) -> bool:
    return x.dtype.kind in "iu" and x.dtype != _dtypes.default("i")


def _name(function: Callable[..., Array]) -> str:
    return function.__name__.lstrip("_")


def operation(function: Callable[..., Array]) -> Operation:
    """Make a function of `Array`s take any array-like, follow weak types, and run by kernels.

    Arrays are passed by position. Anything else is passed by keyword, always in the same order, as
    a hashable value for which equal means interchangeable: no floats, and no 1 beside a 1.0.
    A function that serves several public ones takes the `name` for its errors as a keyword.
    """
    definition = _Definition(function, _name(function))

    @wraps(function)
    def dispatch(*operands: ArrayLike, **static: object) -> Array:
        key: tuple[object, ...] = (None,)
        if len(operands) <= _MOST_OPERANDS:
            signatures = [x._signature if isinstance(x, Array) else _signature(x) for x in operands]
            key = (function, options.default_float, tuple(static.values()), *signatures)
            kernel = kernels.get(key)
            if kernel is not None and (result := kernel(*operands)) is not None:
                return result
        return definition.general(key, operands, static)

    return dispatch


class Unary(Protocol):
    def __call__(self, x: ArrayLike, /) -> Array: ...


class Binary(Protocol):
    def __call__(self, x: ArrayLike, y: ArrayLike, /) -> Array: ...


def unary(function: Callable[[Array], Array]) -> Unary:
    """`operation` for one array and nothing else. Most calls are this or `binary`, so it pays."""
    definition = _Definition(function, _name(function))

    @wraps(function)
    def dispatch(x: ArrayLike, /) -> Array:
        key = (
            function,
            options.default_float,
            x._signature if isinstance(x, Array) else _signature(x),
        )
        kernel = kernels.get(key)
        if kernel is not None and (result := kernel(x)) is not None:
            return result
        try:
            return definition.general(key, (x,), {})
        except Exception as error:
            hide_our_frames(error)
            raise

    return dispatch


def binary(function: Callable[[Array, Array], Array]) -> Binary:
    """`operation` for two arrays and nothing else."""
    definition = _Definition(function, _name(function))

    @wraps(function)
    def dispatch(x: ArrayLike, y: ArrayLike, /) -> Array:
        key = (
            function,
            options.default_float,
            x._signature if isinstance(x, Array) else _signature(x),
            y._signature if isinstance(y, Array) else _signature(y),
        )
        kernel = kernels.get(key)
        if kernel is not None and (result := kernel(x, y)) is not None:
            return result
        try:
            return definition.general(key, (x, y), {})
        except Exception as error:
            hide_our_frames(error)
            raise

    return dispatch


Operator = Callable[[Array, object], object]


def operator(function: Binary, reflected: bool = False) -> Operator:
    """A binary function as a method such as `__add__`, which defers to types it does not know."""

    def method(self: Array, other: object) -> object:
        try:
            return call(other, self) if reflected else call(self, other)
        except Exception as error:
            if not is_array_like(other):
                return NotImplemented
            hide_our_frames(error)
            raise

    call: Callable[..., Array] = function
    return method
