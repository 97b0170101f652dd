"""What the distributions share: operands of one float dtype, valid parameters and a support."""

import math
from collections.abc import Callable
from functools import reduce, wraps
from typing import ParamSpec

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, promoted
from pullback._frontend.boundary import documented
from pullback._frontend.operations import operation
from pullback.core.array import Array

P = ParamSpec("P")


def floats(name: str, *values: ArrayLike) -> list[Array]:
    return promoted([as_array(value, name) for value in values], dtypes.quotient)


def nan_unless(valid: Array, x: Array) -> Array:
    """It multiplies, because choosing NaN with `where` would leave a derivative of zero."""
    return x * pnp.where(valid, pnp.ones((), x.dtype), math.nan)


@operation
def checked_scale(scale: Array, /, *shapes: Array) -> Array:
    return nan_unless(reduce(pnp.logical_and, [x > 0 for x in (scale, *shapes)]), scale)


def standardised(
    name: str, x: ArrayLike, loc: ArrayLike, scale: ArrayLike, *shapes: ArrayLike
) -> list[Array]:
    """`(x - loc) / scale`, the logarithm of the scale, and the shape parameters.

    The first two are NaN unless the scale and the shape parameters are all positive.
    """
    point, centre, width, *others = floats(name, x, loc, scale, *shapes)
    width = checked_scale(width, *others)
    return [(point - centre) / width, pnp.log(width), *others]


def unless(outside: Array, log_density: Array) -> Array:
    return pnp.where(outside, -math.inf, log_density)


def exponentiated(log_density: Callable[P, Array]) -> Callable[P, Array]:
    @wraps(log_density)
    def density(*args: P.args, **kwargs: P.kwargs) -> Array:
        return pnp.exp(log_density(*args, **kwargs))

    name = log_density.__name__
    return documented(density, name.removeprefix("log"), f"The exponential of `{name}`.")
