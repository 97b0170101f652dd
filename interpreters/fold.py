"""Computing at once whatever has only concrete operands, even while a program is being staged."""

from collections.abc import Sequence

from pullback.core.array import Array
from pullback.core.concrete import Concrete
from pullback.core.primitive import Primitive
from pullback.core.program import has_effects, named_axes
from pullback.core.trace import Params, Trace, under


class FoldingTrace(Trace):
    __slots__ = ()

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        trace = self.parent
        stays = has_effects(primitive, params) or named_axes(primitive, params)
        if not stays and all(isinstance(x, Concrete) for x in operands):
            while trace.parent is not trace:
                trace = trace.parent
        return under(trace, primitive.bind, operands, params)
