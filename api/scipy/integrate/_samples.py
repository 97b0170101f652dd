"""Integrals of a function that is given by samples."""

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import one_axis
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.errors import ShapeError


def _spaced(
    name: str, y: ArrayLike, x: ArrayLike | None, dx: ArrayLike, axis: int
) -> tuple[Array, Array]:
    """The samples and the gaps between them, along the last axis."""
    samples = as_array(y, name)
    axis = one_axis(axis, samples.ndim, name)
    samples = pnp.moveaxis(samples, axis, -1).astype(dtypes.quotient(samples.dtype))
    if not (count := samples.shape[-1]):
        raise ValueError(f"{name}: needs at least one sample.")
    if x is None:
        return samples, as_array(dx, name) * pnp.ones(count - 1, samples.real.dtype)
    points = as_array(x, name)
    if points.ndim not in (1, samples.ndim) or points.shape[axis % points.ndim] != count:
        raise ShapeError(
            f"{name}: x must have {count} points along the axis, but is {points.type}."
        )
    gaps = pnp.diff(pnp.moveaxis(points, axis % points.ndim, -1))
    return samples, gaps if dtypes.quotient(gaps.dtype) == gaps.dtype else gaps.astype(
        samples.real.dtype
    )


@composite
def trapezoid(
    y: ArrayLike, x: ArrayLike | None = None, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    """The integral of samples at the points `x`, or `dx` apart, by the trapezoid rule."""
    return pnp.trapezoid(y, x, dx, axis)


@composite
def cumulative_trapezoid(
    y: ArrayLike,
    x: ArrayLike | None = None,
    dx: ArrayLike = 1.0,
    axis: int = -1,
    initial: float | None = None,
) -> Array:
    """`trapezoid` up to each point after the first, or with `initial=0` up to every point."""
    if initial not in (None, 0):
        raise ValueError("cumulative_trapezoid: initial must be None or 0.")
    samples, gaps = _spaced("cumulative_trapezoid", y, x, dx, axis)
    areas = gaps * (samples[..., 1:] + samples[..., :-1]) / 2
    return pnp.moveaxis(pnp.cumulative_sum(areas, axis=-1, include_initial=initial == 0), -1, axis)


def _ratio(a: Array, b: Array) -> Array:
    """A repeated point adds nothing."""
    return pnp.where(b == 0, 0, a / b)


@composite
def simpson(
    y: ArrayLike, x: ArrayLike | None = None, *, dx: ArrayLike = 1.0, axis: int = -1
) -> Array:
    """The integral by a parabola through each three samples, or the last three for an odd gap.

    >>> pb.scipy.integrate.simpson(pnp.arange(4) ** 2)
    Array(9.)
    """
    f, gaps = _spaced("simpson", y, x, dx, axis)
    if f.shape[-1] == 2:
        return gaps[..., 0] * (f[..., 0] + f[..., 1]) / 2
    end = gaps.shape[-1] // 2 * 2
    h, k = gaps[..., 0:end:2], gaps[..., 1:end:2]
    left, middle, right = (
        f[..., start : end + start - 1 : 2] if end else f[..., :0] for start in range(3)
    )
    outer = left * (2 - _ratio(k, h)) + right * (2 - _ratio(h, k))
    total = ((h + k) / 6 * (outer + middle * _ratio(h + k, h) * _ratio(h + k, k))).sum(-1)
    if end == gaps.shape[-1]:
        return total
    h, k = gaps[..., -2], gaps[..., -1]
    near = f[..., -1] * _ratio(2 * k + 3 * h, h + k) + f[..., -2] * _ratio(k + 3 * h, h)
    return total + k / 6 * (near - f[..., -3] * _ratio(k, h) * _ratio(k, h + k))
