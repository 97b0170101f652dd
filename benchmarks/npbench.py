"""NPBench's NumPy kernels, unchanged, under `functionalize`.

    python -m benchmarks.npbench check FOLDER [KERNEL ...]   values and gradients, at a small size
    python -m benchmarks.npbench time FOLDER [KERNEL ...]    times beside JAX's ports, at size S

FOLDER is a checkout of spcl/npbench. The function that is differentiated is a weighted sum of all
that a kernel returns or changes, and its arguments are all of the kernel's floating-point arrays.
"""

import argparse
import importlib
import json
import statistics
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

import pullback as pb
from benchmarks.harness import seconds_per_call, show
from benchmarks.report import figure, row

# These have no floating-point data.
INTEGER_KERNELS = {"compute", "crc16", "floyd_warshall", "nussinov"}
# Sizes for `check` where shrinking each parameter of size S would not give a valid problem.
SMALL = {
    "azimint_hist": {"N": 500},
    "azimint_naive": {"N": 500},
    "lenet": {"N": 1, "H": 16, "W": 16},
    "stockham_fft": {"K": 4},
    "spmv": {"nnz": 40},
}
LARGEST_SMALL_SIZE = 12


def is_inexact(x):
    return isinstance(x, np.ndarray | np.generic | float) and np.asarray(x).dtype.kind in "fc"


class Kernel:
    """A kernel with its data. `points` are the arguments that are differentiated."""

    def __init__(self, folder, name, is_small):
        self.name = name
        self.info = json.loads((folder / "bench_info" / f"{name}.json").read_text())["benchmark"]
        values = dict(self.info["parameters"]["S"])
        if is_small:
            sizes = [key for key, value in values.items() if type(value) is int]
            values |= {
                key: min(values[key], LARGEST_SMALL_SIZE - n % 3) for n, key in enumerate(sizes)
            }
            values |= SMALL.get(name, {})
        np.random.seed(0)
        if start := self.info.get("init"):
            made = getattr(self.module(""), start["func_name"])(
                *map(values.get, start["input_args"])
            )
            values |= zip(start["output_args"], made if start["output_args"][1:] else [made])
        self.args = [values[key] for key in self.info["input_args"]]
        arrays = [n for n, x in enumerate(self.args) if is_inexact(x) and np.ndim(x)]
        # The two Mandelbrot kernels have no arrays, so their corners are differentiated.
        self.varied = arrays or [0, 1, 2, 3]
        self.points = [np.asarray(self.args[n])[()] for n in self.varied]
        self.changed = [n for n in arrays if self.is_changed(n)]

    def module(self, suffix):
        path = self.info["relative_path"].replace("/", ".")
        return importlib.import_module(
            f"npbench.benchmarks.{path}.{self.info['module_name']}{suffix}"
        )

    def function(self, suffix):
        return getattr(self.module(suffix), self.info["func_name"])

    def arguments(self, points):
        given = dict(zip(self.varied, points))
        return [given.get(n, x) for n, x in enumerate(self.args)]

    def is_changed(self, position):
        if not hasattr(self, "after"):
            self.after = self.arguments([x.copy() for x in self.points])
            self.function("_numpy")(*self.after)
        return not np.array_equal(self.after[position], self.args[position], equal_nan=True)

    def loss(self, *points):
        args = self.arguments(points)
        result = self.function("_numpy")(*args)
        returned = result if isinstance(result, tuple) else [result]
        return weighted_sum([*returned, *[args[n] for n in self.changed]])

    def direct(self, *points):
        return self.loss(*[x.copy() for x in points])


def weighted_sum(arrays):
    """The weights are the same in every call, and differ between entries."""
    total = 0.0
    for x in arrays:
        if x is not None and type(x) is not int and x.dtype.kind in "fc":
            weights = np.cos(np.arange(x.shape[-1] if x.shape else 1), dtype=x.real.dtype) + 2
            total = total + ((x.real + x.imag if x.dtype.kind == "c" else x) * weights).sum()
    return total


def is_close(found, expected, tolerance):
    return bool(abs(found - expected) <= tolerance * abs(expected))


def verdict(kernel, transform):
    """Compare with the direct call, and with its central differences along a random direction."""
    rng = np.random.default_rng(0)
    # Noise takes the point off the ties and singularities of NPBench's regular data.
    points = [
        x + (1e-3 * (abs(x) + 1e-2) * rng.random(x.shape)).astype(x.dtype) for x in kernel.points
    ]
    numbers = tuple(range(len(points)))
    try:
        value, gradients = transform(pb.value_and_grad(pb.functionalize(kernel.loss), numbers))(
            *points
        )
    except (TypeError, IndexError) as error:
        return f"raises {type(error).__name__}"
    is_single = any(x.dtype == np.float32 for x in points)
    if not is_close(value, kernel.direct(*points), 1e-4 if is_single else 1e-8):
        return "WRONG VALUE"
    directions = [rng.normal(size=x.shape) * (abs(x) + 1e-2) for x in points]
    slope = sum(np.sum(np.asarray(g) * d).real for g, d in zip(gradients, directions))
    # Kernels that round to float32 inside need long steps, and those with kinks need short ones.
    for step in (1e-6, 1e-8, 1e-10, 1e-4, 1e-3, 1e-2):
        ahead, behind = (
            kernel.direct(*[x + h * d for x, d in zip(points, directions)]) for h in (step, -step)
        )
        if is_close(slope, (ahead - behind) / (2 * step), 1e-2 if is_single else 1e-5):
            return "right"
    return "WRONG GRADIENT" if np.isfinite(slope) else "not finite"


def check(folder, names):
    ways = {
        "`grad`": lambda f: f,
        "`jit` on NumPy": partial(pb.jit, backend="numpy"),
        "`jit`": pb.jit,
    }
    row("kernel", *ways)
    print("|---" * (len(ways) + 1) + "|")
    counts = np.zeros(len(ways), int)
    for name in names:
        kernel = Kernel(folder, name, is_small=True)
        verdicts = [verdict(kernel, transform) for transform in ways.values()]
        counts += [found == "right" for found in verdicts]
        row(name, *verdicts)
    row(f"right, of {len(names)}", *map(str, counts))


def first_and_best(function, *args):
    """The seconds of the first call, and the fewest of some later ones."""

    def call():
        for x in pb.tree.leaves(function(*args)):
            getattr(x, "block_until_ready", int)()

    first, later, end = seconds_per_call(call, 1), [], time.perf_counter() + 0.5
    while len(later) < 2 or (len(later) < 20 and time.perf_counter() < end):
        later.append(seconds_per_call(call, 1))
    return first, min(later)


def time_ours(kernel):
    numbers = tuple(range(len(kernel.points)))
    gradient = pb.jit(pb.grad(pb.functionalize(kernel.loss), numbers))
    return first_and_best(gradient, *map(pb.device_put, kernel.points))


def time_jax(kernel):
    import jax

    jax.config.update("jax_enable_x64", True)
    port = kernel.function("_jax")

    def loss(*points):
        args = [
            jax.numpy.asarray(x) if isinstance(x, np.ndarray) else x
            for x in kernel.arguments(points)
        ]
        return weighted_sum(jax.tree.leaves(port(*args)))

    gradient = jax.jit(jax.grad(loss, tuple(range(len(kernel.points)))))
    return first_and_best(gradient, *map(jax.device_put, kernel.points))


def attempt(measure, kernel):
    """Its times, or else why there are none."""
    start = time.perf_counter()
    try:
        return measure(kernel)
    except Exception as error:
        return f"{type(error).__name__} in {time.perf_counter() - start:.0f} s"


def timings(folder, names):
    row("kernel", "Pullback", "ratio to JAX's port", "first call", "ratio of first calls")
    print("|---" * 5 + "|")
    ratios = []
    for name in names:
        kernel = Kernel(folder, name, is_small=False)
        ours = attempt(time_ours, kernel)
        if isinstance(ours, str):
            row(name, ours, "", "", "")
        elif isinstance(theirs := attempt(time_jax, kernel), str):
            row(name, show(ours[1]), f"JAX: {theirs}", f"{ours[0]:.1f} s", "")
        else:
            ratios.append(np.divide(ours, theirs))
            first, later = map(figure, ratios[-1])
            row(name, show(ours[1]), later, f"{ours[0]:.1f} s", first)
    if ratios:
        first, later = (figure(statistics.geometric_mean(column)) for column in zip(*ratios))
        row(f"geometric mean of {len(ratios)}", "", later, "", first)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", choices=["check", "time"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("kernels", nargs="*")
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.folder))
    every = {path.stem for path in (arguments.folder / "bench_info").glob("*.json")}
    task = check if arguments.task == "check" else timings
    with np.errstate(all="ignore"):
        task(arguments.folder, arguments.kernels or sorted(every - INTEGER_KERNELS))
