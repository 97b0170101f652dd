"""Convolutions, and the layouts and padding that describe them."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, as_ints, optional_ints
from pullback._frontend.boundary import public
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import Axes, DType, Shape
from pullback.numpy._products import common_operands, product_settings
from pullback.primitives.linalg.convolution import Sweep, Sweeps, convolution, dilated
from pullback.primitives.structural.layout import inverse, move_axis, permuted, reshaped

__all__ = [
    "ConvDimensionNumbers", "conv", "conv_dimension_numbers", "conv_general_dilated",
    "conv_transpose", "conv_with_general_padding",
]  # fmt: skip

Padding: TypeAlias = str | Sequence[tuple[int, int]]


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


def sweeps_of(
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
    batch_groups: int,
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
    if len(x) % batch_groups or outputs % batch_groups:
        raise ShapeError(
            f"conv: {len(x)} examples and {outputs} output features do not both divide into "
            f"{batch_groups} groups."
        )
    # One of the two counts is 1. Groups of the batch take the place of groups of features.
    groups *= batch_groups
    x = reshaped(x, (batch_groups, len(x) // batch_groups, *x.shape[1:]))
    x = reshaped(move_axis(x, 0, x.ndim - 2), (*x.shape[1:-1], groups, inputs))
    w = reshaped(w, (*w.shape[:-1], groups, outputs // groups))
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
    groups, batch_groups = as_ints([feature_group_count, batch_group_count])
    if min(groups, batch_groups) != 1:
        raise ValueError(
            f"{name}: feature_group_count and batch_group_count must be positive, and one of them "
            f"1, but are {groups} and {batch_groups}."
        )
    x, w = pnp.shape(lhs), pnp.shape(rhs)
    if len(x) != len(w) or len(x) < 2:
        raise ShapeError(
            f"{name}: the shapes {x} and {w} must have as many axes, and at least two."
        )
    axes = conv_dimension_numbers(x, w, dimension_numbers)
    space, window = (tuple(shape[n] for n in spec[2:]) for shape, spec in zip((x, w), axes))
    sweeps = sweeps_of(name, space, window, padding, window_strides, lhs_dilation, rhs_dilation)
    settings = product_settings(name, precision, preferred_element_type)
    return _convolve(
        lhs, rhs, axes=axes, sweeps=sweeps, groups=groups, batch_groups=batch_groups, **settings
    )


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
def conv_with_general_padding(
    lhs: ArrayLike,
    rhs: ArrayLike,
    window_strides: Ints,
    padding: Padding,
    lhs_dilation: Ints | None,
    rhs_dilation: Ints | None,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """`conv`, with dilations."""
    return conv_general_dilated(
        lhs,
        rhs,
        window_strides,
        padding,
        lhs_dilation,
        rhs_dilation,
        precision=precision,
        preferred_element_type=preferred_element_type,
    )


def _transposed_padding(span: int, stride: int, padding: str) -> tuple[int, int]:
    if padding.upper() not in ("SAME", "VALID"):
        raise ValueError(
            f'conv_transpose: padding must be "SAME", "VALID" or pairs, not {padding!r}.'
        )
    same = padding.upper() == "SAME"
    total = span + stride - 2 + (0 if same else max(span - stride, 0))
    before = (total + 1) // 2 if same and stride < span else span - 1
    return before, total - before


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
    preferred_element_type: DTypeLike | None = None,
    use_consistent_padding: bool = False,
) -> Array:
    """A convolution that enlarges by `strides`. By default, the features come last.

    Pairs of `padding` pad the enlarged input. With `use_consistent_padding`, they are instead
    those of the convolution that this is the transpose of.
    """
    w = as_array(rhs, "conv_transpose")
    space = "HWD"[: w.ndim - 2]
    axes = conv_dimension_numbers(
        w.shape, w.shape, dimension_numbers or (f"N{space}C", f"{space}IO", f"N{space}C")
    )
    steps = optional_ints(rhs_dilation) or itertools.repeat(1)
    spans = [dilated(w.shape[n], step) for n, step in zip(axes.rhs_spec[2:], steps)]
    if isinstance(padding, str):
        padding = list(map(_transposed_padding, spans, as_ints(strides), [padding] * len(spans)))
    elif use_consistent_padding:
        padding = [
            (span - 1 - a, span - 1 - b) for span, (a, b) in zip(spans, padding, strict=True)
        ]
    if transpose_kernel:
        w = pnp.flip(w, axes.rhs_spec[2:]).swapaxes(*axes.rhs_spec[:2])
    return conv_general_dilated(
        lhs,
        w,
        (1,) * len(spans),
        padding,
        strides,
        rhs_dilation,
        axes,
        precision=precision,
        preferred_element_type=preferred_element_type,
    )
