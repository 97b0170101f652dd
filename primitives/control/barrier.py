"""Arrays as they are, but across which XLA may not move or merge any work."""

from collections.abc import Sequence

from pullback.core.array import Array
from pullback.core.flags import present, spread
from pullback.core.lazy import lax
from pullback.core.primitive import Primitive, Tangent
from pullback.core.program import Atom
from pullback.interpreters.autodiff.cotangents import Cotangent
from pullback.interpreters.autodiff.mask_trace import MaskTrace
from pullback.interpreters.autodiff.masks import by_rule
from pullback.interpreters.autodiff.packing import pack, unpack
from pullback.primitives.rules import Primals, Tangents


def _jvp(primals: Primals, tangents: Tangents) -> tuple[list[Array], list[Tangent]]:
    nonzero, arrays = present(tangents)
    return barrier.bind(primals, {}), spread(nonzero, barrier.bind(arrays, {}))


def _transpose(cotangents: Sequence[Cotangent], *operands: Atom) -> list[Cotangent]:
    forms, arrays = pack(cotangents)
    return unpack(forms, barrier.bind(arrays, {}))


def _follow(trace: MaskTrace, *operands: Array) -> list[Array]:
    marks = tuple(map(trace.mark, operands))
    return trace.unpack(marks, barrier.bind(trace.pack(operands, marks), {}))


barrier: Primitive = Primitive(
    "optimization_barrier",
    abstract=lambda *types: list(types),
    numpy=lambda *values: list(values),
    xla=lambda *arrays: list(lax.optimization_barrier(arrays)),
    jvp=_jvp,
    transpose=_transpose,
    batch=lambda size, operands, batched: (barrier.bind(operands, {}), batched),
    masking=by_rule(_follow),
    sparsity=lambda *reaches: list(reaches),
    multiple=True,
    view=True,
)
