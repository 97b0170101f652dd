"""Softmax, its logarithm and logsumexp, which `scipy.special` and `nn` both offer."""

import math
from typing import Literal, overload

import numpy as np

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, broadcast_together, promoted
from pullback._frontend.axes import Ints, optional_ints, reduction_axes
from pullback._frontend.boundary import public
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.quiet import quietly
from pullback.core.types import BOOL, Axes
from pullback.primitives.elementwise import kinks
from pullback.primitives.elementwise.arithmetic import div, mul, sub
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast, real, stop_gradient, widened
from pullback.primitives.elementwise.logic import (
    bit_and,
    bit_not,
    bit_or,
    is_finite,
    keep,
    less,
    not_equal,
    select,
)
from pullback.primitives.elementwise.pinning import pinned
from pullback.primitives.elementwise.poles import faded
from pullback.primitives.elementwise.smooth import exp, log, sqrt
from pullback.primitives.reductions import softmax
from pullback.primitives.reductions.extremes import reduce_max
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import kept_shape, reduced_type, summed, unreduced


def _real(x: Array) -> Array:
    return real(x) if x.dtype.kind == "c" else x


def _boolean(where: Array, name: str) -> Array:
    if where.dtype != BOOL:
        raise TypeError(f"{name}: `where` must be boolean, but is {where.type}.")
    return where


def _largest(x: Array, axes: Axes) -> Array:
    """The largest real part, as a constant to shift by; or 0 if that is not finite."""
    largest = reduce_max(stop_gradient(_real(x)), axes=axes)
    return cast(keep(is_finite(largest), largest), x.dtype)


@operation
def _normalised(x: Array, /, *where: Array, name: str, axes: Axes | None) -> Array:
    x, *masks = broadcast_together([cast(x, dtypes.quotient(x.dtype)), *where], name)
    axes = reduction_axes(axes, x.ndim, name)
    logarithm, terms = name == "log_softmax", widened(x)
    for mask in masks:
        terms = keep(_boolean(mask, name), terms, -math.inf)
    if not x.size:
        return x
    if x.dtype.kind == "c" or not axes:
        terms = pinned(terms)
        shifted = sub(terms, unreduced(_largest(terms, axes), x.shape, axes))
        total = unreduced(summed(exp(shifted), axes), x.shape, axes)
        result = sub(shifted, log(total)) if logarithm else div(exp(shifted), total)
    else:
        result = (softmax.log_softmax if logarithm else softmax.softmax)(terms, axes=axes)
    for mask in masks:
        result = keep(mask, result, -math.inf if logarithm else 0)
    return cast(result, x.dtype)


def normalised(name: str, x: ArrayLike, axis: Ints | None, where: ArrayLike | None) -> Array:
    """The function `name`, which is "softmax" or "log_softmax"."""
    if where is None:
        return _normalised(x, name=name, axes=optional_ints(axis))
    return _normalised(x, where, name=name, axes=optional_ints(axis))


def _shifted_sum(a: Array, b: Array, axes: Axes) -> tuple[Array, Array]:
    """`total` and `shift`, such that the sum of `b * exp(a)` is `total * exp(shift)`."""

    def spread(x: Array) -> Array:
        return unreduced(x, a.shape, axes)

    a = faded(pinned(a))
    weighed, still = not_equal(b, 0), stop_gradient(a)
    shift = _largest(keep(weighed, still, -math.inf), axes)
    gaps = sub(still, spread(shift))
    live = bit_or(weighed, less(_real(gaps), math.log(np.finfo(a.dtype).max)))
    sizes = kinks.absolute(mul(stop_gradient(b), exp(keep(live, gaps, -math.inf))))
    # The shift follows a term that dominates, or the second derivative in it would cancel.
    dominant = pinned(less(mul(0.75, spread(summed(sizes, axes))), sizes))
    shift = add(shift, summed(keep(dominant, sub(keep(live, a), keep(live, still))), axes))
    moving = sub(a, spread(shift))
    exponents = keep(live, select(dominant, gaps, moving))
    # A term of weight zero has a slope in its weight. If that overflows, `0 * inf` would spoil the
    # sum, so the weight's square root stands in: it too is 0, with an infinite slope.
    overflows = bit_and(bit_not(live), is_finite(gaps))
    one = exp(keep(overflows, sub(moving, gaps)))
    stand_ins = keep(overflows, mul(sqrt(keep(overflows, b, 1)), one))
    return summed(select(live, mul(b, exp(exponents)), stand_ins), axes), shift


@operation
def _logsumexp(
    a: Array, /, *extras: Array, axes: Axes | None, keepdims: bool, weighted: bool, part: str
) -> Array:
    """`extras` are the weights if there are any, and then the mask if there is one.

    `part` is "log" for the sum's logarithm, "size" for that of its size, or "sign".
    """
    numbers = promoted([a, *extras[:weighted]], dtypes.quotient)
    dtype = numbers[0].dtype
    a, *others = broadcast_together([*map(widened, numbers), *extras[weighted:]], "logsumexp")
    axes = reduction_axes(axes, a.ndim, "logsumexp")
    b = others[0] if weighted else Filled(a.type, 1)
    for mask in others[weighted:]:
        a = keep(_boolean(mask, "logsumexp"), a, -math.inf)
    if not a.size:
        result: Array = Filled(reduced_type(a.type, axes), 0 if part == "sign" else -math.inf)
    elif weighted or part == "sign" or dtype.kind == "c":
        total, shift = _shifted_sum(a, b, axes)
        if part == "sign":
            result = kinks.sign(total)
        else:
            size, shift = (
                (kinks.absolute(total), _real(shift)) if part == "size" else (total, shift)
            )
            # If every term is -inf, the total is 0 all around, and `log` would make its slope NaN.
            some = summed(not_equal(a, -math.inf), axes)
            result = select(some, add(log(size), shift), add(size, -math.inf))
    else:
        result = softmax.logsumexp(a, axes=axes) if axes else faded(a)
    result = result if dtype.kind == "c" else cast(result, dtype)
    return reshaped(result, kept_shape(a.shape, axes)) if keepdims else result


@overload
def logsumexp(
    a: ArrayLike,
    axis: Ints | None = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: Literal[False] = False,
    where: ArrayLike | None = None,
) -> Array: ...
@overload
def logsumexp(
    a: ArrayLike,
    axis: Ints | None = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    *,
    return_sign: Literal[True],
    where: ArrayLike | None = None,
) -> tuple[Array, Array]: ...
@public
def logsumexp(
    a: ArrayLike,
    axis: Ints | None = None,
    b: ArrayLike | None = None,
    keepdims: bool = False,
    return_sign: bool = False,
    where: ArrayLike | None = None,
) -> Array | tuple[Array, Array]:
    """`log(sum(b * exp(a)))` over `axis`, of the terms that `where` selects, without overflow.

    A constant term of `-inf` is discarded. One from `log(0)` makes a derivative NaN, so pass
    weights that may be 0 as `b`. With `return_sign`, the result is a pair: the logarithm of the
    sum's absolute value, and the sum's sign.

    >>> pb.grad(pb.scipy.special.logsumexp)(pnp.array([-np.inf, 1000.0, 1000.0]))
    Array([0. , 0.5, 0.5])
    """
    extras = [extra for extra in (b, where) if extra is not None]

    def compute(part: str) -> Array:
        axes, weighted = optional_ints(axis), b is not None
        return _logsumexp(a, *extras, axes=axes, keepdims=keepdims, weighted=weighted, part=part)

    if b is None and not return_sign:
        return compute("log")
    if return_sign:
        return quietly(compute, "size"), quietly(compute, "sign")
    return quietly(compute, "log")
