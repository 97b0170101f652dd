"""What is called in place of each function that the user's code calls."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from types import (
    BuiltinFunctionType,
    CodeType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    ModuleType,
)
from typing import cast

import numpy as np

from pullback._transforms.functionalize import (
    members,
    python_numbers,
    scipy_names,
    standard_library,
)
from pullback._transforms.functionalize.arguments import pure_call
from pullback._transforms.functionalize.crossing import (
    Lender,
    adopted,
    arguments_with,
    as_numpy_gives,
    call_in_library,
    raise_if_failed,
    replaced,
    value_of,
)
from pullback._transforms.functionalize.hooks import Hooks
from pullback._transforms.functionalize.instrument import instrumented
from pullback._transforms.functionalize.mapping import MAPPERS, vectorized
from pullback._transforms.functionalize.mutable import Mutable, has_tracer, holding
from pullback._transforms.functionalize.numpy_calls import call_function, call_ufunc, is_served
from pullback._transforms.functionalize.owners import Owner, owner_of
from pullback._transforms.functionalize.random_draws import DRAWS
from pullback._transforms.functionalize.selection import Selection
from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.errors import TracerArrayConversionError
from pullback.core.source import user_line
from pullback.core.trace import Tracer, active
from pullback.interpreters.backends.evaluator import EVALUATOR

Function = Callable[..., object]

# Code objects compare by value, which ignores their file, so these go by identity. Each entry holds
# the original, so that its id is not used again.
_codes: Cache[int, tuple[CodeType, CodeType]] = Cache(8192)
_replacements: Cache[object, object] = Cache(4096)
_USER = Owner.USER
# Callables of these classes belong to a module, and are the same from call to call.
_FIXED = frozenset({type, np.ufunc, type(np.sum)})


def _is_instrumented(code: CodeType) -> bool:
    return bool(code.co_consts) and code.co_consts[-1] is _HOOKS


def _instrumented(code: CodeType) -> CodeType:
    if found := _codes.get(id(code)):
        return found[1]
    if _is_instrumented(code):
        return code
    new = instrumented(code, _HOOKS, _instrumented)
    return _codes.store(id(code), (code, new.replace(co_consts=(*new.co_consts, _HOOKS))))[1]


def followed(function: FunctionType) -> Function:
    """The same function with instrumented code."""
    code = _instrumented(function.__code__)
    if code is function.__code__:
        return function
    copy = FunctionType(
        code, function.__globals__, None, function.__defaults__, function.__closure__
    )
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _module_of(function: object) -> object:
    """Where a callable's code is, whatever `functools.wraps` has made it claim."""
    if isinstance(function, FunctionType):
        return function.__globals__.get("__name__")
    if isinstance(function, MethodType) and type(function.__func__) is FunctionType:
        return _module_of(function.__func__)
    if isinstance(function, type) or type(function) in _FIXED:
        return getattr(function, "__module__", None)
    owner = (
        getattr(function, "__self__", None)
        if type(function) in (BuiltinFunctionType, MethodType)
        else function
    )
    if owner is None or isinstance(owner, ModuleType):
        return getattr(function, "__module__", None) or "builtins"
    return (owner if isinstance(owner, type) else type(owner)).__module__


def _is_callback(x: object) -> bool:
    function = x.func if type(x) is partial else x
    return (
        type(function) in (FunctionType, MethodType)
        and owner_of(_module_of(function)) is Owner.USER
    )


def _given(args: Sequence[object], kwargs: Mapping[str, object]) -> Sequence[object]:
    return [*args, *kwargs.values()] if kwargs else args


def _may_be_traced(args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    """A callback may close over tracers."""
    given = _given(args, kwargs)
    return (
        has_tracer(given)
        or any(map(scipy_names.is_served, given))
        or (active.trace is not EVALUATOR and any(map(_is_callback, given)))
    )


def _as_pure(all_arrays: bool, x: object) -> object:
    """An argument for Pullback's own functions, which take values and pure functions."""
    if not _is_callback(x):
        return value_of(x)
    function = cast(Function, x)
    return wraps(function)(
        lambda *args, **kwargs: pure_call(
            lambda *a, **k: replacement(function)(*a, **k), args, kwargs, replacement, all_arrays
        )
    )


def _in_pullback(function: Function, /, *args: object, **kwargs: object) -> object:
    given, options = arguments_with(partial(_as_pure, False), args, kwargs)
    return adopted([function(*given, **options)])


def _serving(ours: Function, /, *args: object, **kwargs: object) -> object:
    """One of Pullback's functions in the place of SciPy's."""
    given, options = arguments_with(partial(_as_pure, True), args, kwargs)
    return as_numpy_gives(ours(*given, **options))


def _returning_real(x: object) -> object:
    if not _is_callback(x):
        return x
    function = cast(Function, x)
    return wraps(function)(lambda *a, **k: replaced(replacement(function)(*a, **k), Lender()))


def _in_library(function: Function, /, *args: object, **kwargs: object) -> object:
    try:
        options = {key: _returning_real(x) for key, x in kwargs.items()}
        return call_in_library(function, list(map(_returning_real, args)), options)
    except TracerArrayConversionError as error:
        name = getattr(function, "__qualname__", type(function).__qualname__)
        raise TracerArrayConversionError(
            f"{user_line()} passes a traced value to `{name}`, which needs real numbers. Use a "
            "function that Pullback has, or wrap this one with pullback.extend.Primitive."
        ) from error


def _in_scipy(function: Function, /, *args: object, **kwargs: object) -> object:
    ours = scipy_names.counterpart(function) if _may_be_traced(args, kwargs) else None
    if not ours:
        return _in_library(function, *args, **kwargs)
    result = _serving(ours, *args, **kwargs)
    if str(getattr(function, "__module__", "")).startswith("scipy.linalg"):
        raise_if_failed(result, function, args, kwargs)
    return result


def _in_numpy(function: Function, /, *args: object, **kwargs: object) -> object:
    """One of NumPy's that Pullback lacks. If it is written in Python, it is followed."""
    if _may_be_traced(args, kwargs) and (inside := _python_part(function)):
        return inside(*args, **kwargs)
    return _in_library(function, *args, **kwargs)


def _python_part(function: object) -> Function | None:
    function = getattr(function, "_implementation", function)
    if type(function) is FunctionType:
        return followed(function)
    if type(function) is MethodType and type(function.__func__) is FunctionType:
        return MethodType(followed(function.__func__), function.__self__)
    if isinstance(function, type):
        is_plain = type(function).__call__ is type.__call__
        is_python = FunctionType in map(type, _constructors(function))
        return partial(_construct, function) if is_plain and is_python else None
    method = type(function).__call__
    return MethodType(followed(method), function) if type(method) is FunctionType else None


def _constructors(cls: type) -> list[Function]:
    return [getattr(cls, name) for name in ("__new__", "__init__")]


def _construct(cls: type, /, *args: object, **kwargs: object) -> object:
    def apply(method: Function, first: object) -> object:
        if method in _constructors(object):
            return method(first)
        return (followed(method) if type(method) is FunctionType else method)(
            first, *args, **kwargs
        )

    made = apply(_constructors(cls)[0], cls)
    if issubclass(type(made), cls):
        apply(_constructors(type(made))[1], made)
    return made


def _mapper(function: Function, /, *args: object, **kwargs: object) -> object:
    def through(x: object) -> object:
        """A class here is a dtype."""
        return replacement(x) if callable(x) and not isinstance(x, type) else x

    given, options = arguments_with(through, args, kwargs)
    return function(*given, **options)


def _of_array(method: MethodType) -> Function:
    """A method of a tracer that stands for NumPy's value, such as a scalar."""
    x = cast(Array, method.__self__)
    if method.__name__ in ("item", "tolist") and isinstance(x, Tracer):
        return partial(members.call_method, method.__name__, holding(x))
    return partial(_in_pullback, method)


def _of_numpy(function: Function) -> Function:
    owner = getattr(function, "__self__", None)
    if isinstance(function, np.ufunc):
        return partial(call_ufunc, function, "__call__")
    if isinstance(owner, np.ufunc):
        return partial(call_ufunc, owner, function.__name__)
    if type(owner) is np.ndarray:
        return partial(members.call_method, function.__name__, owner)
    if type(owner).__module__.startswith("numpy.random") and function.__name__ in DRAWS:
        return partial(_drawing, partial(DRAWS[function.__name__], owner), function)
    if function is np.vectorize:
        return function
    if isinstance(function, np.vectorize):
        return partial(
            _mapping, partial(vectorized, function, replacement(function.pyfunc)), function
        )
    if type(function) in _FIXED | {FunctionType, BuiltinFunctionType} and function in MAPPERS:
        return partial(_mapping, partial(_mapper, MAPPERS[function]), function)
    return partial(call_function if is_served(function) else _in_numpy, function)


def _drawing(ours: Function, theirs: Function, /, *args: object, **kwargs: object) -> object:
    if has_tracer(_given(args, kwargs)):
        return ours(*args, **kwargs)
    return _in_library(theirs, *args, **kwargs)


def _mapping(ours: Function, theirs: Function, /, *args: object, **kwargs: object) -> object:
    """NumPy's loops over a callback, whose results may be traced whatever the arguments are."""
    if active.trace is EVALUATOR:
        return _in_library(theirs, *args, **kwargs)
    return ours(*args, **kwargs)


def _find(function: Function) -> Function:
    if isinstance(function, np.ufunc):
        return _of_numpy(function)
    if type(function) is MethodDescriptorType and function.__objclass__ is np.ndarray:
        return partial(members.call_method, function.__name__)
    module = _module_of(function)
    match owner_of(module):
        case Owner.USER:
            return _python_part(function) or (
                function if isinstance(function, type) else partial(_in_library, function)
            )
        case Owner.PYTHON:
            return standard_library.counterpart(function, replacement_for_one)
        case Owner.NUMPY:
            return _of_numpy(function)
        case Owner.SCIPY:
            return partial(_in_scipy, function)
        case Owner.PULLBACK if str(getattr(function, "__module__", "")).startswith("pullback.tree"):
            is_mapping = re.search("map|reduce", getattr(function, "__name__", ""))
            following = partial(standard_library.following, replacement_for_one, 0, function)
            return following if is_mapping else function
        case Owner.PULLBACK:
            owner = getattr(function, "__self__", function)
            return partial(_serving if scipy_names.is_served(owner) else _in_pullback, function)
    return partial(_in_library, function)


def replacement(x: object) -> Function:
    """What to call in the place of `x`."""
    if type(x) is FunctionType and owner_of(x.__globals__.get("__name__")) is _USER:
        return followed(x)
    function, cls = cast(Function, x), type(x)
    if type(x) is MethodType:
        if type(x.__self__) in (Mutable, Selection):
            return x
        if isinstance(x.__self__, Array):
            return _of_array(x)
    elif type(x) is partial:
        return partial(replacement(x.func), *x.args, **x.keywords)
    elif cls in _FIXED or (
        type(x) is BuiltinFunctionType and isinstance(x.__self__, ModuleType | None)
    ):
        if (found := _replacements.get(x)) is not None:
            return cast(Function, found)
        found = _find(function)
        return (
            found
            if owner_of(_module_of(x)) is Owner.USER
            else cast(Function, _replacements.store(x, found))
        )
    return _find(function) if callable(x) else function


def replacement_for_one(x: object) -> Function:
    """The same, for a call with one argument."""
    return python_numbers.type_of if x is type else replacement(x)


_HOOKS = Hooks(replacement, replacement_for_one, followed)
members.install()
