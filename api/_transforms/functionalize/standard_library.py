"""Python's own functions that call the user's code, or that make arrays."""

import contextlib
import copy
import functools
import itertools
from collections.abc import Callable
from functools import partial
from types import BuiltinFunctionType, FunctionType
from typing import SupportsAbs

from pullback._transforms.functionalize import python_numbers
from pullback._transforms.functionalize.arguments import deep_copy
from pullback._transforms.functionalize.crossing import adopted
from pullback._transforms.functionalize.owners import is_users

Function = Callable[..., object]
Replace = Callable[[object], Function]

# Where each of these takes its callback.
_HIGHER_ORDER: dict[object, int | str] = {
    **dict.fromkeys([filter, functools.reduce, itertools.starmap, map], 0),
    **dict.fromkeys([max, min, sorted], "key"),
    itertools.accumulate: 1,
}
_MAKING_ARRAYS = frozenset({copy.copy, pow, sum})
# Every function that one of these decorators returns has the same code.
_CONTEXT_MANAGER = vars(contextlib)["contextmanager"](iter).__code__
_SINGLE_DISPATCH = vars(functools)["singledispatch"](iter).__code__


def following(
    replace: Replace, place: int | str, function: Function, /, *args: object, **kwargs: object
) -> object:
    """Call a function whose argument at `place` is a callback."""
    given = [replace(x) if n == place else x for n, x in enumerate(args)]
    options = {key: replace(x) if key == place else x for key, x in kwargs.items()}
    return function(*given, **options)


def _adopting(function: Function, /, *args: object, **kwargs: object) -> object:
    return adopted([function(*args, **kwargs)])


def _abs(replace: Replace, x: SupportsAbs[object]) -> object:
    method = getattr(x, "__abs__", None) if is_users(type(x)) else None
    return replace(method)() if method else adopted([abs(x)])


def _dispatching(
    replace: Replace, dispatch: Function, first: object, /, *args: object, **kwargs: object
) -> object:
    return replace(dispatch(python_numbers.type_of(first)))(first, *args, **kwargs)


def counterpart(function: Function, replace: Replace) -> Function:
    """What to call in the place of one of Python's functions. `replace` does so for any other."""
    if type(function) not in (type, BuiltinFunctionType, FunctionType):
        return function
    code = getattr(function, "__code__", None)
    if code is _CONTEXT_MANAGER:
        decorator: Callable[..., Function] = contextlib.contextmanager
        return decorator(replace(vars(function)["__wrapped__"]))
    if code is _SINGLE_DISPATCH:
        return partial(_dispatching, replace, vars(function)["dispatch"])
    if function is abs:
        return partial(_abs, replace)
    if function is copy.deepcopy:
        return deep_copy
    if function in _MAKING_ARRAYS:
        return partial(_adopting, function)
    found, place = python_numbers.REPLACEMENTS.get(function, function), _HIGHER_ORDER.get(function)
    return found if place is None else partial(following, replace, place, found)
