"""Looking inside transformed and compiled functions."""

from pullback._nans.report import NanReport, explain_nan
from pullback.debug._effects import callback, print
from pullback.debug._labels import name

__all__ = ["NanReport", "callback", "explain_nan", "name", "print"]
