"""Asking XLA's CPU backend to compile a loop as one function. `passes/fuse.py` chooses which."""

from __future__ import annotations

import importlib

from pullback.core.lazy import jax, lax
from pullback.core.primitive import Control, Primitive
from pullback.core.program import Program
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.evaluate import evaluate


def _as_one_function(*arrays: jax.Array, loop: Program) -> list[jax.Array]:
    """XLA aborts if the function ignores a parameter, as it would one that was simplified away.

    So the barriers hide the operands' values, and the function returns an entry of each too.
    """

    def fused(*arrays: jax.Array) -> object:
        echoes, arrays = lax.optimization_barrier(([x.ravel()[:1] for x in arrays], arrays))
        return lax.optimization_barrier((lower(loop, *arrays), echoes))

    mark = importlib.import_module("jax.experimental.xla_metadata").set_xla_metadata
    (first, *rest), echoes = jax.jit(fused)(*lax.optimization_barrier(arrays))
    first = mark(first, xla_cpu_small_call="true", inlineable="false")
    results: list[jax.Array] = lax.optimization_barrier(([first, *rest], echoes))[0]
    return results


# It appears only after every other pass, so it needs no other rule.
FUSED_LOOP = Primitive(
    "fused_loop",
    xla=_as_one_function,
    control=Control(unfold=lambda iterate, *operands, loop: evaluate(loop, *operands)),
    multiple=True,
)
