"""`pullback.check_grads`, where JAX keeps it."""

from pullback._inspect.check_grads import check_grads

__all__ = ["check_grads"]
