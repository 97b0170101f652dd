"""Pullback's exception classes. Each is a subclass of a built-in one."""

from pullback.core.errors import (
    ConcretizationTypeError,
    ConvergenceError,
    InPlaceError,
    NonConcreteBooleanIndexError,
    NotFiniteError,
    ShapeError,
    TracerArrayConversionError,
    TracerBoolConversionError,
    TracerIntegerConversionError,
    TreeError,
    UnexpectedTracerError,
    UnhashableError,
)

__all__ = [
    "ConcretizationTypeError", "ConvergenceError", "InPlaceError", "NonConcreteBooleanIndexError",
    "NotFiniteError", "ShapeError", "TracerArrayConversionError", "TracerBoolConversionError",
    "TracerIntegerConversionError", "TreeError", "UnexpectedTracerError", "UnhashableError",
]  # fmt: skip

for _name in __all__:
    globals()[_name].__module__ = __name__
