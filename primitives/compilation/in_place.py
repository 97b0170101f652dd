"""Rewriting updates of an array so that XLA makes them in place, and without a scatter."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.primitive import Primitive
from pullback.core.program import Program, Var
from pullback.core.trace import Params, under
from pullback.interpreters.passes.rewrite import Origin, Rewriter, Rule
from pullback.interpreters.stage import Staged
from pullback.primitives.compilation.branch_updates import with_updates_outside
from pullback.primitives.control.cond import cond
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.logic import keep, select
from pullback.primitives.indexing.dynamic import dynamic_slice, dynamic_update
from pullback.primitives.indexing.gather import is_in_range, scatter_add
from pullback.primitives.indexing.scatter import scatter_set
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import stretched

_MOST_BLOCKS = 32
_COMBINERS: dict[Primitive, Callable[[Array, Array], Array]] = {
    scatter_add: add,
    scatter_set: lambda old, new: new,
}


def _is_zero(x: Array) -> bool:
    return type(x) is Filled and not x.scalar


def _single_update(
    combine: Callable[[Array, Array], Array], operands: Sequence[Array], in_range: object
) -> Array | None:
    """A scatter at one position is a plain update, which XLA can fuse."""
    x, update, *indices = operands
    if not x.size:
        return None
    valid, axes = is_in_range(x, indices), tuple(range(len(indices)))
    starts = indices if in_range else [keep(valid, index) for index in indices]
    block = reshaped(update, (1,) * len(axes) + update.shape)
    old = dynamic_slice(x, *starts, axes=axes, shape=block.shape)
    new = combine(old, block)
    new = new if in_range else select(stretched(valid, new.shape), new, old)
    return dynamic_update(x, new, *starts, axes=axes)


class InPlaceRewriter(Rewriter):
    """The transpose of `x[i]` writes a block into zeros, and the result is added to a total.

    That costs the size of the total. This adds the block to the total instead.
    """

    __slots__ = ("_sums",)

    def __init__(self, inner: Callable[[Program], Program], rules: Sequence[Rule] = ()) -> None:
        super().__init__(inner, rules)
        self._sums: dict[Var, list[Origin]] = {}

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        # This has to see the branches before they are rewritten.
        branches = cast(Sequence[Program], params["branches"]) if primitive is cond else None
        results = branches and under(self, with_updates_outside, operands, branches)
        return results or super().process(primitive, operands, params)

    def rewrite(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> Array | list[Array] | None:
        if primitive is add:
            return self._add(*operands)
        if primitive in _COMBINERS and not operands[2].shape:
            return _single_update(_COMBINERS[primitive], operands, params["in_range"])
        return super().rewrite(primitive, operands, params)

    def _blocks(self, x: Array) -> list[Origin]:
        """The updates of zeros that `x` is the sum of, if that is all it is."""
        if isinstance(x, Staged) and x._variable in self._sums:
            return self._sums[x._variable]
        made = self.origin(x)
        return (
            [made] if made and made.primitive.hints.add_into and _is_zero(made.operands[0]) else []
        )

    def _add(self, x: Array, y: Array) -> Array | None:
        if _is_zero(x) or _is_zero(y):
            return y if _is_zero(x) else x
        total, term = (x, y) if self._blocks(y) else (y, x)
        earlier, blocks = self._blocks(total), self._blocks(term)
        for primitive, (_, *operands), params in blocks:
            assert primitive.hints.add_into
            total = primitive.hints.add_into(total, *operands, **params)
        if earlier and len(earlier + blocks) <= _MOST_BLOCKS and isinstance(total, Staged):
            self._sums[total._variable] = earlier + blocks
        return total if blocks else None
