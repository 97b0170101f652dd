"""Staging a program again, with each primitive's `rewrite` rule given its say."""

from collections.abc import Callable, Sequence

from pullback.core.algebra import algebra
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.config import options
from pullback.core.primitive import Origin, Primitive, as_list
from pullback.core.program import Program, Var, with_subprograms
from pullback.core.trace import Params, under
from pullback.interpreters.stage import Staged, Stager

_MOST_BLOCKS = 32


def _is_zero(x: Array) -> bool:
    return type(x) is Filled and not x.scalar


class _Rewriter(Stager):
    __slots__ = ("_inner", "_origins", "_sums")

    def __init__(self, inner: Callable[[Program], Program]) -> None:
        super().__init__("optimisation")
        self._inner = inner
        self._origins: dict[Var, Origin] = {}
        self._sums: dict[Var, list[Origin]] = {}

    def origin(self, x: Array) -> Origin | None:
        return self._origins.get(x._variable) if isinstance(x, Staged) else None

    def _blocks(self, x: Array) -> list[Origin]:
        """The updates of zeros that `x` is the sum of, if that is all it is."""
        if isinstance(x, Staged) and x._variable in self._sums:
            return self._sums[x._variable]
        made = self.origin(x)
        return [made] if made and made.primitive.add_into and _is_zero(made.operands[0]) else []

    def _in_place(self, x: Array, y: Array) -> Array | None:
        """Adding a block to a total costs the block's size, where `x + y` costs the total's."""
        if _is_zero(x) or _is_zero(y):
            return y if _is_zero(x) else x
        total, term = (x, y) if self._blocks(y) else (y, x)
        earlier, blocks = self._blocks(total), self._blocks(term)
        for primitive, (_, *operands), params in blocks:
            assert primitive.add_into
            total = primitive.add_into(total, *operands, **params)
        if earlier and len(earlier + blocks) <= _MOST_BLOCKS and isinstance(total, Staged):
            self._sums[total._variable] = earlier + blocks
        return total if blocks else None

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        result: Array | list[Array] | None = None
        if primitive.multiple:
            params = with_subprograms(params, self._inner)
        if primitive is algebra.add and options.update_in_place:
            result = under(self, self._in_place, *operands)
        elif primitive.rewrite:
            result = under(self, primitive.rewrite, self.origin, *operands, **params)
        if result is not None:
            return as_list(result)
        results = super().process(primitive, operands, params)
        if not primitive.multiple:
            self._origins[self.equations[-1].outputs[0]] = Origin(primitive, operands, params)
        return results


def rewritten(
    program: Program, run: Callable[..., list[Array]], inner: Callable[[Program], Program]
) -> Program:
    """What `run(program, *inputs)` stages. The programs within it go through `inner` first."""
    rewriter = _Rewriter(inner)
    inputs = [rewriter.new(type) for type in program.input_types]
    return rewriter.finish(inputs, rewriter.run(run, program, *inputs))[0]
