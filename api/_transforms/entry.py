"""The entry to a function that runs a user's code under a trace."""

import re
from collections.abc import Callable
from traceback import walk_tb
from typing import ParamSpec, TypeVar

from pullback._frontend.boundary import named_like
from pullback._nans.report import raise_unless_finite
from pullback.core.errors import ConcretizationTypeError, TracerArrayConversionError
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
            _point_to_interop(error)
            hide_our_frames(error)
            raise

    return named_like(function if like is None else like, entry)


def _restore_advice(error: ValueError) -> None:
    """For `ndarray[i] = tracer`, NumPy replaces our error with one about sequences."""
    if str(error) == "setting an array element with a sequence." and error.__cause__:
        message = f"A tracer cannot be written into a NumPy array. {NUMPY_REWRITES}"
        raise TracerArrayConversionError(message).with_traceback(error.__traceback__) from None


def _point_to_interop(error: Exception) -> None:
    """Reword the error for an array of ours that reached JAX's code, as Optax's and Flax's is."""
    if not isinstance(error, TypeError) or "pullback.interop" in str(error):
        return
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_tb(error.__traceback__))
    foreign = [name for name in (x.partition(".")[0] for x in modules) if name != "pullback"]
    # JAX takes its own frames out of some tracebacks.
    refused_by_jax = re.search(
        r"<class 'pullback.*JAX|(JAX|requires ndarray).*'pullback", str(error)
    )
    asked_by_jax = isinstance(error, ConcretizationTypeError) and foreign[-1:] == ["jax"]
    if refused_by_jax or asked_by_jax:
        error.args = (
            "A traced Pullback array was handed to JAX, or to a library built on it, which cannot "
            "follow it. Wrap that function in pullback.interop.from_jax, or an Optax optimiser in "
            "pullback.interop.from_optax. In your own code, write pullback.numpy for jax.numpy.",
        )
