"""Sampling an image between its pixels, as in `scipy.ndimage`."""

from functools import reduce

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.scipy._control import nan_unless, real_array
from pullback.scipy._grids import Taps, solve_dominant, weighted_sum

__all__ = ["map_coordinates"]

# How a spline's coefficients go on beyond the edge, in each of SciPy's modes.
_EXTENSIONS = {
    "constant": "mirror", "grid-constant": "mirror", "mirror": "mirror", "wrap": "mirror",
    "nearest": "reflect", "reflect": "reflect", "grid-mirror": "reflect", "grid-wrap": "wrap",
}  # fmt: skip
# For two modes, SciPy fits the spline to an image with this margin.
_MARGIN = 12


def _folded(index: Array, length: int, mode: str) -> Array:
    if mode in ("nearest", "grid-constant") or length == 1:
        return pnp.clip(index, 0, length - 1)
    if mode == "grid-wrap":
        return index % length
    repeats_edge = _EXTENSIONS[mode] == "reflect"
    period = 2 * length if repeats_edge else 2 * length - 2
    return pnp.minimum(index % period, period - repeats_edge - index % period)


def _spline_coefficients(image: Array, extension: str) -> Array:
    """A cubic B-spline is 1/6, 4/6 and 1/6 at the three nearest pixels."""
    for axis, length in enumerate(image.shape):
        if length == 1:
            continue
        rows = np.repeat([[1 / 6], [4 / 6], [1 / 6]], length, 1).astype(image.real.dtype)
        if extension != "wrap":
            rows[[0, 2], [0, -1]] = 0
            rows[[2, 0] if extension == "mirror" else [1, 1], [0, -1]] += 1 / 6
        below, diagonal, above = map(pnp.asarray, rows)
        lines = pnp.moveaxis(image, axis, 0)
        solved = solve_dominant(below, diagonal, above, lines, cyclic=extension == "wrap")
        image = pnp.moveaxis(solved, 0, axis)
    return image


def _taps(x: Array, length: int, order: int, mode: str) -> Taps:
    if mode == "wrap" and length > 1:
        period = length - 1
        x = pnp.where(x < 0, period - -x % period, pnp.where(x > period, x % period, x))
    if mode == "constant" and order == 1:
        # At the last pixel, the slope is the one inside the image.
        start = pnp.minimum(pnp.floor(x), length - 2)
    else:
        start = pnp.floor(x if order else x + 0.5)
    u = x - start
    v = 1 - u
    weights = [nan_unless(x == x, pnp.ones_like(x))] if order == 0 else [v, u]
    if order == 3:
        weights = [v**3 / 6, 2 / 3 - u * u * (1 + v) / 2, 2 / 3 - v * v * (1 + u) / 2, u**3 / 6]
    first = pnp.clip(start, -(2**30), 2**30).astype(int) - order // 2
    return [(_folded(first + n, length, mode), weight) for n, weight in enumerate(weights)]


@composite
def map_coordinates(
    input: ArrayLike,
    coordinates: ArrayLike,
    output: None = None,
    order: int = 3,
    mode: str = "constant",
    cval: ArrayLike = 0.0,
    prefilter: bool = True,
) -> Array:
    """The image at `coordinates`, which has a row for each axis, by a spline of order 0, 1 or 3.

    The modes mean what they do in SciPy. JAX's "constant" and "wrap" are "grid-constant" and
    "grid-wrap" here.

    >>> pb.scipy.ndimage.map_coordinates([[0.0, 1.0], [2.0, 3.0]], [[0.5], [0.5]], order=1)
    Array([1.5])
    """
    refuse("map_coordinates", output=output)
    if order not in (0, 1, 3):
        raise NotImplementedError(f"map_coordinates: the order must be 0, 1 or 3, not {order}.")
    if mode not in _EXTENSIONS:
        raise ValueError(f"map_coordinates: mode must be one of {list(_EXTENSIONS)}, not {mode!r}.")
    given, points = as_array(input, "map_coordinates"), real_array(coordinates, "map_coordinates")
    if not given.size or not given.ndim or points.shape[:1] != (given.ndim,):
        raise ShapeError(f"map_coordinates: {given.type} cannot be sampled at {points.type}.")
    image = given.astype(dtypes.promote(given.dtype, points.dtype))
    filters = prefilter and order == 3
    if mode == "grid-constant":
        image = pnp.pad(image, _MARGIN, constant_values=cval) if filters else image
        image = _spline_coefficients(image, "mirror") if filters else image
        image, points = pnp.pad(image, 1, constant_values=cval), points + (1 + _MARGIN * filters)
    elif filters:
        margin = _MARGIN if mode == "nearest" else 0
        image = _spline_coefficients(pnp.pad(image, margin, "edge"), _EXTENSIONS[mode])
        points = points + margin
    pairs = list(zip(points, image.shape))
    result = weighted_sum(image, [_taps(x, length, order, mode) for x, length in pairs])
    if mode == "constant":
        outside = reduce(pnp.logical_or, [(x < 0) | (x > length - 1) for x, length in pairs])
        result = pnp.where(outside, cval, result)
    if given.dtype.kind in "iu":
        result = pnp.trunc(result + pnp.copysign(0.5, result))
    return result.astype(given.dtype)
