"""Choosing what reverse mode keeps, and seeing the effect."""

from typing import TYPE_CHECKING

from pullback import checkpoint_policies
from pullback._frontend.boundary import Function, public
from pullback._frontend.missing import explaining
from pullback._inspect.residuals import saved_residuals
from pullback._transforms.checkpoint import checkpoint_name

__all__ = ["checkpoint_name", "checkpoint_policies", "print_saved_residuals"]


@public
def print_saved_residuals(f: Function, /, *args: object, **kwargs: object) -> None:
    """Print the table of `saved_residuals`."""
    print(saved_residuals(f, *args, **kwargs))


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
