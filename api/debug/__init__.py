"""Looking inside transformed and compiled functions."""

from typing import TYPE_CHECKING

from pullback._frontend.missing import explaining
from pullback._nans.report import NanReport, explain_nan
from pullback.debug._effects import callback, print
from pullback.debug._labels import name
from pullback.debug._sharding import visualize_array_sharding

__all__ = ["NanReport", "callback", "explain_nan", "name", "print", "visualize_array_sharding"]


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
