"""What the distributions share: operands of one float dtype, valid parameters and a support."""

import math
from collections.abc import Callable
from functools import reduce, wraps
from typing import NamedTuple, ParamSpec

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, promoted
from pullback._frontend.boundary import documented
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.primitives.elementwise.poles import fade, faded
from pullback.scipy import special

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


def limit(z: Array) -> Array:
    """A standardised limit of integration. An infinite one does not move with the parameters."""
    return fade(~pnp.isinf(z), z)


class Powers(NamedTuple):
    """The density `x ** a * (1 - x) ** b * exp(rest)`, which is 0 `outside` its support.

    Where a base is 0 the logarithm is -inf, and has lost the slope: that of `p ** 1` is 1. So the
    density takes those factors as powers.
    """

    outside: Array
    rest: Array
    x: Array
    a: Array
    b: Array | None = None
    # If `x` is standardised: the point and `loc` as they were given, and the scale's logarithm.
    given: tuple[ArrayLike, ArrayLike, Array] | None = None

    def logarithm(self) -> Array:
        outside, rest, x, a, b, _ = self
        rest = rest if b is None else rest + special.xlog1py(b, -x)
        return unless(outside, special.xlogy(a, x) + rest)

    def density(self) -> Array:
        outside, rest, x, a, b, given = self
        # The scale does not move the edge, so it must stay out of a power that is steep there.
        point, loc, log_scale = given or (x, 0, 0)
        base = pnp.subtract(*floats("pdf", point, loc, x)[:2])
        edge = pnp.where(x == 0, base**a, 1)
        rest = rest + pnp.where(x == 0, -a * log_scale, special.xlogy(a, x))
        if b is not None:
            edge = pnp.where(x == 1, (1 - x) ** b, edge)
            rest = rest + pnp.where(x == 1, 0, special.xlog1py(b, -x))
        # At infinity the logarithms are inf - inf.
        return pnp.where(outside | ((x == math.inf) & ~pnp.isnan(a)), 0, edge * pnp.exp(rest))


def unless(outside: Array, log_density: Array) -> Array:
    return pnp.where(outside, -math.inf, log_density)


def exponentiated(log_density: Callable[P, Array]) -> Callable[P, Array]:
    """For a density that is flat wherever it is 0. Any other is written with `Powers`."""

    @wraps(log_density)
    def density(*args: P.args, **kwargs: P.kwargs) -> Array:
        return pnp.exp(faded(log_density(*args, **kwargs)))

    name = log_density.__name__
    return documented(density, name.removeprefix("log"), f"The exponential of `{name}`.")
