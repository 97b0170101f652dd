"""Batching. A tracer holds one value for each lane, stacked along a first axis that it hides."""

from collections.abc import Sequence
from functools import partial

from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.named_axes import Axis
from pullback.core.primitive import Primitive
from pullback.core.program import named_axes
from pullback.core.trace import FlatFunction, Params, Trace, Tracer, across, active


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
    """If it has a named `axis`, it also gives the collectives across that axis their meaning."""

    __slots__ = ("axis", "size")

    def __init__(self, name: str, size: int, axis: Axis | None = None) -> None:
        super().__init__(name)
        self.size = size
        self.axis = axis

    def _wrap(self, values: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
        return [Batched(self, x) if flag else x for x, flag in zip(values, batched)]

    def _unwrap(self, arrays: Sequence[Array]) -> tuple[list[Array], Flags]:
        values = [x.lanes if type(x) is Batched and x.owner is self else x for x in arrays]
        return values, tuple([value is not x for value, x in zip(values, arrays)])

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        values, batched = self._unwrap(operands)
        is_ours = self.axis is not None and self.axis in named_axes(primitive, params)
        if is_ours and primitive.across:
            return self._wrap(*primitive.across(self.axis, values, batched, **params))
        if not (is_ours or any(batched)):
            return primitive.bind(operands, params)
        if not primitive.control:
            result = primitive.batch(self.size, values, batched, **params)
        else:
            outer = active.batch_axis
            try:
                active.batch_axis = self.axis
                result = primitive.batch(self.size, values, batched, **params)
            finally:
                active.batch_axis = outer
        return self._wrap(*result) if isinstance(result, tuple) else [Batched(self, result)]

    def map(
        self, function: FlatFunction, values: Sequence[Array], batched: Sequence[bool]
    ) -> tuple[list[Array], Flags]:
        """Run a function on every lane, and return its results and which of them are batched."""
        mapped = partial(across, (self.axis,), function) if self.axis else function
        return self._unwrap(self.run(mapped, *self._wrap(values, batched)))
