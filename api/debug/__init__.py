"""Looking inside transformed and compiled functions."""

from pullback.debug._effects import callback, print
from pullback.debug._labels import name
from pullback.debug._nans import NanReport, explain_nan

__all__ = ["NanReport", "callback", "explain_nan", "name", "print"]
