"""Cubic splines, and the piecewise polynomials that hold them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, broadcast_to
from pullback._frontend.axes import one_axis
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.scipy._control import nan_unless, or_fail, real_array
from pullback.scipy._grids import as_column, solve_dominant
from pullback.tree_util import register_pytree_node

# A name, or the order of a derivative and its value.
Condition: TypeAlias = str | tuple[int, ArrayLike]
_NAMED: dict[str, Condition] = {"clamped": (1, 0), "natural": (2, 0)}


def piece_of(knots: Array, x: Array) -> Array:
    """The interval that each point is in, or the nearest one."""
    return pnp.clip(pnp.searchsorted(knots, x, side="right") - 1, 0, max(len(knots) - 2, 0))


def with_points_at(y: Array, count: int, axis: int) -> Array:
    """Move the first `count` axes, which are the points', to where the knots' axis was."""
    return pnp.moveaxis(y, range(count), range(axis, axis + count))


def _end_equation(condition: Condition, gaps: Array, chords: Array, side: int) -> list[Array]:
    """The weights of the slopes at an end and beside it, and their sum. That end comes first."""
    one = pnp.ones_like(gaps[0])
    if condition == "not-a-knot":
        if len(gaps) == 1:
            return [one, 0 * one, chords[0]]
        h, k = gaps[0], gaps[1]
        return [k, h + k, ((3 * h + 2 * k) * k * chords[0] + h * h * chords[1]) / (h + k)]
    condition = _NAMED.get(condition, condition) if isinstance(condition, str) else condition
    if isinstance(condition, str) or len(condition) != 2 or condition[0] not in (1, 2):
        raise ValueError(
            'CubicSpline: bc_type must be "periodic", or for each end "not-a-knot", "natural", '
            f'"clamped" or a pair (1 or 2, derivative), but has {condition!r}.'
        )
    value = broadcast_to(as_array(condition[1], "CubicSpline"), chords.shape[1:], "CubicSpline")
    if condition[0] == 1:
        return [one, 0 * one, value]
    return [2 * one, one, 3 * chords[0] + side * value * gaps[0] / 2]


def spline_slopes(x: Array, y: Array, conditions: Sequence[Condition]) -> Array:
    """The slopes at the knots, along the first axis, that make the second derivative continuous."""
    gaps = pnp.diff(x)
    chords = pnp.diff(y, axis=0) / as_column(gaps, y)
    before = pnp.roll(gaps, 1)
    b = 3 * (as_column(gaps, y) * pnp.roll(chords, 1, 0) + as_column(before, y) * chords)
    rows = [gaps, 2 * (gaps + before), before, b]
    if all(condition == "periodic" for condition in conditions):
        slopes = solve_dominant(rows[0], rows[1], rows[2], b, cyclic=True)
        return pnp.concatenate([slopes, slopes[:1]])
    one = pnp.ones_like(gaps[0])
    if len(x) == 3 and all(condition == "not-a-knot" for condition in conditions):
        # The two conditions are then the same one, and the parabola is taken.
        first, last = ([one, one, 2 * chord] for chord in chords)
    else:
        first = _end_equation(conditions[0], gaps, chords, -1)
        last = _end_equation(conditions[1], gaps[::-1], chords[::-1], 1)
    ends = [(0 * one, last[1]), (first[0], last[0]), (first[1], 0 * one), (first[2], last[2])]
    below, diagonal, above, b = (
        pnp.concatenate([head[None], row[1:], tail[None]]) for row, (head, tail) in zip(rows, ends)
    )
    return solve_dominant(below, diagonal, above, b, cyclic=False)


def _horner(coefficients: Array, offsets: Array) -> Array:
    result, *rest = coefficients
    for coefficient in rest:
        result = result * as_column(offsets, result) + coefficient
    return result


class Piecewise:
    """Between `x[i]` and `x[i + 1]`, it is the polynomial `c[:, i]` in the distance from `x[i]`."""

    def __init__(self, c: Array, x: Array, extrapolate: bool | str, axis: int) -> None:
        self.c, self.x, self.extrapolate, self.axis = c, x, extrapolate, axis

    def _powers(self) -> Array:
        return as_column(pnp.arange(len(self.c) - 1, -1, -1, dtype=self.x.dtype), self.c)

    @composite
    def __call__(self, x: ArrayLike, nu: int = 0, extrapolate: bool | str | None = None) -> Array:
        """The values at these points, or their derivatives of order `nu`."""
        if nu < 0:
            raise ValueError("CubicSpline: the order of a derivative cannot be negative.")
        points, (low, high) = real_array(x, "CubicSpline: x"), (self.x[0], self.x[-1])
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        if extrapolate == "periodic":
            points = low + (points - low) % (high - low)
        piece = piece_of(self.x, points)
        y = _horner(self.derivative(nu).c[:, piece], points - self.x[piece])
        valid = ~pnp.isnan(points) if extrapolate else (points >= low) & (points <= high)
        return with_points_at(nan_unless(as_column(valid, y), y), points.ndim, self.axis)

    def derivative(self, nu: int = 1) -> Piecewise:
        """The derivative of this order, as a piecewise polynomial."""
        if operator.index(nu) <= 0:
            return self.antiderivative(-nu) if nu else self
        c = (self.c * self._powers())[: max(len(self.c) - 1, 1)]
        return Piecewise(c, self.x, self.extrapolate, self.axis).derivative(nu - 1)

    def antiderivative(self, nu: int = 1) -> Piecewise:
        """The integral from the first knot, taken `nu` times. It is never periodic."""
        if operator.index(nu) <= 0:
            return self.derivative(-nu)
        raised, gaps = self.c / (self._powers() + 1), pnp.diff(self.x)
        areas = _horner(raised, gaps) * as_column(gaps, raised[0])
        constants = pnp.cumulative_sum(areas[:-1], axis=0, include_initial=True)
        extrapolate = self.extrapolate != "periodic" and self.extrapolate
        result = Piecewise(
            pnp.concatenate([raised, constants[None]]), self.x, extrapolate, self.axis
        )
        return result.antiderivative(nu - 1)

    @composite
    def integrate(self, a: ArrayLike, b: ArrayLike, extrapolate: bool | str | None = None) -> Array:
        """The integral from `a` to `b`."""
        extrapolate = self.extrapolate if extrapolate is None else extrapolate
        area, (low, high) = self.antiderivative(), (self.x[0], self.x[-1])

        def up_to(limit: ArrayLike) -> Array:
            x = real_array(limit, "CubicSpline: a limit", 0)
            if extrapolate != "periodic":
                return area(x, 0, extrapolate)
            periods = pnp.floor((x - low) / (high - low))
            return periods * area(high, 0, True) + area(x - periods * (high - low), 0, True)

        return up_to(b) - up_to(a)


class CubicSpline(Piecewise):
    """The twice differentiable cubics through `y` at the rising knots `x`. It is a tree.

    `bc_type` is "not-a-knot", "natural", "clamped", "periodic", or for each end one of the first
    three or a pair `(order, derivative)`.

    >>> pb.scipy.interpolate.CubicSpline([0, 1, 2, 3], [0, 1, 8, 27])(1.5).round(6)
    Array(3.375)
    """

    @composite
    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        axis: int = 0,
        bc_type: str | tuple[Condition, Condition] = "not-a-knot",
        extrapolate: bool | str | None = None,
    ) -> None:
        knots, values = real_array(x, "CubicSpline: x", 1), as_array(y, "CubicSpline: y")
        axis = one_axis(axis, values.ndim, "CubicSpline")
        values = pnp.moveaxis(values, axis, 0).astype(dtypes.promote(values.dtype, knots.dtype))
        if not len(values) == len(knots) > 1:
            raise ShapeError(
                f"CubicSpline: needs two knots or more and a value for each, but has {len(knots)} "
                f"and {len(values)}."
            )
        conditions = (bc_type, bc_type) if isinstance(bc_type, str) else tuple(bc_type)
        periodic = all(condition == "periodic" for condition in conditions)
        rises = pnp.all(pnp.diff(knots) > 0) & pnp.all(pnp.isfinite(knots))
        values = or_fail(rises, values, ValueError, "CubicSpline: x must be finite, and rise.")
        if periodic:
            noise = 8 * float(np.finfo(knots.dtype).eps) * (1 + abs(values).max(initial=0))
            closes = pnp.all(abs(values[0] - values[-1]) <= noise)
            complaint = "CubicSpline: a periodic y must end as it starts."
            values = or_fail(closes, values, ValueError, complaint)
        slopes, gaps = spline_slopes(knots, values, conditions), as_column(pnp.diff(knots), values)
        chords = pnp.diff(values, axis=0) / gaps
        bend = (slopes[:-1] + slopes[1:] - 2 * chords) / gaps
        c = pnp.stack([bend / gaps, (chords - slopes[:-1]) / gaps - bend, slopes[:-1], values[:-1]])
        default = "periodic" if periodic else True
        super().__init__(c, knots, default if extrapolate is None else extrapolate, axis)


def _rebuilt(
    cls: type[Piecewise], static: tuple[bool | str, int], leaves: list[Array]
) -> Piecewise:
    result = object.__new__(cls)
    Piecewise.__init__(result, leaves[0], leaves[1], *static)
    return result


for _class in (Piecewise, CubicSpline):
    register_pytree_node(
        _class, lambda p: ([p.c, p.x], (p.extrapolate, p.axis)), partial(_rebuilt, _class)
    )
