"""Train one model across two processes on this machine, each of which holds half of the data.

It trains twice: once leaving the communication to XLA's partitioner, and once with `shard_map`.
Run it with no arguments, and it starts both. On separate machines, run it on each with
`COORDINATOR_ADDRESS COUNT NUMBER`.
"""

import socket
import subprocess
import sys

import jax
import numpy as np

import pullback as pb
import pullback.numpy as pnp
from pullback.sharding import NamedSharding, PartitionSpec

EXAMPLES, FEATURES = 256, 8
# A process that has heard nothing from another for so long gives up.
PATIENCE_SECONDS = 10


def loss(weights, x, y):
    return pnp.mean((pnp.tanh(x @ weights[0]) @ weights[1] - y) ** 2)


def mean_over_devices(weights, x, y):
    return pb.lax.pmean(loss(weights, x, y), "data")


def train(count: int = 1, number: int = 0, steps: int = 100, by_hand: bool = False) -> float:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(EXAMPLES, FEATURES))
    weights = rng.normal(size=(FEATURES, 16)) / 3, rng.normal(size=16) / 4
    own = [np.split(data, count)[number] for data in (x, np.sin(x[:, 0]) * x[:, 1])]

    mesh = pb.sharding.make_mesh((jax.device_count(),), ("data",))
    batch = pb.sharding.make_array_from_process_local_data(
        NamedSharding(mesh, PartitionSpec("data")), own
    )
    optimizer = pb.optimize.adam(0.02)
    everywhere = NamedSharding(mesh, PartitionSpec())
    specs = PartitionSpec(), PartitionSpec("data"), PartitionSpec("data")
    mapped = pb.shard_map(mean_over_devices, mesh=mesh, in_specs=specs, out_specs=PartitionSpec())
    step = pb.jit(
        pb.optimize.descent_step(mapped if by_hand else loss, optimizer), out_shardings=everywhere
    )
    state = optimizer.init(weights)
    for done in range(steps):
        weights, state, value = step(weights, state, *batch)
        if done % 25 == 0:
            print(f"process {number}: step {done}, loss {value:.4f}", flush=True)
    return float(value)


def work(address: str, count: int, number: int, steps: int = 100) -> None:
    jax.distributed.initialize(
        address,
        count,
        number,
        coordinator_bind_address=address,
        initialization_timeout=60,
        heartbeat_timeout_seconds=PATIENCE_SECONDS,
        shutdown_timeout_seconds=PATIENCE_SECONDS,
    )
    for by_hand in (False, True):
        print(f"process {number}: final loss {train(count, number, steps, by_hand)!r}", flush=True)


def start(steps: int = 100, **options) -> list[subprocess.Popen]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    command = [sys.executable, __file__, address, "2"]
    return [subprocess.Popen([*command, str(n), str(steps)], **options) for n in range(2)]


if __name__ == "__main__":
    if sys.argv[1:]:
        work(sys.argv[1], *map(int, sys.argv[2:]))
    else:
        sys.exit(max(abs(process.wait()) for process in start()))
