"""`pullback.config`: setting options, for the whole process or for one thread."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from pullback.core.options import Options, options
from pullback.interpreters.passes.switches import PASSES, Switches, switches

CHOICES: dict[str, tuple[object, ...]] = {
    "default_float": ("float64", "float32"),
    "matmul_precision": ("highest", "high", "default"),
    **dict.fromkeys(
        ("debug_nans", "disable_jit", "limit_unrolling", "log_compiles", *PASSES), (True, False)
    ),
}
NAMES = (*CHOICES, "compilation_cache_dir")


def _holder(name: str) -> Options | Switches:
    return switches if name in PASSES else options


def _validate(name: str, value: object) -> tuple[str, object]:
    if name == "jax_enable_x64":
        return "default_float", "float64" if value else "float32"
    name = name.removeprefix("jax_")
    if name == "compilation_cache_dir":
        if not isinstance(value, str | os.PathLike | None):
            raise TypeError(f"config: {name} must be a path or None, not {value!r}.")
        return name, None if value is None else os.fspath(value)
    if name not in CHOICES:
        raise AttributeError(
            f"config: no option is named {name!r}. Choose from {list(NAMES)}. Set XLA's devices "
            "and platforms with jax.config.update."
        )
    if value not in CHOICES[name]:
        raise ValueError(f"config: {name} must be one of {CHOICES[name]}, not {value!r}.")
    return name, value


class Config:
    """Pullback's options, which read as attributes.

    Args:
        default_float: "float64", or "float32" to make every array 32-bit, as stock JAX does.
        matmul_precision: "highest", "high" or "default". It matters on accelerators.
        debug_nans: whether a transformed function whose result is not finite raises a
            `FloatingPointError` with the report of `debug.explain_nan`.
        disable_jit: whether all code runs as it does inside `pullback.disable_jit()`.
        log_compiles: whether `jit` logs a warning, with the reason, each time it traces.
        limit_unrolling: whether `jit` raises `TooLongError` for a Python loop of array updates
            that would take minutes to compile.
        compilation_cache_dir: a folder where compiled programs are kept for later processes.
        roll_loops, move_products, update_in_place, use_constants, trim_extremes, fuse_loops,
            tune_for_cpu: False switches off one of the ways in which a program is improved for XLA.

    >>> with pb.config(default_float="float32"):
    ...     pnp.ones(2)
    Array([1., 1.], dtype=float32)
    """

    __slots__ = ()

    @contextmanager
    def __call__(self, **overrides: object) -> Iterator[None]:
        """Override options in this thread, for the length of a `with` block."""
        validated = dict(_validate(name, value) for name, value in overrides.items())
        saved = [(vars(holder), dict(vars(holder))) for holder in (options, switches)]
        try:
            for name, value in validated.items():
                setattr(_holder(name), name, value)
            yield
        finally:
            for own, before in saved:
                own.clear()
                own.update(before)

    def update(self, name: str, value: object) -> None:
        """Set an option for all threads. `"jax_enable_x64"` sets `default_float`."""
        name, value = _validate(name, value)
        setattr(type(_holder(name)), name, value)

    def __getattr__(self, name: str) -> object:
        if name == "jax_enable_x64":
            return options.default_float == "float64"
        if name not in NAMES:
            raise AttributeError(f"config: no option is named {name!r}.")
        return getattr(_holder(name), name)

    def __repr__(self) -> str:
        return f"config({', '.join(f'{name}={getattr(self, name)!r}' for name in NAMES)})"


config = Config()
