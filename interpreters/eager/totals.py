"""Each variable's cotangent so far, while the tape is swept. It is in its `accumulation_dtype`."""

from __future__ import annotations

from typing import TypeAlias

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import HostArray
from pullback.core.program import Atom, Var
from pullback.core.trace import concrete
from pullback.core.types import Value, accumulation_dtype
from pullback.interpreters.autodiff.cotangents import (
    Algebra,
    Cotangent,
    LinearVar,
    Masked,
    with_mask,
)


class Buffer:
    """A total in memory that nothing else holds, so that terms can be added to it in place.

    Its `mask`, if it has one, marks the entries that have had a term. The others are zero.
    """

    __slots__ = ("mask", "value")

    def __init__(self, value: Value, mask: Value | None = None) -> None:
        self.value = value
        self.mask = mask

    def as_cotangent(self) -> Array | Masked:
        value = HostArray(self.value)
        return value if self.mask is None else with_mask(value, HostArray(self.mask), clean=True)


Total: TypeAlias = Value | Masked | Buffer
Totals: TypeAlias = dict[Var, Total]


def _as_cotangent(total: Total) -> Array | Masked:
    if isinstance(total, Buffer):
        return total.as_cotangent()
    return total if isinstance(total, Masked) else HostArray(total)


def plain_value(algebra: Algebra, total: Total) -> Value:
    return concrete(algebra.apply_mask(_as_cotangent(total))).value


def summed_totals(algebra: Algebra, earlier: Total, term: Value | Masked) -> Total:
    if isinstance(earlier, Buffer) and not isinstance(term, Masked):
        earlier.value += term
        earlier.mask = None
        return earlier
    total = algebra.add_cotangents(_as_cotangent(earlier), _as_cotangent(term))
    return total if isinstance(total, Masked) else concrete(total).value


def add_to_total(algebra: Algebra, totals: Totals, var: Atom | None, cotangent: Cotangent) -> None:
    if cotangent is None or not isinstance(var, LinearVar):
        return
    if not var.needs_mask:
        cotangent = algebra.apply_mask(cotangent)
    if var.type.dtype.itemsize == 2:
        cotangent = algebra.in_dtype(cotangent, accumulation_dtype(var.dtype))
    term = cotangent if isinstance(cotangent, Masked) else concrete(cotangent).value
    totals[var] = summed_totals(algebra, totals[var], term) if var in totals else term


def take_total(algebra: Algebra, totals: Totals, var: Var) -> Cotangent:
    """Remove a variable's total, and give it as arrays in the variable's dtype."""
    total = totals.pop(var, None)
    return None if total is None else algebra.in_dtype(_as_cotangent(total), var.type.dtype)


def buffer_for(algebra: Algebra, totals: Totals, var: LinearVar) -> Buffer:
    """Make a variable's total a buffer, if it is not one yet."""
    earlier = totals.get(var)
    if isinstance(earlier, Buffer):
        return earlier
    if earlier is None:
        value = np.zeros(var.shape, accumulation_dtype(var.dtype))
        mask = np.zeros(var.shape, bool) if var.needs_mask else None
    else:
        value = np.array(plain_value(algebra, earlier))
        mask = np.array(concrete(earlier.mask).value) if isinstance(earlier, Masked) else None
    buffer = totals[var] = Buffer(value, mask)
    return buffer
