"""A step of `examples/finetune_gpt2.py` beside the same source on JAX: its time and peak memory.

Run `python -m benchmarks.gpt2`, with the `gpt2` extra. Each figure has a process of its own.
"""

import argparse
import json
import resource
import subprocess
import sys
import time

import jax
import numpy as np

import pullback as pb
from examples import finetune_gpt2 as example


def measure(system, dtype, options):
    optimizer = example.adamw(5e-5)
    if system == "jax":
        example.pb, example.pnp = jax, jax.numpy
    else:
        pb.config.update("default_float", "float32")
        optimizer = pb.interop.from_optax(optimizer)
    folder = example.find_model(options.model)
    config = json.loads((folder / "config.json").read_text())
    tokens = np.random.default_rng(0).integers(0, config["vocab_size"], 9999, np.int32)
    weights = example.load_weights(folder)
    state = optimizer.init(weights)
    step = example.training_step(optimizer, config, dtype)
    times, losses = [], []
    for number in range(options.steps):
        rows, start = (
            example.batch(tokens, number, options.batch, options.length),
            time.process_time(),
        )
        weights, state, value = example.pb.block_until_ready(step(weights, state, rows))
        times.append(time.process_time() - start)
        losses.append(f"{value:.4f}")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    print(
        f"{system:9} {dtype:9} first step {times[0]:.1f} CPU s, quickest {min(times[1:]):.2f}, "
        f"peak {peak / 1e9:.2f} GB, losses {' '.join(losses)}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="distilbert/distilgpt2")
    for name, default in {"steps": 5, "batch": 2, "length": 64}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", nargs=2, metavar=("SYSTEM", "DTYPE"))
    options = parser.parse_args()
    if options.only:
        measure(*options.only, options)
    else:
        for dtype in ("float32", "bfloat16"):
            for system in ("jax", "pullback"):
                command = [sys.executable, "-m", "benchmarks.gpt2", *sys.argv[1:]]
                subprocess.run([*command, "--only", system, dtype], check=True)
