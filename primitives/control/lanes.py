"""Running a program on some lanes of a batch, so that the others cannot spoil a derivative.

An idle lane may hold values for which the program gives NaN, or never ends. Where a mask would
not contain the damage, such a lane computes with the values of an active one, its stand-in.
"""

from __future__ import annotations

from pullback.core import trace
from pullback.core.array import Array
from pullback.core.flags import Flags, merge, omit, pick
from pullback.core.primitive import Hints, Primitive
from pullback.core.program import Program
from pullback.core.types import INDEX
from pullback.interpreters.batch import BatchTrace
from pullback.interpreters.evaluate import evaluate
from pullback.primitives.control.batching import batch_program
from pullback.primitives.elementwise.logic import select
from pullback.primitives.indexing.gather import for_entries, gather
from pullback.primitives.reductions.extremes import argmax
from pullback.primitives.rules import Primals, control_through, jvp_through
from pullback.primitives.structural.layout import iota
from pullback.primitives.structural.sums import stretched


def _with_stand_ins(active: Array, *arrays: Array) -> list[Array]:
    own = iota(shape=active.shape, axis=0, dtype=INDEX)
    sources = select(active, own, stretched(argmax(active, axis=0), active.shape))
    return [gather(x, sources) for x in arrays]


def _unguarded(_: object, active: Array, *arrays: Array) -> list[Array]:
    return list(arrays)


# The arrays, with any values in their idle lanes. It costs nothing until it is transformed.
guard = Primitive(
    "guard",
    abstract=lambda active, *types: list(types),
    numpy=lambda active, *values: list(values),
    xla=lambda active, *arrays: list(arrays),
    jvp=jvp_through(_with_stand_ins),
    batch=lambda size, xs, batched: BatchTrace("vmap", size).map(_with_stand_ins, xs, batched),
    sparsity=lambda active, *operands: list(operands),
    control=control_through(_with_stand_ins)._replace(unfold=_unguarded),
    hints=Hints(rewrite=_unguarded),
    multiple=True,
    view=True,
)


def _may_fail(primitive: Primitive) -> bool:
    """Whether an idle lane's values could make it raise, or loop for ever."""
    return primitive.may_raise or primitive.control is not None


def masks_suffice(program: Program) -> bool:
    """Whether idle lanes are harmless, as a mask on the results crosses every equation."""
    primitives = {equation.primitive for equation in program.equations}
    # A mask crosses a product too, but by a slow path if the idle lanes are not finite.
    return all(
        not _may_fail(p) and (p.elementwise or (p.masking and not p.masking.mixes))
        for p in primitives
    )


def on_active_lanes(
    program: Program, active: Array, operands: Primals, batched: Flags
) -> list[Array]:
    """Batched results, of which the idle lanes must be discarded. Some lane must be active."""
    lanes = pick(operands, batched)
    # Lanes that communicate must each keep their own values.
    alone = trace.active.batch_axis not in program.named_axes
    if alone and any(_may_fail(equation.primitive) for equation in program.equations):
        lanes = _with_stand_ins(active, *lanes)
    elif alone and lanes and not masks_suffice(program):
        lanes = guard.bind([active, *lanes], {})
    mapped, _ = batch_program(program, active.size, batched, (True,) * len(program.outputs))
    return evaluate(mapped, *merge(batched, lanes, omit(operands, batched)))


def choose_lanes(active: Array, new: Primals, old: Primals) -> list[Array]:
    return [select(for_entries(active, x), x, y) for x, y in zip(new, old)]
