"""Array operations that NumPy has no name for."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, describe, promoted
from pullback._frontend.boundary import public
from pullback._frontend.operations import binary, operation, unary
from pullback._frontend.trees import FlatTree
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.numpy._elementwise import apply, floating
from pullback.primitives.control.barrier import barrier
from pullback.primitives.elementwise import arithmetic, casts, smooth

__all__ = [
    "add_n", "complex", "logistic", "mul", "optimization_barrier", "rsqrt", "stop_gradient",
]  # fmt: skip


@public
def mul(x: ArrayLike, y: ArrayLike, *, out_dtype: DTypeLike | None = None) -> Array:
    """`x * y`, computed in `out_dtype` if that is given."""
    if out_dtype is None:
        return pnp.multiply(x, y)
    return pnp.multiply(pnp.astype(x, out_dtype), pnp.astype(y, out_dtype))


@unary
def rsqrt(x: Array, /) -> Array:
    """`1 / sqrt(x)`."""
    return smooth.rsqrt(floating(x))


@unary
def logistic(x: Array, /) -> Array:
    """The sigmoid, `1 / (1 + exp(-x))`. Its derivative keeps its accuracy in both tails."""
    return smooth.sigmoid(floating(x))


@binary
def complex(x: Array, y: Array, /) -> Array:
    """The complex number with real part `x` and imaginary part `y`."""
    single = np.dtype(np.float32)
    return apply(
        casts.make_complex,
        "complex",
        x,
        y,
        adjust=lambda dtype: dtypes.promote(dtypes.inexact(dtype), single),
    )


@unary
def _stop_gradient(x: Array, /) -> Array:
    return casts.stop_gradient(x)


@public
def stop_gradient(x: object) -> object:
    """A tree of arrays, treated as constants by every derivative.

    >>> pb.grad(lambda x: x * pb.lax.stop_gradient(x))(3.0)
    Array(3.)
    """
    leaves, structure = tree.flatten(x)
    return structure.unflatten(
        _stop_gradient(leaf) if isinstance(leaf, Array | np.ndarray) else leaf for leaf in leaves
    )


@public
def optimization_barrier(operand: object, /) -> object:
    """A tree of arrays as it is. XLA computes all of them before anything that uses one."""
    given = FlatTree.of(operand, "optimization_barrier: the operand")
    return given.holding(barrier.bind(given.arrays, {}))


@operation
def _add_n(*arrays: Array) -> Array:
    if len({x.shape for x in arrays}) > 1:
        raise ShapeError(
            f"add_n: the arrays must have one shape, but are {describe(arrays)}. To broadcast, "
            "use +."
        )
    return arithmetic.add_n(*promoted(arrays)) if len(arrays) > 1 else arrays[0]


@public
def add_n(arrays: Sequence[ArrayLike]) -> Array:
    """The sum of a flat list or tuple of arrays of one shape, as a single operation.

    >>> pb.lax.add_n([pnp.ones(2)] * 1000)
    Array([1000., 1000.])
    """
    if not isinstance(arrays, list | tuple):
        advice = "Pass list(d.values())" if isinstance(arrays, dict) else "Pass [a, b, ...]"
        raise TypeError(
            f"add_n: expected a list or tuple of arrays, but got a {type(arrays).__name__}. "
            f"{advice}."
        )
    if not arrays:
        raise ValueError(
            "add_n: the list is empty, so the sum has no shape. Pass at least one array."
        )
    for position, item in enumerate(arrays):
        if isinstance(item, list | tuple | dict):
            raise TypeError(
                f"add_n: the list must be flat, but item {position} is a nested "
                f"{type(item).__name__}. Flatten it with pullback.tree.leaves, or make that item "
                "an array."
            )
    return _add_n(*arrays)
