"""`Program`, the one intermediate representation: typed, immutable and single-assignment."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Concatenate, NamedTuple, ParamSpec, TypeAlias, TypeVar, cast

from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.concrete import Concrete
from pullback.core.primitive import Primitive, as_list
from pullback.core.source import Source
from pullback.core.trace import Params
from pullback.core.types import ArrayType, Typed

if TYPE_CHECKING:
    from pullback.core.named_axes import Axis, NamedAxes

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")


class Var(Typed):
    """A variable of a program. It is equal only to itself."""

    __slots__ = ()

    def __init__(self, type: ArrayType) -> None:
        self.type = type

    def __repr__(self) -> str:
        return f"Var({self.type})"


# A variable, or a constant.
Atom: TypeAlias = Var | Array


class Equation(NamedTuple):
    """One application of a primitive, and the user's line that it came from."""

    primitive: Primitive
    operands: tuple[Atom, ...]
    params: Params
    outputs: tuple[Var, ...]
    source: Source | None

    def subprograms(self) -> Iterator[Program]:
        return _programs_in(self.params)

    def with_subprograms(self, change: Callable[[Program], Program]) -> Equation:
        if next(self.subprograms(), None) is None:
            return self
        return self._replace(params=with_subprograms(self.params, change))

    @property
    def has_effects(self) -> bool:
        return has_effects(self.primitive, self.params)


def _programs_in(params: Params) -> Iterator[Program]:
    for param in params.values():
        for item in param if isinstance(param, tuple) else (param,):
            if isinstance(item, Program):
                yield item


def with_subprograms(params: Params, change: Callable[[Program], T]) -> Params:
    """The parameters, with each of their programs changed."""

    def changed(param: object) -> object:
        if type(param) is tuple:
            return tuple(map(changed, param))
        return change(param) if isinstance(param, Program) else param

    return {name: changed(param) for name, param in params.items()}


def has_effects(primitive: Primitive, params: Params) -> bool:
    if primitive.control:
        return any(inner.has_effects for inner in _programs_in(params))
    return primitive.effect


def named_axes(primitive: Primitive, params: Params) -> frozenset[Axis]:
    """The axes that a collective, or any inside a loop, a branch or a call, works across."""
    if primitive.across:
        return frozenset(cast("NamedAxes", params["axes"]))
    inner = _programs_in(params) if primitive.control else ()
    return frozenset(axis for program in inner for axis in program.named_axes)


class Program:
    """Equations that compute `outputs` from `inputs`. Its constants are concrete, never tracers."""

    def __init__(
        self, inputs: Iterable[Var], equations: Iterable[Equation], outputs: Iterable[Atom]
    ) -> None:
        self._inputs = tuple(inputs)
        self._equations = tuple(equations)
        self._outputs = tuple(outputs)
        self._derived: Cache[object, object] = Cache(128)

    @property
    def inputs(self) -> tuple[Var, ...]:
        return self._inputs

    @property
    def equations(self) -> tuple[Equation, ...]:
        return self._equations

    @property
    def outputs(self) -> tuple[Atom, ...]:
        return self._outputs

    @property
    def input_types(self) -> list[ArrayType]:
        return [var.type for var in self.inputs]

    @property
    def output_types(self) -> list[ArrayType]:
        return [atom.type for atom in self.outputs]

    @cached_property
    def has_effects(self) -> bool:
        return any(equation.has_effects for equation in self.equations)

    @cached_property
    def named_axes(self) -> frozenset[Axis]:
        return frozenset(a for e in self.equations for a in named_axes(e.primitive, e.params))

    @cached_property
    def last_uses(self) -> list[list[Var]]:
        """For each equation, the variables that nothing after it needs."""
        needed = {atom for atom in self.outputs if isinstance(atom, Var)}
        finished: list[list[Var]] = []
        for equation in reversed(self.equations):
            finished.append([])
            for atom in (*equation.outputs, *equation.operands):
                if isinstance(atom, Var) and atom not in needed:
                    needed.add(atom)
                    finished[-1].append(atom)
        return finished[::-1]

    def check(self) -> None:
        """Raise `TypeError` unless every variable is assigned once, before use, and well typed."""
        defined: set[Var] = set()

        def read(atoms: Iterable[Atom], where: str) -> None:
            for atom in atoms:
                if not (atom in defined if isinstance(atom, Var) else isinstance(atom, Concrete)):
                    raise TypeError(f"check: {where} reads {atom!r}, which is not defined there.")

        def define(variables: Iterable[Var], where: str) -> None:
            for var in variables:
                if var in defined:
                    raise TypeError(f"check: {where} assigns {var!r} a second time.")
                defined.add(var)

        define(self.inputs, "the list of inputs")
        for number, equation in enumerate(self.equations):
            primitive, operands, params, outputs, _ = equation
            where = f"equation {number} ({primitive})"
            read(operands, where)
            expected = as_list(primitive.abstract(*(atom.type for atom in operands), **params))
            declared = [var.type for var in outputs]
            if declared != expected:
                raise TypeError(f"check: {where} gives {expected}, but declares {declared}.")
            for inner in equation.subprograms():
                inner.check()
            define(outputs, where)
        read(self.outputs, "the list of outputs")


def memoised(derive: Callable[Concatenate[Program, P], R]) -> Callable[Concatenate[Program, P], R]:
    """Keep what `derive` makes from a program for as long as that program lives.

    Without this, `grad(jit(f))` would transform and compile `f` on every call.
    """

    @wraps(derive)
    def lookup(program: Program, /, *args: P.args, **kwargs: P.kwargs) -> R:
        key = (derive, args, *kwargs.items())
        result = program._derived.get(key)
        if result is None:
            result = program._derived.store(key, derive(program, *args, **kwargs))
        return cast(R, result)

    return lookup
