"""What masks cost in compiled gradients, with finite data and with rows that are missing."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import pullback as pb
from benchmarks.harness import Contest, Table, waiting
from benchmarks.small_programs import dense_layers, normal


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


def regression(s, w, x, y, seen):
    return s.numpy.sum(s.numpy.where(seen, (x @ w - y) ** 2, 0))


def mlp(s, layers, x, y, seen):
    for weights, bias in layers[:-1]:
        x = s.nn.relu(x @ weights + bias)
    errors = (x @ layers[-1][0] + layers[-1][1] - y) ** 2
    return s.numpy.sum(s.numpy.where(seen[:, None], errors, 0))


def attention(s, weights, x, y, seen):
    xp = s.numpy
    q, k, v = ((x @ w).reshape(*seen.shape, 4, -1) for w in weights[:3])
    scores = xp.where(seen[:, None, None], xp.einsum("bqhd,bkhd->bhqk", q, k) / 32**0.5, -np.inf)
    mixed = xp.einsum(
        "bhqk,bkhd->bqhd", s.nn.softmax(scores), xp.where(seen[..., None, None], v, 0)
    )
    return xp.sum(xp.where(seen[..., None], (mixed.reshape(x.shape) @ weights[3] - y) ** 2, 0))


def with_missing_rows(name, loss, parameters, x, y, seen) -> Contest:
    """Pullback is given NaN in the rows that are not seen. JAX needs them replaced."""

    def cleaning(parameters, x, y, seen):
        return loss(jax, parameters, jax.numpy.where(seen[..., None], x, 0), y, seen)

    def call(s, function, x):
        return waiting(s.jit(s.grad(function)), *s.device_put((parameters, x, y, seen)))

    missing, cleaned = (np.where(seen[..., None], x, fill) for fill in (np.nan, 0))
    peers = {
        "`jax.jit`, cleaning in the call": call(jax, cleaning, missing),
        "cleaned beforehand": call(jax, partial(loss, jax), cleaned),
    }
    return Contest(name, call(pb, partial(loss, pb), missing), peers)


def missing_data() -> Iterator[Contest]:
    def rows(count, inputs, *outputs):
        return normal(size=(count, inputs)), normal(size=(count, *outputs)), normal(size=count) > -1

    yield with_missing_rows(
        "regression, 20,000 x 50", regression, normal(size=50), *rows(20_000, 50)
    )
    layers = dense_layers(256, 256, 256, 10)
    yield with_missing_rows("MLP 256-256-256-10, batch of 512", mlp, layers, *rows(512, 256, 10))
    weights, (x, y) = list(normal(size=(4, 128, 128)) / 128**0.5), normal(size=(2, 8, 128, 128))
    seen = np.arange(128) < np.linspace(64, 128, 8)[:, None]
    yield with_missing_rows("attention, 8 padded sequences of 128", attention, weights, x, y, seen)


def tables() -> Iterator[Table]:
    data, contests = (normal(size=(600, 600)), normal(size=(600, 600))), []
    for name, function in PROGRAMS.items():
        ours, peer = (
            waiting(s.jit(s.grad(partial(function, s.numpy))), *s.device_put(data))
            for s in (pb, jax)
        )
        contests.append(Contest(name, ours, {"`jax.jit`": peer}))
    yield Table("Compiled gradients with masks", contests)
    yield Table("Compiled gradients with missing data", list(missing_data()))
