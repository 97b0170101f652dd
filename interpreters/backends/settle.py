"""Making XLA finish some reads of an array before anything else uses that array."""

from __future__ import annotations

from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Hints, Primitive


def _xla_settle(x: jax.Array, *reads: jax.Array) -> list[jax.Array]:
    """A loop that takes no step, which XLA cannot see. Its body must seem to change each value."""

    def step(carry: list[jax.Array]) -> list[jax.Array]:
        flag, x, *reads = carry
        corner = lax.dynamic_update_slice(x, lax.full((1,) * x.ndim, 0, x.dtype), (0,) * x.ndim)
        return [~flag, corner, *map(jnp.zeros_like, reads)]

    start = [lax.optimization_barrier(lax.full((), False, bool)), x, *reads]
    return lax.while_loop(lambda carry: carry[0], step, start)[1:]


# It appears only after every pass that transforms or evaluates a program.
SETTLE = Primitive(
    "settle", xla=_xla_settle, multiple=True, hints=Hints(fusible=True, in_place=True)
)
