"""Reductions that skip NaN. What they skip cannot make a derivative NaN."""

import math
import operator
from typing import Protocol, SupportsIndex

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints
from pullback._frontend.boundary import composite, documented
from pullback.core.array import Array
from pullback.core.types import is_inexact
from pullback.numpy._quantiles import quantiles
from pullback.numpy._statistics import spread

__all__ = [
    "nanargmax", "nanargmin", "nancumprod", "nancumsum", "nanmax", "nanmean", "nanmedian", "nanmin",
    "nanpercentile", "nanprod", "nanquantile", "nanstd", "nansum", "nanvar",
]  # fmt: skip


def _numbers(a: ArrayLike, where: ArrayLike | None) -> Array:
    return ~pnp.isnan(a) if where is None else ~pnp.isnan(a) & where


def _filled(a: ArrayLike, number: float) -> Array:
    x = as_array(a, "a nan function")
    return pnp.where(pnp.isnan(x), number, x) if is_inexact(x.dtype) else x


@composite
def nansum(
    a: ArrayLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """`sum`, with NaN as zero.

    >>> pb.grad(lambda x: pnp.nansum(pnp.sqrt(x)))(pnp.array([-1.0, 4.0]))
    Array([0.  , 0.25])
    """
    return pnp.sum(_filled(a, 0), axis, dtype, out, keepdims, initial, where)


@composite
def nanprod(
    a: ArrayLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """`prod`, with NaN as one."""
    return pnp.prod(_filled(a, 1), axis, dtype, out, keepdims, initial, where)


@composite
def nanmean(
    a: ArrayLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    where: ArrayLike | None = None,
) -> Array:
    """The mean of the entries that are not NaN."""
    return pnp.mean(a, axis, dtype, out, keepdims, where=_numbers(a, where))


class _Extreme(Protocol):
    def __call__(
        self,
        a: ArrayLike,
        axis: Ints | None = None,
        out: None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> Array: ...


def _extreme(name: str, loser: float) -> _Extreme:
    def compute(
        a: ArrayLike,
        axis: Ints | None = None,
        out: None = None,
        keepdims: bool = False,
        initial: ArrayLike | None = None,
        where: ArrayLike | None = None,
    ) -> Array:
        reduction = pnp.max if loser < 0 else pnp.min
        result = reduction(_filled(a, loser), axis, out, keepdims, initial, where)
        if initial is not None or not is_inexact(result.dtype):
            return result
        return pnp.where(pnp.any(_numbers(a, where), axis, keepdims=keepdims), result, math.nan)

    summary = f"`{name[3:]}` of the entries that are not NaN, or NaN if there is none."
    return documented(composite(compute), name, summary)


def _position(
    name: str, a: ArrayLike, along: SupportsIndex | None, out: None, keepdims: bool
) -> Array:
    axis = None if along is None else operator.index(along)
    locate, loser = (pnp.argmax, -math.inf) if name == "max" else (pnp.argmin, math.inf)
    filled, numbers = _filled(a, loser), _numbers(a, None)
    # If every number is as bad as what stands in for NaN, the first number wins.
    position = pnp.where(
        pnp.any(filled != loser, axis, keepdims=keepdims),
        locate(filled, axis, out, keepdims),
        pnp.argmax(numbers, axis, keepdims=keepdims),
    )
    return pnp.where(numbers.any(axis, keepdims=keepdims), position, -1)


@composite
def nanargmax(
    a: ArrayLike, axis: SupportsIndex | None = None, out: None = None, keepdims: bool = False
) -> Array:
    """`argmax` of the entries that are not NaN, or -1 if there is none."""
    return _position("max", a, axis, out, keepdims)


@composite
def nanargmin(
    a: ArrayLike, axis: SupportsIndex | None = None, out: None = None, keepdims: bool = False
) -> Array:
    """`argmin` of the entries that are not NaN, or -1 if there is none."""
    return _position("min", a, axis, out, keepdims)


@composite
def nancumsum(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array:
    """`cumsum`, with NaN as zero."""
    return pnp.cumsum(_filled(a, 0), axis, dtype, out)


@composite
def nancumprod(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array:
    """`cumprod`, with NaN as one."""
    return pnp.cumprod(_filled(a, 1), axis, dtype, out)


@composite
def nanmedian(
    a: ArrayLike,
    axis: Ints | None = None,
    out: None = None,
    overwrite_input: bool = False,
    keepdims: bool = False,
) -> Array:
    """The median of the entries that are not NaN."""
    return nanquantile(a, 0.5, axis, out, overwrite_input, keepdims=keepdims)


nanmax = _extreme("nanmax", -math.inf)
nanmin = _extreme("nanmin", math.inf)
nanvar = spread("nanvar", "`var` of the entries that are not NaN.")
nanstd = spread("nanstd", "`std` of the entries that are not NaN.")
nanquantile = quantiles("nanquantile", "`quantile` of the entries that are not NaN.")
nanpercentile = quantiles("nanpercentile", "`percentile` of the entries that are not NaN.")

# Pickle looks for a function in the module that it names.
for _made_elsewhere in (nanvar, nanstd, nanquantile, nanpercentile):
    _made_elsewhere.__module__ = __name__
