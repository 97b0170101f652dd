"""Un-jitted gradients of small programs, beside autograd."""

from collections.abc import Iterator
from functools import partial

import autograd
import autograd.numpy as anp
import numpy as np

import pullback as pb
import pullback.numpy as pnp
from benchmarks.harness import Contest


def rosenbrock(xp, x):
    return xp.sum(100.0 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def chain(xp, x):
    for _ in range(100):
        x = xp.sin(x) * 1.01 + 0.1
    return xp.sum(x)


def mlp(xp, layers, inputs, targets):
    for weights, bias in layers[:-1]:
        inputs = xp.tanh(xp.dot(inputs, weights) + bias)
    weights, bias = layers[-1]
    return xp.mean((xp.dot(inputs, weights) + bias - targets) ** 2)


def contests() -> Iterator[Contest]:
    normal = np.random.default_rng(0).normal
    layers = [
        (normal(size=(m, n)) / m**0.5, normal(size=n)) for m, n in [(8, 16), (16, 16), (16, 1)]
    ]
    for name, function, args in [
        ("Rosenbrock, 100 variables", rosenbrock, [normal(size=100)]),
        ("100 rounds of `sin(x) * 1.01 + 0.1`, 8 values", chain, [normal(size=8)]),
        ("MLP 8-16-16-1, batch of 32", mlp, [layers, normal(size=(32, 8)), normal(size=(32, 1))]),
    ]:
        ours, peer = pb.grad(partial(function, pnp)), autograd.grad(partial(function, anp))
        yield Contest(
            f"un-jitted `grad`: {name}", partial(ours, *args), "autograd", partial(peer, *args), 0.5
        )
