"""Calling Python from a compiled program: for a result, or for its effect."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Primitive, Tangent
from pullback.core.trace import under
from pullback.core.types import ArrayType, Value
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.primitives.control.scan import lane_by_lane
from pullback.primitives.elementwise.base import Elementwise
from pullback.primitives.rules import Primals, Tangents
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import batch_all

_WORD = np.dtype(np.uint32)


@dataclass(frozen=True, eq=False)
class Host:
    """Python code. `run(types, *values)` returns values of those types."""

    name: str
    run: Callable[..., list[Value]]

    def __repr__(self) -> str:
        return self.name

    def __call__(self, types: Sequence[ArrayType], values: Sequence[Value]) -> list[Value]:
        # Copies, which it is free to change or keep.
        return under(EVALUATOR, self.run, types, *map(np.array, values))


# XLA's worker threads are outside our x64 scope, where jax would narrow 64-bit data. So that
# crosses as pairs of 32-bit words.
def _as_words(type: ArrayType) -> ArrayType:
    extra = {"f": (2,), "i": (2,), "u": (2,), "c": (2, 2)}.get(type.dtype.kind, ())
    wide = type.dtype.itemsize == _WORD.itemsize * 2 * len(extra)
    return ArrayType(type.shape + extra, _WORD) if wide else type


def _xla_to_words(x: jax.Array) -> jax.Array:
    if _as_words(ArrayType(x.shape, x.dtype)).dtype == x.dtype:
        return x
    parts = jnp.stack([x.real, x.imag], -1) if x.dtype.kind == "c" else x
    return lax.bitcast_convert_type(parts, _WORD)


def _xla_from_words(words: jax.Array, type: ArrayType) -> jax.Array:
    if type.dtype != np.complex128:
        return words if words.dtype == type.dtype else lax.bitcast_convert_type(words, type.dtype)
    parts = lax.bitcast_convert_type(words, np.float64)
    return lax.complex(parts[..., 0], parts[..., 1])


def _viewed(value: Value | jax.Array, type: ArrayType) -> Value:
    return np.ascontiguousarray(value).reshape(-1).view(type.dtype).reshape(type.shape)


def _on_words(
    host: Host, arrays: Sequence[jax.Array], types: Sequence[ArrayType]
) -> Callable[..., list[Value]]:
    given = [ArrayType(x.shape, x.dtype) for x in arrays]

    def run(*words: jax.Array) -> list[Value]:
        results = host(types, list(map(_viewed, words, given)))
        return list(map(_viewed, results, map(_as_words, types)))

    return run


def call_host(*arrays: jax.Array, host: Host, types: Sequence[ArrayType]) -> list[jax.Array]:
    """Lower a call of pure Python code."""
    expected = [jax.ShapeDtypeStruct(*_as_words(type)) for type in types]
    results = jax.pure_callback(
        _on_words(host, arrays, types), expected, *map(_xla_to_words, arrays)
    )
    return list(map(_xla_from_words, results, types))


def _no_jvp(
    name: str, primals: Primals, tangents: Tangents, host: Host, **params: object
) -> tuple[Array, Tangent]:
    raise ValueError(
        f"{name}: {host} has no derivative. Give it one with pullback.custom_jvp or "
        "custom_vjp, or pass its arguments through lax.stop_gradient."
    )


def _batch(
    size: int,
    operands: Primals,
    batched: Flags,
    host: Host,
    types: tuple[ArrayType, ...],
    lanes: str,
) -> tuple[list[Array], Flags]:
    params = {"host": host, "types": types, "lanes": lanes}
    if lanes == "sequential":
        results = lane_by_lane(lambda *xs: callback.bind(xs, params), size, operands, batched)
        return results, (True,) * len(types)
    if lanes == "expand_dims":
        operands = [x if flag else reshaped(x, (1, *x.shape)) for x, flag in zip(operands, batched)]
    else:
        operands = batch_all(size, operands, batched)
    params["types"] = tuple(type.stacked(size) for type in types)
    return callback.bind(operands, params), (True,) * len(types)


callback: Primitive = Primitive(
    "callback",
    abstract=lambda *operands, host, types, lanes: list(types),
    numpy=lambda *values, host, types, lanes: host(types, values),
    xla=lambda *arrays, host, types, lanes: call_host(*arrays, host=host, types=types),
    jvp=partial(_no_jvp, "pure_callback"),
    batch=_batch,
    multiple=True,
    may_raise=True,
)


def _can_order() -> bool:
    """jax cannot order the effects of several devices, which each run a `shard_map`'s body."""
    return not jax.sharding.get_abstract_mesh().manual_axes


def _xla_io(*arrays: jax.Array, host: Host, types: Sequence[ArrayType]) -> list[jax.Array]:
    expected = [jax.ShapeDtypeStruct(*_as_words(type)) for type in types]
    results = importlib.import_module("jax.experimental").io_callback(
        _on_words(host, arrays, types), expected, *map(_xla_to_words, arrays), ordered=_can_order()
    )
    return list(map(_xla_from_words, results, types))


io_callback: Primitive = Primitive(
    "io_callback",
    abstract=lambda *operands, host, types: list(types),
    numpy=lambda *values, host, types: host(types, values),
    xla=_xla_io,
    jvp=partial(_no_jvp, "io_callback"),
    batch=lambda size, operands, batched, **params: (
        lane_by_lane(lambda *xs: io_callback.bind(xs, params), size, operands, batched),
        (True,) * len(params["types"]),
    ),
    multiple=True,
    effect=True,
    may_raise=True,
)


def _xla_effect(*arrays: jax.Array, host: Host) -> list[jax.Array]:
    run = _on_words(host, arrays, ())

    def perform(*words: jax.Array) -> None:
        run(*words)

    jax.debug.callback(perform, *map(_xla_to_words, arrays), ordered=_can_order())
    return []


effect: Primitive = Primitive(
    "effect",
    abstract=lambda *types, host: [],
    numpy=lambda *values, host: host((), values),
    xla=_xla_effect,
    jvp=lambda primals, tangents, **params: (effect.bind(primals, params), []),
    batch=lambda size, operands, batched, **params: (
        lane_by_lane(lambda *xs: effect.bind(xs, params), size, operands, batched),
        (),
    ),
    multiple=True,
    effect=True,
    may_raise=True,
)


def _numpy_require(holds: Value, error: type[Exception], message: str) -> Value:
    if not holds.all():
        raise error(message)
    return holds


# Its boolean operand. NumPy raises unless that is true; XLA cannot.
require = Elementwise(
    "require", numpy=_numpy_require, xla=lambda x, **_: x, kinds="b", view=True, may_raise=True
)
