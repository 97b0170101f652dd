"""Copying a functionalized function's arguments in, and turning its results into values."""

from __future__ import annotations

import copy
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextvars import copy_context
from enum import Enum
from functools import partial
from types import MemberDescriptorType, MethodType, SimpleNamespace
from typing import cast

import numpy as np

from pullback._frontend import dtypes
from pullback._frontend.arrays import as_array
from pullback._frontend.labels import labels_of
from pullback._frontend.stand_ins import Argument, marked, noticed, overlapping
from pullback._transforms.functionalize import scipy_names
from pullback._transforms.functionalize.cell import blank
from pullback._transforms.functionalize.crossing import value_of
from pullback._transforms.functionalize.mutable import Mutable, holding, own
from pullback._transforms.functionalize.owners import is_users
from pullback._transforms.functionalize.scope import Scope, running
from pullback._transforms.functionalize.selection import Selection, refuse
from pullback.core.array import Array
from pullback.core.trace import Tracer
from pullback.core.types import ArrayType, Value

Function = Callable[..., object]

_ATOMS = frozenset({type(None), bool, int, float, complex, str, bytes})
# A class that was written in Python has this flag.
_HEAP_TYPE = 1 << 9
_OVERLAPS = (
    "an argument that shares its memory with another, which could not follow. Pass a copy, or pass "
    "the one array and take the views inside."
)


def _attributes(x: object) -> Iterator[tuple[str, object]]:
    yield from list(getattr(x, "__dict__", {}).items())
    for cls in type(x).__mro__:
        for name, slot in vars(cls).items() if "__slots__" in vars(cls) else ():
            if type(slot) is MemberDescriptorType and hasattr(x, name):
                yield name, getattr(x, name)


def _is_record(x: object) -> bool:
    """Whether all of an object's state is in its attributes, and a copy can stand for it."""
    cls = type(x)
    if cls is SimpleNamespace:
        return True
    return (
        is_users(cls)
        and not isinstance(x, Enum | type | BaseException)
        and not hasattr(cls, "__del__")
        and all(base is object or base.__flags__ & _HEAP_TYPE for base in cls.__mro__)
        and next(_attributes(x), None) is not None
    )


class _Walk:
    """Replaces the arrays in containers and in the user's objects, or in `copies` of them."""

    copies: bool

    def __init__(self) -> None:
        # With each object, which keeps its id from being used again.
        self._seen: dict[int, tuple[object, object]] = {}

    def leaf(self, x: object) -> object:
        raise NotImplementedError

    def _remember(self, x: object, new: object) -> object:
        self._seen[id(x)] = x, new
        return new

    def __call__(self, x: object) -> object:
        if type(x) in _ATOMS:
            return self.leaf(x)
        if id(x) in self._seen:
            return self._seen[id(x)][1]
        if isinstance(x, tuple):
            parts = list(map(self, x))
            is_same = all(part is item for part, item in zip(parts, x))
            return x if is_same else tuple.__new__(type(x), parts)
        if isinstance(x, list | deque | dict):
            self._fill(x, self._remember(x, copy.copy(x) if self.copies else x))
        elif type(x) is MethodType:
            return MethodType(x.__func__, self(x.__self__))
        elif type(x) is partial:
            options = {key: self(value) for key, value in x.keywords.items()}
            return partial(cast(Function, self(x.func)), *map(self, x.args), **options)
        elif _is_record(x):
            cls = SimpleNamespace if type(x) is SimpleNamespace else object
            new = self._remember(x, cls.__new__(type(x)) if self.copies else x)
            for name, value in _attributes(x):
                if (part := self(value)) is not value or self.copies:
                    _set_attribute(new, name, part)
        else:
            self._remember(x, self.leaf(x))
        return self._seen[id(x)][1]

    def _fill(self, x: list[object] | deque[object] | dict[object, object], new: object) -> None:
        for key, item in list(x.items() if isinstance(x, dict) else enumerate(x)):
            if (part := self(item)) is not item:
                cast(dict[object, object], new)[key] = part


def _set_attribute(x: object, name: str, value: object) -> None:
    if type(getattr(type(x), name, None)) is MemberDescriptorType:
        object.__setattr__(x, name, value)
    else:
        vars(x)[name] = value


class _Inputs(_Walk):
    """Makes a `Mutable` of each array. An `Array` stays as it is, unless it takes `all_arrays`."""

    copies = True

    def __init__(self, all_arrays: bool) -> None:
        super().__init__()
        self._all_arrays = all_arrays
        self._real: list[tuple[Value, Mutable]] = []
        self._overlaps_a_tracer = False

    def leaf(self, x: object) -> object:
        if type(x) is Mutable:
            layout = blank(ArrayType(x.shape, x.dtype), "CF"[x._laid_out().flags.fnc])
            new = holding(as_array(x, "functionalize"), layout)
            self._real.append((x._laid_out(), new))
            return new
        if type(x) is np.ndarray and dtypes.is_supported(x.dtype):
            self._real.append((x, own(x.copy("A"))))
            return self._real[-1][1]
        if isinstance(x, Array):
            return self._of_array(x._current()) if self._all_arrays or x._stand_in else x
        is_data = isinstance(x, np.ndarray) or labels_of(x) or scipy_names.is_sparse(x)
        return copy.deepcopy(x) if is_data else x

    def _of_array(self, x: Array) -> object:
        kind = x._stand_in
        if labels_of(x):
            return marked(x, kind)
        if isinstance(kind, Argument):
            noticed.differences += 1
            new = holding(x._like(False), blank(x.type, kind.order))
            if kind.overlaps:
                new._cell.refusal, self._overlaps_a_tracer = _OVERLAPS, True
            return new
        if x.shape:
            return holding(x._like(False))
        if isinstance(x, Tracer):
            return marked(x)
        return x.item() if x.weak_type else np.asarray(x)[()]

    def refuse_overlaps(self, arguments: Sequence[object]) -> None:
        """Once all of them are in. A tracer does not say which ndarray it overlaps."""
        shared = overlapping([x for x, _ in self._real])
        counts = Counter(map(id, arguments))
        shared |= {n for n, (x, _) in enumerate(self._real) if counts[id(x)] > 1}
        for position, (_, new) in enumerate(self._real):
            if position in shared or self._overlaps_a_tracer:
                new._cell.refusal = _OVERLAPS
                new._laid_out().flags.writeable = False


class _Outputs(_Walk):
    """Gives each array of the call as an ndarray, or as a tracer that stands for one."""

    copies = False

    def __init__(self, scope: Scope) -> None:
        super().__init__()
        self._scope = scope

    def leaf(self, x: object) -> object:
        if isinstance(x, Selection):
            refuse("returns them")
        if type(x) is Mutable and x._cell.scope is not self._scope and self._scope.valid is None:
            return x if x._cell.scope and x._cell.scope.alive else value_of(x)
        value = value_of(x)
        is_number = isinstance(value, Array | np.ndarray | np.generic | float | complex)
        return self._scope.checked(value) if is_number else value


class _Adopted(_Walk):
    """Makes a `Mutable` of each of these new ndarrays."""

    copies = False

    def __init__(self, new: Iterable[object]) -> None:
        super().__init__()
        self._new = set(map(id, new))

    def leaf(self, x: object) -> object:
        if type(x) is np.ndarray and id(x) in self._new and dtypes.is_supported(x.dtype):
            return own(x if x.base is None else x.copy("K"))
        return x


def deep_copy(x: object, memo: dict[int, object] | None = None) -> object:
    """`copy.deepcopy`, whose arrays can be written to. With a `memo`, it is part of another."""
    if memo is not None:
        return copy.deepcopy(x, memo)
    made: dict[int, object] = {}
    copied = copy.deepcopy(x, made)
    return _Adopted(made.values())(copied)


def pure_call(
    function: Function,
    args: Sequence[object],
    kwargs: Mapping[str, object],
    replacement: Callable[[object], Function],
    all_arrays: bool = True,
) -> object:
    """Call the `replacement` of a function on copies of its arguments, and of its `self`."""

    def run() -> object:
        scope = Scope()
        running.set(scope)
        try:
            inputs = _Inputs(all_arrays)
            copied, *given = map(inputs, (function, *args))
            options = {key: inputs(x) for key, x in kwargs.items()}
            inputs.refuse_overlaps([*args, *kwargs.values()])
            result = replacement(copied)(*given, **options)
            if scope.refusal:
                scope.refusal.add_note("The function caught this, which its direct call would not.")
                raise scope.refusal
            return _Outputs(scope)(result)
        finally:
            scope.end()

    # What the function does may depend on an argument's layout, or on its being an ndarray.
    noticed.updates += 1
    noticed.differences += not all_arrays
    return copy_context().run(run)
