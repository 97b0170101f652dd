"""What the tests share: seeded data, tree comparison, and the ways of running a function."""

import contextlib
import importlib
import os
import pkgutil
import zlib

import jax
import numpy as np

import pullback as pb
from pullback.interpreters.eager import dispatch

# `tasks.py soak` sets this. Every row then meets every check, with that many seeds.
ROUNDS = int(os.environ.get("PULLBACK_SOAK", "0"))


def rows_of(package, path):
    modules = [f"{package}.{module.name}" for module in pkgutil.iter_modules(path)]
    return [row for module in modules for row in importlib.import_module(module).ROWS]


def generator(*seed):
    return np.random.default_rng(zlib.crc32(repr(seed).encode()))


def is_sampled(check, name, share):
    """Compiling takes most of the tests' time, so outside a soak a seeded share of rows does it."""
    return bool(ROUNDS) or generator(check, name).random() < share


def draw(rng, shape, dtype=np.float64):
    values = rng.normal(size=shape)
    if np.dtype(dtype).kind == "c":
        values = values + 1j * rng.normal(size=shape)
    return np.asarray(values).astype(dtype)


def tolerance(*arrays):
    single = any(np.asarray(x).dtype in (np.float32, np.complex64) for x in arrays)
    return 2e-4 if single else 1e-10


def outline(tree):
    """A tree's structure, in which all sequences are alike, as libraries have their own tuples."""
    if isinstance(tree, tuple | list):
        return [outline(item) for item in tree]
    if isinstance(tree, dict):
        return {key: outline(item) for key, item in tree.items()}
    return pb.tree.structure(tree)


def assert_close(actual, expected, tol=None):
    """Trees agree in structure and in their leaves' shapes, dtypes and values.

    A NaN only matches a NaN.
    """
    assert outline(actual) == outline(expected)
    for a, b in zip(*(map(np.asarray, pb.tree.leaves(x)) for x in (actual, expected))):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        if b.dtype.name == "bfloat16":
            a, b = a.astype(np.float32), b.astype(np.float32)
        bound = tol or tolerance(b)
        scale = np.max(np.abs(b[np.isfinite(b)]), initial=1) if b.dtype.kind in "fc" else 0
        np.testing.assert_allclose(a, b, rtol=bound, atol=bound * scale)


def pairing(a, b):
    return sum(
        np.sum(np.asarray(x) * np.asarray(y)).real for x, y in zip(*map(pb.tree.leaves, (a, b)))
    )


def difference(function, primals, tangents, step=1e-6):
    ahead, behind = (
        function(*(x + h * t for x, t in zip(primals, tangents))) for h in (step, -step)
    )
    return pb.tree.map(lambda a, b: (a - b) / (2 * step), ahead, behind)


def quick_options():
    """With these, XLA compiles in a third of the time."""
    options = {"xla_backend_optimization_level": 0, "xla_llvm_disable_expensive_passes": True}
    if jax.__version_info__ < (0, 11):
        options["xla_cpu_use_fusion_emitters"] = False
    return options


def peer_jit(function):
    """`jax.jit` for a reference value, which runs once."""
    return jax.jit(function, compiler_options=quick_options())


def in_jax(function, *args):
    """Run JAX code in 64 bits, and return NumPy arrays."""
    with jax.enable_x64(True):
        return jax.tree.map(np.asarray, function(*args))


@contextlib.contextmanager
def patience(calls):
    """Start with no kernels, and make one for an operation once it has had this many calls."""
    saved = dispatch.PATIENCE
    dispatch.PATIENCE = calls
    dispatch.kernels.clear()
    try:
        yield
    finally:
        dispatch.PATIENCE = saved


def general(function):
    def run(*args):
        with patience(float("inf")):
            return function(*args)

    return run


def by_kernels(function):
    def run(*args):
        with patience(1):
            # A composite operation gets its kernel on the first call, and uses it on the second.
            function(*args)
            return function(*args)

    return run


MODES = {
    "general": general,
    "kernels": by_kernels,
    "xla": pb.jit,
    "numpy": lambda function: pb.jit(function, backend="numpy"),
}
