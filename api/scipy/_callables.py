"""Staging the function that a user hands to a solver, with the `if` statements in it.

A solver calls the function at points of its own choosing, so must stage it. When Python asks for
the truth of a staged value, the function is run again for each answer, and the two runs become the
branches of a `cond`. So `dose if t < 1 else 0` works, as do `max`, `min`, `and` and `or`.
"""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pullback._frontend.boundary import Function, name_of, named_like
from pullback._transforms.functionalize.function import functionalize
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.errors import TracerBoolConversionError
from pullback.core.flags import Flags
from pullback.core.primitive import Primitive
from pullback.core.program import Program, Var
from pullback.core.trace import Params
from pullback.core.types import BOOL, ArrayType, Value
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import remove_dead_code, without_effects
from pullback.interpreters.stage import Staged, Stager, stage
from pullback.primitives.control.cond import if_else
from pullback.scipy._control import ArrayFunction, or_fail

_MOST_PATHS = 64


class _Undecided(BaseException):
    """It is no `Exception`, so that the user's handlers let it pass."""

    def __init__(self, condition: Array) -> None:
        self.condition = condition


class _Testable(Staged):
    __slots__ = ()

    def _peek(self, use: str) -> Value:
        owner = self.owner
        assert isinstance(owner, _Path)
        if use != "bool()" or self.size != 1 or not owner.alive:
            return super()._peek(use)
        if not owner.answers:
            raise _Undecided(self)
        return np.array(owner.answers.pop(0))


class _Path(Stager):
    """Stages one way through a function, on which its tests get these `answers` in turn."""

    __slots__ = ("answers",)

    def __init__(self, name: str, answers: Flags) -> None:
        super().__init__(name)
        self.answers = list(answers)

    def new(self, type: ArrayType) -> Staged:
        return _Testable(self, Var(type))

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        super().process(primitive, operands, params)
        return [_Testable(self, var) for var in self.equations[-1].outputs]


def _belongs_to_path(error: Exception) -> bool:
    """Whether it is a guard's, or comes of falling off `if t < 1: ... elif t >= 1: ...`."""
    if isinstance(error, TypeError | NotImplementedError):
        return "NoneType" in str(error)
    return isinstance(error, ValueError | UnboundLocalError | AssertionError | RuntimeError)


class Model(NamedTuple):
    """A function of arrays with one result. Its program takes the `captured` tracers first."""

    program: Program
    captured: list[Array]


def stage_model(
    function: ArrayFunction, types: Sequence[ArrayType], result: ArrayType, name: str
) -> Model:
    """The function must return the `result` type. `name` is how errors refer to it."""
    paths = 1

    def follow(answers: Flags, *inputs: Array) -> list[Array]:
        nonlocal paths
        path, branches = _Path(name, answers), False

        def run(*arguments: Array) -> Array:
            nonlocal branches
            try:
                return function(*arguments)
            except _Undecided as undecided:
                branches = True
                return undecided.condition.astype(bool).reshape(())

        arguments = [path.new(x.type) for x in inputs]
        try:
            program, captured = path.finish(arguments, [path.run(run, *arguments)])
        except Exception as error:
            if not (answers and _belongs_to_path(error)):
                raise
            kind = type(error) if type(error).__module__ == "builtins" else RuntimeError
            never = Filled(ArrayType((), BOOL), False)
            return [or_fail(never, Filled(result, math.nan), kind, str(error))]
        if not branches:
            return evaluate(program, *captured, *inputs)
        if (paths := paths + 1) > _MOST_PATHS:
            raise TracerBoolConversionError(
                f"{name} has more than {_MOST_PATHS} ways through its `if` and `while` statements. "
                "Choose with np.where or np.maximum, and loop with pullback.lax.while_loop."
            )
        (condition,) = evaluate(remove_dead_code(without_effects(program)), *captured, *inputs)
        return if_else(condition, *(partial(follow, (*answers, a), *inputs) for a in (True, False)))

    program, captured = stage(partial(follow, ()), types, name)
    return Model(remove_dead_code(program), captured)


def as_arguments(args: object) -> tuple[object, ...]:
    """SciPy takes one extra argument without its tuple."""
    return args if isinstance(args, tuple) else (args,)


def with_arguments(solver: str, function: Function, args: Sequence[object]) -> Function:
    """The function with its last arguments given. It may fill an array, and use `math`."""
    if not callable(function):
        raise TypeError(f"{solver}: expected a function, but got a {type(function).__name__}.")
    pure = functionalize(function)
    return named_like(function, lambda *first: pure(*first, *args))


def described(solver: str, function: Function) -> str:
    return f"{solver}: {name_of(function)}"
