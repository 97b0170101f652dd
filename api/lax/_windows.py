"""Sliding windows: convolution and pooling."""

import inspect
import itertools
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._arrays import ArrayLike, as_array, converted
from pullback._axes import Ints, as_ints, as_shape, optional_ints, refuse
from pullback._boundary import public
from pullback._operation import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import Axes, DType, Shape
from pullback.numpy._products import common_operands, product_settings
from pullback.primitives.convolution import Sweep, Sweeps, convolution, dilated
from pullback.primitives.layout import inverse, permuted, reshaped
from pullback.primitives.slicing import along, overwritten, sliced

__all__ = [
    "ConvDimensionNumbers",
    "conv",
    "conv_dimension_numbers",
    "conv_general_dilated",
    "conv_transpose",
    "pad",
    "reduce_window",
]

Padding: TypeAlias = str | Sequence[tuple[int, int]]
# Longer windows are gathered and reduced at once, rather than entry by entry.
_LONGEST_UNROLLED = 16


class ConvDimensionNumbers(NamedTuple):
    """The axes of each array: batch or output feature, then feature, and then space."""

    lhs_spec: Axes
    rhs_spec: Axes
    out_spec: Axes


Layouts: TypeAlias = tuple[str, str, str] | ConvDimensionNumbers | None


@public
def conv_dimension_numbers(
    lhs_shape: Ints, rhs_shape: Ints, dimension_numbers: Layouts
) -> ConvDimensionNumbers:
    """The axes that layouts such as `("NHWC", "HWIO", "NHWC")` describe."""
    rank = len(as_ints(lhs_shape))
    if dimension_numbers is None:
        return ConvDimensionNumbers(*[tuple(range(rank))] * 3)
    if isinstance(dimension_numbers, ConvDimensionNumbers):
        return dimension_numbers
    space = [letter for letter in dimension_numbers[1] if letter not in "OI"]
    orders = [[*first, *space] for first in ("NC", "OI", "NC")]
    if any(
        sorted(layout) != sorted(order) or len(layout) != rank
        for layout, order in zip(dimension_numbers, orders)
    ):
        raise ShapeError(
            f"conv: {dimension_numbers} are not layouts like ('NHWC', 'HWIO', 'NHWC') for {rank} "
            "axes."
        )
    return ConvDimensionNumbers(
        *(tuple(map(layout.index, order)) for layout, order in zip(dimension_numbers, orders))
    )


def _sweeps(
    name: str, shape: Shape, window: Shape, padding: Padding, *spacings: Ints | None
) -> Sweeps:
    steps = [(1,) * len(shape) if spacing is None else as_ints(spacing) for spacing in spacings]
    lengths = {len(window), *map(len, steps), len(shape if isinstance(padding, str) else padding)}
    if lengths != {len(shape)} or any(step < 1 for group in steps for step in group):
        raise ShapeError(
            f"{name}: the window, padding and positive strides and dilations each need "
            f"{len(shape)} entries."
        )
    if not isinstance(padding, str):
        return tuple(
            Sweep(int(before), int(after), *rest) for (before, after), *rest in zip(padding, *steps)
        )
    if padding.upper() not in ("SAME", "SAME_LOWER", "VALID"):
        raise ValueError(
            f'{name}: padding must be "SAME", "SAME_LOWER", "VALID" or pairs, not {padding!r}.'
        )
    sweeps = []
    for length, size, stride, step, window_step in zip(shape, window, *steps):
        missing = dilated(size, window_step) - 1 - (dilated(length, step) - 1) % stride
        spare = 0 if padding.upper() == "VALID" else max(missing, 0)
        before = (spare + (padding.upper() == "SAME_LOWER")) // 2
        sweeps.append(Sweep(before, spare - before, stride, step, window_step))
    return tuple(sweeps)


@operation
def _convolve(
    x: Array,
    w: Array,
    /,
    *,
    axes: ConvDimensionNumbers,
    sweeps: Sweeps,
    groups: int,
    precision: str,
    dtype: DType | None,
) -> Array:
    x, w = common_operands([x, w], dtype)
    x = permuted(x, (axes.lhs_spec[0], *axes.lhs_spec[2:], axes.lhs_spec[1]))
    w = permuted(w, (*axes.rhs_spec[2:], *axes.rhs_spec[1::-1]))
    inputs, outputs = w.shape[-2:]
    if x.shape[-1] != inputs * groups or outputs % groups:
        raise ShapeError(
            f"conv: {x.shape[-1]} input features in {groups} groups do not fit a kernel from "
            f"{inputs} to {outputs} features. Check dimension_numbers."
        )
    x, w = (
        reshaped(x, (*x.shape[:-1], groups, inputs)),
        reshaped(w, (*w.shape[:-1], groups, outputs // groups)),
    )
    y = convolution(x, w, sweeps=sweeps, precision=precision)
    return permuted(
        reshaped(y, (*y.shape[:-2], outputs)),
        inverse((axes.out_spec[0], *axes.out_spec[2:], axes.out_spec[1])),
    )


@public
def conv_general_dilated(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: Ints,
    padding: Padding,
    lhs_dilation: Ints | None = None,
    rhs_dilation: Ints | None = None,
    dimension_numbers: Layouts = None,
    feature_group_count: int = 1,
    batch_group_count: int = 1,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """The kernel `rhs` slid over `lhs`, without flipping it, in any number of dimensions.

    The default layouts are `("NCHW", "OIHW", "NCHW")`. `padding` is "SAME", "VALID" or pairs.

    >>> signal, kernel = pnp.array([[[1.0, 2.0, 4.0]]]), pnp.array([[[-1.0, 1.0]]])
    >>> pb.lax.conv_general_dilated(signal, kernel, (1,), "VALID")
    Array([[[1., 2.]]])
    """
    name = "conv_general_dilated"
    refuse(name, batch_group_count=None if batch_group_count == 1 else batch_group_count)
    x, w = pnp.shape(lhs), pnp.shape(rhs)
    if len(x) != len(w) or len(x) < 2:
        raise ShapeError(
            f"{name}: the shapes {x} and {w} must have as many axes, and at least two."
        )
    axes = conv_dimension_numbers(x, w, dimension_numbers)
    space, window = (tuple(shape[n] for n in spec[2:]) for shape, spec in zip((x, w), axes))
    sweeps = _sweeps(name, space, window, padding, window_strides, lhs_dilation, rhs_dilation)
    settings = product_settings(name, precision, preferred_element_type)
    return _convolve(lhs, rhs, axes=axes, sweeps=sweeps, groups=feature_group_count, **settings)


@public
def conv(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: Ints,
    padding: Padding,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """`conv_general_dilated` in its default layouts."""
    return conv_general_dilated(
        lhs,
        rhs,
        window_strides,
        padding,
        precision=precision,
        preferred_element_type=preferred_element_type,
    )


@public
def conv_transpose(
    lhs: ArrayLike,
    rhs: ArrayLike,
    strides: Ints,
    padding: Padding,
    rhs_dilation: Ints | None = None,
    dimension_numbers: Layouts = None,
    transpose_kernel: bool = False,
    precision: object = None,
) -> Array:
    """A convolution that enlarges by `strides`. By default, the features come last."""
    w = as_array(rhs, "conv_transpose")
    space = "HWD"[: w.ndim - 2]
    axes = conv_dimension_numbers(
        w.shape, w.shape, dimension_numbers or (f"N{space}C", f"{space}IO", f"N{space}C")
    )
    if isinstance(padding, str):
        spans = map(
            dilated,
            (w.shape[n] for n in axes.rhs_spec[2:]),
            optional_ints(rhs_dilation) or itertools.repeat(1),
        )
        pairs = []
        for span, stride in zip(spans, as_ints(strides)):
            same = padding.upper() == "SAME"
            total = span + stride - 2 + (0 if same else max(span - stride, 0))
            before = (total + 1) // 2 if same and stride < span else span - 1
            pairs.append((before, total - before))
        padding = pairs
    if transpose_kernel:
        w = pnp.flip(w, axes.rhs_spec[2:]).swapaxes(*axes.rhs_spec[:2])
    return conv_general_dilated(
        lhs, w, (1,) * len(space), padding, strides, rhs_dilation, axes, precision=precision
    )


@public
def pad(
    operand: ArrayLike, padding_value: ArrayLike, padding_config: Sequence[tuple[int, int, int]]
) -> Array:
    """Entries added before, after and between those of each axis. A negative number crops."""
    x = as_array(operand, "pad")
    shape, window, crop = [], [], []
    for length, (before, after, between) in zip(x.shape, padding_config, strict=True):
        end = max(before, 0) + dilated(length, between + 1)
        shape.append(end + max(after, 0))
        window.append(range(max(before, 0), end, between + 1))
        crop.append(range(max(-before, 0), end + after))
    blank = pnp.full(shape, padding_value, x.dtype)
    return sliced(overwritten(blank, x, tuple(window)), tuple(crop))._kept()


def _pooled(x: Array, combine: Callable[..., Array], axis: int, size: int, sweep: Sweep) -> Array:
    """One axis of a padded array. The first of equal extremes takes the whole gradient."""
    count = sweep._replace(before=0, after=0, signal_step=1).windows(x.shape[axis], size)
    if size > _LONGEST_UNROLLED and combine in (pnp.add, pnp.maximum, pnp.minimum):
        windows = pnp.take(
            x,
            np.add.outer(np.arange(count) * sweep.stride, np.arange(size) * sweep.kernel_step),
            axis,
        )
        if combine is pnp.add:
            return windows.sum(axis + 1, x.dtype)
        best = (pnp.argmax if combine is pnp.maximum else pnp.argmin)(
            windows, axis + 1, keepdims=True
        )
        return pnp.take_along_axis(windows, best, axis + 1).squeeze(axis + 1)
    starts = range(0, size * sweep.kernel_step, sweep.kernel_step)
    taps = [
        sliced(x, along(x.shape, axis, range(x.shape[axis])[start :: sweep.stride][:count]))
        for start in starts
    ]
    return reduce(partial(_first_wins, combine), taps)


def _first_wins(combine: Callable[..., Array], first: Array, second: Array) -> Array:
    if combine not in (pnp.maximum, pnp.minimum):
        return combine(first, second)
    beaten = second > first if combine is pnp.maximum else second < first
    return pnp.where(beaten | pnp.isnan(second), second, first)


@operation
def _reduce_window(
    x: Array, start: Array, /, *, combine: Callable[..., Array], window: Shape, sweeps: Sweeps
) -> Array:
    start = converted(start, x.dtype)
    x = pad(x, start, [(sweep.before, sweep.after, sweep.signal_step - 1) for sweep in sweeps])
    for axis in reversed(range(x.ndim)):
        x = _pooled(x, combine, axis, window[axis], sweeps[axis])
    return _first_wins(combine, x, start)


@public
def reduce_window(
    operand: ArrayLike,
    init_value: ArrayLike,
    computation: Callable[..., Array],
    window_dimensions: Ints,
    window_strides: Ints | None = None,
    padding: Padding = "VALID",
    base_dilation: Ints | None = None,
    window_dilation: Ints | None = None,
) -> Array:
    """Each window reduced by an associative function such as `lax.max` or `lax.add`: pooling.

    `init_value` is its identity, which also pads. A tie for an extreme goes to the first entry.

    >>> pb.lax.reduce_window(pnp.array([1.0, 3.0, 2.0, 0.0]), -np.inf, pb.lax.max, (2,), (2,))
    Array([3., 2.])
    """
    shape, window = pnp.shape(operand), as_shape(window_dimensions, "reduce_window")
    sweeps = _sweeps(
        "reduce_window", shape, window, padding, window_strides, base_dilation, window_dilation
    )
    if computation in (pnp.add, pnp.maximum, pnp.minimum):
        return _reduce_window(
            operand, init_value, combine=computation, window=window, sweeps=sweeps
        )
    # A kernel would not notice a change in what another function closes over.
    general: Callable[..., Array] = inspect.unwrap(_reduce_window)
    arrays = (as_array(x, "reduce_window") for x in (operand, init_value))
    return general(*arrays, combine=computation, window=window, sweeps=sweeps)._kept()
