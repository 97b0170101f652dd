"""Grids of points, and of indices."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback import _dtypes
from pullback._arrays import ArrayLike, as_array, describe, promoted
from pullback._axes import Ints, as_shape
from pullback._plain import composite, deciding_value, like_numpy
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import BOOL
from pullback.primitives.casts import stop_gradient

__all__ = [
    "c_",
    "geomspace",
    "indices",
    "ix_",
    "logspace",
    "meshgrid",
    "mgrid",
    "ogrid",
    "r_",
    "ravel_multi_index",
    "unravel_index",
]


@composite
def logspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    base: ArrayLike = 10.0,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    """Powers of `base`, with evenly spaced exponents."""
    first, last, _ = pnp.broadcast_arrays(start, stop, base)
    points = pnp.moveaxis(pnp.power(base, pnp.linspace(first, last, num, endpoint)), 0, axis)
    return points if dtype is None else points.astype(dtype)


@composite
def geomspace(
    start: ArrayLike,
    stop: ArrayLike,
    num: int = 50,
    endpoint: bool = True,
    dtype: DTypeLike | None = None,
    axis: int = 0,
) -> Array:
    """A geometric progression from `start` to `stop`."""
    first, last = promoted(list(pnp.broadcast_arrays(start, stop)), _dtypes.quotient)
    sign = stop_gradient(pnp.sign(first))
    points = sign * logspace(pnp.log10(first / sign), pnp.log10(last / sign), num, endpoint)
    points = points.at[:1].set(first)
    points = pnp.moveaxis(points.at[-1].set(last) if endpoint and num > 1 else points, 0, axis)
    return points if dtype is None else points.astype(dtype)


@composite
def meshgrid(
    *xi: ArrayLike, copy: bool = True, sparse: bool = False, indexing: str = "xy"
) -> tuple[Array, ...]:
    """The coordinates of every point of a grid. With "xy", the first two axes are exchanged."""
    if indexing not in ("xy", "ij"):
        raise ValueError(f'meshgrid: indexing must be "xy" or "ij", not {indexing!r}.')
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and xi[1:] else range(len(xi))
    lines = [
        pnp.reshape(x, [-1 if n == axis else 1 for n in range(len(xi))])
        for x, axis in zip(xi, axes)
    ]
    return tuple(lines if sparse else pnp.broadcast_arrays(*lines))


@composite
def ix_(*args: ArrayLike) -> tuple[Array, ...]:
    """Index arrays that select every combination of these positions."""
    lines = [as_array(x, "ix_") for x in args]
    if any(x.ndim != 1 for x in lines):
        raise ShapeError(f"ix_: takes vectors, but got {describe(lines)}.")
    lines = [
        pnp.flatnonzero(x) if x.dtype == BOOL else x if x.size else x.astype(int) for x in lines
    ]
    return meshgrid(*lines, sparse=True, indexing="ij")


@composite
def indices(
    dimensions: Ints, dtype: DTypeLike | None = None, sparse: bool = False
) -> Array | tuple[Array, ...]:
    """Each entry's position along each axis of a shape."""
    lines = [pnp.arange(n, dtype=dtype) for n in as_shape(dimensions, "indices")]
    grids = meshgrid(*lines, sparse=sparse, indexing="ij")
    return grids if sparse else pnp.stack(grids) if grids else pnp.zeros(0, dtype or int)


@like_numpy(np.ravel_multi_index)
def ravel_multi_index(
    multi_index: Sequence[ArrayLike], dims: Ints, mode: str = "raise", order: str = "C"
) -> Array:
    """Positions in the flattened array. Under `jit`, `mode` must be "clip" or "wrap"."""
    shape = as_shape(dims, "ravel_multi_index")
    if mode not in ("raise", "clip", "wrap") or len(shape) != len(multi_index):
        raise ValueError(
            'ravel_multi_index: needs an index for each axis, and a mode "raise", "clip" or "wrap".'
        )
    flat = pnp.zeros((), int)
    for given, length in list(zip(multi_index, shape))[:: 1 if order == "C" else -1]:
        index = as_array(given, "ravel_multi_index")
        inside = index % length if mode == "wrap" else pnp.clip(index, 0, length - 1)
        if (
            mode == "raise"
            and deciding_value(inside != index, "ravel_multi_index", "Pass mode.").any()
        ):
            raise ValueError(f"ravel_multi_index: an index is out of range for shape {shape}.")
        flat = flat * length + inside
    return flat


@composite
def unravel_index(indices: ArrayLike, shape: Ints, order: str = "C") -> tuple[Array, ...]:
    """The position along each axis, of positions in the flattened array, clipped to it."""
    lengths, step = as_shape(shape, "unravel_index"), -1 if order == "C" else 1
    size, positions = math.prod(lengths), []
    flat = pnp.clip(indices, -size, size - 1)
    for length in lengths[::step]:
        flat, position = pnp.divmod(flat, length)
        positions.append(position)
    return tuple(positions[::step])


def _points(entry: slice) -> Array:
    """A slice's values. An imaginary step is their number, and includes the end."""
    if isinstance(entry.step, complex):
        return pnp.linspace(entry.start or 0, entry.stop, int(abs(entry.step)))
    return pnp.arange(entry.start or 0, entry.stop, entry.step)


class _Grid:
    """`mgrid[0:2, 0:1:5j]` stacks the coordinates of a grid; `ogrid` leaves them to broadcast."""

    def __init__(self, sparse: bool) -> None:
        self._sparse = sparse

    def __getitem__(self, key: slice | tuple[slice, ...]) -> Array | tuple[Array, ...]:
        if isinstance(key, slice):
            return _points(key)
        grids = meshgrid(*promoted(list(map(_points, key))), sparse=self._sparse, indexing="ij")
        return grids if self._sparse else pnp.stack(grids)


class _Joiner:
    """`r_[a, 0, 1:4]` joins arrays, numbers and ranges end to end; `c_` joins them as columns."""

    def __init__(self, columns: bool) -> None:
        self._columns = columns

    def __getitem__(self, key: object) -> Array:
        items = key if isinstance(key, tuple) else (key,)
        parts = [_points(x) if isinstance(x, slice) else as_array(x, "r_ or c_") for x in items]
        parts = [pnp.atleast_1d(x) for x in promoted(parts)]
        if self._columns:
            return pnp.concatenate([x[:, None] if x.ndim == 1 else x for x in parts], -1)
        return pnp.concatenate(parts)


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner(columns=False), _Joiner(columns=True)
