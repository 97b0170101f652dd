"""The entry to a function that runs a user's code under a trace."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

from pullback._frontend.boundary import named_like
from pullback._nans.report import raise_unless_finite
from pullback.core.errors import TracerArrayConversionError
from pullback.core.options import options
from pullback.core.quiet import quiet, quietly
from pullback.core.source import hide_our_frames
from pullback.core.trace import NUMPY_REWRITES

P = ParamSpec("P")
R = TypeVar("R")


def transformed(function: Callable[P, R], like: object = None) -> Callable[P, R]:
    """`public`, for a function that runs traced code, in which NumPy must not warn.

    It takes its name and docstring from the user's function that it is `like`, or else its own.
    """

    def entry(*args: P.args, **kwargs: P.kwargs) -> R:
        try:
            try:
                result = quietly(function, *args, **kwargs)
            except ValueError as error:
                _restore_advice(error)
                raise
            if options.debug_nans:
                raise_unless_finite(result, quiet(function), (args, kwargs))
            return result
        except Exception as error:
            hide_our_frames(error)
            raise

    return named_like(function if like is None else like, entry)


def _restore_advice(error: ValueError) -> None:
    """For `ndarray[i] = tracer`, NumPy replaces our error with one about sequences."""
    if str(error) == "setting an array element with a sequence." and error.__cause__:
        message = f"A tracer cannot be written into a NumPy array. {NUMPY_REWRITES}"
        raise TracerArrayConversionError(message).with_traceback(error.__traceback__) from None
