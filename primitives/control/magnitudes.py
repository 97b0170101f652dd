"""A magnitude that is squared on the other side of a call, a branch or a loop.

`elementwise/magnitudes.py` cannot make that square from the magnitude's operands, and the chain
rule would give it a second derivative of 0 at zero. So a term is added that is 0, with slope 0, but
whose second derivative there is not finite.
"""

from pullback.core.array import Array
from pullback.core.flags import Flags, pick
from pullback.core.primitive import Primitive
from pullback.core.program import Equation, Program, Var, memoised
from pullback.core.trace import Params, under
from pullback.interpreters.autodiff.jvp import Dual, JvpTrace
from pullback.primitives.elementwise.arithmetic import mul
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.kinks import absolute
from pullback.primitives.elementwise.magnitudes import (
    MagnitudeOf,
    as_opaque_magnitude,
    is_magnitude,
    keeps_magnitude,
    unknown_curvature,
)
from pullback.primitives.elementwise.powers import integer_power, power, square
from pullback.primitives.rules import Primals
from pullback.primitives.structural.sums import stretched, summed


def _hands_on(primitive: Primitive) -> bool:
    """Whether squaring its result squares its operands."""
    return keeps_magnitude(primitive) or isinstance(primitive.follower, MagnitudeOf)


@memoised
def _through(program: Program, given: Flags, own: bool) -> tuple[Flags, bool]:
    """Which outputs may be magnitudes if the `given` inputs are, and whether one is squared.

    The program's `own` magnitudes count only if asked for.
    """
    found, squares = set(pick(program.inputs, given)), False
    for equation in program.equations:
        primitive = equation.primitive
        flags = tuple(isinstance(x, Var) and x in found for x in equation.operands)
        if primitive.control:
            results, inside = _across(equation, flags, len(equation.outputs), own)
            found.update(pick(equation.outputs, results))
            squares |= inside
        elif primitive in (square, power, integer_power):
            squares |= flags[0]
        elif (primitive is mul or primitive.hints.contracts) and all(flags):
            squares = True
        elif (own and primitive is absolute) or (any(flags) and _hands_on(primitive)):
            found.update(equation.outputs)
    return tuple(isinstance(y, Var) and y in found for y in program.outputs), squares


def _across(equation: Equation, given: Flags, count: int, own: bool) -> tuple[Flags, bool]:
    """`_through`, for an equation with `count` results. Its programs take its last operands."""
    results, squares = (False,) * count, False
    for program in equation.subprograms():
        flags = ((False,) * len(program.inputs) + given)[len(given) :]
        outputs, inside = _through(program, flags, own)
        squares |= inside
        if len(outputs) == count:
            results = tuple(map(max, results, outputs))
    return results, squares


def _with_unknown_curvature(y: Array, magnitudes: Primals) -> Array:
    for x in magnitudes:
        term = summed(unknown_curvature(x), tuple(range(x.ndim)))
        y = add(y, stretched(cast(term, y.dtype), y.shape))
    return y


def follow_across(
    trace: JvpTrace, primitive: Primitive, operands: Primals, params: Params, ys: list[Array]
) -> list[Array]:
    """The follower of a primitive that holds programs."""
    if primitive.follower is not follow_across:
        return ys
    given = tuple(is_magnitude(trace, x) and x.dtype.kind != "c" for x in operands)
    equation = Equation(primitive, (), params, (), None)
    found, _ = _across(equation, given, len(ys), own=True)
    # What a program both makes and squares is dealt with when the program is differentiated.
    squares = any(given) and _across(equation, given, len(ys), own=False)[1]

    def followed(y: Array, flag: bool) -> Array:
        if type(y) is not Dual:
            return y
        if squares:
            y = under(trace, _with_unknown_curvature, y, pick(operands, given))
        return as_opaque_magnitude(trace, y) if flag else y

    return list(map(followed, ys, found))
