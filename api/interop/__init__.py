"""Using Pullback's functions in JAX, and JAX's and Optax's in Pullback."""

from pullback.interop._from_jax import from_jax, from_optax
from pullback.interop._to_jax import to_jax

__all__ = ["from_jax", "from_optax", "to_jax"]
