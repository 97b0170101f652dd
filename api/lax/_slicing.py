"""Blocks of a fixed size, at a position that may be traced."""

from collections.abc import Sequence

from pullback._frontend.arrays import ArrayLike, as_array, converted
from pullback._frontend.axes import Ints, as_ints, as_shape, one_axis
from pullback._frontend.boundary import public
from pullback._frontend.known_values import known_value
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import Axes, Shape
from pullback.lax._staging import as_index, integer
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.kinks import maximum, minimum
from pullback.primitives.elementwise.logic import less, select
from pullback.primitives.indexing import dynamic
from pullback.primitives.structural.slicing import Window, overwritten, sliced

__all__ = [
    "dynamic_index_in_dim", "dynamic_slice", "dynamic_slice_in_dim", "dynamic_update_index_in_dim",
    "dynamic_update_slice", "dynamic_update_slice_in_dim", "index_in_dim", "slice", "slice_in_dim",
]  # fmt: skip

Starts = Array | Sequence[ArrayLike]


def _placed(
    name: str, x: Array, starts: Starts, shape: Shape, wrap: bool | Sequence[bool]
) -> tuple[Window, Axes, list[Array]]:
    """A window for the known starts, and the axes and starts that are traced. All are clamped."""
    corner = list(starts)
    if not len(corner) == len(shape) == x.ndim or any(a > b for a, b in zip(shape, x.shape)):
        raise ShapeError(
            f"{name}: a block of shape {shape} with {len(corner)} starts does not fit in {x.type}. "
            "It needs a start and a size for each axis."
        )
    wraps = wrap if isinstance(wrap, Sequence) else [wrap] * x.ndim
    window, traced = [], {}
    for axis, (given, size, length) in enumerate(zip(corner, shape, x.shape)):
        start = integer(given, f"{name}: the start for axis {axis}")
        value = 0 if size == length else known_value(start)
        if value is None:
            start = as_index(start)
            start = select(less(start, 0), add(start, length), start) if wraps[axis] else start
            traced[axis] = minimum(maximum(start, 0), length - size)
            window.append(range(length))
        else:
            first = min(
                max(int(value) + length * bool(value < 0 and wraps[axis]), 0), length - size
            )
            window.append(range(first, first + size))
    return tuple(window), tuple(traced), list(traced.values())


@public
def dynamic_slice(
    operand: ArrayLike,
    start_indices: Starts,
    slice_sizes: Ints,
    *,
    allow_negative_indices: bool | Sequence[bool] = True,
) -> Array:
    """The block of these sizes at these starts, which move as far as it takes for it to fit.

    >>> pb.jit(lambda i: pb.lax.dynamic_slice(pnp.arange(5), [i], [2]))(4)
    Array([3, 4])
    """
    x, shape = as_array(operand, "dynamic_slice"), as_shape(slice_sizes, "dynamic_slice")
    window, axes, starts = _placed("dynamic_slice", x, start_indices, shape, allow_negative_indices)
    block = sliced(x, window)
    block = dynamic.dynamic_slice(block._kept(), *starts, axes=axes, shape=shape) if axes else block
    return block._kept()._with_weak_type(x.weak_type)


@public
def dynamic_update_slice(
    operand: ArrayLike,
    update: ArrayLike,
    start_indices: Starts,
    *,
    allow_negative_indices: bool | Sequence[bool] = True,
) -> Array:
    """A copy with a block replaced. The starts move as far as it takes for the block to fit.

    >>> pb.lax.dynamic_update_slice(pnp.zeros(4), pnp.ones(2), [3])
    Array([0., 0., 1., 1.])
    """
    name = "dynamic_update_slice"
    x, block = as_array(operand, name), as_array(update, name)
    if block.dtype != x.dtype and not block.weak_type:
        raise TypeError(f"{name}: cannot write {block.type} into {x.type}. Use .astype first.")
    window, axes, starts = _placed(name, x, start_indices, block.shape, allow_negative_indices)
    block = converted(block, x.dtype)
    if axes:
        block = dynamic.dynamic_update(sliced(x, window), block, *starts, axes=axes)
    return overwritten(x, block, window)._kept()._with_weak_type(x.weak_type and block.weak_type)


def _along(operand: ArrayLike, start: ArrayLike, axis: int, name: str) -> tuple[Array, int, Starts]:
    x = as_array(operand, name)
    position = one_axis(axis, x.ndim, name)
    return x, position, [start if other == position else 0 for other in range(x.ndim)]


@public
def dynamic_slice_in_dim(
    operand: ArrayLike,
    start_index: ArrayLike,
    slice_size: int,
    axis: int = 0,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """`dynamic_slice` along one axis."""
    x, axis, starts = _along(operand, start_index, axis, "dynamic_slice_in_dim")
    sizes = (*x.shape[:axis], slice_size, *x.shape[axis + 1 :])
    return dynamic_slice(x, starts, sizes, allow_negative_indices=allow_negative_indices)


@public
def dynamic_index_in_dim(
    operand: ArrayLike,
    index: ArrayLike,
    axis: int = 0,
    keepdims: bool = True,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """`dynamic_slice` of one position along one axis."""
    row = dynamic_slice_in_dim(
        operand, index, 1, axis, allow_negative_indices=allow_negative_indices
    )
    return row if keepdims else row.squeeze(axis)


@public
def dynamic_update_slice_in_dim(
    operand: ArrayLike,
    update: ArrayLike,
    start_index: ArrayLike,
    axis: int,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """`dynamic_update_slice` along one axis."""
    x, _, starts = _along(operand, start_index, axis, "dynamic_update_slice_in_dim")
    return dynamic_update_slice(x, update, starts, allow_negative_indices=allow_negative_indices)


@public
def dynamic_update_index_in_dim(
    operand: ArrayLike,
    update: ArrayLike,
    index: ArrayLike,
    axis: int,
    *,
    allow_negative_indices: bool = True,
) -> Array:
    """`dynamic_update_slice` of one position along one axis, which `update` may lack."""
    x, axis, starts = _along(operand, index, axis, "dynamic_update_index_in_dim")
    row = as_array(update, "dynamic_update_index_in_dim")
    if row.ndim < x.ndim:
        row = row.reshape(*row.shape[:axis], 1, *row.shape[axis:])
    return dynamic_update_slice(x, row, starts, allow_negative_indices=allow_negative_indices)


@public
def slice(
    operand: ArrayLike, start_indices: Ints, limit_indices: Ints, strides: Ints | None = None
) -> Array:
    """The block from these starts up to these limits, which are known and in range."""
    x, starts, limits = as_array(operand, "slice"), as_ints(start_indices), as_ints(limit_indices)
    steps = (1,) * x.ndim if strides is None else as_ints(strides)
    bounds = list(zip(starts, limits, steps, x.shape))
    if {len(starts), len(limits), len(steps)} != {x.ndim} or not all(
        0 <= start <= limit <= length and step > 0 for start, limit, step, length in bounds
    ):
        raise ShapeError(f"slice: from {starts} to {limits} by {steps} does not fit in {x.type}.")
    block = sliced(x, tuple(range(*bound[:3]) for bound in bounds))
    return block._kept()._with_weak_type(x.weak_type)


@public
def slice_in_dim(
    operand: ArrayLike,
    start_index: int | None,
    limit_index: int | None,
    stride: int = 1,
    axis: int = 0,
) -> Array:
    """`slice` along one axis. A negative bound counts from the end."""
    x = as_array(operand, "slice_in_dim")
    starts, limits, steps = [0] * x.ndim, list(x.shape), [1] * x.ndim
    length = x.shape[one_axis(axis, x.ndim, "slice_in_dim")]
    bounds = (start_index or 0, length if limit_index is None else limit_index)
    starts[axis], limits[axis] = (bound + length * (bound < 0) for bound in bounds)
    steps[axis] = stride
    return slice(x, starts, limits, steps)


@public
def index_in_dim(operand: ArrayLike, index: int, axis: int = 0, keepdims: bool = True) -> Array:
    """One known position along one axis."""
    row = slice_in_dim(operand, index, index + 1 or None, axis=axis)
    return row if keepdims else row.squeeze(axis)
