"""How a mask crosses a linear primitive, in either direction.

Backwards, take `select(x > 0, sqrt(x), 0)` at x = 0. Its tangent is `select(p, t / (2 * y), 0)`.
Transposing `select` masks the cotangent with `p`. `div` then makes the value infinite, but hands on
the same mask, which is applied only at `t`. The gradient is 0, where `0 / 0` would be NaN.

Forwards, take `sqrt(maximum(x, 0))` at x = -1. The tangent of `maximum` is a masked zero, and `div`
applies that mask again to what it computes. `mask_trace.py` follows masks in this direction.

A primitive names one of the kinds of `Masking` below, which has:

backward(algebra, primitive, cotangent, operands, params): its transpose, of a masked cotangent
scales(operands): `MULTIPLIED` or `SCALED` if that may multiply by something that is not finite
forward(primitive, operands, linear, params): its result, with the mask that it has
follow(trace, *operands): in place of `forward`, its results as a `MaskTrace`'s tracers
mixes: whether a result's entry combines many of an operand's, as in a product or a solve

One that rearranges entries needs no rule of its own for masks. It is run on them, as booleans,
for which adding is "or". `primitives/linalg/masked.py` has the kinds that mix.
"""

from collections.abc import Callable, Sequence
from functools import reduce

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.flags import Flags, merge, omit, pick
from pullback.core.primitive import Masking, Primitive
from pullback.core.program import Atom, Equation, Program, Var
from pullback.core.trace import Params, under
from pullback.core.types import BOOL
from pullback.interpreters.autodiff.cotangents import (
    SCALED,
    Algebra,
    LinearVar,
    Masked,
    needs_mask,
    trace_for_masks,
    with_mask,
)
from pullback.interpreters.autodiff.mask_trace import Entries, mask_of, value_of


def pass_to_rule(
    algebra: Algebra, primitive: Primitive, ct: Entries, operands: Sequence[Atom], params: Params
) -> Sequence[object]:
    """For a transpose rule that takes masked cotangents as they are."""
    return primitive.transpose(ct, *operands, **params)


def _entry_by_entry(
    algebra: Algebra, primitive: Primitive, ct: Entries, operands: Sequence[Atom], params: Params
) -> Sequence[object]:
    if not isinstance(ct, Masked):
        return primitive.transpose(ct, *operands, **params)
    assert primitive.masking
    clean = ct.clean and not primitive.masking.scales(operands)
    return [
        Masked(value, ct.mask, clean) if isinstance(value, Array) else None
        for value in primitive.transpose(ct.value, *operands, **params)
    ]


def _bound(primitive: Primitive, operands: Sequence[Entries], params: Params) -> Array:
    return primitive.bind(list(map(value_of, operands)), params)[0]


def _keeps_all(mask: Array) -> bool:
    return type(mask) is Filled and bool(mask.scalar)


def keeping(add: Callable[[Array, Array], Array]) -> Masking:
    """Each entry stays where it is, as in `add`, `neg` and casts."""

    def forward(
        primitive: Primitive, operands: Sequence[Entries], linear: Flags, params: Params
    ) -> Entries:
        result, masks = _bound(primitive, operands, params), list(map(mask_of, operands, linear))
        if any(map(_keeps_all, masks)):
            return result
        distinct = {id(mask): mask for mask in masks}.values()
        union = under(trace_for_masks(masks), lambda: reduce(add, distinct))
        return with_mask(result, union, clean=True)

    return Masking(_entry_by_entry, forward=forward)


def _has_unsafe_factor(operands: Sequence[Atom]) -> bool:
    """Whether any factor or divisor might be zero, infinite or NaN."""
    return not all(
        isinstance(x, Var) or (isinstance(x, Filled) and 0 < abs(x.scalar) < float("inf"))
        for x in operands
    )


def scaling(keep: Callable[[Array, Array], Array]) -> Masking:
    """Each entry stays where it is, but is multiplied or divided by a residual."""

    def forward(
        primitive: Primitive, operands: Sequence[Entries], linear: Flags, params: Params
    ) -> Entries:
        result, (x, *others) = _bound(primitive, operands, params), pick(operands, linear)
        if others or not isinstance(x, Masked):
            return result
        unsafe = _has_unsafe_factor([y for y in omit(operands, linear) if isinstance(y, Array)])
        return Masked(keep(x.mask, result) if unsafe else result, x.mask, clean=True)

    return Masking(_entry_by_entry, lambda operands: SCALED * _has_unsafe_factor(operands), forward)


def moved_forward(
    primitive: Primitive, operands: Sequence[Entries], linear: Flags, params: Params
) -> Entries:
    """The primitive itself moves the masks. Its other operands, such as indices, stay."""
    result = _bound(primitive, operands, params)
    moved = [isinstance(x, Masked) or x.dtype == result.dtype for x in operands]
    masks = list(map(mask_of, pick(operands, moved), pick(linear, moved)))
    if all(map(_keeps_all, masks)) and not primitive.inserts_constants:
        return result
    arrays = merge(moved, masks, [x for x in omit(operands, moved) if isinstance(x, Array)])
    (mask,) = under(trace_for_masks(arrays), primitive.bind, arrays, params)
    return with_mask(result, mask, clean=True)


def _rearranging(sums: bool, drops: bool) -> Masking:
    def backward(
        algebra: Algebra, primitive: Primitive, ct: Entries, atoms: Sequence[Atom], params: Params
    ) -> Sequence[object]:
        if not any(map(needs_mask, atoms)):
            return primitive.transpose(algebra.apply_mask(ct), *atoms, **params)
        if not isinstance(ct, Masked):
            if not drops:
                return primitive.transpose(ct, *atoms, **params)
            # The entries that the primitive left out get a false mask from its transpose.
            ct = Masked(ct, Filled(ct.type.with_dtype(BOOL), True), clean=True)
        # A discarded entry must be zero before it is added to one that is kept.
        values = primitive.transpose(algebra.apply_mask(ct) if sums else ct.value, *atoms, **params)
        boolean = [LinearVar(x.type.with_dtype(BOOL)) if isinstance(x, Var) else x for x in atoms]
        trace = trace_for_masks([ct.mask, *atoms])
        masks = under(trace, primitive.transpose, ct.mask, *boolean, **params)
        return [
            with_mask(value, mask, sums or ct.clean)
            if isinstance(value, Array) and isinstance(mask, Array)
            else None
            for value, mask in zip(values, masks)
        ]

    return Masking(backward, forward=moved_forward)


# The transpose moves or copies entries: reshape, concatenate and sum.
MOVES = _rearranging(sums=False, drops=False)
# The transpose adds entries up: broadcast and cumsum.
SUMS = _rearranging(sums=True, drops=False)
# The primitive leaves some of an operand's entries out of its result: slice.
DROPS = _rearranging(sums=False, drops=True)
# It may leave entries out, and repeat others: gather.
PICKS = _rearranging(sums=True, drops=True)
# The transpose rule handles masks itself, and may scale by anything: loops, branches and calls.
BY_RULE = Masking(pass_to_rule, lambda operands: SCALED)


def by_rule(follow: Callable[..., list[Array]]) -> Masking:
    """`BY_RULE`, with a rule for going forwards too."""
    return BY_RULE._replace(follow=follow)


def may_discard(equation: Equation) -> bool:
    """Whether its transpose may give a mask to a cotangent that has none."""
    primitive, masking = equation.primitive, equation.primitive.masking
    if primitive.inserts_constants or primitive.multiple:
        return True
    return not (
        masking is None or primitive.elementwise or masking.mixes or masking in (MOVES, SUMS)
    )


def mixes(program: Program) -> bool:
    return any(e.primitive.masking and e.primitive.masking.mixes for e in program.equations)
