"""Compiled calls, beside `jax.jit` of the same code."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import pullback as pb
from benchmarks.harness import Call, Contest, Table, waiting
from benchmarks.models import MODELS, Data, recurrent_net
from benchmarks.small_programs import normal
from examples import digits
from pullback.interpreters.backends import xla
from pullback.interpreters.passes import structure


def compiled(system, build) -> Call:
    function, *args = build(system)
    function, args = system.jit(function), system.device_put(args)
    call = waiting(function, *args)
    call.analysis = lambda: function.lower(*args).compile().memory_analysis()
    return call


def first_call(system, build) -> Call:
    function, *args = build(system)
    args = system.device_put(args)

    def call():
        # Unlike JAX, Pullback would know the program again and not compile it.
        xla._functions.clear()
        structure._programs.clear()
        return waiting(system.jit(lambda *args: function(*args)), *args)()

    return call


def beside_jax(name, build, how=compiled, **options) -> Contest:
    return Contest(name, how(pb, build), {"`jax.jit`": how(jax, build)}, **options)


def working_memory(call: Call) -> int:
    analysis = call.analysis()
    return analysis.temp_size_in_bytes + analysis.output_size_in_bytes


def models(dtype, **options) -> list[Contest]:
    return [
        beside_jax(name, lambda s, model=model: model(s, Data(dtype)), **options)
        for name, model in MODELS.items()
    ]


def overheads() -> Iterator[Contest]:
    yield beside_jax("a tiny program", lambda s: (lambda x: x * 2 + 1, np.ones(4)))
    leaves = {f"layer{n}": {"w": np.ones((2, 2)), "b": np.ones(2)} for n in range(100)}
    yield beside_jax(
        "a tree of 200 leaves", lambda s: (partial(s.tree.map, lambda x: x * 2), leaves)
    )
    images, _, labels, _ = digits.load()
    batch = images[: digits.BATCH_SIZE], labels[: digits.BATCH_SIZE]
    parameters = digits.initial_parameters(np.random.default_rng(0))
    peer = jax.jit(jax.value_and_grad(partial(digits.cross_entropy, jax.numpy)))
    ours = waiting(digits.loss_and_gradient, pb.device_put(parameters), *batch)
    peers = {"`jax.jit`": waiting(peer, jax.device_put(parameters), *batch)}
    yield Contest("the demo's step, on a NumPy batch", ours, peers)


def neighbours(s, rounds=100):
    """Pullback gets a Python loop, and JAX, which would take minutes over that, a scan."""

    def step(x, _=None):
        return x + 0.01 * s.numpy.sin(s.numpy.roll(x, 1)) * x, None

    def total(x):
        if s is jax:
            return s.lax.scan(step, x, length=rounds)[0].sum()
        for _ in range(rounds):
            x, _ = step(x)
        return x.sum()

    return s.grad(total), np.linspace(0, 1, 64)


def scalar_carries(s):
    def step(carry, _):
        return [0.9 * a + 0.1 * b * b for a, b in zip(carry, carry[1:] + carry[:1])], None

    return lambda start: s.lax.scan(step, start, length=1000)[0], list(np.linspace(0, 1, 30))


def passes() -> Iterator[Contest]:
    name, near_one = (
        "a Python loop of 100 rounds, beside JAX's `scan`",
        1 + normal(size=10**6) / 1e4,
    )
    yield beside_jax(name, neighbours)
    yield beside_jax("its first call", neighbours, first_call)
    yield beside_jax("the first call of 1,000 rounds", partial(neighbours, rounds=1000), first_call)
    yield beside_jax("a scan with 30 scalar carries", scalar_carries)
    yield beside_jax("`cumsum` of a million", lambda s: (s.numpy.cumsum, near_one))
    for shape, axis in [((10**6,), 0), ((1000, 1000), 0), ((1000, 1000), 1), ((10**5, 10), 1)]:

        def build(s, shape=shape, axis=axis):
            return s.grad(lambda x: x.prod(axis).sum()), near_one.reshape(shape)

        yield beside_jax(f"`prod`'s gradient: {shape}, axis {axis}", build)
    for batch, width in [(1, 32), (1, 128), (128, 32)]:

        def build(s, batch=batch, width=width):
            return recurrent_net(s, Data(np.float64), batch, width)

        yield beside_jax(f"recurrent net: batch {batch}, width {width}", build)


def tables() -> Iterator[Table]:
    yield Table("Compiled, float64", models(np.float64), mean=True)
    yield Table("Compiled, float32", models(np.float32), mean=True)
    yield Table("The first compiled call", models(np.float64, how=first_call))
    yield Table("XLA's working memory", models(np.float64, memory=working_memory))
    yield Table("Loops and running products", list(passes()))
    yield Table("The cost of a call", list(overheads()))
