"""What the user's instrumented code does at each operator, attribute and subscript.

Each hook does what Python would, but makes a `Mutable` of any new ndarray, follows the user's own
special methods and properties, and gives libraries real ndarrays.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from types import FunctionType
from typing import cast

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.stand_ins import NDARRAY
from pullback._transforms.functionalize import members, python_numbers, scipy_names
from pullback._transforms.functionalize.cell import Cell, outside_error
from pullback._transforms.functionalize.crossing import (
    Lender,
    adopted,
    as_numpy_gives,
    call_on_real_arrays,
    replaced,
    value_of,
)
from pullback._transforms.functionalize.mutable import PYTHON_NUMBERS, Mutable, has_tracer, scalar
from pullback._transforms.functionalize.owners import Owner, is_users, owner_of
from pullback._transforms.functionalize.scope import running
from pullback._transforms.functionalize.selection import Selection
from pullback.core import errors
from pullback.core.array import Array
from pullback.core.trace import Tracer
from pullback.core.types import BOOL, ArrayType, Value

Function = Callable[..., object]
Follow = Callable[[FunctionType], Function]

_NUMBERS = PYTHON_NUMBERS | {np.float64, np.float32, np.int64, np.bool_, np.complex128}
_OWN = frozenset({Mutable, Selection})
_CONTAINERS = frozenset({Mutable, list, tuple, dict, str, range})
_JOINERS = {id(getattr(np, name)): getattr(pnp, name) for name in ("c_", "mgrid", "ogrid", "r_")}
# The direct call raises none of these.
_REFUSALS = (
    errors.ConcretizationTypeError,
    errors.InPlaceError,
    errors.NonConcreteBooleanIndexError,
    errors.UnexpectedTracerError,
)
_GLOBAL = (
    "an array from outside the functionalized function, such as a global, at a traced index. Pass "
    "that array as an argument, or write into a copy of it."
)


class _Hook:
    __slots__ = ("follow",)

    def __init__(self, follow: Follow) -> None:
        self.follow = follow

    def special(self, x: object, name: str) -> Function | None:
        """A special method that the user wrote, instrumented."""
        method = getattr(type(x), name, None) if is_users(type(x)) else None
        return self.follow(method) if type(method) is FunctionType else None


def _is_in_library(x: object) -> bool:
    owner = owner_of(type(x).__module__)
    return owner is Owner.LIBRARY or owner is Owner.SCIPY or owner is Owner.NUMPY


class _Unary(_Hook):
    __slots__ = ("name", "python")

    def __init__(self, follow: Follow, name: str) -> None:
        super().__init__(follow)
        self.name, self.python = f"__{name}__", getattr(operator, name)

    def __getitem__(self, x: object) -> object:
        if type(x) in _NUMBERS or type(x) in _OWN:
            return self.python(x)
        return adopted([(self.special(x, self.name) or self.python)(x)])


class _Binary(_Hook):
    __slots__ = ("divides", "function", "is_in_place", "name", "ours", "python")

    def __init__(self, follow: Follow, name: str) -> None:
        super().__init__(follow)
        self.python = getattr(operator, f"__{name}__")
        self.is_in_place = name not in members.BINARY
        self.name = name[self.is_in_place :]
        self.divides = self.name in ("floordiv", "mod", "pow", "truediv")
        self.ours = members.BINARY[self.name]
        self.function: Callable[[object, object], Array] = getattr(
            pnp, members.FUNCTIONS[self.name]
        )

    def __getitem__(self, operands: tuple[object, object]) -> object:
        a, b = operands
        left, right = type(a), type(b)
        if left in _NUMBERS:
            if right in _NUMBERS:
                return self.python(a, b)
            is_scalar = True
        else:
            is_scalar = isinstance(a, Tracer) and a._stand_in is NDARRAY and not a.type.shape
        if right in _OWN:
            if is_scalar or (not self.is_in_place and (left in _OWN or left is np.ndarray)):
                return self.ours(a, b)
        elif is_scalar and (
            right in _NUMBERS
            or (isinstance(b, Tracer) and b._stand_in is NDARRAY and not b.type.shape)
        ):
            result = self.function(a, b)
            if result.type.dtype is BOOL:
                return python_numbers.compared(result, a, b, self.name == "add")
            if self.divides and result.weak_type:
                return python_numbers.divided(result, self.python, a, b)
            result._stand_in = NDARRAY
            return result if isinstance(result, Tracer) else scalar(result)
        if left in _OWN and (right in _NUMBERS or right in _OWN or isinstance(b, Array)):
            return self.python(a, b)
        return self._in_general(a, b) if running.get() else self.python(a, b)

    def _in_general(self, a: object, b: object) -> object:
        method = self.is_in_place and self.special(a, f"__i{self.name}__")
        method = method or self.special(a, f"__{self.name}__")
        if method and (type(a) is type(b) or not issubclass(type(b), type(a))):
            result = method(a, b)
            return self.python(a, b) if result is NotImplemented else result
        if type(a) in _NUMBERS and (method := self.special(b, f"__r{self.name}__")):
            result = method(b, a)
            return self.python(a, b) if result is NotImplemented else result
        if type(a) in _CONTAINERS and type(a) is not Mutable and type(b) is type(a):
            return self.python(a, b)
        if has_tracer([a, b]):
            if scipy_names.is_sparse(a) or scipy_names.is_sparse(b):
                return as_numpy_gives(scipy_names.operate(self.name, value_of(a), value_of(b)))
            if self.is_in_place and type(a) is np.ndarray:
                raise outside_error()
        elif (_is_in_library(a) or _is_in_library(b)) and not (
            self.is_in_place and type(a) in _OWN
        ):
            return call_on_real_arrays(self.python, (a, b), {})
        if scipy_names.is_served(a) or scipy_names.is_served(b):
            return as_numpy_gives(self.python(value_of(a), value_of(b)))
        return adopted([self.python(a, b)])


def _read_only(table: Value) -> Mutable:
    buffer = table if table.flags.forc else table.copy()
    cell = Cell(ArrayType(buffer.shape, buffer.dtype), buffer)
    cell.refusal = _GLOBAL
    return Mutable(cell, buffer, ())


class _GetItem(_Hook):
    __slots__ = ()

    def __getitem__(self, operands: tuple[object, object]) -> object:
        x, index = operands
        if type(x) is Mutable:
            return x.__getitem__(index)
        if type(x) in _CONTAINERS or not running.get():
            return cast("Mutable", x)[index]
        if method := self.special(x, "__getitem__"):
            return method(x, index)
        if type(x) is np.ndarray and has_tracer([index]):
            return _read_only(x)[index]
        if id(x) in _JOINERS and has_tracer([index]):
            return as_numpy_gives(_JOINERS[id(x)][replaced(index, value_of)])
        if _is_in_library(x):
            return call_on_real_arrays(operator.getitem, operands, {})
        if owner_of(type(x).__module__) is Owner.PULLBACK or isinstance(x, Array):
            found = [cast(Mutable, x)[replaced(index, value_of)]]
            return as_numpy_gives(found[0]) if scipy_names.is_served(x) else adopted(found)
        return cast(Mutable, x)[index]


class _SetItem(_Hook):
    __slots__ = ()

    def __getitem__(self, operands: tuple[object, object, object]) -> None:
        value, x, index = operands
        if type(x) is Mutable:
            x.__setitem__(index, value)
            return
        if type(x) not in _CONTAINERS and running.get():
            if method := self.special(x, "__setitem__"):
                method(x, index, value)
                return
            is_real = type(x) is np.ndarray and x.dtype != object
            if (is_real and has_tracer([value, index])) or (
                isinstance(x, Tracer) and x._stand_in and x.shape
            ):
                raise outside_error()
            if is_real or (_is_in_library(x) and type(x) is not np.ndarray):
                index, value = replaced(index, Lender()), replaced(value, Lender())
        cast(Mutable, x)[index] = value


class _Attribute(_Hook):
    """`plain` is the last class seen that is not the user's, so has no property to follow."""

    __slots__ = ("name", "plain")

    def __init__(self, follow: Follow, name: str) -> None:
        super().__init__(follow)
        self.name = name
        self.plain: type | None = None

    def __getitem__(self, x: object) -> object:
        cls = type(x)
        if cls is not self.plain:
            if not is_users(cls):
                self.plain = cls
            elif (
                type(found := getattr(cls, self.name, None)) is property
                and type(found.fget) is FunctionType
                and cls.__getattribute__ is object.__getattribute__
                and not hasattr(cls, "__getattr__")
            ):
                return self.follow(found.fget)(x)
        return getattr(x, self.name)


class _Assignment(_Attribute):
    __slots__ = ()

    def __getitem__(self, operands: object) -> None:
        value, x = cast(tuple[object, object], operands)
        cls = type(x)
        if (
            type(found := getattr(cls, self.name, None)) is property
            and type(found.fset) is FunctionType
            and is_users(cls)
            and cls.__setattr__ is object.__setattr__
        ):
            self.follow(found.fset)(x, value)
        else:
            setattr(x, self.name, value)


class _Handler:
    """Sees each exception that reaches an `except`, a `finally` or the end of a `with`."""

    __slots__ = ()

    def __getitem__(self, error: BaseException) -> BaseException:
        is_users_handler = owner_of(sys._getframe(1).f_globals.get("__name__")) is Owner.USER
        if isinstance(error, _REFUSALS) and is_users_handler and (scope := running.get()):
            scope.refusal = scope.refusal or error
        return error


class _Class:
    """`x.__class__`."""

    __slots__ = ()

    def __getitem__(self, x: object) -> type:
        return python_numbers.type_of(x) if isinstance(x, Tracer) else x.__class__


class _Callee:
    __slots__ = ("replace",)

    def __init__(self, replace: Callable[[object], object]) -> None:
        self.replace = replace

    def __getitem__(self, function: object) -> object:
        return self.replace(function) if running.get() else function


class Hooks:
    """`replace` gives what to call in a callee's place, and `follow` instruments a function."""

    def __init__(
        self,
        replace: Callable[[object], object],
        replace_unary: Callable[[object], object],
        follow: Follow,
    ) -> None:
        self._callees = _Callee(replace), _Callee(replace_unary)
        self._follow = follow
        self.handler: object = _Handler()
        self.getitem: object = _GetItem(follow)
        self.setitem: object = _SetItem(follow)

    def callee(self, count: int | None) -> object:
        return self._callees[count == 1]

    def attribute(self, name: str) -> object:
        return _Class() if name == "__class__" else _Attribute(self._follow, name)

    def assignment(self, name: str) -> object:
        return _Assignment(self._follow, name)

    def operator(self, name: str) -> object:
        return (_Unary if name in ("neg", "invert") else _Binary)(self._follow, name)
