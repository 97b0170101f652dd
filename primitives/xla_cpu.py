"""Lowerings for XLA's CPU backend, where the obvious ones are slow or lose a NaN."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import reduce
from typing import TypeAlias

from pullback.core.lazy import jax, jnp, lax
from pullback.core.types import Axes, is_inexact
from pullback.interpreters.backends.xla import on_one_cpu
from pullback.interpreters.passes.switches import switches

# XLA gives a larger reduction to a library, which is slow along a short last axis.
_SMALLEST_FOR_LIBRARY = 4096
_LONGEST_UNROLLED = 4
_SHORTEST_ROW = 256

Combine: TypeAlias = Callable[["jax.Array", "jax.Array"], "jax.Array"]


def is_before_jax_0_12() -> bool:
    return tuple(map(int, jax.version.__version__.split(".")[:2])) < (0, 12)


def xla_extremum(reduction: Callable[..., jax.Array], x: jax.Array, axes: Axes) -> jax.Array:
    """`lax.reduce_max` or `reduce_min`. Before jax 0.12, the library's passes over a NaN."""
    extremum = reduction(x, axes)
    if not (is_inexact(x.dtype) and x.size >= _SMALLEST_FOR_LIBRARY and is_before_jax_0_12()):
        return extremum

    def with_nans(x: jax.Array, extremum: jax.Array) -> jax.Array:
        # Sizes sum to NaN only if one is NaN, and the library sums quicker than XLA tests.
        return jnp.where(jnp.isnan(jnp.sum(abs(x), axes)), math.nan, extremum)

    result: jax.Array = lax.platform_dependent(x, extremum, cpu=with_nans, default=lambda x, y: y)
    return result


def _suits(x: jax.Array) -> bool:
    return switches.tune_for_cpu and x.dtype.itemsize >= 4 and on_one_cpu()


def xla_sum(x: jax.Array, axes: Axes) -> jax.Array:
    """A sum over a short last axis, as of coordinates, fuses if it is written as additions."""
    is_short = axes == (x.ndim - 1,) and 1 < x.shape[-1] <= _LONGEST_UNROLLED
    if is_short and x.size >= _SMALLEST_FOR_LIBRARY and _suits(x):
        return reduce(lax.add, jnp.unstack(x, axis=-1))
    return lax.reduce_sum(x, axes)


def xla_running(
    parallel: Callable[..., jax.Array], combine: Combine, x: jax.Array, axis: int, reverse: bool
) -> jax.Array:
    """A running sum or product. XLA's `parallel` one does many times the work of a plain loop."""
    leading = math.prod(x.shape[:axis])
    if not (x.size and _suits(x)) or (leading > 1 and x.shape[axis] < _SHORTEST_ROW):
        return parallel(x, axis, reverse)

    def along_first(rows: jax.Array) -> jax.Array:
        start = lax.full(rows.shape[1:], combine is lax.mul, x.dtype)
        return lax.scan(
            lambda total, row: (combine(total, row),) * 2, start, rows, reverse=reverse
        )[1]

    rows = x.reshape(leading, *x.shape[axis:])
    result: jax.Array = lax.map(along_first, rows) if leading > 1 else along_first(rows[0])
    return result.reshape(x.shape)
