"""What masks cost in compiled gradients. The data is finite, so JAX gets the same answers."""

from collections.abc import Iterator
from functools import partial

import jax

import pullback as pb
from benchmarks.harness import Contest, Table, waiting
from benchmarks.small_programs import normal


def unmasked(xp, x, y):
    return xp.sum(xp.log(1 + x**2) * xp.exp(-y * x))


def branches(xp, x, y):
    return xp.sum(xp.where(y > 0, xp.log(1 + x**2), xp.exp(-y * x)))


def distances(xp, x, y):
    lengths = xp.sqrt(xp.sum((x[:, None, :3] - x[None, :, :3]) ** 2, -1) + 1e-3)
    return xp.sum(xp.where(y > 0, 1 / lengths, 0))


PROGRAMS = {
    "nothing masked": unmasked,
    "`where` with two branches": branches,
    "masked distances": distances,
    "`nansum`": lambda xp, x, y: xp.nansum(xp.exp(x) * y),
    "`max` of rows": lambda xp, x, y: xp.sum(xp.max(xp.exp(x) * y, 1)),
    "slices": lambda xp, x, y: xp.sum(xp.exp(x * y)[1:-1, ::2] ** 2),
}


def tables() -> Iterator[Table]:
    data, contests = (normal(size=(600, 600)), normal(size=(600, 600))), []
    for name, function in PROGRAMS.items():
        ours, peer = (
            waiting(s.jit(s.grad(partial(function, s.numpy))), *s.device_put(data))
            for s in (pb, jax)
        )
        contests.append(Contest(name, ours, {"`jax.jit`": peer}))
    yield Table("Compiled gradients with masks", contests)
