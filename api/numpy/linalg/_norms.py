"""The sizes of vectors and matrices."""

import math
from typing import TypeAlias

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.axes import Ints, distinct_axes, optional_ints
from pullback._frontend.boundary import composite
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import Axes, accumulation_dtype, real_dtype
from pullback.numpy.linalg._factors import svd, svdvals
from pullback.numpy.linalg._operands import epsilon, matrices
from pullback.numpy.linalg._solving import inv
from pullback.primitives.elementwise.casts import cast, stop_gradient
from pullback.primitives.reductions.norms import euclidean_norm
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import kept_shape

Order: TypeAlias = float | str | None


def _of_vectors(x: Array, order: Order, axes: Axes) -> Array:
    if isinstance(order, str):
        raise ValueError(f"norm: {order!r} is not an order for vectors. Pass a number.")
    if order is None or order == 2:
        return euclidean_norm(x, tuple(sorted(axes)))
    sizes = abs(x)
    if order in (0, 1):
        return pnp.sum(sizes if order else cast(x != 0, sizes.dtype), axes)
    largest = pnp.max(sizes, axes, keepdims=True, initial=0)
    extreme = largest if order > 0 else pnp.min(sizes, axes, keepdims=True, initial=math.inf)
    if math.isinf(order):
        return extreme.squeeze(axes)
    # Scaling keeps the powers in range. At zero the gradient is zero, as for the Euclidean norm.
    scalable = (extreme > 0) & (extreme < math.inf)
    scale = stop_gradient(pnp.where(scalable, extreme, 1))
    total = pnp.sum((sizes / scale) ** order, axes, keepdims=True)
    return pnp.where(scalable, scale * total ** (1 / order), extreme).squeeze(axes)


def _of_matrices(x: Array, order: Order, axes: Axes) -> Array:
    if order in (None, "fro", "f"):
        return _of_vectors(x, 2, axes)
    x = pnp.moveaxis(x, axes, (-2, -1))
    if order == "nuc":
        return pnp.sum(svdvals(x), -1)
    if order not in (1, -1, 2, -2, math.inf, -math.inf):
        raise ValueError(
            f'norm: for matrices, ord must be "fro", "nuc", ±1, ±2 or ±inf, not {order!r}.'
        )
    assert isinstance(order, int | float)
    sizes = svdvals(x) if abs(order) == 2 else pnp.sum(abs(x), -2 if abs(order) == 1 else -1)
    return pnp.max(sizes, -1, initial=0) if order > 0 else pnp.min(sizes, -1)


@operation
def _norm(
    x: Array, /, *, order: Order, axes: Axes | None, keepdims: bool, matrix: bool | None
) -> Array:
    dtype = dtypes.quotient(x.dtype)
    x = cast(x, accumulation_dtype(dtype))
    chosen = tuple(range(x.ndim)) if axes is None else distinct_axes(axes, x.ndim, "norm")
    if matrix is None:
        matrix = len(chosen) != 1 and (order is not None or axes is not None)
    if matrix and len(chosen) != 2:
        raise ShapeError(f"norm: takes one axis or two, but got {len(chosen)} of {x.type}.")
    result = (_of_matrices if matrix else _of_vectors)(x, order, chosen)
    result = cast(result, real_dtype(dtype))
    return reshaped(result, kept_shape(x.shape, chosen)) if keepdims else result


def _measure(
    x: ArrayLike, order: Order, axis: Ints | None, keepdims: bool, matrix: bool | None
) -> Array:
    order = order if order is None or isinstance(order, str) else float(order)
    return _norm(x, order=order, axes=optional_ints(axis), keepdims=bool(keepdims), matrix=matrix)


@composite
def norm(
    x: ArrayLike, ord: Order = None, axis: Ints | None = None, keepdims: bool = False
) -> Array:
    """The norm of vectors along one axis, or of matrices along two. At zero its gradient is zero.

    >>> pb.grad(pnp.linalg.norm)(pnp.array([3e-200, 4e-200]))
    Array([0.6, 0.8])
    """
    return _measure(x, ord, axis, keepdims, None)


@composite
def vector_norm(
    x: ArrayLike, /, *, axis: Ints | None = None, keepdims: bool = False, ord: Order = 2
) -> Array:
    """The norm of the entries along any axes, taken as one vector."""
    return _measure(x, ord, axis, keepdims, False)


@composite
def matrix_norm(x: ArrayLike, /, *, keepdims: bool = False, ord: Order = "fro") -> Array:
    """The norm of the matrices on the last two axes."""
    return _measure(x, ord, (-2, -1), keepdims, True)


@composite
def cond(x: ArrayLike, p: Order = None) -> Array:
    """The condition number in the norm of order `p`, by default 2. It is infinite if singular."""
    a = matrices(x, "cond", square=p not in (None, 2, -2))
    if p in (None, 2, -2):
        s = svdvals(a)
        ratio = s[..., -1] / s[..., 0] if p == -2 else s[..., 0] / s[..., -1]
    else:
        ratio = matrix_norm(a, ord=p) * matrix_norm(inv(a), ord=p)
    return pnp.where(pnp.isnan(ratio) & ~pnp.isnan(a).any((-2, -1)), math.inf, ratio)


@composite
def matrix_rank(
    M: ArrayLike,
    rtol: ArrayLike | None = None,
    *,
    hermitian: bool = False,
    tol: ArrayLike | None = None,
) -> Array:
    """The number of singular values above `tol`, or above `rtol` times the largest."""
    if rtol is not None and tol is not None:
        raise ValueError("matrix_rank: tol and rtol are two cutoffs. Pass only one.")
    x = matrices(pnp.atleast_2d(M), "matrix_rank", square=hermitian)
    s = svd(stop_gradient(x), compute_uv=False, hermitian=hermitian)
    relative = pnp.asarray(max(x.shape[-2:]) * epsilon(x) if rtol is None else rtol)[..., None]
    return pnp.sum(s > (relative * s[..., :1] if tol is None else pnp.asarray(tol)[..., None]), -1)
