"""Looking inside transformed and compiled functions."""

from pullback.debug._effects import callback, print

__all__ = ["callback", "print"]
