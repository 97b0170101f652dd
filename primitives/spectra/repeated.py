"""Derivatives of what is rebuilt from a decomposition, where two of its values are equal.

There the vectors are not unique, and their tangents divide by a gap of 0. Yet `(v * exp(w)) @ v.T`
is smooth, as turning the vectors of equal values does not change it. So is the gradient of a
symmetric function of the values, which has the same form. Its tangent is 0 / 0.

So the results of `eigh`, `eig` and `svd` are followed until two vectors are multiplied and summed
over. If some values are equal, that expression's tangent is then taken as a limit. Move the values
apart by `e * d`. The vectors' tangent is then `regular + pole / e`, where `pole` has the gaps of
`d` in place of those that were 0. If the expression's slope along `pole` is 0 at `e = 0`,
l'Hôpital's rule gives that term as the slope's derivative in `e`. If it is not 0, there is no
limit, and the tangent stays as the chain rule left it, which is not finite.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Concrete, HostArray
from pullback.core.primitive import Follower, Primitive, Tangent
from pullback.core.program import Program
from pullback.core.trace import Params
from pullback.core.types import ArrayType, is_inexact
from pullback.interpreters.autodiff.jvp import Dual, JvpTrace
from pullback.interpreters.backends.numpy_code import run_numpy
from pullback.interpreters.batch import Batched
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.stage import stage_closed
from pullback.primitives.control.cond import if_else
from pullback.primitives.elementwise.arithmetic import div, mul, sub
from pullback.primitives.elementwise.base import add, total
from pullback.primitives.elementwise.casts import cast, make_complex, stop_gradient
from pullback.primitives.elementwise.kinks import absolute
from pullback.primitives.elementwise.logic import (
    bit_and,
    bit_not,
    equal,
    is_finite,
    keep,
    less_equal,
    select,
)
from pullback.primitives.elementwise.powers import square
from pullback.primitives.elementwise.smooth import sin
from pullback.primitives.linalg.matrices import by_column, by_row, on_diagonal
from pullback.primitives.reductions.extremes import reduce_max
from pullback.primitives.rules import Primals, Tangents, instantiate
from pullback.primitives.spectra.expressions import Expression, applied
from pullback.primitives.spectra.gaps import Gaps, Turns, distinct
from pullback.primitives.structural.layout import iota, reshaped
from pullback.primitives.structural.sums import stretched, summed


@dataclass(frozen=True, eq=False)
class _Decomposition:
    """The values and vectors of a matrix, the tangents of both, and whether any values `repeat`."""

    results: Primals
    matrix_tangent: Array
    values_tangent: Tangent
    turns: Turns
    repeats: Array

    @property
    def apart(self) -> Array:
        """A direction in which the values move away from each other, and from 0."""
        values = self.results[0]
        return add(iota(shape=values.shape, axis=values.ndim - 1, dtype=values.dtype), 1)

    def regular(self) -> list[Array]:
        def divide(x: Array, gaps: Gaps) -> Array:
            divisor = gaps(self.results[0])
            is_open = distinct(divisor, self.results[0])
            return keep(is_open, div(x, keep(is_open, divisor, 1)))

        return self.turns(divide, self.matrix_tangent, *self.results)

    def pole(self, matrix_tangent: Array) -> list[Array]:
        def divide(x: Array, gaps: Gaps) -> Array:
            is_open = distinct(gaps(self.results[0]), self.results[0])
            return keep(bit_not(is_open), div(x, gaps(self.apart)))

        return self.turns(divide, matrix_tangent, *self.results)


def _noise(type: ArrayType, seed: float) -> Array:
    """Numbers of about size 1 that have no pattern, and are the same at every call."""
    if type.dtype.kind == "c":
        part = type.with_dtype(np.finfo(type.dtype).dtype)
        return make_complex(_noise(part, seed), _noise(part, seed + 0.37))
    places = iota(shape=(type.size,), axis=0, dtype=np.dtype(np.float32))
    return reshaped(cast(sin(square(add(places, seed))), type.dtype), type.shape)


def _slope(function: Callable[..., Array], primals: Primals, tangents: Tangents) -> Tangent:
    trace = JvpTrace("jvp", forward=False)
    return trace.differentiate(lambda *xs: [function(*xs)], primals, tangents)[1][0]


class _Limit:
    """An expression as a function of the decomposition's results and its other operands."""

    def __init__(self, trace: JvpTrace, expression: Expression, like: Array) -> None:
        assert isinstance(expression.source, _Decomposition)
        self.expression, self.source, self.like = expression, expression.source, like
        self.others = expression.others()
        pairs = [trace.unpair(x) for x in self.others]
        self.primals, self.tangents = [x for x, _ in pairs], [t for _, t in pairs]

    def value(self, *arrays: Array) -> Array:
        count = len(self.source.results)
        stand_ins = dict(zip(map(id, self.others), arrays[count:]))
        return self.expression.of(arrays[:count], lambda x: stand_ins[id(x)])

    def slope(self, results: Primals, tangents: Tangents, others: Primals) -> Array:
        found = _slope(self.value, [*results, *others], [*tangents, *[None] * len(others)])
        return instantiate(found, self.like)

    def exists(self) -> Array:
        """The entries that a turn among equal values leaves as they are, but for rounding.

        Another operand that has a tangent may itself come from the values, by a way that was not
        followed. So it is scrambled, and the limit counts only if it exists whatever that holds.
        """

        def scrambled(x: Array) -> Array:
            noise = _noise(x.type, 3.3)
            return select(equal(x, 0), noise, mul(x, add(1, mul(0.25, noise))))

        others = [x if t is None else scrambled(x) for x, t in zip(self.primals, self.tangents)]
        results = list(map(stop_gradient, self.source.results))
        pole = self.source.pole(_noise(self.source.matrix_tangent.type, 1.1))
        change = absolute(stop_gradient(self.slope(results, [None, *pole], others)))
        anyhow = [_noise(x.type, 2.2 + n) for n, x in enumerate(results)]
        anyhow[0] = mul(anyhow[0], results[0])
        sizes = absolute(stop_gradient(self.slope(results, anyhow, others)))
        scale = reduce_max(keep(is_finite(sizes), sizes), axes=tuple(range(sizes.ndim)))
        rounding = float(np.finfo(self.source.results[0].dtype).eps) ** (2 / 3)
        return less_equal(change, stretched(mul(rounding, scale), change.shape))

    def tangent(self, usual: Array) -> Array:
        source = self.source
        values, *vectors = source.results
        tangents = [source.values_tangent, *source.regular(), *self.tangents]
        regular = _slope(self.value, [*source.results, *self.primals], tangents)
        pole = [None, *source.pole(source.matrix_tangent)]

        def along_pole(values: Array) -> Array:
            return self.slope([values, *vectors], pole, self.primals)

        limit = total([regular, _slope(along_pole, [values], [source.apart])])
        return select(self.exists(), instantiate(limit, usual), usual)


def _known(flag: Array) -> bool | None:
    """Whether a flag is set in any lane, or None if it is staged."""
    while isinstance(flag, Batched):
        flag = flag.lanes
    return bool(flag.value.any()) if isinstance(flag, Concrete) else None


def _at_limit(trace: JvpTrace, expression: Expression, result: Array) -> Array:
    primal, usual = trace.unpair(result)
    if usual is None or not primal.size:
        return result
    limit = _Limit(trace, expression, primal)
    if _known(limit.source.repeats):
        tangent = limit.tangent(usual)
    else:
        (tangent,) = if_else(limit.source.repeats, lambda: [limit.tangent(usual)], lambda: [usual])
    return Dual(trace, primal, tangent, steep=isinstance(result, Dual) and result.steep)


def _follow(
    trace: JvpTrace, primitive: Primitive, operands: Primals, params: Params, results: list[Array]
) -> list[Array]:
    notes = [trace.note(x, _follow) for x in operands]
    known = [note if isinstance(note, Expression) else None for note in notes]
    # A broadcast is followed whatever it stretches, so that scrambling keeps its entries equal.
    is_followed = primitive.hints.broadcasts or any(x and x.source for x in known)
    if not is_followed or len(results) != 1 or not is_inexact(results[0].dtype):
        return results
    (result,) = results
    expression = applied(primitive, operands, params, known, result)
    if expression is None:
        return results
    if expression.degree == 2 and expression.sums:
        result = _at_limit(trace, expression, result)
        if not expression.axes:
            return [result]
    return [trace.noted(result, _follow, expression)]


def _closed_gaps(values: Array, divides_by_values: bool) -> list[Array]:
    pairs = stretched(reshaped(values, (*values.shape, 1)), (*values.shape, values.shape[-1]))
    same = on_diagonal(pairs.shape)
    gaps = sub(by_column(values, pairs), by_row(values, pairs))
    closed = bit_not(distinct(select(same, pairs, gaps), values))
    counted = closed if divides_by_values else bit_and(closed, bit_not(same))
    return [summed(counted, tuple(range(counted.ndim)))]


@lru_cache(maxsize=64)
def _test_for_repeats(type: ArrayType, divides_by_values: bool) -> Program:
    return stage_closed(partial(_closed_gaps, divides_by_values=divides_by_values), [type])


def _repeats(values: Array, divides_by_values: bool) -> Array:
    """Whether any gap is closed. Every un-jitted derivative asks, so that runs generated code."""
    test, values = _test_for_repeats(values.type, divides_by_values), stop_gradient(values)
    return (run_numpy(test, [values]) if type(values) is HostArray else evaluate(test, values))[0]


def decomposition(turns: Turns, divides_by_values: bool = False) -> Follower:
    """The follower of a primitive that gives values and then vectors, which move by `turns`."""

    def start(
        trace: JvpTrace, primitive: Primitive, operands: Primals, params: Params, ys: list[Array]
    ) -> list[Array]:
        if primitive.follower is not start or not params["vectors"] or not operands[0].size:
            return ys
        results, tangents = zip(*map(trace.unpair, ys))
        repeats, t = _repeats(results[0], divides_by_values), trace.unpair(operands[0])[1]
        if t is None or _known(repeats) is False:
            return ys
        if _follow not in trace.followers:
            trace.followers += (_follow,)
        source = _Decomposition(results, t, tangents[0], partial(turns, **params), repeats)
        # The values run along the last axis, but in an SVD's last result they number the rows.
        axes = [frozenset([y.ndim - 1 - (place == 2)]) for place, y in enumerate(ys)]
        return [
            trace.noted(y, _follow, Expression(source, min(place, 1), axes[place], place))
            for place, y in enumerate(ys)
        ]

    return start
