"""Compiled calls, beside `jax.jit` of the same code."""

from collections.abc import Iterator
from functools import partial

import jax
import numpy as np

import pullback as pb
from benchmarks.harness import Contest, waiting
from examples import digits


def contests() -> Iterator[Contest]:
    images, _, labels, _ = digits.load()
    parameters = digits.initial_parameters(np.random.default_rng(0))
    peer = jax.jit(jax.value_and_grad(partial(digits.cross_entropy, jax.numpy)))
    batch = images[: digits.BATCH_SIZE], labels[: digits.BATCH_SIZE]
    for name, ours_data, peer_data in [
        ("NumPy batch, as in the demo", batch, batch),
        ("batch on the device", pb.device_put(batch), jax.device_put(batch)),
    ]:
        yield Contest(
            f"the demo's compiled step: {name}",
            waiting(digits.loss_and_gradient, pb.device_put(parameters), *ours_data),
            "`jax.jit`",
            waiting(peer, jax.device_put(parameters), *peer_data),
            1.1,
        )
