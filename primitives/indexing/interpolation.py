"""Linear interpolation in a table of real values at two or more ascending knots."""

import math

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.types import INDEX, Value
from pullback.primitives.composed import composed
from pullback.primitives.elementwise.arithmetic import div, mul, sub
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.logic import (
    bit_and,
    bit_not,
    bit_or,
    equal,
    is_finite,
    is_nan,
    keep,
    less,
    less_equal,
    select,
)
from pullback.primitives.indexing.gather import gather
from pullback.primitives.indexing.sorting import search
from pullback.primitives.structural.slicing import along, sliced


def _but_first(table: Array) -> Array:
    return sliced(table, along(table.shape, 0, range(1, table.size)))


def _interpolate(x: Array, knots: Array, values: Array) -> Array:
    starts = sliced(knots, along(knots.shape, 0, range(knots.size - 1)))
    inner = _but_first(starts)
    lower = search(inner, x, side="right") if inner.size else Filled(x.type.with_dtype(INDEX), 0)
    # At a knot that a gap follows, only the piece before it has a slope.
    is_gap = bit_and(bit_not(is_finite(_but_first(values))), less(starts, _but_first(knots)))
    ends = keep(is_gap, starts, math.nan)
    lower = select(bit_and(equal(x, gather(ends, lower)), less(0, lower)), sub(lower, 1), lower)
    upper = add(lower, 1)
    x0, x1, y0, y1 = (gather(table, i) for table in (knots, values) for i in (lower, upper))
    slope = div(sub(y1, y0), sub(x1, x0))
    from_left, from_right = add(mul(slope, sub(x, x0)), y0), add(mul(slope, sub(x, x1)), y1)
    at_end = less_equal(x1, x)
    line = select(at_end, from_right, from_left)
    # An infinite or NaN end spoils the line through it, but not the value at the other knot.
    level = bit_and(equal(y0, y1), bit_not(is_nan(x)))
    mended = select(at_end, y1, select(bit_or(equal(x, x0), level), y0, from_right))
    inside = select(is_nan(line), mended, line)
    return select(less(x1, x), y1, select(less(x, x0), y0, inside))


def _numpy(x: Value, knots: Value, values: Value) -> Value:
    return np.asarray(np.interp(x, knots, values), x.dtype)


# Beyond the knots it is constant.
interpolate = composed(
    "interpolate", _interpolate, abstract=lambda x, knots, values: x, numpy=_numpy
)
