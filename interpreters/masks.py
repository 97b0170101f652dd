"""The ways in which a cotangent's mask crosses a primitive, and the algebra of masks.

A mask is moved by the primitive's own transpose rule, run on booleans, where adding is "or".
"""

from collections.abc import Callable, Sequence
from functools import reduce

from pullback.core.algebra import algebra
from pullback.core.array import Array
from pullback.core.concrete import Concrete, Filled, HostArray
from pullback.core.cotangent import Cotangent, LinearVar, Masked, Masking
from pullback.core.flags import Flags, merge, omit, pick
from pullback.core.primitive import Primitive
from pullback.core.program import Atom, Var
from pullback.core.trace import Params, active, under
from pullback.core.types import BOOL
from pullback.interpreters.evaluate import EVALUATOR

# Above this, a mask is cheaper to compute in the compiled program than to store in it.
_LARGEST_CONSTANT_MASK = 1 << 22


def apply_mask(cotangent: Array | Masked) -> Array:
    if not isinstance(cotangent, Masked):
        return cotangent
    return cotangent.value if cotangent.clean else algebra.keep(cotangent.mask, cotangent.value)


def with_mask(value: Array, mask: Array, clean: bool = False) -> Array | Masked:
    """A masked cotangent, or a plain one if the mask is known to discard nothing."""
    if (type(mask) is Filled and mask.scalar) or (type(mask) is HostArray and mask.value.all()):
        return value
    return Masked(value, mask, clean)


def _is_constant(atoms: Sequence[Atom]) -> bool:
    return all(
        isinstance(atom, Var | Concrete) and atom.size <= _LARGEST_CONSTANT_MASK for atom in atoms
    )


def add_cotangents(a: Array | Masked, b: Array | Masked) -> Array | Masked:
    if not (isinstance(a, Masked) and isinstance(b, Masked)):
        return algebra.add(apply_mask(a), apply_mask(b))
    if a.mask is b.mask:
        return Masked(algebra.add(a.value, b.value), a.mask, a.clean and b.clean)
    trace = EVALUATOR if _is_constant([a.mask, b.mask]) else active.trace
    union = under(trace, algebra.add, a.mask, b.mask)
    return with_mask(algebra.add(apply_mask(a), apply_mask(b)), union, clean=True)


def is_fragile(operand: Atom) -> bool:
    return isinstance(operand, LinearVar) and operand.fragile


def _move_mask(
    primitive: Primitive,
    value: Array,
    mask: Array,
    operands: Sequence[Atom],
    params: Params,
    clean: bool,
) -> list[Cotangent]:
    values = primitive.transpose(value, *operands, **params)
    boolean = [LinearVar(x.type.with_dtype(BOOL)) if isinstance(x, Var) else x for x in operands]
    # Masks that come from static indices are worked out now, even while staging: they often
    # add up to everything, as in `u[1:] - u[:-1]`, and then cost nothing.
    trace = EVALUATOR if _is_constant([mask, *operands]) else active.trace
    masks = under(trace, primitive.transpose, mask, *boolean, **params)
    return [
        with_mask(value, mask, clean)
        if isinstance(value, Array) and isinstance(mask, Array)
        else None
        for value, mask in zip(values, masks)
    ]


def pass_to_rule(
    primitive: Primitive, cotangent: Array | Masked, operands: Sequence[Atom], params: Params
) -> Sequence[Cotangent]:
    """For a transpose rule that takes masked cotangents as they are."""
    return primitive.transpose(cotangent, *operands, **params)


def _liveness(x: Array | Masked, linear: bool) -> Array:
    """Where an operand may differ from zero."""
    if isinstance(x, Masked):
        return x.mask
    return Filled(x.type.with_dtype(BOOL), linear or type(x) is not Filled or bool(x.scalar))


def _with_mask_from(
    result: Array, function: Callable[..., Array], masks: Sequence[Array]
) -> Array | Masked:
    trace = EVALUATOR if _is_constant(masks) else active.trace
    return with_mask(result, under(trace, function, *masks), clean=True)


def moved_forward(
    primitive: Primitive,
    result: Array,
    operands: Sequence[Array | Masked],
    linear: Flags,
    params: Params,
) -> Array | Masked:
    """The primitive itself moves the masks, on booleans."""
    moved = [isinstance(x, Masked) or x.dtype == result.dtype for x in operands]
    masks = list(map(_liveness, pick(operands, moved), pick(linear, moved)))
    if all(type(mask) is Filled and mask.scalar for mask in masks) and not primitive.blanks:
        return result
    others = [x for x in omit(operands, moved) if isinstance(x, Array)]
    return _with_mask_from(
        result, lambda *xs: primitive.bind(xs, params)[0], merge(moved, masks, others)
    )


def _joined_forward(
    primitive: Primitive,
    result: Array,
    operands: Sequence[Array | Masked],
    linear: Flags,
    params: Params,
) -> Array | Masked:
    masks = list(map(_liveness, operands, linear))
    if any(type(mask) is Filled and mask.scalar for mask in masks):
        return result
    distinct = list({id(mask): mask for mask in masks}.values())
    return _with_mask_from(result, lambda *masks: reduce(algebra.add, masks), distinct)


def _scaled_forward(
    primitive: Primitive,
    result: Array,
    operands: Sequence[Array | Masked],
    linear: Flags,
    params: Params,
) -> Array | Masked:
    x, *others = pick(operands, linear)
    if others or not isinstance(x, Masked):
        return result
    unsafe = _has_unsafe_factor([y for y in omit(operands, linear) if isinstance(y, Array)])
    return Masked(algebra.keep(x.mask, result) if unsafe else result, x.mask, clean=True)


def _pointwise(
    primitive: Primitive, cotangent: Array | Masked, operands: Sequence[Atom], params: Params
) -> Sequence[Cotangent]:
    if not isinstance(cotangent, Masked):
        return primitive.transpose(cotangent, *operands, **params)
    assert primitive.masking
    clean = cotangent.clean and not primitive.masking.scales(operands)
    return [
        Masked(value, cotangent.mask, clean) if isinstance(value, Array) else None
        for value in primitive.transpose(cotangent.value, *operands, **params)
    ]


def _structural(sums: bool, drops: bool) -> Masking:
    def transpose(
        primitive: Primitive, cotangent: Array | Masked, operands: Sequence[Atom], params: Params
    ) -> Sequence[Cotangent]:
        if not any(map(is_fragile, operands)):
            return primitive.transpose(apply_mask(cotangent), *operands, **params)
        if not isinstance(cotangent, Masked):
            if not drops:
                return primitive.transpose(cotangent, *operands, **params)
            cotangent = Masked(cotangent, Filled(cotangent.type.with_dtype(BOOL), True), True)
        value = apply_mask(cotangent) if sums else cotangent.value
        clean = sums or cotangent.clean
        return _move_mask(primitive, value, cotangent.mask, operands, params, clean)

    return Masking(transpose, forward=moved_forward)


def _has_unsafe_factor(operands: Sequence[Atom]) -> bool:
    """Whether any factor or divisor might be zero, infinite or NaN."""
    return not all(
        isinstance(x, Var) or (isinstance(x, Filled) and 0 < abs(x.scalar) < float("inf"))
        for x in operands
    )


# Each entry of the cotangent stays where it is: add, negate, casts.
KEEPS = Masking(_pointwise, forward=_joined_forward)
# The same, but it is multiplied or divided by a residual.
SCALES = Masking(_pointwise, _has_unsafe_factor, _scaled_forward)
# Entries move or are copied: the transposes of reshape, concatenate and sum.
MOVES = _structural(sums=False, drops=False)
# Entries are added up: the transposes of broadcast and cumsum.
SUMS = _structural(sums=True, drops=False)
# The primitive leaves some of an operand's entries out of its result: slice.
DROPS = _structural(sums=False, drops=True)
# It may leave entries out, and repeat others: gather.
PICKS = _structural(sums=True, drops=True)
# The rule handles masks itself, and may scale by anything: primitives that hold programs.
BY_RULE = Masking(pass_to_rule, lambda operands: True)
