"""How a mask crosses an operation that mixes entries: a product, a solve or a Fourier transform.

Take `(data @ w)[seen]`, where the rows of `data` that are not seen hold NaN. The gradient of `w` is
`data.T @ ct`. The cotangent is zero in those rows, but the product sums `0 * NaN` at once, so no
mask applied afterwards can help. So each such primitive has a masked twin, which takes the masks
too and leaves out the discarded terms. The twin computes the plain result, and mends it only if it
holds a NaN.

Only the forward direction is written. The twin's derivative, its batching and both transposes are
the plain primitive's own rules, run with the masks following.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled, HostArray
from pullback.core.flags import Flags, cut, present, spread
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import NO_HINTS, Hints, Masking, Primitive, Tangent
from pullback.core.program import Atom
from pullback.core.quiet import quiet
from pullback.core.trace import Params, concrete, under
from pullback.core.types import ArrayType, Value
from pullback.interpreters.autodiff.cotangents import (
    MULTIPLIED,
    SCALED,
    Algebra,
    Masked,
    trace_for_masks,
    with_mask,
)
from pullback.interpreters.autodiff.mask_trace import Entries, following, value_of
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.stage import stage_closed
from pullback.primitives.elementwise.base import total
from pullback.primitives.elementwise.casts import cast as converted
from pullback.primitives.elementwise.logic import bit_and, bit_not, is_finite, keep, less, select
from pullback.primitives.rules import Primals, Tangents, known
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import kept_shape, repeat, stretched, summed

# A mask for each operand, or None.
Masks: TypeAlias = Sequence[Array | None]
# reach(operands, masks, **params): where the result may differ from zero, to be broadcast
Reach: TypeAlias = Callable[..., Array]
# mend(plain result, operands, masks, **params): the result without the discarded terms
Mend: TypeAlias = Callable[..., Array]

_COUNT = np.dtype(np.float32)


def anywhere(mask: Array, *axes: int) -> Array:
    """Whether a mask keeps any entry along these axes, which stay with length 1."""
    return reshaped(summed(mask, axes), kept_shape(mask.shape, axes))


def _masked_by(result: Array, masks: Masks, reach: Callable[[], Array]) -> Entries:
    mask = under(trace_for_masks(present(masks)[1]), reach)
    if not isinstance(with_mask(result, mask), Masked):
        return result
    return Masked(result, stretched(mask, result.shape), clean=True)


def _transpose_following(
    algebra: Algebra, primitive: Primitive, ct: Entries, operands: Sequence[object], params: Params
) -> list[object]:
    if isinstance(ct, Masked):
        ct = Masked(algebra.apply_mask(ct), ct.mask, clean=True)
    return following(partial(primitive.transpose, **params), ct, *operands)


def _backward(
    algebra: Algebra, primitive: Primitive, ct: Entries, operands: Sequence[Atom], params: Params
) -> Sequence[object]:
    if isinstance(ct, Masked) and algebra.thorough:
        return _transpose_following(algebra, primitive, ct, operands, params)
    return primitive.transpose(algebra.apply_mask(ct), *operands, **params)


def _transform_forward(
    primitive: Primitive, operands: Sequence[Entries], linear: Flags, params: Params
) -> Entries:
    (x,) = operands
    result = primitive(value_of(x), **params)
    if not isinstance(x, Masked):
        return result
    return _masked_by(result, [x.mask], partial(anywhere, x.mask, cast(int, params["axis"])))


# Each line along an `axis` is mixed by finite constants, so a discarded line stays zero.
ALONG_AXIS = Masking(_backward, forward=_transform_forward, mixes=True)


def by_twin(twin: Callable[[], Twin], solves: bool = False) -> Masking:
    """For a primitive that mixes by a residual. If it `solves`, it is linear in `b` alone."""

    def forward(_: Primitive, operands: Sequence[Entries], flags: Flags, params: Params) -> Entries:
        system = map(value_of, operands[:-1]) if solves else operands[:-1]
        return twin().apply([*system, operands[-1]], params)

    return Masking(
        _backward, lambda operands: SCALED if solves else MULTIPLIED, forward, mixes=True
    )


def without_terms(
    product: Primitive, plain: Array, operands: Primals, masks: Masks, **params: object
) -> Array:
    """`Mend`, for a `product` of two operands.

    A factor that is not finite is taken as 0. Products of zeros and ones then count the terms in
    which such a factor was kept, and the plain result stands wherever there is one.
    """
    safe, counts = list(operands), []
    for side, (x, other_mask) in enumerate(zip(operands, masks[::-1])):
        if other_mask is not None:
            finite = is_finite(x)
            safe[side] = keep(finite, x)
            flags = [ones_where(bit_not(finite)), ones_where(other_mask)]
            counts.append(product(*flags[:: -1 if side else 1], **params))
    count = total(counts)
    assert count is not None
    return select(less(0.5, count), plain, product(*safe, **params))


def _with_masks(values: Sequence[Atom | None], masks: Masks) -> list[object]:
    return [
        Masked(x, mask, clean=True) if isinstance(x, Array) and mask is not None else x
        for x, mask in zip(values, masks)
    ]


class Twin(Primitive):
    """The masked twin of a `plain` primitive.

    Its operands are that one's, and then a mask for each that is `masked`. A masked operand is
    clean. `shortcut` is an XLA rule that does without the plain result, or else gives None.
    """

    def __init__(
        self,
        plain: Primitive,
        *,
        reach: Reach,
        mend: Mend,
        shortcut: Callable[..., jax.Array | None] | None = None,
        hints: Hints = NO_HINTS,
    ) -> None:
        self.plain, self.reach, self.mend, self.shortcut = plain, reach, mend, shortcut
        super().__init__(
            f"masked_{plain}",
            abstract=lambda *types, masked, **params: plain.abstract(
                *types[: len(masked)], **params
            ),
            numpy=quiet(self._numpy),
            xla=self._xla,
            jvp=self._jvp,
            batch=self._batch,
            masking=Masking(self._backward, lambda operands: SCALED, self._forward, mixes=True),
            sparsity=self._sparsity,
            hints=hints,
        )

    def apply(self, operands: Sequence[Entries], params: Params) -> Entries:
        """The plain primitive, of operands that may have masks."""
        values = list(map(value_of, operands))
        masks = [x.mask if isinstance(x, Masked) else None for x in operands]
        masked, arrays = present(masks)
        if not arrays or not all(x.size for x in values):
            return self.plain(*values, **params)
        result = self(*values, *arrays, masked=masked, **params)
        return _masked_by(result, masks, partial(self.reach, values, masks, **params))

    def _mended(self, masked: Flags, params: Params, plain: Array, *operands: Array) -> list[Array]:
        values, masks = cut(operands, len(masked))
        return [self.mend(plain, values, spread(masked, masks), **params)]

    def _numpy(self, *operands: Value, masked: Flags, **params: object) -> Value:
        plain = cast(Value, self.plain.numpy(*operands[: len(masked)], **params))
        if not np.isnan(plain).any():
            return plain
        arrays = map(HostArray, (plain, *operands))
        return concrete(under(EVALUATOR, self._mended, masked, params, *arrays)[0]).value

    def xla_mended(
        self, plain: jax.Array, *operands: jax.Array, masked: Flags, **params: object
    ) -> jax.Array:
        types = [ArrayType(x.shape, x.dtype) for x in (plain, *operands)]
        program = stage_closed(partial(self._mended, masked, params), types)
        return lower(program, plain, *operands)[0]

    def _xla(self, *operands: jax.Array, masked: Flags, **params: object) -> jax.Array:
        quick = self.shortcut(*operands, masked=masked, **params) if self.shortcut else None
        if quick is not None:
            return quick
        plain = cast("jax.Array", self.plain.xla(*operands[: len(masked)], **params))
        mended = partial(self.xla_mended, plain, *operands, masked=masked, **params)
        result: jax.Array = lax.cond(jnp.isnan(jnp.sum(plain)), mended, lambda: plain)
        return result

    def _jvp(
        self, primals: Primals, tangents: Tangents, masked: Flags, **params: object
    ) -> tuple[Array, Tangent]:
        count = len(masked)
        masks = spread(masked, primals[count:])

        def rule(*arrays: Array) -> Sequence[object]:
            return self.plain.jvp(arrays[:count], arrays[count:], **params)

        given = [*_with_masks(primals[:count], masks), *_with_masks(tangents[:count], masks)]
        result, tangent = cast(list[Entries], following(rule, *given))
        return value_of(result), value_of(tangent)

    def _batch(
        self, size: int, operands: Primals, batched: Flags, masked: Flags, **params: object
    ) -> Array:
        count = len(masked)
        values, masks = list(operands[:count]), spread(masked, operands[count:])
        flags = list(batched[:count])
        for n, (mask, mask_batched) in enumerate(zip(masks, spread(masked, batched[count:]))):
            if mask is not None and mask_batched != flags[n]:
                masks[n] = mask if mask_batched else repeat(mask, size)
                values[n], flags[n] = values[n] if flags[n] else repeat(values[n], size), True

        def rule(*arrays: Array) -> list[object]:
            return [self.plain.batch(size, arrays, tuple(flags), **params)]

        return value_of(cast(Entries, following(rule, *_with_masks(values, masks))[0]))

    def _sparsity(self, *operands: object, masked: Flags, **params: object) -> object:
        assert self.plain.sparsity
        return self.plain.sparsity(*operands[: len(masked)], **params)

    def _forward(
        self, _: Primitive, operands: Sequence[Entries], linear: Flags, params: Params
    ) -> Entries:
        masked, rest = _without_flags(params)
        own = spread(masked, map(value_of, operands[len(masked) :]))
        return self.apply([_narrowed(x, mask, True) for x, mask in zip(operands, own)], rest)

    def _backward(
        self, algebra: Algebra, _: Primitive, ct: Entries, operands: Sequence[Atom], params: Params
    ) -> Sequence[object]:
        masked, rest = _without_flags(params)
        masks = spread(masked, [known(self.name, x) for x in operands[len(masked) :]])
        given = _with_masks(operands[: len(masked)], masks)
        results = _transpose_following(algebra, self.plain, ct, given, rest)
        return [
            None if y is None else _narrowed(cast(Entries, y), mask, False)
            for y, mask in zip(results, masks)
        ]


def _without_flags(params: Params) -> tuple[Flags, Params]:
    rest = dict(params)
    return cast(Flags, rest.pop("masked")), rest


def _narrowed(x: Entries, mask: Array | None, clean: bool) -> Entries:
    """`x` under one more mask."""
    if mask is None:
        return x
    return Masked(value_of(x), bit_and(x.mask, mask) if isinstance(x, Masked) else mask, clean)


def ones_where(mask: Array) -> Array:
    return converted(mask, _COUNT)


def ones(shape: tuple[int, ...]) -> Array:
    return Filled(ArrayType(shape, _COUNT), 1)
