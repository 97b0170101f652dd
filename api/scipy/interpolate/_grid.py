"""Interpolating between the values on a grid, of one axis or of several."""

import math
from collections.abc import Sequence
from functools import reduce

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, describe
from pullback._frontend.axes import one_axis
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.scipy._control import nan_unless, or_fail, real_array
from pullback.scipy._grids import Taps, as_column, weighted_sum
from pullback.scipy.interpolate._spline import piece_of, spline_slopes, with_points_at

_SYNONYMS: dict[str | int, str] = {"slinear": "linear", 1: "linear", 3: "cubic", 0: "zero"}
_STEPS = ("nearest", "nearest-up", "previous", "next", "zero")


def _taps(kind: str, knots: Array, x: Array) -> Taps:
    """A cubic reads the slopes too, which stand after the values."""
    piece = piece_of(knots, x)
    if len(knots) == 1:
        return [(piece, pnp.ones_like(x))]
    low, high = knots[piece], knots[piece + 1]
    if kind in _STEPS:
        middle = low / 2 + high / 2
        threshold = {"next": low, "previous": high, "zero": high}.get(kind, middle)
        is_next = x > threshold if kind in ("nearest", "next") else x >= threshold
        return [(piece + is_next, nan_unless(x == x, pnp.ones_like(x)))]
    u = (x - low) / (high - low)
    if kind == "linear":
        return [(piece, 1 - u), (piece + 1, u)]
    rise, bow, slopes = u * u * (3 - 2 * u), (high - low) * u * (1 - u), piece + len(knots)
    return [(piece, 1 - rise), (piece + 1, rise), (slopes, bow * (1 - u)), (slopes + 1, -bow * u)]


def _with_slopes(name: str, grid: Sequence[Array], values: Array) -> Array:
    for axis, knots in enumerate(grid):
        if len(knots) < 4:
            raise ValueError(f"{name}: a cubic needs 4 points along each axis, not {len(knots)}.")
        rows = pnp.moveaxis(values, axis, 0)
        slopes = spline_slopes(knots, rows, ["not-a-knot"] * 2)
        values = pnp.moveaxis(pnp.concatenate([rows, slopes]), 0, axis)
    return values


def _inexact(value: object, what: str) -> Array:
    x = as_array(value, what)._kept()
    return x.astype(dtypes.promote(x.dtype, dtypes.default("f")))


def _filled(outside: Array, fill: ArrayLike, y: Array) -> Array:
    """If the fill is NaN, so is the derivative."""
    outside = as_column(outside, y)
    return pnp.where(outside & ~pnp.isnan(fill), fill, nan_unless(~outside, y))


class interp1d:
    """A function through the points `(x, y)`, in double precision unless `default_float` is not.

    `kind` is "linear", "cubic", "nearest", "nearest-up", "previous", "next" or "zero". Outside the
    points it raises, or is NaN where it cannot. With `bounds_error=False` it is `fill_value` there,
    which may be a pair for the two sides, or "extrapolate".

    >>> pb.grad(pb.scipy.interpolate.interp1d([0, 1, 3], [0, 2, 3]))(2.0)
    Array(0.5)
    """

    @composite
    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        kind: str | int = "linear",
        axis: int = -1,
        copy: bool = True,
        bounds_error: bool | None = None,
        fill_value: ArrayLike | str = math.nan,
        assume_sorted: bool = False,
    ) -> None:
        self.kind = _SYNONYMS.get(kind, str(kind))
        if self.kind not in ("linear", "cubic", *_STEPS):
            raise NotImplementedError(f"interp1d: the kind {kind!r} is not supported.")
        extrapolates = isinstance(fill_value, str)
        if extrapolates and (fill_value != "extrapolate" or bounds_error):
            raise ValueError('interp1d: a named fill_value is "extrapolate", without bounds_error.')
        self.bounds_error = not extrapolates if bounds_error is None else bounds_error
        self.fill_value = fill_value
        knots, values = real_array(x, "interp1d: x", 1), _inexact(y, "interp1d: y")
        self.axis = one_axis(axis, values.ndim, "interp1d")
        if not values.shape[self.axis] == len(knots) > 0:
            raise ShapeError(f"interp1d: x and y do not fit: {describe([knots, values])}.")
        order = slice(None) if assume_sorted else pnp.argsort(knots)
        self.x, rows = knots[order], pnp.moveaxis(values, self.axis, 0)[order]
        self.y = pnp.moveaxis(rows, 0, self.axis)
        self._table = _with_slopes("interp1d", [self.x], rows) if self.kind == "cubic" else rows

    @composite
    def __call__(self, x: ArrayLike) -> Array:
        points, fill = real_array(x, "interp1d: x"), self.fill_value
        y = weighted_sum(self._table, [_taps(self.kind, self.x, points)])
        below, above = points < self.x[0], points > self.x[-1]
        if self.bounds_error:
            message = "interp1d: a point is outside the range of x. Set bounds_error or fill_value."
            y = or_fail(as_column(~(below | above), y), y, ValueError, message)
        elif not isinstance(fill, str):
            sides = fill if isinstance(fill, tuple) and len(fill) == 2 else (fill, fill)
            y = _filled(above, sides[1], _filled(below, sides[0], y))
        elif self.kind in ("previous", "next"):
            y = _filled(below if self.kind == "previous" else above, math.nan, y)
        return with_points_at(y, points.ndim, self.axis)


class RegularGridInterpolator:
    """A function through `values`, whose first axes stand at the rising or falling `points`.

    `method` is "linear", "nearest" or "cubic". Outside the grid it raises, or is NaN where it
    cannot. With `bounds_error=False` it is `fill_value` there, or extrapolates if that is None.

    >>> surface = pb.scipy.interpolate.RegularGridInterpolator(([0, 1], [0, 2]), [[0, 1], [2, 3]])
    >>> surface([[0.5, 1.0]])
    Array([1.5])
    """

    @composite
    def __init__(
        self,
        points: Sequence[ArrayLike],
        values: ArrayLike,
        method: str = "linear",
        bounds_error: bool = True,
        fill_value: ArrayLike | None = math.nan,
    ) -> None:
        name = "RegularGridInterpolator"
        grid, table = [real_array(x, f"{name}: points", 1) for x in points], _inexact(values, name)
        lengths = tuple(map(len, grid))
        if not lengths or 0 in lengths or table.shape[: len(grid)] != lengths:
            raise ShapeError(
                f"{name}: the grid has the shape {lengths}, but values is {table.type}."
            )
        for axis, knots in enumerate(grid):
            falls = knots[0] > knots[-1]
            grid[axis] = pnp.where(falls, knots[::-1], knots)
            table = pnp.where(falls, pnp.flip(table, axis), table)
            message = f"{name}: the points along axis {axis} must rise, or fall."
            table = or_fail(pnp.all(pnp.diff(grid[axis]) > 0), table, ValueError, message)
        self.grid, self.values = tuple(grid), table
        self.method, self.bounds_error, self.fill_value = method, bounds_error, fill_value
        self._table = self._table_for(method)

    def _table_for(self, method: str) -> Array:
        if method not in ("linear", "slinear", "nearest", "cubic"):
            raise NotImplementedError(f"RegularGridInterpolator: {method!r} is not supported.")
        if method == "cubic":
            return _with_slopes("RegularGridInterpolator", self.grid, self.values)
        return self.values

    @composite
    def __call__(self, xi: ArrayLike, method: str | None = None) -> Array:
        """At points whose coordinates are along the last axis, or are a tuple of arrays."""
        name, count, method = "RegularGridInterpolator", len(self.grid), method or self.method
        if isinstance(xi, tuple):
            points = real_array(pnp.stack(pnp.broadcast_arrays(*xi), -1), f"{name}: xi")
        elif (points := real_array(xi, f"{name}: xi")).ndim == 1 and not points.size % count:
            points = points.reshape(-1, count)
        if points.shape[-1:] != (count,):
            raise ShapeError(f"{name}: a point has {count} coordinates, but xi is {points.type}.")
        pairs = list(zip(self.grid, pnp.moveaxis(points, -1, 0)))
        table = self._table if method == self.method else self._table_for(method)
        y = weighted_sum(table, [_taps(_SYNONYMS.get(method, method), *pair) for pair in pairs])
        outside = reduce(pnp.logical_or, [(x < knots[0]) | (x > knots[-1]) for knots, x in pairs])
        if self.bounds_error:
            message = f"{name}: a point is outside the grid. Set bounds_error and fill_value."
            return or_fail(as_column(~outside, y), y, ValueError, message)
        return y if self.fill_value is None else _filled(outside, self.fill_value, y)
