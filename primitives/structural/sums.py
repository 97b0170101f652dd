"""Broadcasting and summing, which are each other's transposes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pullback.core import buffers
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags
from pullback.core.lazy import lax
from pullback.core.primitive import Hints
from pullback.core.program import Atom
from pullback.core.types import BOOL, ArrayType, Axes, Shape
from pullback.interpreters.autodiff.masks import MOVES, SUMS
from pullback.primitives.accumulation import widening
from pullback.primitives.rules import Primals
from pullback.primitives.structural.layout import after_batch, reshaped
from pullback.primitives.structural.linear import Linear
from pullback.primitives.xla_cpu import xla_sum


def _broadcast_abstract(x: ArrayType, shape: Shape) -> ArrayType:
    if len(x.shape) > len(shape) or any(
        old not in (1, new) for old, new in zip(x.shape[::-1], shape[::-1])
    ):
        raise ShapeError(f"broadcast: {x} cannot be stretched to shape {shape}.")
    return ArrayType(shape, x.dtype)


def _broadcast_transpose(ct: Array, x: Atom, shape: Shape) -> tuple[Array]:
    padded = (None,) * (len(shape) - x.ndim) + x.shape
    stretched = tuple(axis for axis, (old, new) in enumerate(zip(padded, shape)) if old != new)
    return (reshaped(summed(ct, stretched), x.shape),)


def _broadcast_batch(size: int, xs: Primals, batched: Flags, shape: Shape) -> Array:
    lane = xs[0].shape[1:]
    padded = (size,) + (1,) * (len(shape) - len(lane)) + lane
    return stretched(reshaped(xs[0], padded), (size, *shape))


# NumPy's rule: new axes come first, and axes of length 1 stretch.
broadcast: Linear = Linear(
    "broadcast",
    abstract=_broadcast_abstract,
    numpy=buffers.broadcast,
    xla=lambda x, shape: lax.broadcast_in_dim(x, shape, range(len(shape) - x.ndim, len(shape))),
    transpose=_broadcast_transpose,
    batch=_broadcast_batch,
    masking=SUMS,
    moves=True,
    hints=Hints(fusible=True, broadcasts=True),
)


def stretched(x: Array, shape: Shape) -> Array:
    return x if x.type.shape == shape else broadcast(x, shape=shape)


def repeat(x: Array, size: int) -> Array:
    return broadcast(x, shape=(size, *x.shape))


def batch_all(size: int, values: Sequence[Array], batched: Sequence[bool]) -> list[Array]:
    """The values, with those that have no batch axis repeated along a new one."""
    return [x if flag else repeat(x, size) for x, flag in zip(values, batched)]


def reduced_type(x: ArrayType, axes: Axes) -> ArrayType:
    return x.with_shape(tuple([n for axis, n in enumerate(x.shape) if axis not in axes]))


def kept_shape(shape: Shape, axes: Axes) -> Shape:
    """The shape that `keepdims` gives."""
    return tuple([1 if axis in axes else n for axis, n in enumerate(shape)])


def unreduced(x: Array, shape: Shape, axes: Axes) -> Array:
    """The result of a reduction over `axes`, stretched back to the operand's shape."""
    leading = axes == tuple(range(len(axes)))
    return stretched(x if leading else reshaped(x, kept_shape(shape, axes)), shape)


def _inline_sum(x: ArrayType, axes: Axes) -> str | None:
    return f"np.add.reduce({{}}, {axes})" if x.dtype.char in "fdFD" else None


# The axes are sorted. On booleans it is "any".
reduce_sum: Linear = Linear(
    "sum",
    abstract=reduced_type,
    numpy=widening(lambda x, axes: np.add.reduce(x, axes, x.dtype)),
    xla=widening(lambda x, axes: lax.reduce_or(x, axes) if x.dtype == BOOL else xla_sum(x, axes)),
    transpose=lambda ct, x, axes: (unreduced(ct, x.shape, axes),),
    batch=lambda size, xs, batched, axes: summed(xs[0], after_batch(axes)),
    masking=MOVES,
    sparsity=lambda x, axes: x.merged(axes).moved(lambda rows: rows.squeeze(axes)),
    hints=Hints(inline=_inline_sum, fusible=True),
)


def summed(x: Array, axes: Axes) -> Array:
    return reduce_sum(x, axes=axes) if axes else x
