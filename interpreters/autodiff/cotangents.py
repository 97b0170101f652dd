"""What transposition works with: linear variables, and cotangents that carry a mask.

Transposing `select(p, a, b)` gives `a` the cotangent `select(p, ct, 0)`. If the derivative of `a`
is infinite where it was discarded, multiplying by that zero gives NaN. So the mask travels with
the cotangent, and is applied after the multiplication.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from pullback.core.array import Array
from pullback.core.concrete import Concrete, Filled, HostArray
from pullback.core.program import Atom, Var
from pullback.core.trace import Trace, active, under
from pullback.core.types import ArrayType, DType
from pullback.interpreters.backends.evaluator import EVALUATOR

# Above this, a mask is cheaper to compute in the compiled program than to store in it.
_LARGEST_CONSTANT_MASK = 1 << 22
# What a variable's `needs_mask` is, instead of True, if it has come through a pole.
STEEP = 2


class LinearVar(Var):
    """A variable that the function being transposed is linear in.

    It `needs_mask` if its cotangent will go on to meet a factor that may not be finite. No mask is
    built for any other variable. `primitives/elementwise/poles.py` explains `STEEP`.
    """

    __slots__ = ("needs_mask",)

    def __init__(self, type: ArrayType, needs_mask: int = False) -> None:
        self.type = type
        self.needs_mask = needs_mask


def needs_mask(operand: Atom) -> int:
    return isinstance(operand, LinearVar) and operand.needs_mask


class Masked(NamedTuple):
    """Stands for `select(mask, value, 0)`. If `clean`, `value` already has those zeros."""

    value: Array
    mask: Array
    clean: bool = False


# None is zero.
Cotangent: TypeAlias = Array | Masked | None


def with_mask(value: Array, mask: Array, clean: bool = False) -> Array | Masked:
    """A masked value, or a plain one if the mask is known to discard nothing."""
    if (type(mask) is Filled and mask.scalar) or (type(mask) is HostArray and mask.value.all()):
        return value
    return Masked(value, mask, clean)


def trace_for_masks(atoms: Sequence[Atom]) -> Trace:
    """Masks that come from static indices are computed at once, even while staging.

    They often add up to everything, as in `u[1:] - u[:-1]`, and then cost nothing.
    """
    known = all(isinstance(x, Var | Concrete) and x.size <= _LARGEST_CONSTANT_MASK for x in atoms)
    return EVALUATOR if known else active.trace


@dataclass(frozen=True, eq=False)
class Algebra:
    """Sums of cotangents, from three operations that the caller supplies.

    An interpreter knows no primitive, so whatever transposes takes `primitives.algebra.ALGEBRA`.
    """

    # add(x, y), which is "or" for masks
    add: Callable[[Array, Array], Array]
    # keep(mask, x): `x` where the mask is true, and zero elsewhere
    keep: Callable[[Array, Array], Array]
    cast: Callable[[Array, DType], Array]

    def apply_mask(self, cotangent: Array | Masked) -> Array:
        if not isinstance(cotangent, Masked):
            return cotangent
        return cotangent.value if cotangent.clean else self.keep(cotangent.mask, cotangent.value)

    def add_cotangents(self, a: Array | Masked, b: Array | Masked) -> Array | Masked:
        """An entry of the sum is discarded only if both terms discard it."""
        if not (isinstance(a, Masked) and isinstance(b, Masked)):
            return self.add(self.apply_mask(a), self.apply_mask(b))
        if a.mask is b.mask:
            return Masked(self.add(a.value, b.value), a.mask, a.clean and b.clean)
        union = under(trace_for_masks([a.mask, b.mask]), self.add, a.mask, b.mask)
        return with_mask(self.add(self.apply_mask(a), self.apply_mask(b)), union, clean=True)

    def in_dtype(self, cotangent: Array | Masked, dtype: DType) -> Array | Masked:
        if isinstance(cotangent, Masked):
            return cotangent._replace(value=self.cast(cotangent.value, dtype))
        return self.cast(cotangent, dtype)
