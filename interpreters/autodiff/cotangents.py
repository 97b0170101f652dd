"""What transposition works with: linear variables, and cotangents that carry a mask.

Transposing `select(p, a, b)` gives `a` the cotangent `select(p, ct, 0)`. If the derivative of `a`
is infinite where it was discarded, multiplying by that zero gives NaN. So the mask travels with
the cotangent, and is applied after the multiplication.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeAlias, cast

from pullback.core.array import Array
from pullback.core.concrete import Concrete, Filled, HostArray
from pullback.core.primitive import Primitive, as_list
from pullback.core.program import Atom, Var
from pullback.core.trace import Params, Trace, active, under
from pullback.core.types import ArrayType, DType
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.interpreters.batch import Batched, BatchTrace

# Above this, a mask is cheaper to compute in the compiled program than to store in it.
_LARGEST_CONSTANT_MASK = 1 << 22
# What a variable's `needs_mask` is if it has come through products alone, through some other
# factor, or through a pole. Of several, the largest counts.
MULTIPLIED, SCALED, STEEP = 1, 2, 3


class LinearVar(Var):
    """A variable that the function being transposed is linear in.

    It `needs_mask` if its cotangent will go on to meet a factor that may not be finite. No mask is
    built for any other variable. In `primitives/elementwise`, `poles.py` explains `STEEP`, and
    `contest` in `logic.py` explains `MULTIPLIED`.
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


def _lanes(x: Atom) -> Atom:
    return x.lanes if type(x) is Batched else x


def with_mask(value: Array, mask: Array, clean: bool = False) -> Array | Masked:
    """A masked value, or a plain one if the mask is known to discard nothing."""
    known = _lanes(mask)
    if (type(known) is Filled and known.scalar) or (type(known) is HostArray and known.value.all()):
        return value
    return Masked(value, mask, clean)


class _AtOnce(Trace):
    """Computes with a batch's lanes whose values are known, even while staging."""

    __slots__ = ("batch",)

    def __init__(self, batch: BatchTrace) -> None:
        super().__init__(batch.name)
        self.batch = batch

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        (type,) = as_list(primitive.abstract(*[x.type for x in operands], **params))
        is_small = type.size * self.batch.size <= _LARGEST_CONSTANT_MASK
        if is_small and all(isinstance(_lanes(x), Concrete) for x in operands):
            return under(EVALUATOR, self.batch.process, primitive, operands, params)
        return primitive.bind(operands, params)


def trace_for_masks(atoms: Sequence[Atom]) -> Trace:
    """Masks that come from static indices or a Jacobian's basis are computed at once.

    They often add up to everything, as in `u[1:] - u[:-1]`, and then cost nothing.
    """
    arrays = list(map(_lanes, atoms))
    if not all(isinstance(x, Var | Concrete) and x.size <= _LARGEST_CONSTANT_MASK for x in arrays):
        return active.trace
    batches = [x.owner for x in atoms if type(x) is Batched]
    if not batches:
        return EVALUATOR
    batch = batches[0]
    is_one = type(batch) is BatchTrace and all(other is batch for other in batches)
    return _AtOnce(cast(BatchTrace, batch)) if is_one and active.trace.staging else active.trace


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
    # Whether a mask crosses a primitive that mixes entries, or is applied before it.
    thorough: bool = True

    @cached_property
    def hasty(self) -> Algebra:
        """The same, but not thorough. That is quicker, and differs only by giving more NaNs."""
        return replace(self, thorough=False)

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
