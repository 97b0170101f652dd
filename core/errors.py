"""Exception classes. Each is a subclass of what NumPy or JAX raises in the same situation."""


class ShapeError(TypeError, ValueError):
    """Shapes do not fit together. NumPy raises `ValueError` for this, and JAX `TypeError`."""


class TreeError(TypeError, ValueError):
    """Two pytrees should have the same structure, and do not."""


class ConcretizationTypeError(TypeError):
    """Python asked for the value of a tracer that has none, or whose derivative would be lost."""


class TracerBoolConversionError(ConcretizationTypeError):
    """`if`, `while`, `and`, `or` or `not` was used on a staged or batched value."""


class TracerIntegerConversionError(ConcretizationTypeError):
    """A staged or batched value was used as a size, an axis or a Python index."""


class TracerArrayConversionError(ConcretizationTypeError):
    """NumPy was asked to turn a tracer into an `ndarray`."""


class NonConcreteBooleanIndexError(IndexError):
    """A staged or batched mask was used as an index, so the result's shape is unknown."""


class UnexpectedTracerError(TypeError):
    """A tracer was used outside the transformation that made it."""

    _tracer: object = None


class InPlaceError(TypeError):
    """NumPy would change an array in place, and a transformation cannot do the same."""


class UnhashableError(TypeError, ValueError):
    """A static argument has no hash. Python raises `TypeError` for this, and JAX `ValueError`."""


class TooLongError(RuntimeError):
    """A Python loop unrolls into a program that would take minutes to trace or to compile."""


class ConvergenceError(RuntimeError):
    """An iteration used up its steps before it met its tolerance."""


class NotFiniteError(ValueError, FloatingPointError):
    """A solver cannot start, as the function or its derivative is NaN or infinite there."""
