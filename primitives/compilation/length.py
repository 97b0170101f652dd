"""Refusing a program that XLA would take many minutes to compile."""

from pullback.core.errors import TooLongError
from pullback.core.options import options
from pullback.core.program import Program
from pullback.primitives.indexing.dynamic import dynamic_update
from pullback.primitives.structural.slicing import embed, overwrite

# XLA's time grows faster than the number of updates. This many take about half a minute.
_MOST_UPDATES = 1500
_UPDATES_PER_LOOP = 3


def _updates(program: Program) -> int:
    return sum(
        _UPDATES_PER_LOOP + sum(map(_updates, equation.subprograms()))
        if equation.primitive.control
        else equation.primitive in (dynamic_update, embed, overwrite)
        for equation in program.equations
    )


def require_compilable(program: Program) -> None:
    if options.limit_unrolling and (count := _updates(program)) > _MOST_UPDATES:
        raise TooLongError(
            f"jit: a Python loop left about {count:,} updates of arrays that could not be rolled "
            "back into a loop, as when each step's slices have another length. XLA would take "
            'minutes to compile them. Leave out jit, pass it backend="numpy", write the loop with '
            "lax.fori_loop, or wait for it with config(limit_unrolling=False)."
        )
