"""Padding, and reducing windows or whole axes with any associative function."""

import functools
import math
from collections.abc import Sequence
from functools import partial

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array, converted
from pullback._frontend.axes import Ints, as_ints, as_shape, reduction_axes
from pullback._frontend.boundary import Function, check_callable, public
from pullback._frontend.operations import operation
from pullback._frontend.trees import FlatTree, flatten_arrays, with_weak_types
from pullback._transforms.entry import transformed
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import cut
from pullback.core.types import Shape, is_inexact
from pullback.interpreters.batch import BatchTrace
from pullback.lax._convolutions import Padding, sweeps_of
from pullback.primitives.elementwise.casts import cast, widened
from pullback.primitives.elementwise.logic import contest
from pullback.primitives.elementwise.pinning import pinned
from pullback.primitives.linalg.convolution import Sweep, Sweeps, dilated
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import move_axis, permuted, reshaped
from pullback.primitives.structural.slicing import along, overwritten, sliced
from pullback.primitives.structural.sums import batch_all, stretched

__all__ = ["pad", "reduce", "reduce_window"]

# Longer windows are gathered and reduced at once, rather than entry by entry.
_LONGEST_UNROLLED = 16


@public
def pad(
    operand: ArrayLike, padding_value: ArrayLike, padding_config: Sequence[tuple[int, int, int]]
) -> Array:
    """Entries added before, after and between those of each axis. A negative number crops."""
    x, value = as_array(operand, "pad"), as_array(padding_value, "pad")
    if value.shape or len(padding_config) != x.ndim:
        raise ShapeError(
            f"pad: {x.type} needs a scalar value and {x.ndim} triples (before, after, between), "
            f"but got {value.type} and {padding_config}."
        )
    shape, window, crop = [], [], []
    for length, (before, after, between) in zip(x.shape, map(as_ints, padding_config)):
        span = dilated(length, between + 1)
        if between < 0 or before + span + after < 0:
            raise ShapeError(f"pad: {padding_config} removes more than {x.type} has.")
        end = max(before, 0) + span
        shape.append(end + max(after, 0))
        window.append(range(max(before, 0), end, between + 1))
        crop.append(range(max(-before, 0), end + after))
    blank = pnp.full(shape, value, x.dtype)
    return sliced(overwritten(blank, x, tuple(window)), tuple(crop))._kept()


def _part(x: Array, axis: int, part: slice) -> Array:
    return sliced(x, along(x.shape, axis, range(x.shape[axis])[part]))


def _padded(x: Array, start: Array, sweeps: Sweeps) -> Array:
    return pad(x, start, [(sweep.before, sweep.after, sweep.signal_step - 1) for sweep in sweeps])


def _count(x: Array, axis: int, size: int, sweep: Sweep) -> int:
    """How many windows fit along one axis of a padded array."""
    return sweep._replace(before=0, after=0, signal_step=1).windows(x.shape[axis], size)


def _taps(x: Array, axis: int, size: int, sweep: Sweep) -> list[Array]:
    """For each position in a window, the entry that every window has there."""
    reach = dilated(_count(x, axis, size, sweep), sweep.stride)
    starts = range(0, size * sweep.kernel_step, sweep.kernel_step)
    return [_part(x, axis, slice(start, start + reach, sweep.stride)) for start in starts]


def _gathered(x: Array, axis: int, size: int, sweep: Sweep) -> Array:
    """The windows, with their entries along a new first axis."""
    starts = np.arange(_count(x, axis, size, sweep)) * sweep.stride
    windows = pnp.take(x, np.add.outer(starts, np.arange(size) * sweep.kernel_step), axis)
    return move_axis(windows, axis + 1, 0)


def _first_wins(combine: Function, first: Array, second: Array) -> Array:
    """A sum, or an extreme whose whole gradient goes to the first of equals."""
    if combine is pnp.add:
        return pnp.add(first, second)
    holds = first >= second if combine is pnp.maximum else first <= second
    return contest(holds | pnp.isnan(first), first, stretched(second, first.shape))


def _pooled(x: Array, combine: Function, axis: int, size: int, sweep: Sweep) -> Array:
    if size <= _LONGEST_UNROLLED:
        return functools.reduce(partial(_first_wins, combine), _taps(x, axis, size, sweep))
    windows = _gathered(x, axis, size, sweep)
    if combine is pnp.add:
        return windows.sum(0, x.dtype)
    best = (pnp.argmax if combine is pnp.maximum else pnp.argmin)(windows, 0, keepdims=True)
    return pnp.take_along_axis(windows, best, 0).squeeze(0)


@operation
def _pool(x: Array, start: Array, /, *, combine: Function, window: Shape, sweeps: Sweeps) -> Array:
    """`reduce_window` of one array by `add`, `maximum` or `minimum`."""
    start = widened(converted(start, x.dtype))
    # Every reader of a comparison must agree, or a near tie loses its gradient or doubles it.
    y = pinned(x) if combine is not pnp.add and is_inexact(x.dtype) else x
    y = _padded(widened(y), start, sweeps)
    for axis in reversed(range(x.ndim)):
        y = _pooled(y, combine, axis, window[axis], sweeps[axis])
    return cast(_first_wins(combine, y, start), x.dtype)


class _Reduction:
    """A tree of arrays, a scalar start for each, and a user's function of two trees of scalars."""

    def __init__(self, name: str, operands: object, starts: object, function: Function) -> None:
        check_callable(function, name)
        self.name, self.function = name, function
        self.given = FlatTree.of(operands, f"{name}: operand")
        arrays, structure = flatten_arrays(starts, f"{name}: the initial value")
        if structure != self.given.structure:
            complaint = f"{name}: the initial value must have the operand's structure"
            raise tree.mismatch(self.given.structure, structure, complaint)
        if len({x.shape for x in self.given.arrays}) != 1 or any(x.shape for x in arrays):
            raise ShapeError(
                f"{name}: needs operands of one shape and scalar initial values, but got "
                f"{[x.type for x in self.given.arrays]} and {[x.type for x in arrays]}."
            )
        self.shape = self.given.arrays[0].shape
        self.weak = [start.weak_type and x.weak_type for start, x in zip(arrays, self.given.arrays)]
        self.starts = [converted(start, x.dtype) for start, x in zip(arrays, self.given.arrays)]

    def _on_scalars(self, *scalars: Array) -> list[Array]:
        left, right = cut(scalars, len(self.starts))
        value = self.function(*map(self.given.structure.unflatten, (left, right)))
        arrays, structure = flatten_arrays(value, f"{self.name}: the result")
        if structure != self.given.structure or any(x.shape for x in arrays):
            raise ShapeError(
                f"{self.name}: the function must return a scalar for each operand, but returned "
                f"{tree.describe(structure)} of {[x.type for x in arrays]}."
            )
        return [cast(y, x.dtype) for y, x in zip(arrays, left)]

    def combine(self, left: list[Array], right: list[Array]) -> list[Array]:
        size, shape = left[0].size, left[0].shape
        lanes = [reshaped(x, (size,)) for x in left + right]
        found = BatchTrace(self.name, size).map(self._on_scalars, lanes, [True] * len(lanes))
        return [reshaped(y, shape) for y in batch_all(size, *found)]

    def in_pairs(self, rows: list[Array]) -> list[Array]:
        """The reduction along a first axis that is not empty, in logarithmic depth."""
        while (length := len(rows[0])) > 1:
            even, odd = ([_part(x, 0, slice(n, length - 1 + n, 2)) for x in rows] for n in (0, 1))
            pairs = self.combine(even, odd)
            last = [_part(x, 0, slice(-1, None)) for x in rows]
            rows = list(map(partial(concatenate, axis=0), pairs, last)) if length % 2 else pairs
        return [reshaped(x, x.shape[1:]) for x in rows]

    def starts_as(self, shape: Shape) -> list[Array]:
        return [stretched(widened(start), shape) for start in self.starts]

    def result(self, totals: list[Array]) -> object:
        rounded = [cast(y, x.dtype) for y, x in zip(totals, self.starts)]
        return self.given.structure.unflatten(with_weak_types(rounded, self.weak))

    @transformed
    def of_axes(self, axes: tuple[int, ...]) -> object:
        others = tuple(axis for axis in range(len(self.shape)) if axis not in axes)
        length, shape = math.prod(self.shape[n] for n in axes), tuple(self.shape[n] for n in others)
        rows = [reshaped(permuted(x, axes + others), (length, *shape)) for x in self.given.arrays]
        totals = self.starts_as(shape)
        if length:
            totals = self.combine(totals, self.in_pairs(list(map(widened, rows))))
        return self.result(totals)

    @transformed
    def of_windows(self, window: Shape, sweeps: Sweeps) -> object:
        pairs = zip(self.given.arrays, self.starts_as(()))
        arrays = [_padded(widened(x), start, sweeps) for x, start in pairs]
        for axis, (size, sweep) in reversed(list(enumerate(zip(window, sweeps)))):
            arrays = self.in_pairs([_gathered(x, axis, size, sweep) for x in arrays])
        return self.result(self.combine(self.starts_as(arrays[0].shape), arrays))


@public
def reduce(
    operands: object, init_values: object, computation: Function, dimensions: Ints
) -> object:
    """Axes of an array, or of a tree of arrays, reduced by an associative function of scalars.

    `init_values` holds the function's identity.

    >>> pb.lax.reduce(pnp.array([[1, 2], [4, 8]]), 0, pb.lax.bitwise_or, (1,))
    Array([ 3, 12])
    """
    reduction = _Reduction("reduce", operands, init_values, computation)
    return reduction.of_axes(reduction_axes(as_ints(dimensions), len(reduction.shape), "reduce"))


@public
def reduce_window(
    operand: object,
    init_value: object,
    computation: Function,
    window_dimensions: Ints,
    window_strides: Ints | None = None,
    padding: Padding = "VALID",
    base_dilation: Ints | None = None,
    window_dilation: Ints | None = None,
) -> object:
    """Each window reduced by an associative function such as `lax.max` or `lax.add`: pooling.

    `init_value` is its identity, which also pads. Both it and the operand may be trees. With
    `lax.max` and `lax.min`, a tie goes to the first entry.

    >>> pb.lax.reduce_window(pnp.array([1.0, 3.0, 2.0, 0.0]), -np.inf, pb.lax.max, (2,), (2,))
    Array([3., 2.])
    """
    name = "reduce_window"
    window = as_shape(window_dimensions, name)
    if not all(window):
        raise ShapeError(f"{name}: a window of shape {window} is empty.")
    is_one_array = tree.flatten(init_value)[1] == tree.LEAF
    operands = as_array(operand, name) if is_one_array else operand
    reduction = _Reduction(name, operands, init_value, computation)
    # As in JAX, "SAME" pads as if the operand were not dilated.
    sweeps = sweeps_of(
        name, reduction.shape, window, padding, window_strides, None, window_dilation
    )
    if base_dilation is not None:
        pairs = [(sweep.before, sweep.after) for sweep in sweeps]
        spacings = window_strides, base_dilation, window_dilation
        sweeps = sweeps_of(name, reduction.shape, window, pairs, *spacings)
    if is_one_array and computation in (pnp.add, pnp.maximum, pnp.minimum):
        (x,), start = reduction.given.arrays, as_array(init_value, name)
        return _pool(x, start, combine=computation, window=window, sweeps=sweeps)
    return reduction.of_windows(window, sweeps)
