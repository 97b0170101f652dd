"""What the distributions share: operands of one float dtype, and a support."""

import math
from collections.abc import Callable
from functools import wraps
from typing import ParamSpec

import pullback.numpy as pnp
from pullback import _dtypes
from pullback._arrays import ArrayLike, as_array, promoted
from pullback._boundary import documented
from pullback.core.array import Array

P = ParamSpec("P")


def floats(name: str, *values: ArrayLike) -> list[Array]:
    return promoted([as_array(value, name) for value in values], _dtypes.quotient)


def standardised(
    name: str, x: ArrayLike, loc: ArrayLike, scale: ArrayLike, *shapes: ArrayLike
) -> list[Array]:
    """`(x - loc) / scale`, the logarithm of the scale, and the other parameters."""
    point, centre, width, *others = floats(name, x, loc, scale, *shapes)
    return [(point - centre) / width, pnp.log(width), *others]


def unless(outside: Array, log_density: Array) -> Array:
    return pnp.where(outside, -math.inf, log_density)


def exponentiated(log_density: Callable[P, Array]) -> Callable[P, Array]:
    @wraps(log_density)
    def density(*args: P.args, **kwargs: P.kwargs) -> Array:
        return pnp.exp(log_density(*args, **kwargs))

    name = log_density.__name__
    return documented(density, name.removeprefix("log"), f"The exponential of `{name}`.")
