"""Adding entries around an array."""

import sys
from collections.abc import Callable, Mapping
from functools import partial

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array, broadcast_to, common_shape, converted
from pullback._frontend.axes import one_axis
from pullback._frontend.boundary import composite
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import pick
from pullback.core.types import Axes, Value, is_inexact
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import move_axis
from pullback.primitives.structural.slicing import sliced
from pullback.primitives.structural.sums import stretched

__all__ = ["pad"]

_REPEATING = ("edge", "reflect", "symmetric", "wrap")
_STATISTICS = {"maximum": "max", "minimum": "min", "mean": "mean", "median": "median"}
# The option that each mode takes.
_OPTIONS = {
    "constant": "constant_values", "linear_ramp": "end_values", "reflect": "reflect_type",
    "symmetric": "reflect_type", "edge": None, "wrap": None, "empty": None,
} | dict.fromkeys(_STATISTICS, "stat_length")  # fmt: skip


def _margin(x: Array, width: int, mode: str, value: Array, length: int) -> Array:
    """What goes before the first axis."""
    if mode == "linear_ramp":
        return pnp.linspace(value, x[0], width, endpoint=False, dtype=x.dtype)
    if mode in _STATISTICS:
        value = getattr(pnp, _STATISTICS[mode])(x[:length], 0)
        value = value if is_inexact(x.dtype) else pnp.round(value)
    return stretched(cast(value, x.dtype), (width, *x.shape[1:]))


def _repeated(x: Array, width: int, mode: str, odd: bool) -> Array:
    """Likewise, for the modes that go through the entries again."""
    if not odd:
        numpy_pad: Callable[..., Value] = np.pad
        return x[numpy_pad(np.arange(len(x)), (width, 0), mode)[:width]]
    skip, extended = int(mode == "reflect" and len(x) > 1), x
    while len(extended) < len(x) + width:
        extended = pnp.concatenate([2 * extended[0] - extended[skip : len(x)][::-1], extended])
    return extended[-len(x) - width : -len(x)]


@operation
def _pad(
    x: Array,
    values: Array,
    /,
    *,
    widths: tuple[Axes, ...],
    mode: str,
    lengths: tuple[Axes, ...],
    odd: bool,
) -> Array:
    pairs = broadcast_to(converted(values, x.dtype), (x.ndim, 2), "pad")
    for axis, (before, after) in enumerate(widths):
        if not (before or after):
            continue
        if not x.shape[axis] and mode not in ("constant", "empty"):
            raise ValueError(f"pad: mode {mode!r} cannot extend the empty axis {axis} of {x.type}.")
        lines = move_axis(x, axis, 0)
        if mode in _REPEATING:
            margins = _repeated(lines, before, mode, odd), _repeated(lines[::-1], after, mode, odd)
        else:
            first, last = (sliced(pairs, (axis, side)) for side in (0, 1))
            margins = (
                _margin(lines, before, mode, first, lengths[axis][0]),
                _margin(lines[::-1], after, mode, last, lengths[axis][1]),
            )
        parts = [move_axis(margins[0], 0, axis), x, move_axis(margins[1][::-1], 0, axis)]
        x = concatenate(*pick(parts, (bool(before), True, bool(after))), axis=axis)
    return x


def _pairs(value: ArrayLike, rank: int, what: str) -> tuple[Axes, ...]:
    if isinstance(value, Mapping):
        by_axis = {one_axis(axis, rank, "pad"): np.broadcast_to(n, 2) for axis, n in value.items()}
        value = [by_axis.get(axis, (0, 0)) for axis in range(rank)]
    given = np.asarray(value)
    if given.size and (given.dtype.kind not in "iu" or (given < 0).any()):
        raise ValueError(f"pad: {what} must hold integers from 0 up, but is {value}.")
    if rank and common_shape([given.shape, (rank, 2)], "pad") != (rank, 2):
        raise ShapeError(f"pad: {what} has shape {given.shape}, for an array of {rank} axes.")
    return tuple(map(tuple, np.broadcast_to(given, (rank, 2)).tolist())) if rank else ()


def _filled_by(
    function: Callable[..., ArrayLike], array: ArrayLike, pad_width: ArrayLike, options: object
) -> Array:
    def fill(line: Array, widths: Axes, axis: int) -> Array:
        return as_array(function(line, widths, axis, options), "pad: the result of `mode`")

    x = pad(array, pad_width)
    for axis, widths in enumerate(_pairs(pad_width, x.ndim, "pad_width")):
        x = pnp.apply_along_axis(partial(fill, widths=widths, axis=axis), axis, x)
    return x


@composite
def pad(
    array: ArrayLike,
    pad_width: ArrayLike,
    mode: str | Callable[..., ArrayLike] = "constant",
    **options: ArrayLike | str,
) -> Array:
    """The array with `pad_width` entries added before and after each axis.

    `pad_width` is one number, a pair, a pair for each axis, or a dict by axis. The modes and their
    options are NumPy's: "constant", "edge", "wrap", "reflect", "symmetric", "linear_ramp",
    "maximum", "minimum", "mean", "median" and "empty". A function
    `mode(line, widths, axis, options)` returns each line with its margins filled.

    >>> pnp.pad(pnp.array([1, 2]), (1, 2), constant_values=9)
    Array([9, 1, 2, 9, 9])
    """
    if callable(mode):
        return _filled_by(mode, array, pad_width, options)
    if mode not in _OPTIONS:
        raise NotImplementedError(f"pad: mode must be one of {list(_OPTIONS)}, not {mode!r}.")
    if others := sorted(set(options) - {_OPTIONS[mode]}):
        raise ValueError(f"pad: mode {mode!r} takes no {others[0]}.")
    if options.get("reflect_type", "even") not in ("even", "odd"):
        raise ValueError('pad: reflect_type must be "even" or "odd".')
    given = {name: value for name, value in options.items() if not isinstance(value, str | None)}
    rank = pnp.ndim(array)
    return _pad(
        array,
        given.get("constant_values", given.get("end_values", 0)),
        widths=_pairs(pad_width, rank, "pad_width"),
        mode=mode,
        lengths=_pairs(given.get("stat_length", sys.maxsize), rank, "stat_length"),
        odd=options.get("reflect_type") == "odd",
    )
