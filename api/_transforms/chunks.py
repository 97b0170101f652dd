"""Mapping over lanes a few at a time, to bound memory."""

import operator
from collections.abc import Sequence
from typing import SupportsIndex

from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.named_axes import Axis
from pullback.core.primitive import Primitive
from pullback.core.program import has_effects, named_axes
from pullback.core.trace import FlatFunction, Params, active
from pullback.interpreters.batch import Batched, BatchTrace
from pullback.primitives.control.scan import lane_by_lane
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.slicing import along, sliced
from pullback.primitives.structural.sums import batch_all


def checked_chunk_size(chunk_size: SupportsIndex | None, name: str) -> int | None:
    if chunk_size is not None and operator.index(chunk_size) < 1:
        raise ValueError(f"{name}: a chunk must have at least one lane, but got {chunk_size}.")
    return None if chunk_size is None else operator.index(chunk_size)


class _CallBatchTrace(BatchTrace):
    """Its lanes are calls of a function, rather than a basis, so each runs its own effects."""

    __slots__ = ()

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        if not has_effects(primitive, params) or self.axis in named_axes(primitive, params):
            return super().process(primitive, operands, params)
        values, batched = self._unwrap(operands)
        results = lane_by_lane(lambda *xs: primitive.bind(xs, params), self.size, values, batched)
        return [Batched(self, x) for x in results]


def map_in_chunks(
    name: str,
    function: FlatFunction,
    lanes: Sequence[Array],
    size: int,
    chunk: int | None,
    calls: bool,
    axis: Axis | None = None,
) -> tuple[list[Array], Flags]:
    """`BatchTrace.map` with all operands batched, over at most `chunk` lanes at once."""
    every, trace = [True] * len(lanes), _CallBatchTrace if calls else BatchTrace
    if chunk is None or size <= chunk:
        return trace(name, size, axis).map(function, lanes, every)
    batched: Flags = ()

    def run(count: int, arrays: Sequence[Array]) -> list[Array]:
        nonlocal batched
        results, batched = trace(name, count).map(function, arrays, every)
        return batch_all(count, results, batched)

    def rows(span: range) -> list[Array]:
        return [sliced(x, along(x.shape, 0, span)) for x in lanes]

    # Un-jitted, a Python loop lets the function look at the values that all lanes share.
    looped = size // chunk * chunk if active.trace.staging else 0
    spans = [range(size)[start : start + chunk] for start in range(looped, size, chunk)]
    parts = []
    if looped:
        grouped = [reshaped(x, (size // chunk, chunk, *x.shape[1:])) for x in rows(range(looped))]
        groups = lane_by_lane(lambda *xs: run(chunk, xs), size // chunk, grouped, every)
        parts.append([reshaped(y, (looped, *y.shape[2:])) for y in groups])
    parts += [run(len(span), rows(span)) for span in spans]
    joined = [concatenate(*ys, axis=0) if ys[1:] else ys[0] for ys in zip(*parts)]
    return [
        y if flag else sliced(y, along(y.shape, 0, 0)) for y, flag in zip(joined, batched)
    ], batched
