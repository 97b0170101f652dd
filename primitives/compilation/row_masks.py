"""Making masked products plain where a mask keeps or discards whole rows.

A loss that picks each example's label leaves such a mask on the cotangent of every layer. A product
must then clear the discarded rows of the activations, but need not touch the weights or their
gradient. So this pass follows the axes along which each mask is *even*: the same all the way.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate, pairwise
from operator import mul
from typing import cast

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.flags import Flags
from pullback.core.primitive import Primitive
from pullback.core.program import Program
from pullback.core.trace import Params, under
from pullback.core.types import BOOL, Axes, Shape
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.simplify import simplify
from pullback.interpreters.stage import Stager
from pullback.primitives.elementwise.base import add
from pullback.primitives.linalg.dot import by_rows, masked_dot
from pullback.primitives.structural.layout import permute, reshape
from pullback.primitives.structural.sums import broadcast, kept_shape, reduce_sum


def _after_reshape(even: Flags, old: Shape, new: Shape) -> Flags:
    """A new axis is even if all the old ones that it has a part of are."""
    before, after = (list(pairwise(accumulate(shape, mul, initial=1))) for shape in (old, new))
    cuts = sorted({end for _, end in before + after})
    if any(larger % smaller for smaller, larger in pairwise(cuts)):
        return (all(even),) * len(new)
    return tuple(
        all(flag for flag, (a, b) in zip(even, before) if a < end and start < b)
        for start, end in after
    )


class _RowMasks(Stager):
    __slots__ = ("_even", "_spread")

    def __init__(self) -> None:
        super().__init__("optimisation")
        self._even: dict[object, Flags] = {}
        # For `m.any(axes)` on its way back to the shape of `m`: that mask, and those axes.
        self._spread: dict[object, tuple[Array, Axes]] = {}

    def _even_axes(self, x: Array) -> Flags:
        found = self._even.get(x._identity(), (type(x) is Filled,) * x.ndim)
        return tuple(flag or length == 1 for flag, length in zip(found, x.shape))

    def _covers(self, wide: Array, mask: Array) -> bool:
        """Whether `wide` is true throughout each row in which `mask` is true anywhere."""
        source, _ = self._spread.get(wide._identity(), (None, ()))
        return source is not None and source._identity() == mask._identity()

    def _note(self, primitive: Primitive, xs: Sequence[Array], params: Params, y: Array) -> None:
        even = self._even_axes(xs[0])
        if primitive.elementwise:
            even = tuple(map(all, zip(*map(self._even_axes, xs))))
        elif primitive is broadcast:
            even = (True,) * (y.ndim - len(even)) + even
        elif primitive is reshape:
            even = _after_reshape(even, xs[0].shape, y.shape)
        elif primitive is permute:
            even = tuple(even[axis] for axis in cast(Axes, params["order"]))
        elif primitive is reduce_sum:
            axes = cast(Axes, params["axes"])
            even = tuple(flag for axis, flag in enumerate(even) if axis not in axes)
            self._spread[y._identity()] = xs[0], axes
        else:
            return
        self._even[y._identity()] = even
        if primitive in (reshape, broadcast) and (found := self._spread.get(xs[0]._identity())):
            kept = kept_shape(found[0].shape, found[1])
            is_spread = (xs[0].shape, y.shape) == (kept, found[0].shape)
            if is_spread if primitive is broadcast else y.size == math.prod(kept):
                self._spread[y._identity()] = found

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        if primitive is masked_dot and len(operands) == 3:
            result = under(self, by_rows, operands, self._even_axes(operands[2]), params)
            if result is not None:
                return [result]
        if primitive is add and operands[0].dtype == BOOL:
            for wide, mask in (operands, operands[::-1]):
                if self._covers(wide, mask):
                    return [wide]
        results = super().process(primitive, operands, params)
        if operands and not primitive.multiple and results[0].dtype == BOOL and results[0].size:
            self._note(primitive, operands, params, results[0])
        return results


def with_plain_products(program: Program) -> Program:
    if not any(equation.primitive is masked_dot for equation in program.equations):
        return program
    stager = _RowMasks()
    inputs = list(map(stager.new, program.input_types))
    return simplify(stager.finish(inputs, stager.run(evaluate, program, *inputs))[0])
