"""Working on values: for shapes that depend on them, and for speed where nothing is traced."""

import contextlib
import inspect
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar, cast

import numpy as np

from pullback import _dtypes
from pullback._boundary import public
from pullback.core.array import Array
from pullback.core.concrete import AcceleratorArray, Borrowed, Concrete, HostArray
from pullback.core.config import options
from pullback.core.errors import ConcretizationTypeError
from pullback.core.trace import active
from pullback.core.types import Value
from pullback.interpreters.evaluate import EVALUATOR

P = ParamSpec("P")
R = TypeVar("R")

_LARGE_SIZE = 4096


def known_value(x: Array) -> Value | None:
    """The value of `x`, which it has even under an un-jitted `grad`; None if staged or batched."""
    try:
        return np.asarray(x._peek("index()"))
    except ConcretizationTypeError:
        return None


def deciding_value(x: Array, name: str, advice: str) -> Value:
    """The value of an array that the shape of a result depends on."""
    value = known_value(x)
    if value is None:
        raise ConcretizationTypeError(
            f"{name}: the result's shape depends on the values of a {x.type} array, which are not "
            f"known under jit, vmap or a lax loop. {advice}"
        )
    return value


def from_numpy(value: Value) -> Array:
    """An array for a value that we have just made, in 32 bits if `default_float` says so."""
    return HostArray(value.astype(_dtypes.narrowed(value.dtype), copy=False))


def are_plain(*arrays: Array) -> bool:
    """Whether NumPy can take these as they are: nothing is traced, and it knows their dtypes."""
    return not active.trace.observed and all(
        isinstance(x, Concrete) and type(x) is not AcceleratorArray and x.dtype.kind in "buifc"
        for x in arrays
    )


@np.errstate(all="ignore")
def in_numpy(kernel: Callable[..., Value], *arrays: Array, **params: object) -> Array:
    """One of NumPy's kernels on plain arrays, where it beats our composition of primitives."""
    return from_numpy(kernel(*(x._peek("index()") for x in arrays), **params))


def _safe(result: R) -> R:
    return cast(R, result._kept()) if isinstance(result, Borrowed) else result


def composite(function: Callable[P, R]) -> Callable[P, R]:
    """A public function that is made of others, whose intermediate values must not warn."""
    quiet = np.errstate(all="ignore")(function)
    return public(wraps(function)(lambda *args, **kwargs: _safe(quiet(*args, **kwargs))))


def _is_plain(x: object) -> bool:
    if isinstance(x, Array):
        return are_plain(x) and not x.weak_type and x.dtype.char in "fdFDl?"
    return all(map(_is_plain, x)) if isinstance(x, tuple | list) else not isinstance(x, Value)


def _as_numpy(x: object) -> object:
    if isinstance(x, tuple | list):
        return tuple(map(_as_numpy, x))
    return x.value if isinstance(x, Concrete) else x


def _as_ours(x: object) -> object:
    if isinstance(x, tuple | list):
        return (tuple if isinstance(x, tuple) else list)(map(_as_ours, x))
    return from_numpy(np.asarray(x))


def like_numpy(kernel: Callable[..., object]) -> Callable[[Callable[P, R]], Callable[P, R]]:
    """`composite`, for a function that means the same as one of NumPy's.

    On large arrays outside any transformation, where NumPy's own is quickest, that runs instead.
    """

    def decorate(function: Callable[P, R]) -> Callable[P, R]:
        @wraps(function)
        def choose(*args: P.args, **kwargs: P.kwargs) -> R:
            large = any(isinstance(x, Concrete) and x.size >= _LARGE_SIZE for x in args)
            if large and active.trace is EVALUATOR and options.default_float == "float64":
                known = inspect.signature(kernel).parameters
                if _is_plain([*args, *kwargs.values()]) and all(name in known for name in kwargs):
                    given = {name: _as_numpy(value) for name, value in kwargs.items()}
                    with contextlib.suppress(np.linalg.LinAlgError):
                        return cast(R, _as_ours(kernel(*map(_as_numpy, args), **given)))
            return function(*args, **kwargs)

        return composite(choose)

    return decorate
