"""Reverse mode through a while loop, beside the forward run and Equinox's checkpointed loop."""

from collections.abc import Iterator
from functools import partial

import equinox.internal
import jax
import numpy as np

import pullback as pb
from benchmarks.harness import Contest, Table, waiting

STEPS = 10_000


def drift(xp, while_loop, x, steps):
    def body(state):
        return state[0] + 1, state[1] + 1e-4 * xp.sin(state[1])

    return while_loop(lambda state: state[0] < steps, body, (0, x))[1].sum()


def tables() -> Iterator[Table]:
    x = np.random.default_rng(0).normal(size=1000)
    ours = partial(drift, pb.numpy, pb.lax.while_loop)
    checkpointed = partial(equinox.internal.while_loop, kind="checkpointed", checkpoints=40)
    gradient = pb.jit(pb.grad(ours))
    peer = waiting(jax.jit(jax.grad(partial(drift, jax.numpy, checkpointed))), x, STEPS)
    name, run = f"gradient through {STEPS:,} steps of a `while_loop`", waiting(gradient, x, STEPS)
    peers = {"its forward run": waiting(pb.jit(ours), x, STEPS), "Equinox, 40 checkpoints": peer}
    yield Table("Reverse mode through `while_loop`", [Contest(name, run, peers, expected=peer)])
