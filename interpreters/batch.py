"""Batching. A tracer holds one value for each lane, stacked along a first axis that it hides."""

from collections.abc import Sequence

from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.primitive import Primitive
from pullback.core.trace import FlatFunction, Params, Trace, Tracer


class Batched(Tracer):
    __slots__ = ("lanes",)

    def __init__(self, trace: Trace, lanes: Array) -> None:
        self.owner = trace
        self.lanes = lanes
        self.type = lanes.type.with_shape(lanes.shape[1:])
        self.weak_type = False
        self._stand_in = None

    def _twin(self) -> Array:
        return Batched(self.owner, self.lanes)

    def _identity(self) -> object:
        return self.owner, self.lanes._identity()

    def _refusal(self, use: str) -> str:
        return (
            f"differs between the lanes of {self.owner.name}. Keep it as an array, branch with "
            "pnp.where or lax.cond, or pass the argument with in_axes=None."
        )


class BatchTrace(Trace):
    __slots__ = ("size",)

    def __init__(self, name: str, size: int) -> None:
        super().__init__(name)
        self.size = size

    def _wrap(self, values: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
        return [Batched(self, x) if flag else x for x, flag in zip(values, batched)]

    def _unwrap(self, arrays: Sequence[Array]) -> tuple[list[Array], Flags]:
        values = [x.lanes if type(x) is Batched and x.owner is self else x for x in arrays]
        return values, tuple([value is not x for value, x in zip(values, arrays)])

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        values, batched = self._unwrap(operands)
        if not any(batched):
            return primitive.bind(operands, params)
        result = primitive.batch(self.size, values, batched, **params)
        return self._wrap(*result) if isinstance(result, tuple) else [Batched(self, result)]

    def map(
        self, function: FlatFunction, values: Sequence[Array], batched: Sequence[bool]
    ) -> tuple[list[Array], Flags]:
        """Run a function on every lane, and return its results and which of them are batched."""
        return self._unwrap(self.run(function, *self._wrap(values, batched)))
