"""Batching a program, for the batch rules of the primitives that hold one."""

from collections.abc import Sequence

from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.named_axes import Axis
from pullback.core.program import Program, memoised
from pullback.core.trace import active
from pullback.interpreters.batch import BatchTrace
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.stage import stage_closed
from pullback.primitives.rules import Primals
from pullback.primitives.structural.sums import batch_all


def batch_program(
    program: Program, size: int, batched: Flags, wanted: Flags | None = None
) -> tuple[Program, Flags]:
    """A program over `batched` inputs, and which outputs are batched: at least those `wanted`."""
    return _batch_program(program, size, batched, wanted, active.batch_axis)


@memoised
def _batch_program(
    program: Program, size: int, batched: Flags, wanted: Flags | None, axis: Axis | None
) -> tuple[Program, Flags]:
    batched_out: Flags = ()

    def mapped(*inputs: Array) -> list[Array]:
        nonlocal batched_out
        trace = BatchTrace("vmap", size, axis)
        outputs, found = trace.map(lambda *lanes: evaluate(program, *lanes), inputs, batched)
        batched_out = tuple(a or b for a, b in zip(found, wanted or found))
        return batch_all(size, outputs, [a == b for a, b in zip(found, batched_out)])

    types = [t.stacked(size) if flag else t for t, flag in zip(program.input_types, batched)]
    return stage_closed(mapped, types), batched_out


def batched_as(size: int, operands: Primals, batched: Sequence[bool], wanted: Flags) -> list[Array]:
    """The operands, with a batch axis wherever one is wanted."""
    return batch_all(size, operands, [has or not wants for has, wants in zip(batched, wanted)])
