"""Reductions and running totals. `axis` is None for all axes, an integer, or several."""

import builtins
import math
import operator
from collections.abc import Callable
from typing import NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, broadcast_to, converted
from pullback._frontend.axes import Ints, one_axis, optional_ints, reduction_axes, refuse
from pullback._frontend.boundary import public
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.types import BOOL, Axes, DType, Scalar, accumulation_dtype, is_inexact
from pullback.primitives.elementwise import arithmetic, base, kinks
from pullback.primitives.elementwise.casts import cast, imag, make_complex, real
from pullback.primitives.elementwise.logic import bit_or, equal, is_nan, keep
from pullback.primitives.elementwise.pinning import pinned
from pullback.primitives.reductions import cumulative, extremes
from pullback.primitives.reductions.counting import count_true
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import (
    kept_shape,
    reduce_sum,
    reduced_type,
    summed,
    unreduced,
)

__all__ = [
    "all", "amax", "amin", "any", "argmax", "argmin", "count_nonzero", "cumprod", "cumsum",
    "cumulative_prod", "cumulative_sum", "max", "mean", "min", "prod", "sum",
]  # fmt: skip


def _lowest(dtype: DType) -> Scalar:
    if dtype.kind == "c":
        return complex(-math.inf, -math.inf)
    return -math.inf if is_inexact(dtype) else dtype != BOOL and np.iinfo(dtype).min


def _highest(dtype: DType) -> Scalar:
    if dtype.kind == "c":
        return complex(math.inf, math.inf)
    return math.inf if is_inexact(dtype) else dtype == BOOL or np.iinfo(dtype).max


class Monoid(NamedTuple):
    """An associative operation: over axes, between two arrays, and its neutral element."""

    reduce: Callable[..., Array]
    combine: Callable[[Array, Array], Array]
    identity: Callable[[DType], Scalar]


MONOIDS = {
    "sum": Monoid(reduce_sum, base.add, lambda dtype: 0),
    "prod": Monoid(extremes.reduce_prod, arithmetic.mul, lambda dtype: 1),
    "max": Monoid(extremes.reduce_max, kinks.maximum, _lowest),
    "min": Monoid(extremes.reduce_min, kinks.minimum, _highest),
    "any": Monoid(extremes.reduce_max, kinks.maximum, _lowest),
    "all": Monoid(extremes.reduce_min, kinks.minimum, _highest),
}


def widened(x: Array) -> Array:
    """`x` as floats of at least single precision, for a formula of several steps."""
    return cast(x, accumulation_dtype(dtypes.quotient(x.dtype)))


def _reduction_dtype(name: str, x: Array, dtype: DType | None) -> DType:
    if name in ("any", "all"):
        return BOOL
    if name in ("sum", "prod"):
        return dtype or dtypes.accumulator(x.dtype)
    if x.dtype.kind == "c" and name.startswith("arg"):
        raise TypeError(f"{name}: complex numbers have no order. Take abs or real first.")
    return x.dtype


def _in_dictionary_order(name: str) -> tuple[Callable[..., Array], Callable[[Array, Array], Array]]:
    """`reduce` and `combine` for a complex "max" or "min": by real, and then by imaginary part."""
    extreme, _, identity = MONOIDS[name]

    def reduce(z: Array, axes: Axes) -> Array:
        x, y = pinned(real(z)), imag(z)
        best = extreme(x, axes=axes)
        ties = bit_or(equal(x, unreduced(best, x.shape, axes)), is_nan(y))
        return make_complex(best, extreme(keep(ties, y, identity(y.dtype)), axes=axes))

    return reduce, lambda a, b: reduce(concatenate(a[None], b[None], axis=0), (0,))


@operation
def _reduce(
    x: Array,
    /,
    *extras: Array,
    name: str,
    axes: Axes | None,
    keepdims: bool,
    dtype: DType | None,
    has_initial: bool,
) -> Array:
    """`extras` are the initial value if there is one, and then the mask if there is one."""
    reduce, combine, identity = MONOIDS[name]
    axes = reduction_axes(axes, x.ndim, name)
    dtype = _reduction_dtype(name, x, dtype)
    if dtype.kind == "c" and name in ("max", "min"):
        reduce, combine = _in_dictionary_order(name)
    working = accumulation_dtype(dtype)
    terms = cast(cast(x, dtype), working)
    masks = extras[has_initial:]
    empty = builtins.any(x.shape[axis] == 0 for axis in axes)
    if name in ("max", "min") and (empty or masks) and not has_initial:
        raise ValueError(f"{name}: has no value if there is nothing to compare. Pass `initial`.")
    for mask in masks:
        terms = keep(where_mask(mask, x, name), terms, identity(working))
    if empty:
        result: Array = Filled(reduced_type(terms.type, axes), identity(working))
    else:
        result = reduce(terms, axes=axes) if axes else terms
    if has_initial:
        initial = cast(converted(extras[0], dtype), working)
        result = combine(result, broadcast_to(initial, result.shape, name))
    return reshaped(cast(result, dtype), kept_shape(x.shape, axes) if keepdims else result.shape)


def where_mask(where: Array, x: Array, name: str) -> Array:
    if where.dtype != BOOL:
        raise TypeError(f"{name}: `where` must be boolean, but is {where.type}.")
    return broadcast_to(where, x.shape, name)


def _reduction(
    name: str,
    a: ArrayLike,
    axis: Ints | None,
    dtype: DTypeLike | None,
    out: None,
    keepdims: bool,
    initial: ArrayLike | None,
    where: ArrayLike | None,
) -> Array:
    if out is not None:
        refuse(name, out=out)
    return _reduce(
        a,
        *[extra for extra in (initial, where) if extra is not None],
        name=name,
        axes=optional_ints(axis),
        keepdims=bool(keepdims),
        dtype=None if dtype is None else dtypes.resolve(dtype, name),
        has_initial=initial is not None,
    )


def _unpromoted(a: ArrayLike, name: str) -> DType:
    dtype = as_array(a, name).dtype
    return np.dtype(np.int32) if dtype == BOOL else dtype


@public
def sum(
    a: ArrayLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
    promote_integers: bool = True,
) -> Array:
    """The sum over `axis` of the entries that `where` selects, starting from `initial`.

    >>> pnp.sum(pnp.array([[1, 2], [3, 4]]), axis=-1, keepdims=True).tolist()
    [[3], [7]]
    """
    if not promote_integers and dtype is None:
        dtype = _unpromoted(a, "sum")
    return _reduction("sum", a, axis, dtype, out, keepdims, initial, where)


@public
def prod(
    a: ArrayLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
    promote_integers: bool = True,
) -> Array:
    """The product over `axis`. Its derivatives never divide, so they are exact at zeros.

    >>> pb.grad(pnp.prod)(pnp.array([3.0, 0.0, 5.0]))
    Array([ 0., 15.,  0.])
    """
    if not promote_integers and dtype is None:
        dtype = _unpromoted(a, "prod")
    return _reduction("prod", a, axis, dtype, out, keepdims, initial, where)


@public
def max(
    a: ArrayLike,
    axis: Ints | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The largest entry over `axis`. Entries that tie share the gradient equally.

    >>> pb.grad(pnp.max)(pnp.array([3.0, 1.0, 3.0]))
    Array([0.5, 0. , 0.5])
    """
    return _reduction("max", a, axis, None, out, keepdims, initial, where)


@public
def min(
    a: ArrayLike,
    axis: Ints | None = None,
    out: None = None,
    keepdims: bool = False,
    initial: ArrayLike | None = None,
    where: ArrayLike | None = None,
) -> Array:
    """The smallest entry over `axis`. Entries that tie share the gradient equally."""
    return _reduction("min", a, axis, None, out, keepdims, initial, where)


@public
def any(
    a: ArrayLike,
    axis: Ints | None = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """Whether some entry over `axis` is non-zero."""
    return _reduction("any", a, axis, None, out, keepdims, None, where)


@public
def all(
    a: ArrayLike,
    axis: Ints | None = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """Whether every entry over `axis` is non-zero."""
    return _reduction("all", a, axis, None, out, keepdims, None, where)


@operation
def _mean(
    x: Array, /, *masks: Array, axes: Axes | None, keepdims: bool, dtype: DType | None
) -> Array:
    axes = reduction_axes(axes, x.ndim, "mean")
    dtype = dtype or dtypes.quotient(x.dtype)
    # For an integer `dtype`, each term is rounded first, as in a sum.
    terms = widened(cast(x, accumulation_dtype(dtype)))
    count: Array | int = math.prod(x.shape[axis] for axis in axes)
    for where in masks:
        mask = where_mask(where, x, "mean")
        terms, count = keep(mask, terms), cast(count_true(mask, axes=axes), terms.dtype)
    result = cast(arithmetic.div(summed(terms, axes), count), dtype)
    return reshaped(result, kept_shape(x.shape, axes)) if keepdims else result


@public
def mean(
    a: ArrayLike,
    axis: Ints | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    keepdims: bool = False,
    *,
    where: ArrayLike | None = None,
) -> Array:
    """The average over `axis` of the entries that `where` selects. Of no entries it is NaN."""
    refuse("mean", out=out)
    resolved = None if dtype is None else dtypes.resolve(dtype, "mean")
    masks = () if where is None else (where,)
    return _mean(a, *masks, axes=optional_ints(axis), keepdims=bool(keepdims), dtype=resolved)


def along_or_flat(x: Array, axis: int | None, name: str) -> tuple[Array, int]:
    """An array and an axis of it, where None means the array flattened."""
    if axis is None or not x.ndim:
        x = reshaped(x, (x.size,))
    return x, one_axis(axis or 0, x.ndim, name)


@operation
def _locate(x: Array, /, *, name: str, axis: int | None, keepdims: bool, dtype: DType) -> Array:
    line, position = along_or_flat(cast(x, _reduction_dtype(name, x, None)), axis, name)
    if not line.shape[position]:
        raise ValueError(f"{name}: there is nothing to compare along an axis of {x.type}.")
    primitive = extremes.argmax if name == "argmax" else extremes.argmin
    result = cast(primitive(line, axis=position), dtype)
    axes = tuple(range(x.ndim)) if axis is None else (position,)
    return reshaped(result, kept_shape(x.shape, axes)) if keepdims else result


def _location(
    name: str, a: ArrayLike, axis: SupportsIndex | None, out: None, keepdims: bool
) -> Array:
    refuse(name, out=out)
    position = None if axis is None else operator.index(axis)
    return _locate(a, name=name, axis=position, keepdims=bool(keepdims), dtype=dtypes.default("i"))


@public
def argmax(
    a: ArrayLike, axis: SupportsIndex | None = None, out: None = None, keepdims: bool = False
) -> Array:
    """The position of the first largest entry along `axis`, or in the flattened array."""
    return _location("argmax", a, axis, out, keepdims)


@public
def argmin(
    a: ArrayLike, axis: SupportsIndex | None = None, out: None = None, keepdims: bool = False
) -> Array:
    """The position of the first smallest entry along `axis`, or in the flattened array."""
    return _location("argmin", a, axis, out, keepdims)


@operation
def _run(x: Array, /, *, name: str, axis: int | None, dtype: DType | None) -> Array:
    dtype = dtype or dtypes.accumulator(x.dtype)
    line, position = along_or_flat(cast(cast(x, dtype), accumulation_dtype(dtype)), axis, name)
    primitive = cumulative.cumsum if name == "cumsum" else cumulative.cumprod
    return cast(primitive(line, axis=position, reverse=False), dtype)


def _running(
    name: str, a: ArrayLike, axis: SupportsIndex | None, dtype: DTypeLike | None, out: None
) -> Array:
    refuse(name, out=out)
    position = None if axis is None else operator.index(axis)
    resolved = None if dtype is None else dtypes.resolve(dtype, name)
    return _run(a, name=name, axis=position, dtype=resolved)


@public
def cumsum(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array:
    """The running sum along `axis`, or of the flattened array."""
    return _running("cumsum", a, axis, dtype, out)


@public
def cumprod(
    a: ArrayLike,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
) -> Array:
    """The running product along `axis`, or of the flattened array. Exact derivatives at zeros.

    >>> pb.grad(lambda x: pnp.cumprod(x).sum())(pnp.array([3.0, 0.0, 5.0]))
    Array([ 1., 18.,  0.])
    """
    return _running("cumprod", a, axis, dtype, out)


def _cumulative(
    name: str,
    a: ArrayLike,
    axis: SupportsIndex | None,
    dtype: DTypeLike | None,
    include_initial: bool,
) -> Array:
    x = as_array(a, f"cumulative_{name}")
    if axis is None and x.ndim > 1:
        raise ValueError(f"cumulative_{name}: say which axis of {x.type} to run along.")
    result = _running(f"cum{name}", x, axis, dtype, None)
    if not include_initial:
        return result
    position = one_axis(axis or 0, result.ndim, f"cumulative_{name}")
    first = result.type.with_shape(kept_shape(result.shape, (position,)))
    return concatenate(Filled(first, MONOIDS[name].identity(first.dtype)), result, axis=position)


@public
def cumulative_sum(
    x: ArrayLike,
    /,
    *,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The array API's `cumsum`, which can start with the sum of no entries.

    >>> pnp.cumulative_sum(pnp.array([1, 2, 3]), include_initial=True)
    Array([0, 1, 3, 6])
    """
    return _cumulative("sum", x, axis, dtype, include_initial)


@public
def cumulative_prod(
    x: ArrayLike,
    /,
    *,
    axis: SupportsIndex | None = None,
    dtype: DTypeLike | None = None,
    include_initial: bool = False,
) -> Array:
    """The array API's `cumprod`, which can start with the product of no entries."""
    return _cumulative("prod", x, axis, dtype, include_initial)


@operation
def _count_nonzero(x: Array, /, *, axes: Axes | None, keepdims: bool, dtype: DType) -> Array:
    axes = reduction_axes(axes, x.ndim, "count_nonzero")
    count = cast(count_true(cast(x, BOOL), axes=axes), dtype)
    return reshaped(count, kept_shape(x.shape, axes)) if keepdims else count


@public
def count_nonzero(a: ArrayLike, axis: Ints | None = None, keepdims: bool = False) -> Array:
    """The number of entries over `axis` that are not zero."""
    return _count_nonzero(
        a, axes=optional_ints(axis), keepdims=bool(keepdims), dtype=dtypes.default("i")
    )


amax = max
amin = min
