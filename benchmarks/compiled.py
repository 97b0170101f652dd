"""Compiled calls, beside `jax.jit` of the same code."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import pullback as pb
from benchmarks.harness import Call, Contest, Table, waiting
from benchmarks.models import MODELS, Data
from examples import digits


def compiled(system, build) -> Call:
    function, *args = build(system)
    function, args = system.jit(function), system.device_put(args)
    call = waiting(function, *args)
    call.analysis = lambda: function.lower(*args).compile().memory_analysis()
    return call


def first_call(system, build) -> Call:
    function, *args = build(system)
    args = system.device_put(args)
    return lambda: waiting(system.jit(lambda *args: function(*args)), *args)()


def beside_jax(name, build, target, how=compiled, **options) -> Contest:
    return Contest(name, how(pb, build), {"`jax.jit`": how(jax, build)}, target, **options)


def working_memory(call: Call) -> int:
    analysis = call.analysis()
    return analysis.temp_size_in_bytes + analysis.output_size_in_bytes


def models(dtype, target, **options) -> list[Contest]:
    return [
        beside_jax(name, lambda s, model=model: model(s, Data(dtype)), target, **options)
        for name, model in MODELS.items()
    ]


def overheads() -> Iterator[Contest]:
    yield beside_jax("a tiny program", lambda s: (lambda x: x * 2 + 1, np.ones(4)), None)
    leaves = {f"layer{n}": {"w": np.ones((2, 2)), "b": np.ones(2)} for n in range(100)}
    yield beside_jax(
        "a tree of 200 leaves", lambda s: (partial(s.tree.map, lambda x: x * 2), leaves), None
    )
    images, _, labels, _ = digits.load()
    batch = images[: digits.BATCH_SIZE], labels[: digits.BATCH_SIZE]
    parameters = digits.initial_parameters(np.random.default_rng(0))
    peer = jax.jit(jax.value_and_grad(partial(digits.cross_entropy, jax.numpy)))
    ours = waiting(digits.loss_and_gradient, pb.device_put(parameters), *batch)
    peers = {"`jax.jit`": waiting(peer, jax.device_put(parameters), *batch)}
    yield Contest("the demo's step, on a NumPy batch", ours, peers, 1.1)


def tables() -> Iterator[Table]:
    yield Table("Compiled, float64", models(np.float64, 1.1), 0.9)
    yield Table("Compiled, float32", models(np.float32, 1.1), 0.9)
    yield Table("The first compiled call", models(np.float64, 1.2, how=first_call))
    yield Table("XLA's working memory", models(np.float64, 1, memory=working_memory))
    yield Table("The cost of a call", list(overheads()))
