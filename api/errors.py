"""Pullback's exception classes. Each is a subclass of a built-in one."""

from typing import TYPE_CHECKING

from pullback._frontend.missing import explaining
from pullback.core.errors import (
    ConcretizationTypeError,
    ConvergenceError,
    InPlaceError,
    NonConcreteBooleanIndexError,
    NotFiniteError,
    ShapeError,
    TooLongError,
    TracerArrayConversionError,
    TracerBoolConversionError,
    TracerIntegerConversionError,
    TreeError,
    UnexpectedTracerError,
    UnhashableError,
)

__all__ = [
    "ConcretizationTypeError", "ConvergenceError", "InPlaceError", "NonConcreteBooleanIndexError",
    "NotFiniteError", "ShapeError", "TooLongError", "TracerArrayConversionError",
    "TracerBoolConversionError", "TracerIntegerConversionError", "TreeError",
    "UnexpectedTracerError", "UnhashableError",
]  # fmt: skip

for _name in __all__:
    globals()[_name].__module__ = __name__


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
