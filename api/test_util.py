"""`pullback.check_grads`, where JAX keeps it."""

from typing import TYPE_CHECKING

from pullback._frontend.missing import explaining
from pullback._inspect.check_grads import check_grads

__all__ = ["check_grads"]


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
