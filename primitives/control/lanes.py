"""Running a program on some lanes of a batch, so that the others cannot spoil a derivative.

An idle lane may hold values for which the program gives NaN, or never ends. Where a mask would
not contain the damage, such a lane computes with the values of an active one, its stand-in.
"""

from __future__ import annotations

from pullback.core.array import Array
from pullback.core.flags import Flags, merge, omit, pick
from pullback.core.primitive import Primitive
from pullback.core.program import Program
from pullback.core.types import INDEX
from pullback.interpreters.batch import BatchTrace, batch_program
from pullback.interpreters.evaluate import evaluate
from pullback.primitives.gather import for_entries, gather
from pullback.primitives.helpers import Primals, jvp_through, split_through
from pullback.primitives.layout import iota
from pullback.primitives.logic import select
from pullback.primitives.reductions import argmax
from pullback.primitives.sums import stretched


def _with_stand_ins(active: Array, *arrays: Array) -> list[Array]:
    own = iota(shape=active.shape, axis=0, dtype=INDEX)
    sources = select(active, own, stretched(argmax(active, axis=0), active.shape))
    return [gather(x, sources) for x in arrays]


# The arrays, with any values in their idle lanes. It costs nothing until it is transformed.
guard = Primitive(
    "guard",
    abstract=lambda active, *types: list(types),
    numpy=lambda active, *values: list(values),
    xla=lambda active, *arrays: list(arrays),
    jvp=jvp_through(_with_stand_ins),
    split=split_through(_with_stand_ins),
    batch=lambda size, xs, batched: BatchTrace("vmap", size).map(_with_stand_ins, xs, batched),
    unfold=lambda step, active, *operands: list(operands),
    rewrite=lambda origin, active, *operands: list(operands),
    multiple=True,
    view=True,
)
guard.dependence = lambda active, *operands: list(operands)


def masks_suffice(program: Program) -> bool:
    """Whether a mask on the results crosses every equation."""
    primitives = {equation.primitive for equation in program.equations}
    return all(not p.multiple and (p.elementwise or p.masking) for p in primitives)


def on_active_lanes(
    program: Program, active: Array, operands: Primals, batched: Flags
) -> list[Array]:
    """Batched results, of which the idle lanes must be discarded. Some lane must be active."""
    lanes = pick(operands, batched)
    if any(equation.primitive.multiple for equation in program.equations):
        lanes = _with_stand_ins(active, *lanes)
    elif lanes and not masks_suffice(program):
        lanes = guard.bind([active, *lanes], {})
    mapped, _ = batch_program(program, active.size, batched, (True,) * len(program.outputs))
    return evaluate(mapped, *merge(batched, lanes, omit(operands, batched)))


def choose_lanes(active: Array, new: Primals, old: Primals) -> list[Array]:
    return [select(for_entries(active, x), x, y) for x, y in zip(new, old)]
