"""What happens where users' code meets ours: errors, warnings and trees of arguments."""

import importlib
from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from typing import NamedTuple, ParamSpec, TypeVar, cast

from pullback._arrays import as_array
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Borrowed
from pullback.core.config import options
from pullback.core.errors import TracerArrayConversionError
from pullback.core.flags import merge, omit, pick
from pullback.core.quiet import quiet, quietly
from pullback.core.source import hide_our_frames
from pullback.core.trace import NUMPY_REWRITES, Tracer, active, escaped, is_usable
from pullback.core.tree import PyTreeDef
from pullback.interpreters.evaluate import EVALUATOR

P = ParamSpec("P")
R = TypeVar("R")
Function = Callable[..., object]


def _unshared(result: R) -> R:
    """A result with a copy of the array, or of each in a sequence, that is in a caller's memory."""
    if isinstance(result, Borrowed):
        return cast(R, result._kept())
    if isinstance(result, tuple | list) and Borrowed in map(type, result):
        return cast(R, getattr(result, "_make", type(result))(map(_unshared, result)))
    return result


def public(function: Callable[P, R]) -> Callable[P, R]:
    """Errors from this function show only the user's frames, and its result shares no memory."""

    @wraps(function)
    def entry(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return _unshared(function(*args, **kwargs))
        except Exception as error:
            hide_our_frames(error)
            raise

    return entry


def sharing(function: Callable[P, R]) -> Callable[P, R]:
    """`public`, for a function whose purpose is to share its argument's memory."""

    @wraps(function)
    def entry(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            return function(*args, **kwargs)
        except Exception as error:
            hide_our_frames(error)
            raise

    return entry


def transformed(function: Callable[P, R], like: object = None) -> Callable[P, R]:
    """`public`, for a function that runs traced code, in which NumPy must not warn.

    It takes its name and docstring from the user's function that it is `like`, or else its own.
    """

    def entry(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            try:
                result = quietly(function, *args, **kwargs)
            except ValueError as error:
                _restore_advice(error)
                raise
            if options.debug_nans:
                check_finite(result, quiet(function), args, kwargs)
            return result
        except Exception as error:
            hide_our_frames(error)
            raise

    return named_like(function if like is None else like, entry)


def check_finite(
    result: object, function: Function, args: tuple[object, ...], kwargs: dict[str, object]
) -> None:
    if active.trace is EVALUATOR:
        # Loaded late, as it needs the transformations that need this module.
        nans = importlib.import_module("pullback.debug._nans")
        nans.raise_unless_finite(result, function, (args, kwargs))


def require_top_level(name: str) -> None:
    if active.trace is not EVALUATOR:
        raise TypeError(
            f"{name}: needs values, but was called inside {active.trace.name}. Call it outside, on "
            f"the whole function, as in {name}(grad(f), x)."
        )


def _restore_advice(error: ValueError) -> None:
    """For `ndarray[i] = tracer`, NumPy replaces our error with one about sequences."""
    if str(error) == "setting an array element with a sequence." and error.__cause__:
        message = f"A tracer cannot be written into a NumPy array. {NUMPY_REWRITES}"
        raise TracerArrayConversionError(message).with_traceback(error.__traceback__) from None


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


def argument_path(structure: PyTreeDef, position: int) -> str:
    """Where a leaf of a pair `(args, kwargs)` stands, as in `argument 1['w']`."""
    argument, _, path = tree.leaf_path(structure, position)[4:].partition("]")
    return f"argument {argument}{path}"


def leaf_arrays(
    leaves: Sequence[object], locate: Callable[[int], str], advice: str = ""
) -> list[Array]:
    """Leaves as arrays. `locate` says where a bad one stands, from its position."""
    arrays = []
    for position, leaf in enumerate(leaves):
        try:
            arrays.append(as_array(leaf, ""))
        except TypeError as error:
            raise TypeError(f"{locate(position)}{error} {advice}".rstrip()) from None
    return arrays


def flatten_arrays(value: object, what: str) -> tuple[list[Array], PyTreeDef]:
    """A tree's leaves as arrays that are safe to keep. `what` names the tree in errors."""
    leaves, structure = tree.flatten(value)
    arrays = leaf_arrays(leaves, lambda n: what + tree.leaf_path(structure, n))
    return [checked(x._kept()) for x in arrays], structure


def checked(x: Array) -> Array:
    if isinstance(x, Tracer) and not is_usable(x):
        raise escaped(x)
    return x


def weak_types(arrays: Iterable[Array]) -> tuple[bool, ...]:
    return tuple([x.weak_type for x in arrays])


def with_weak_types(arrays: Iterable[Array | None], flags: Iterable[bool]) -> list[Array | None]:
    return [None if x is None else x._with_weak_type(flag) for x, flag in zip(arrays, flags)]


class Flattened:
    """A user's function of trees, as a function of arrays. Calling it records what it returned.

    Traces know nothing of weak types, so this restores them on the way in and on the way out.
    """

    structure: PyTreeDef
    weak: tuple[bool, ...]

    def __init__(
        self, function: Function, arguments: PyTreeDef, weak: Sequence[bool], name: str
    ) -> None:
        self.function = function
        self.arguments = arguments
        self.weak_arguments = weak
        self.name = name

    def call(self, arrays: Sequence[Array]) -> object:
        arguments = self.arguments.unflatten(with_weak_types(arrays, self.weak_arguments))
        assert isinstance(arguments, tuple)
        return self.function(*arguments)

    def record(self, result: object) -> list[Array]:
        arrays, self.structure = flatten_arrays(result, f"{self.name}: the result")
        self.weak = weak_types(arrays)
        return arrays

    def __call__(self, *arrays: Array) -> list[Array]:
        return self.record(self.call(arrays))

    def result(self, arrays: Iterable[Array | None]) -> object:
        """A tree like the function's result."""
        return self.structure.unflatten(with_weak_types(arrays, self.weak))


class Mixed(NamedTuple):
    """A tuple of Python values, flattened to the arrays among its leaves and the others."""

    arrays: list[Array]
    others: list[object]
    is_array: list[bool]
    structure: PyTreeDef

    @classmethod
    def of(cls, values: Sequence[object], kinds: tuple[type, ...]) -> "Mixed":
        """Leaves of these kinds count as arrays. A value that has none is kept whole."""

        def is_plain(value: object) -> bool:
            return not any(isinstance(leaf, kinds) for leaf in tree.flatten(value)[0])

        plain = {id(value) for value in values if is_plain(value)}
        leaves, structure = tree.flatten(
            tuple(values), (lambda x: id(x) in plain) if plain else None
        )
        is_array = [isinstance(leaf, kinds) for leaf in leaves]
        arrays = [checked(as_array(leaf, "an array")._kept()) for leaf in pick(leaves, is_array)]
        return cls(arrays, omit(leaves, is_array), is_array, structure)

    def with_leaves(self, leaves: Iterable[object]) -> tuple[object, ...]:
        values = self.structure.unflatten(merge(self.is_array, leaves, self.others))
        assert isinstance(values, tuple)
        return values

    def holding(self, arrays: Iterable[Array]) -> tuple[object, ...]:
        return self.with_leaves(with_weak_types(arrays, weak_types(self.arrays)))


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
