"""Keeping XLA's rounding from deciding a comparison, as in `x == x.max()` or `x - x.max()`.

XLA may compute `x` once for each side, and round it differently (see `elementwise/pinning.py`). So
both sides are followed back through the operations that round nothing, and a computed array that
both lead to is pinned, for all its readers. So is one that is sorted.

XLA also divides by a constant by multiplying with its reciprocal, so `floor(49.0 / 49)` would be 0.
A quotient that is compared or rounded gets a divisor that XLA cannot see through.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import chain
from typing import NamedTuple

from pullback.core.array import Array
from pullback.core.primitive import Primitive
from pullback.core.program import Atom, Equation, Program, Var
from pullback.core.types import BOOL, is_inexact
from pullback.primitives.elementwise import arithmetic, casts, floats, kinks, logic
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.pinning import pin
from pullback.primitives.indexing import dynamic, ordering, scatter, sorting
from pullback.primitives.indexing.gather import gather
from pullback.primitives.linalg.dot import dot
from pullback.primitives.reductions import cumulative, extremes, softmax
from pullback.primitives.reductions.norms import norm
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.slicing import embed, overwrite
from pullback.primitives.structural.sums import reduce_sum

# A side is followed back through this many operations at most, so that the cost stays linear.
_LONGEST_SEARCH = 24

_EXTREMES = {
    *(extremes.reduce_max, extremes.reduce_min, cumulative.cummax, cumulative.cummin),
    *(scatter.scatter_max, scatter.scatter_min),
}
# However often they are computed, these give the same bits from the same operands.
_EXACT = {
    *_EXTREMES,
    *(arithmetic.neg, kinks.absolute, kinks.maximum, kinks.minimum, kinks.fmax, kinks.fmin),
    *(logic.select, casts.convert, sorting.sort, concatenate, embed, overwrite),
}
# Besides the elementwise primitives, these may end in arithmetic that XLA copies.
_ROUNDING = {
    *(arithmetic.add_n, reduce_sum, dot, norm),
    *(softmax.softmax, softmax.log_softmax, softmax.logsumexp),
}
_COMPARISONS = {logic.equal, logic.not_equal, logic.less, logic.less_equal, sorting.search}
# A sum is expected to be exactly zero only if a side passes one of these. A stencil's is not.
_GAPS: dict[Primitive, set[Primitive]] = {
    arithmetic.sub: {*_EXTREMES, gather, dynamic.dynamic_slice},
    add: _EXTREMES,
}
_SORTS = {sorting.sort, ordering.argsort, ordering.top_positions}
_JUMPS = {kinks.floor, kinks.ceil, floats.trunc, floats.round_even, *_COMPARISONS}


class _Side(NamedTuple):
    """The exact `steps` that make an operand from rounded `sources`, of which some have no pin."""

    steps: set[Primitive]
    sources: set[Var]
    unpinned: set[Var]


def _followed_back(made: Mapping[Var, Equation], operand: Atom) -> _Side:
    side = _Side(set(), set(), set())
    pending, budget = [(operand, False)], _LONGEST_SEARCH
    for x, is_pinned in pending:
        if not (isinstance(x, Var) and x in made and is_inexact(x.dtype)):
            continue
        primitive, operands, *_ = made[x]
        if primitive.moves or primitive in _EXACT:
            side.steps.add(primitive)
            if (budget := budget - 1) >= 0:
                pending += [(y, is_pinned or primitive is pin) for y in operands]
        elif primitive.elementwise or primitive in _ROUNDING:
            side.sources.add(x)
            if not is_pinned:
                side.unpinned.add(x)
    return side


def _true_division(equation: Equation) -> Iterator[Equation]:
    """The divisor is replaced by the dividend where that is NaN, which changes no quotient."""
    x, y = equation.operands
    is_nan, divisor = Var(x.type.with_dtype(BOOL)), Var(x.type)
    yield equation._replace(primitive=logic.not_equal, operands=(x, x), outputs=(is_nan,))
    yield equation._replace(primitive=logic.select, operands=(is_nan, x, y), outputs=(divisor,))
    yield equation._replace(operands=(x, divisor))


def pin_compared(program: Program) -> Program:
    made = {e.outputs[0]: e for e in program.equations if not e.primitive.multiple}
    pinned: set[Var] = set()
    decisive: set[Var] = set()
    for primitive, operands, _, outputs, _ in program.equations:
        jumps = primitive in _JUMPS or (
            primitive is casts.convert and outputs[0].dtype.kind in "iu"
        )
        if not (jumps or primitive in _SORTS or primitive in _GAPS):
            continue
        first, *others = [_followed_back(made, x) for x in operands]
        if jumps:
            decisive.update(*(side.sources for side in (first, *others)))
        if primitive in _SORTS:
            pinned |= first.unpinned
        for second in others if operands[0] is not operands[-1] else ():
            if jumps or _GAPS[primitive] & (first.steps | second.steps):
                pinned |= first.sources & second.sources & (first.unpinned | second.unpinned)

    def is_by_scalar(equation: Equation) -> bool:
        y = equation.operands[-1]
        is_stretched = isinstance(y, Var) and y in made and made[y].primitive.hints.broadcasts
        return equation.primitive is arithmetic.div and (is_stretched or isinstance(y, Array))

    def guarded(equation: Equation) -> Iterator[Equation]:
        if equation.primitive.multiple:
            yield equation
            return
        (y,), x = equation.outputs, equation.operands[0] if equation.operands else None
        if equation.primitive is pin and isinstance(x, Var) and x in pinned:
            equation = equation._replace(primitive=casts.stop_gradient)
        raw = Var(y.type) if y in pinned else y
        own = equation._replace(outputs=(raw,))
        yield from _true_division(own) if y in decisive and is_by_scalar(own) else [own]
        if raw is not y:
            yield Equation(pin, (raw,), {}, (y,), equation.source)

    return Program(program.inputs, chain(*map(guarded, program.equations)), program.outputs)


def without_idle_pins(program: Program) -> Program:
    """A pin costs a copy, and an argument of the whole program is in memory already."""
    arguments = set(map(id, program.inputs))

    def is_idle(equation: Equation) -> bool:
        return equation.primitive is pin and id(equation.operands[0]) in arguments

    equations = [
        e._replace(primitive=casts.stop_gradient) if is_idle(e) else e for e in program.equations
    ]
    return Program(program.inputs, equations, program.outputs)
