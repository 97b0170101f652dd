"""Grids of points, and of indices."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, describe, promoted
from pullback._frontend.axes import Ints, as_shape
from pullback._frontend.boundary import composite
from pullback._frontend.known_values import deciding_value
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import BOOL, accumulation_dtype
from pullback.numpy._reductions import widened
from pullback.numpy._selecting import as_integers
from pullback.numpy._validity import checked, spoiled
from pullback.primitives.elementwise.casts import cast, stop_gradient

__all__ = [
    "c_", "geomspace", "indices", "ix_", "logspace", "meshgrid", "mgrid", "ogrid", "r_",
    "ravel_multi_index", "unravel_index",
]  # fmt: skip

_MODES = ("raise", "clip", "wrap", "ignore")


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
    given = [as_array(x, "logspace") for x in (start, stop, base)]
    natural = dtypes.quotient(dtypes.result_dtype(given))
    first, last, base = pnp.broadcast_arrays(*(cast(x, accumulation_dtype(natural)) for x in given))
    points = pnp.moveaxis(pnp.power(base, pnp.linspace(first, last, num, endpoint)), 0, axis)
    return points.astype(natural if dtype is None else dtype)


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
    ends = [as_array(x, "geomspace") for x in (start, stop)]
    error = ValueError("geomspace: a geometric progression cannot include zero.")
    valid = [checked(lambda end: end != 0, end, error=error) for end in ends]
    ends = promoted(ends, dtypes.quotient)
    first, last = pnp.broadcast_arrays(*map(widened, ends))
    sign = stop_gradient(pnp.sign(first))
    points = sign * logspace(pnp.log10(first / sign), pnp.log10(last / sign), num, endpoint)
    points = points.at[:1].set(first)
    points = spoiled(points.at[-1].set(last) if endpoint and num > 1 else points, *valid)
    return pnp.moveaxis(points, 0, axis).astype(ends[0].dtype if dtype is None else dtype)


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


def _slowest_first(order: str, name: str) -> slice:
    """The axes, from the one that changes most slowly along the flattened array."""
    if order not in ("C", "F"):
        raise ValueError(f'{name}: order must be "C" or "F", not {order!r}.')
    return slice(None, None, 1 if order == "C" else -1)


def _inside(index: Array, length: int, mode: str) -> Array:
    """An index of `ravel_multi_index`, brought into range as `mode` says."""
    if mode not in _MODES:
        raise ValueError(f"ravel_multi_index: mode must be one of {_MODES}, not {mode!r}.")
    if mode == "raise" or not length:
        value = deciding_value(index, "ravel_multi_index", "Pass mode.")
        if value.size and not 0 <= int(value.min()) <= int(value.max()) < length:
            raise ValueError(f"ravel_multi_index: an index is out of range for length {length}.")
    index = as_integers(index, "ravel_multi_index").astype(int)
    return (
        index % length if mode == "wrap" else index.clip(0, length - 1) if mode == "clip" else index
    )


@composite
def ravel_multi_index(
    multi_index: Sequence[ArrayLike],
    dims: Ints,
    mode: str | Sequence[str] = "raise",
    order: str = "C",
    *,
    dtype: DTypeLike | None = None,
) -> Array:
    """Positions in the flattened array. Under `jit`, `mode` must be "clip", "wrap" or "ignore"."""
    name = "ravel_multi_index"
    shape, resolved = as_shape(dims, name), dtypes.resolve(int if dtype is None else dtype, name)
    modes = [mode] * len(shape) if isinstance(mode, str) else mode
    if not len(shape) == len(multi_index) == len(modes):
        raise ValueError(f"{name}: needs an index and a mode for each axis of shape {shape}.")
    if math.prod(shape) - 1 > np.iinfo(resolved).max:
        raise ValueError(f"{name}: the positions in shape {shape} do not fit in {resolved}.")
    flat = pnp.zeros((), int)
    for index, length, rule in list(zip(multi_index, shape, modes))[_slowest_first(order, name)]:
        flat = flat * length + _inside(as_array(index, name), length, rule)
    return cast(flat, resolved)


@composite
def unravel_index(indices: ArrayLike, shape: ArrayLike, order: str = "C") -> tuple[Array, ...]:
    """The position along each axis, of positions in the flattened array, clipped to it."""
    lengths = pnp.atleast_1d(as_integers(shape, "unravel_index")).astype(int)
    given, axes = as_integers(indices, "unravel_index"), _slowest_first(order, "unravel_index")
    size = lengths.prod()
    flat = given.astype(int)
    if given.dtype.kind == "u":
        flat = pnp.where(flat < 0, size - 1, flat)
    flat, positions = pnp.clip(flat, -size, size - 1), []
    for length in lengths[axes][::-1]:
        flat, position = pnp.divmod(flat, length)
        positions.append(position)
    return tuple(positions[::-1][axes])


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
        if not key:
            return () if self._sparse else pnp.zeros(0, int)
        grids = meshgrid(*promoted(list(map(_points, key))), sparse=self._sparse, indexing="ij")
        return grids if self._sparse else pnp.stack(grids)


class _Joiner:
    """`r_[a, 0, 1:4]` joins arrays, numbers and ranges end to end; `c_` joins them as columns.

    A leading string such as "0,2,0" gives the axis to join along, the least number of axes, and
    where the axes of an item with fewer go. With "r" or "c", a vector becomes a row or a column.
    """

    def __init__(self, *layout: int) -> None:
        self._layout = layout

    def __getitem__(self, key: object) -> Array:
        items = list(key) if isinstance(key, tuple) else [key]
        directive = str(items.pop(0)) if items and isinstance(items[0], str) else ""
        given = [] if directive in ("", "r", "c") else [int(n) for n in directive.split(",")]
        axis, rank, start = (*given, *self._layout[len(given) :])

        def raised(x: Array) -> Array:
            missing = max(rank - x.ndim, 0)
            before = start % (missing + 1)
            return x.reshape((1,) * before + x.shape + (1,) * (missing - before))

        parts = [_points(x) if isinstance(x, slice) else as_array(x, "r_ or c_") for x in items]
        joined = (
            pnp.concatenate(list(map(raised, promoted(parts))), axis) if parts else pnp.zeros(0)
        )
        if joined.ndim == 1 and directive in ("r", "c"):
            return joined[None] if directive == "r" else joined[:, None]
        return joined


mgrid, ogrid = _Grid(sparse=False), _Grid(sparse=True)
r_, c_ = _Joiner(0, 1, -1), _Joiner(-1, 2, 0)
