"""Taylor polynomials in two variables, by which a formula gives its own derivatives."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import NamedTuple, TypeAlias

from pullback.core.types import Value

Orders: TypeAlias = tuple[int, int]


class Jet(NamedTuple):
    """The coefficient of each power up to the last key's. Lower powers come first."""

    terms: dict[Orders, Value]

    @staticmethod
    def of(value: Value, orders: Orders, variable: int | None = None) -> Jet:
        """A constant, or the first or second variable."""
        unit = {0: (1, 0), 1: (0, 1), None: None}[variable]
        powers = product(range(orders[0] + 1), range(orders[1] + 1))
        return Jet({k: 0 * value + (k == unit) if any(k) else value for k in powers})

    @property
    def value(self) -> Value:
        return self.terms[0, 0]

    @property
    def orders(self) -> Orders:
        return max(self.terms)

    @property
    def derivative(self) -> Value:
        """The highest one."""
        factor = math.prod(map(math.factorial, self.orders))
        return self.times(factor).terms[self.orders]

    def each(self, function: Callable[..., Value], *others: Jet) -> Jet:
        return Jet({k: function(c, *(x.terms[k] for x in others)) for k, c in self.terms.items()})

    def plus(self, other: Jet | Value | float) -> Jet:
        if isinstance(other, Jet):
            return self.each(lambda x, y: x + y, other)
        return Jet({**self.terms, (0, 0): self.value + other})

    def times(self, other: Jet | Value | float) -> Jet:
        if not isinstance(other, Jet):
            return self.each(lambda x: x * other)

        def term(i: int, j: int) -> Value:
            pairs = product(range(i + 1), range(j + 1))
            first, *rest = (self.terms[m, n] * other.terms[i - m, j - n] for m, n in pairs)
            total: Value = sum(rest, first)
            return total

        return Jet({k: term(*k) for k in self.terms})

    def through(self, series: Sequence[Value]) -> Jet:
        """A function of it, given that function's Taylor coefficients at its value."""
        change, result = self.plus(-self.value), Jet.of(series[-1], self.orders)
        for coefficient in series[-2::-1]:
            result = result.times(change).plus(coefficient)
        return result

    @property
    def degrees(self) -> range:
        """The powers that `through` needs."""
        return range(sum(self.orders) + 1)

    def reciprocal(self) -> Jet:
        inverse = 1 / self.value
        return self.through([inverse * (-inverse) ** n for n in self.degrees])

    def exp(self, value: Value) -> Jet:
        """Its exponential, whose value is given."""
        return self.through([value / math.factorial(n) for n in self.degrees])
