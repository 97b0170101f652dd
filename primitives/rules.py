"""The types, checks and rules that primitives of every family share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.errors import ShapeError
from pullback.core.flags import present, spread
from pullback.core.primitive import Control, JvpRule, Primitive, Tangent
from pullback.core.program import Atom, Var
from pullback.core.trace import under
from pullback.core.types import ArrayType
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.evaluate import evaluate

Primals: TypeAlias = Sequence[Array]
Tangents: TypeAlias = Sequence[Tangent]

NUMBERS = "uifc"
REALS = "buif"
INEXACT = "fc"


def same_type(name: str, types: Sequence[ArrayType]) -> ArrayType:
    first = types[0]
    for other in types:
        if other != first:
            raise ShapeError(f"{name}: operands must have one type, but got {first} and {other}.")
    return first


def instantiate(tangent: Tangent, like: Array) -> Array:
    return zeros(like.type) if tangent is None else tangent


def known(name: str, operand: Atom) -> Array:
    """An operand that a transpose rule needs the value of."""
    if isinstance(operand, Var):
        raise TypeError(f"{name}: cannot be transposed, as this use is not linear in the input.")
    return operand


class Dense:
    """A function with None among its arguments and results, as a function of arrays alone."""

    def __init__(self, function: Callable[..., Tangents], arguments: Tangents) -> None:
        self.function = function
        self.given, self.arrays = present(arguments)

    def __call__(self, *arrays: Array) -> list[Array]:
        self.returned, results = present(self.function(*spread(self.given, arrays)))
        return results

    def results(self, arrays: Primals) -> list[Tangent]:
        return spread(self.returned, arrays)


def jvp_through(function: Callable[..., list[Array]]) -> JvpRule:
    """The JVP rule of a primitive that `function` computes from others."""

    def jvp(
        primals: Primals, tangents: Tangents, **params: object
    ) -> tuple[list[Array], list[Tangent]]:
        trace = JvpTrace("jvp", forward=False)
        return trace.differentiate(partial(function, **params), primals, tangents)

    return jvp


def control_through(function: Callable[..., list[Array]]) -> Control:
    """Likewise its rules for unfolding and splitting."""
    return Control(
        unfold=lambda iterate, *operands, **params: function(*operands, **params),
        split=lambda recorder, operands, _, **params: under(
            recorder, function, *operands, **params
        ),
    )


def inlined(name: str) -> Callable[..., list[Array]]:
    """The rewrite or unfold rule of a primitive that computes the program of that name."""
    return lambda _, /, *operands, **params: evaluate(params[name], *operands)


def without_derivative(primitive: Callable[[], Primitive]) -> JvpRule:
    """The JVP rule of a primitive whose result is an integer, or constant almost everywhere."""
    return lambda primals, tangents, **params: (primitive()(*primals, **params), None)
