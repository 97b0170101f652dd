"""Batching. A tracer holds one value for each lane, stacked along a first axis that it hides."""

from collections.abc import Sequence

from pullback.core.algebra import algebra
from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.primitive import Primitive
from pullback.core.program import Program, has_effects, memoised
from pullback.core.trace import FlatFunction, Params, Trace, Tracer
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.stage import stage_closed


class Batched(Tracer):
    __slots__ = ("lanes",)

    def __init__(self, trace: Trace, lanes: Array) -> None:
        self.owner = trace
        self.lanes = lanes
        self.type = lanes.type.with_shape(lanes.shape[1:])
        self.weak_type = False

    def _twin(self) -> Array:
        return Batched(self.owner, self.lanes)

    def _refusal(self, use: str) -> str:
        return (
            f"differs between the lanes of {self.owner.name}. Keep it as an array, branch with "
            "pnp.where or lax.cond, or pass the argument with in_axes=None."
        )


class BatchTrace(Trace):
    """If the lanes are `calls` of a function, rather than a basis, each runs its effects."""

    __slots__ = ("calls", "size")

    def __init__(self, name: str, size: int, calls: bool = False) -> None:
        super().__init__(name)
        self.size = size
        self.calls = calls

    def _wrap(self, values: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
        return [Batched(self, x) if flag else x for x, flag in zip(values, batched)]

    def _unwrap(self, arrays: Sequence[Array]) -> tuple[list[Array], Flags]:
        values = [x.lanes if type(x) is Batched and x.owner is self else x for x in arrays]
        return values, tuple([value is not x for value, x in zip(values, arrays)])

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        values, batched = self._unwrap(operands)
        if self.calls and has_effects(primitive, params):
            results = algebra.lane_by_lane(
                lambda *lane: primitive.bind(lane, params), self.size, values, batched
            )
            return [Batched(self, x) for x in results]
        if not any(batched):
            return primitive.bind(operands, params)
        result = primitive.batch(self.size, values, batched, **params)
        return self._wrap(*result) if isinstance(result, tuple) else [Batched(self, result)]

    def map(
        self, function: FlatFunction, values: Sequence[Array], batched: Sequence[bool]
    ) -> tuple[list[Array], Flags]:
        """Run a function on every lane, and return its results and which of them are batched."""
        return self._unwrap(self.run(function, *self._wrap(values, batched)))


def batch_all(size: int, values: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """The values, with those that have no batch axis repeated along a new one."""
    return [x if flag else algebra.repeat(x, size) for x, flag in zip(values, batched)]


@memoised
def batch_program(
    program: Program, size: int, batched: Flags, wanted: Flags | None = None
) -> tuple[Program, Flags]:
    """A program over `batched` inputs, and which outputs are batched: at least those `wanted`."""
    batched_out: Flags = ()

    def mapped(*inputs: Array) -> list[Array]:
        nonlocal batched_out
        trace = BatchTrace("vmap", size)
        outputs, found = trace.map(lambda *lanes: evaluate(program, *lanes), inputs, batched)
        batched_out = tuple(a or b for a, b in zip(found, wanted or found))
        return batch_all(size, outputs, [a == b for a, b in zip(found, batched_out)])

    types = [t.stacked(size) if flag else t for t, flag in zip(program.input_types, batched)]
    return stage_closed(mapped, types), batched_out
