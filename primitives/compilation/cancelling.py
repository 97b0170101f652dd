"""Dropping the cotangent of a maximum that only serves as a shift.

`log(sum(exp(x - m))) + m` is the same for any `m`, and so is a softmax. The terms of the cotangent
of `m` then cancel, but only after several passes over `x`, and up to rounding. This writes that
cotangent as a polynomial in arrays that it does not look into, and replaces it if that is zero.
"""

from __future__ import annotations

from collections import Counter
from fractions import Fraction
from functools import reduce
from typing import TypeAlias

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled, zeros
from pullback.core.types import Axes, Shape
from pullback.interpreters.passes.rewrite import Origins
from pullback.primitives.compilation.origins import contested_axes, stretch_of
from pullback.primitives.elementwise.arithmetic import div, falloff, mul, neg, sub
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import convert
from pullback.primitives.elementwise.logic import select
from pullback.primitives.elementwise.powers import square
from pullback.primitives.structural.sums import reduce_sum

# A factor is a key for an array, and whether that varies along the reduced axes.
_Factor: TypeAlias = tuple[object, bool]
_Monomial: TypeAlias = frozenset[tuple[_Factor, int]]
_Polynomial: TypeAlias = dict[_Monomial, Fraction]
# For each axis of an array, the axis of `x` that it runs along.
_Labels: TypeAlias = tuple[int | None, ...]

_DEEPEST, _MOST_TERMS = 12, 32


def _plus(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    totals = {key: a.get(key, Fraction()) + b.get(key, Fraction()) for key in a.keys() | b.keys()}
    return {key: total for key, total in totals.items() if total}


def _times(a: _Polynomial, b: _Polynomial) -> _Polynomial:
    def product(first: _Monomial, second: _Monomial) -> _Monomial:
        powers = Counter(dict(first))
        powers.update(dict(second))
        return frozenset(item for item in powers.items() if item[1])

    terms = ({product(m, n): c * d} for m, c in a.items() for n, d in b.items())
    return reduce(_plus, terms, {})


def _number(value: float) -> _Polynomial:
    return {frozenset(): Fraction(value)} if value else {}


class _Expander:
    """Expands arrays that go with the entries of an `x` of this shape, or with its rows."""

    def __init__(self, origin: Origins, shape: Shape, axes: Axes) -> None:
        self.origin, self.shape, self.axes = origin, shape, axes
        self.every = tuple(axis if n != 1 else None for axis, n in enumerate(shape))
        self.rows = tuple(label for axis, label in enumerate(self.every) if axis not in axes)
        self.known: dict[object, _Polynomial] = {}
        # Masks, and sums of masked terms. `s / s` is not 1 in a row that a mask discards whole.
        self.masked: set[_Factor] = set()

    def expand(self, y: Array, labels: _Labels, depth: int = 0) -> _Polynomial:
        core, axes = stretch_of(self.origin, y, through_pins=True)
        found = {axis: label for axis, label in zip(axes, labels) if axis is not None}
        labels = tuple(map(found.get, range(core.ndim)))
        if type(core) is Filled and core.dtype.kind == "f" and np.isfinite(core.scalar):
            return _number(float(core.scalar))
        key = core._identity(), labels
        if key not in self.known:
            terms = self._by_rule(core, labels, depth + 1) if depth < _DEEPEST else None
            if terms is None or len(terms) > _MOST_TERMS:
                varies = any(label in self.axes for label in labels)
                terms = {frozenset({((key, varies), 1)}): Fraction(1)}
            self.known[key] = terms
        return self.known[key]

    def _by_rule(self, y: Array, labels: _Labels, depth: int) -> _Polynomial | None:
        if not (made := self.origin(y)) or y.dtype.kind != "f":
            return None
        primitive, operands, params = made
        if primitive is reduce_sum:
            is_row_sum = operands[0].shape == self.shape and params["axes"] == self.axes
            if is_row_sum and labels == self.rows:
                return self._summed(self.expand(operands[0], self.every, depth))
        if primitive not in (add, sub, neg, mul, div, falloff, square, select):
            return None
        a, *others = [self.expand(x, labels, depth) for x in operands]
        if primitive is select:
            self.masked.update(factor for monomial in a for factor, _ in monomial)
            return None if others[1] else _times(a, others[0])
        b = others[0] if others else a
        if primitive in (div, falloff):
            if len(b) != 1 or any(map(self._has_mask, b)):
                return None
            ((monomial, c),) = b.items()
            inverse = frozenset((factor, -n) for factor, n in monomial)
            return _times(a, {inverse: (1 if primitive is div else -1) / c})
        if primitive in (sub, neg):
            return _plus(a if others else {}, _times(_number(-1), b))
        return _plus(a, b) if primitive is add else _times(a, b)

    def _has_mask(self, monomial: _Monomial) -> bool:
        return any(factor in self.masked for factor, _ in monomial)

    def _summed(self, terms: _Polynomial) -> _Polynomial:
        """What does not vary along the axes comes out of each term's sum."""
        total: _Polynomial = {}
        for monomial, c in terms.items():
            inside = frozenset(item for item in monomial if item[0][1])
            if self._has_mask(inside):
                self.masked.add((inside, False))
            own: _Polynomial = {frozenset({((inside, False), 1)}): Fraction(1)}
            total = _plus(total, _times({monomial - inside: c}, own))
        return total


def without_idle_shift(origin: Origins, cotangent: Array, count: Array) -> Array | None:
    """A rule for `div`, which shares a maximum's cotangent among so many winners."""
    counted = origin(count)
    ones = counted and counted.primitive is reduce_sum and origin(counted.operands[0])
    if not (counted and ones and ones.primitive is convert and cotangent.dtype.kind == "f"):
        return None
    winners = ones.operands[0]
    if (axes := contested_axes(origin, winners)) is None or axes != counted.params["axes"]:
        return None
    expander = _Expander(origin, winners.shape, axes)
    return None if expander.expand(cotangent, expander.rows) else zeros(cotangent.type)
