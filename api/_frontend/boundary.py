"""What happens where users' code meets ours: entering a public function, and checking arguments."""

import importlib
from collections.abc import Callable, Sequence
from functools import wraps
from typing import ParamSpec, TypeVar, cast

from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Borrowed
from pullback.core.keys import KeyAsNumbers
from pullback.core.quiet import quiet
from pullback.core.source import hide_our_frames
from pullback.core.trace import active
from pullback.interpreters.backends.evaluator import EVALUATOR

P = ParamSpec("P")
R = TypeVar("R")
Function = Callable[..., object]


def _unshared(result: R) -> R:
    """A result with a copy of the array, or of each in a sequence, that is in a caller's memory."""
    if isinstance(result, Array):
        return cast(R, (result._like(result.weak_type) if result._stand_in else result)._kept())
    if isinstance(result, tuple | list) and Borrowed in map(type, result):
        return cast(R, getattr(result, "_make", type(result))(map(_unshared, result)))
    return result


def public(function: Callable[P, R], shares: bool = False) -> Callable[P, R]:
    """Errors from this function show only the user's frames.

    Its result is in no caller's memory, unless its purpose is that it `shares` that.
    """

    @wraps(function)
    def entry(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            result = function(*args, **kwargs)
            return result if shares else _unshared(result)
        except Exception as error:
            if isinstance(error, KeyAsNumbers):
                moved = importlib.import_module("pullback._frontend.moving_keys").moved
                if (keys := moved(function, args, kwargs)) is not None:
                    return cast(R, keys)
            hide_our_frames(error)
            raise

    return entry


def sharing(function: Callable[P, R]) -> Callable[P, R]:
    return public(function, shares=True)


def require_top_level(name: str) -> None:
    if active.trace is not EVALUATOR:
        raise TypeError(
            f"{name}: needs values, but was called inside {active.trace.name}. Call it outside, on "
            f"the whole function, as in {name}(grad(f), x)."
        )


def name_of(function: object) -> str:
    inner = getattr(function, "func", function)
    return f"`{getattr(inner, '__name__', type(inner).__name__)}`"


def check_callable(function: object, name: str) -> None:
    if not callable(function):
        raise TypeError(
            f"{name}: expected a function, but got a value of type {type(function).__name__}. "
            f"Write {name}(f)(x), not {name}(f(x))."
        )


def named_like(function: object, wrapper: Callable[P, R]) -> Callable[P, R]:
    """`functools.wraps`, without copying the attributes of a callable object."""
    assert callable(function)
    return wraps(function, updated=())(wrapper)


def call_with(function: Function, arguments: object) -> object:
    """Call a function with a pair `(args, kwargs)`."""
    assert isinstance(arguments, tuple)
    return function(*arguments[0], **arguments[1])


def as_pair(result: object, what: str, parts: str) -> Sequence[object]:
    if not isinstance(result, tuple | list) or len(result) != 2:
        found = tree.describe(tree.flatten(result)[1])
        raise TypeError(f"{what} must return a pair {parts}, but returned {found}.")
    return result


def documented(function: Callable[P, R], name: str, summary: str) -> Callable[P, R]:
    """`public`, for one of a family of functions that are made alike."""
    function.__name__ = function.__qualname__ = name
    function.__doc__ = summary
    return public(function)


def composite(function: Callable[P, R]) -> Callable[P, R]:
    """A public function that is made of others, whose intermediate values must not warn."""
    return public(quiet(function))
