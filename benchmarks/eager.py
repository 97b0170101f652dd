"""Un-jitted gradients, beside autograd, JAX and, if it is installed, PyTorch."""

import importlib.util
import itertools
import tracemalloc
from collections.abc import Iterator
from functools import partial

import autograd
import autograd.numpy as anp
import jax
import numpy as np

import pullback as pb
import pullback.numpy as pnp
from benchmarks import small_programs as programs
from benchmarks.harness import Call, Contest, Table, waiting
from benchmarks.small_programs import normal


def in_torch(function, first, *rest) -> dict[str, Call]:
    if not importlib.util.find_spec("torch"):
        return {}
    import torch

    first = pb.tree.map(lambda x: torch.tensor(x, requires_grad=True), first)
    leaves, rest = pb.tree.leaves(first), list(map(torch.tensor, rest))
    return {"PyTorch": lambda: torch.autograd.grad(function(torch, first, *rest), leaves)}


def gradients(name, function, *args, wrap=lambda x: x) -> Contest:
    ours = partial(pb.grad(partial(function, pnp)), *map(wrap, args))
    peers = {"autograd": partial(autograd.grad(partial(function, anp)), *args)}
    return Contest(name, ours, peers | in_torch(function, *args))


def small(name, function, *args) -> Contest:
    contest = gradients(name, function, *args)
    peer = waiting(jax.grad(partial(function, jax.numpy)), *jax.device_put(args))
    return contest._replace(peers={**contest.peers, "un-jitted JAX": peer})


def peak_memory(call: Call) -> int:
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def new_shapes(grad, xp) -> Call:
    """The lengths come round again only after more than any cache holds."""
    gradient, data = grad(partial(programs.rosenbrock, xp)), np.linspace(-1, 1, 5000)
    lengths = itertools.cycle(np.random.default_rng(0).permutation(np.arange(3, 5000)).tolist())
    return lambda: gradient(data[: next(lengths)])


def large() -> Iterator[Contest]:
    for name, *program in [
        ("elementwise", programs.misfit, normal(size=10**6), normal(size=10**6)),
        ("Rosenbrock", programs.rosenbrock, normal(size=10**6)),
    ]:
        contest = gradients(f"a million elements: {name}", *program, wrap=pnp.array)
        yield contest
        peers = {"autograd": contest.peers["autograd"]}
        yield Contest("its peak memory", contest.ours, peers, memory=peak_memory)


def batched() -> Iterator[Contest]:
    x = normal(size=100)
    ours, peer = (partial(programs.rosenbrock, xp) for xp in (pnp, anp))
    peers = {"autograd": partial(autograd.hessian(peer), x)}
    yield Contest("`hessian` of Rosenbrock, 100 variables", partial(pb.hessian(ours), x), peers)

    layers, batch = programs.dense_layers(8, 16, 1), (normal(size=(128, 8)), normal(size=(128, 1)))
    one = autograd.grad(partial(programs.mlp, anp))

    def looped():
        return pb.tree.map(lambda *xs: np.stack(xs), *(one(layers, *pair) for pair in zip(*batch)))

    mapped = partial(pb.vmap(pb.grad(partial(programs.mlp, pnp)), (None, 0, 0)), layers, *batch)
    yield Contest("128 per-example gradients by `vmap`", mapped, {"autograd": looped})


def tables() -> Iterator[Table]:
    contests = [small(name, *program) for name, program in programs.SMALL.items()]
    yield Table("Un-jitted `grad`", contests, mean=True)
    loops = [
        gradients(f"a Python loop over {n:,} entries", programs.entry_by_entry, normal(size=n))
        for n in (1000, 10_000)
    ]
    peers = {"autograd": new_shapes(autograd.grad, anp)}
    shapes = Contest("a new shape on every call", new_shapes(pb.grad, pnp), peers)
    yield Table("Un-jitted, at other sizes", [*loops, *large(), shapes, *batched()])
