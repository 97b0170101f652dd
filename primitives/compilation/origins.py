"""What the rewriting rules ask about where an array came from."""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Concrete
from pullback.core.trace import Params
from pullback.core.types import BOOL, Axes, Value
from pullback.interpreters.passes.rewrite import Origins
from pullback.primitives.elementwise.casts import convert, stop_gradient
from pullback.primitives.elementwise.logic import bit_or, equal
from pullback.primitives.elementwise.pinning import pin
from pullback.primitives.reductions.extremes import reduce_max, reduce_min
from pullback.primitives.structural.layout import permute, reshape
from pullback.primitives.structural.slicing import Window, embed, slice_
from pullback.primitives.structural.sums import broadcast


class Stretch(NamedTuple):
    """An array as a `core` with axes moved and added. `axes` has the core's for each, or None."""

    core: Array
    axes: tuple[int | None, ...]


def _long_axes(x: Array) -> list[int]:
    return [axis for axis, length in enumerate(x.shape) if length != 1]


def stretch_of(origin: Origins, x: Array, through_pins: bool = False) -> Stretch:
    axes = [axis if length != 1 else None for axis, length in enumerate(x.shape)]
    while (made := origin(x)) and made.operands:
        primitive, (y, *_), params = made
        before, after = _long_axes(y), _long_axes(x)
        if primitive is broadcast:
            shift = x.ndim - y.ndim
            moved = {axis + shift: axis for axis in before}
        elif primitive is permute:
            moved = dict(enumerate(cast(Axes, params["order"])))
        elif (
            primitive is stop_gradient
            or (through_pins and primitive is pin)
            or (primitive in (reshape, embed, slice_) and _only_adds_ones(y, x, params))
        ):
            moved = dict(zip(after, before))
        else:
            break
        x, axes = y, [None if axis is None else moved.get(axis) for axis in axes]
    return Stretch(x, tuple(axes))


def _only_adds_ones(y: Array, x: Array, params: Params) -> bool:
    window = cast(Window, params.get("window", ()))
    is_forward = not any(isinstance(r, range) and r.step < 0 for r in window)
    return is_forward and [y.shape[a] for a in _long_axes(y)] == [x.shape[a] for a in _long_axes(x)]


def constant_of(origin: Origins, x: Array) -> Value | None:
    """The distinct entries of an array, if it is a constant that was only cast and stretched."""
    core = stretch_of(origin, x).core
    if (made := origin(core)) and made.primitive is convert:
        inner = constant_of(origin, made.operands[0])
        return inner if inner is not None and inner.dtype.kind in "iu" else None
    return np.asarray(core.value) if isinstance(core, Concrete) else None


def contested_axes(origin: Origins, mask: Array) -> Axes | None:
    """If a mask marks the entries that attain a maximum or minimum, the axes of that."""
    either = origin(mask) if mask.dtype == BOOL else None
    test = either and either.primitive is bit_or and origin(either.operands[0])
    if not (test and test.primitive is equal):
        return None
    extremum = origin(stretch_of(origin, test.operands[1]).core)
    if extremum and extremum.primitive in (reduce_max, reduce_min):
        is_own = extremum.operands[0].shape == mask.shape
        return cast(Axes, extremum.params["axes"]) if is_own else None
    return None
