"""Running NumPy code without its floating-point warnings, as XLA has none."""

from collections.abc import Callable
from contextvars import copy_context
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")


@np.errstate(all="ignore")
def _call(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    return function(*args, **kwargs)


def quietly(function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call a function with NumPy's floating-point errors ignored.

    `np.errstate` alone restores the setting in Python, which Ctrl-C can interrupt. NumPy keeps the
    setting in a context variable, so a copy of the context leaves nothing to restore.
    """
    return copy_context().run(_call, function, *args, **kwargs)


def quiet(function: Callable[P, R]) -> Callable[P, R]:
    """`quietly`, as a decorator."""

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        return copy_context().run(_call, function, *args, **kwargs)

    return call
