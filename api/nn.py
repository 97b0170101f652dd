"""Functions for neural networks."""

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._arrays import ArrayLike, as_array
from pullback._axes import Ints, optional_ints
from pullback._boundary import public
from pullback._operation import operation, unary
from pullback.core.array import Array
from pullback.core.types import Axes
from pullback.numpy._elementwise import floating
from pullback.primitives import casts, smooth

__all__ = ["log_softmax", "one_hot", "relu", "sigmoid", "softmax"]


@unary
def sigmoid(x: Array, /) -> Array:
    """`1 / (1 + exp(-x))`. Its derivative keeps its accuracy in both tails."""
    return smooth.sigmoid(floating(x))


@unary
def relu(x: Array, /) -> Array:
    """`maximum(x, 0)`, with derivative 0 at 0."""
    return pnp.where(x <= 0, 0, x)


def _below_largest(x: Array, axes: Axes | None) -> Array:
    """`x` minus its maximum, so that `exp` cannot overflow. The shift cancels in a softmax."""
    x = floating(x)
    return x - pnp.max(casts.stop_gradient(x), axes, keepdims=True, initial=None if x.size else 0)


@operation
def _softmax(x: Array, /, *, axes: Axes | None) -> Array:
    weights = pnp.exp(_below_largest(x, axes))
    return weights / pnp.sum(weights, axes, keepdims=True)


@public
def softmax(x: ArrayLike, axis: Ints | None = -1) -> Array:
    """`exp(x)`, scaled to sum to 1 along `axis`."""
    return _softmax(x, axes=optional_ints(axis))


@operation
def _log_softmax(x: Array, /, *, axes: Axes | None) -> Array:
    shifted = _below_largest(x, axes)
    return shifted - pnp.log(pnp.sum(pnp.exp(shifted), axes, keepdims=True))


@public
def log_softmax(x: ArrayLike, axis: Ints | None = -1) -> Array:
    """The logarithm of `softmax`, which stays finite where that would round to 0.

    >>> pb.nn.log_softmax(pnp.array([0.0, 1000.0]))
    Array([-1000.,     0.])
    """
    return _log_softmax(x, axes=optional_ints(axis))


@public
def one_hot(
    x: ArrayLike, num_classes: int, *, dtype: DTypeLike | None = None, axis: int = -1
) -> Array:
    """Labels as vectors with a single 1, along a new axis. A label out of range gives zeros.

    >>> pb.nn.one_hot([2, 0], 3).tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    matches = as_array(x, "one_hot")[..., None] == pnp.arange(num_classes)
    return pnp.moveaxis(pnp.astype(matches, dtype), -1, axis)
