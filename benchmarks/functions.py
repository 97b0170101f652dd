"""Un-jitted array functions on a million entries, beside NumPy's own."""

from collections.abc import Iterator
from functools import partial

import numpy as np

import pullback.numpy as pnp
from benchmarks.harness import Contest, Table

CALLS = {
    "exp": lambda xp, x: xp.exp(x),
    "where": lambda xp, x: xp.where(x > 0, x, 0.0),
    "sum": lambda xp, x: xp.sum(x, axis=0),
    "std": lambda xp, x: xp.std(x, axis=1),
    "cumsum": lambda xp, x: xp.cumsum(x),
    "sort": lambda xp, x: xp.sort(x),
    "median": lambda xp, x: xp.median(x),
    "nanmean": lambda xp, x: xp.nanmean(x),
    "unique": lambda xp, x: xp.unique(x),
    "histogram": lambda xp, x: xp.histogram(x, 100),
    "interp": lambda xp, x: xp.interp(x, np.linspace(-3, 3, 1000), x[0]),
    "diff": lambda xp, x: xp.diff(x),
    "pad": lambda xp, x: xp.pad(x, 3, "reflect"),
    "polyval": lambda xp, x: xp.polyval([1.0, 2.0, 3.0], x),
    "einsum": lambda xp, x: xp.einsum("ij,ij->i", x, x),
    "matmul": lambda xp, x: x @ x,
    "fft.rfft": lambda xp, x: xp.fft.rfft(x),
    "linalg.norm": lambda xp, x: xp.linalg.norm(x),
    "linalg.solve": lambda xp, x: xp.linalg.solve(x, x[0]),
}


def tables() -> Iterator[Table]:
    x = np.random.default_rng(0).normal(size=(1000, 1000))
    contests = [
        Contest(f"`{name}`", partial(call, pnp, pnp.array(x)), {"NumPy": partial(call, np, x)})
        for name, call in CALLS.items()
    ]
    yield Table("Un-jitted functions on a million entries", contests)
