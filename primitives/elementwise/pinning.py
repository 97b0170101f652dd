"""Making XLA compute a value once, so that every reader sees the same bits.

XLA copies a cheap computation into each fusion that reads it, and the copies may round differently,
as when only one uses a fused multiply-add. Then `x == max(x)` can be false everywhere. A rule whose
comparisons must agree with each other makes them all on `pinned(x)`.
"""

from __future__ import annotations

from collections.abc import Callable

from pullback.core.array import Array
from pullback.core.concrete import Concrete
from pullback.core.lazy import jax, jnp, lax
from pullback.interpreters.passes.rewrite import Origins
from pullback.primitives.elementwise.base import Elementwise, passing_through
from pullback.primitives.xla_cpu import is_before_jax_0_12


def opaque(x: jax.Array) -> jax.Array:
    """`x`, hidden from XLA's algebra."""
    barrier: Callable[[jax.Array], jax.Array] = lax.optimization_barrier
    return barrier(x)


def _through_idle_loop(x: jax.Array) -> jax.Array:
    """A loop's carry has to be in memory, and XLA cannot see that this loop takes no step."""
    start = opaque(lax.full((), False, bool)), x
    return lax.while_loop(lambda c: c[0], lambda c: (~c[0], jnp.zeros_like(x)), start)[1]


def xla_pinned(x: jax.Array) -> jax.Array:
    if not is_before_jax_0_12():
        return opaque(x)
    # The CPU compiler of these versions removes barriers before it fuses.
    stored: jax.Array = lax.platform_dependent(x, cpu=_through_idle_loop, default=opaque)
    return stored


def _pin_once(origin: Origins, x: Array) -> Array | None:
    made = origin(x)
    return x if made and made.primitive is pin else None


pin: Elementwise = passing_through("pin", xla=xla_pinned, rewrite=_pin_once)


def pinned(x: Array) -> Array:
    """`x`, as the same bits for every reader. An array that has a value is so already."""
    return x if isinstance(x, Concrete) else pin(x)
