"""Rearranging an array's axes, and numbering its entries."""

from __future__ import annotations

import math

import numpy as np

from pullback.core.array import Array
from pullback.core.buffers import broadcast
from pullback.core.errors import ShapeError
from pullback.core.lazy import lax
from pullback.core.primitive import FUSIBLE, Hints, Primitive
from pullback.core.types import ArrayType, Axes, DType, Shape, Value
from pullback.interpreters.autodiff.masks import MOVES
from pullback.primitives.structural.linear import Linear


def after_batch(axes: Axes) -> Axes:
    """The same axes, once a batch axis stands before them."""
    return tuple(axis + 1 for axis in axes)


def _reshape_abstract(x: ArrayType, shape: Shape) -> ArrayType:
    if math.prod(shape) != x.size:
        raise ShapeError(f"reshape: {x} does not have the size of shape {shape}.")
    return ArrayType(shape, x.dtype)


reshape: Linear = Linear(
    "reshape",
    abstract=_reshape_abstract,
    numpy=lambda x, shape: x.reshape(shape),
    xla=lambda x, shape: lax.reshape(x, shape),
    transpose=lambda ct, x, shape: (reshaped(ct, x.shape),),
    batch=lambda size, xs, batched, shape: reshaped(xs[0], (size, *shape)),
    masking=MOVES,
    moves=True,
    hints=Hints(inline=lambda x, shape: f"{{}}.reshape({shape})", fusible=True),
)


def reshaped(x: Array, shape: Shape) -> Array:
    return x if x.type.shape == shape else reshape(x, shape=shape)


def inverse(order: Axes) -> Axes:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


def _permute_abstract(x: ArrayType, order: Axes) -> ArrayType:
    if sorted(order) != list(range(x.ndim)):
        raise ShapeError(f"transpose: {order} is not an ordering of the axes of {x}.")
    return x.with_shape(tuple(x.shape[axis] for axis in order))


# NumPy's `transpose`, renamed to keep that word for the transformation.
permute: Linear = Linear(
    "permute",
    abstract=_permute_abstract,
    numpy=lambda x, order: x.transpose(order),
    xla=lambda x, order: lax.transpose(x, order),
    transpose=lambda ct, x, order: (permuted(ct, inverse(order)),),
    batch=lambda size, xs, batched, order: permuted(xs[0], (0, *after_batch(order))),
    masking=MOVES,
    moves=True,
    hints=Hints(inline=lambda x, order: f"{{}}.transpose({order})", fusible=True),
)


def permuted(x: Array, order: Axes) -> Array:
    return x if order == tuple(range(len(order))) else permute(x, order=order)


def move_axis(x: Array, source: int, destination: int) -> Array:
    if source == destination:
        return x
    order = [axis for axis in range(x.ndim) if axis != source]
    order.insert(destination, source)
    return permute(x, order=tuple(order))


def _numpy_iota(shape: Shape, axis: int, dtype: DType) -> Value:
    numbers = np.arange(shape[axis]).astype(dtype, copy=False)
    if len(shape) == 1:
        return numbers
    return broadcast(numbers.reshape(-1, *[1] * (len(shape) - axis - 1)), shape)


# Each entry's position along one axis. With no operands, it is never differentiated or batched.
iota = Primitive(
    "iota",
    abstract=lambda shape, axis, dtype: ArrayType(shape, dtype),
    numpy=_numpy_iota,
    xla=lambda shape, axis, dtype: lax.broadcasted_iota(dtype, shape, axis),
    hints=FUSIBLE,
)
