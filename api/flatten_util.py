"""`pullback.tree.ravel`, under JAX's name."""

from pullback.tree import ravel as ravel_pytree

__all__ = ["ravel_pytree"]
