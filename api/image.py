"""Resampling images, or any array, along its axes."""

import enum
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, as_ints, as_shape, distinct_axes
from pullback._frontend.boundary import composite
from pullback._frontend.missing import explaining
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import Shape, accumulation_dtype

__all__ = ["ResizeMethod", "resize", "scale_and_translate"]


class ResizeMethod(enum.Enum):
    """How a value between pixels is found."""

    NEAREST, LINEAR, LANCZOS3, LANCZOS5, CUBIC = range(5)

    @staticmethod
    def from_string(s: str) -> "ResizeMethod":
        name = "linear" if s == "triangle" else s.removeprefix("bi").removeprefix("tri")
        if name.upper() not in ResizeMethod.__members__:
            known = ", ".join(ResizeMethod.__members__).lower()
            raise ValueError(f"image: the method must be one of {known}, not {s!r}.")
        return ResizeMethod[name.upper()]


def _cubic(distance: Array) -> Array:
    """Keys's kernel (1981), which reproduces quadratics."""
    near = 1 + distance**2 * (1.5 * distance - 2.5)
    far = -0.5 * (distance - 1) * (distance - 2) ** 2
    return pnp.where(distance < 1, near, pnp.where(distance < 2, far, 0))


def _lanczos(radius: int, distance: Array) -> Array:
    return pnp.where(distance <= radius, pnp.sinc(distance) * pnp.sinc(distance / radius), 0)


_KERNELS: dict[ResizeMethod, Callable[[Array], Array]] = {
    ResizeMethod.LINEAR: lambda distance: pnp.maximum(1 - distance, 0),
    ResizeMethod.CUBIC: _cubic,
    ResizeMethod.LANCZOS3: partial(_lanczos, 3),
    ResizeMethod.LANCZOS5: partial(_lanczos, 5),
}
_NEGLIGIBLE_WEIGHT = 1000 * float(np.finfo(np.float32).eps)


def _weights(
    old: int, new: int, scale: Array, shift: Array, method: ResizeMethod, antialias: bool
) -> Array:
    """The share of each old pixel in each new one. Pixel `i` has its centre at `i + 0.5`."""
    centres = (pnp.arange(new, dtype=scale.dtype) + 0.5 - shift) / scale
    distances = abs(centres - (pnp.arange(old, dtype=scale.dtype)[:, None] + 0.5))
    # When shrinking, a wider kernel averages away the detail that would alias.
    width = pnp.maximum(1 / scale, 1) if antialias else 1
    weights = _KERNELS[method](distances / width)
    totals = weights.sum(0)
    covered = (abs(totals) > _NEGLIGIBLE_WEIGHT) & (centres >= 0) & (centres <= old)
    return pnp.where(covered, weights / totals, 0)


def _checked(
    image: ArrayLike, shape: Ints, method: str | ResizeMethod, name: str
) -> tuple[Array, Shape, ResizeMethod]:
    x, lengths = as_array(image, name), as_shape(shape, name)
    if len(lengths) != x.ndim:
        raise ShapeError(f"{name}: the shape {lengths} needs a length for each axis of {x.type}.")
    chosen = ResizeMethod.from_string(method) if isinstance(method, str) else ResizeMethod(method)
    return x, lengths, chosen


@composite
def scale_and_translate(
    image: ArrayLike,
    shape: Ints,
    spatial_dims: Sequence[int],
    scale: ArrayLike,
    translation: ArrayLike,
    method: str | ResizeMethod,
    antialias: bool = True,
    precision: object = "highest",
) -> Array:
    """An image of this shape, in which position `p` has moved to `p * scale + translation`.

    Those two have an entry for each of `spatial_dims`, and have derivatives. Outside the old image
    the result is zero. A negative scale mirrors the image, without antialiasing.
    """
    name = "scale_and_translate"
    x, lengths, method = _checked(image, shape, method, name)
    if method is ResizeMethod.NEAREST:
        raise ValueError(f"{name}: the method cannot be nearest. Use linear.")
    axes = distinct_axes(as_ints(spatial_dims), x.ndim, name)
    scales, shifts = as_array(scale, name), as_array(translation, name)
    if not scales.shape == shifts.shape == (len(axes),):
        raise ShapeError(
            f"{name}: scale and translation need an entry for each of the axes {axes}."
        )
    if any(x.shape[axis] != lengths[axis] for axis in range(x.ndim) if axis not in axes):
        raise ShapeError(f"{name}: {x.type} and the shape {lengths} may differ only along {axes}.")
    dtype = dtypes.quotient(x.dtype)
    x = x.astype(accumulation_dtype(dtype))
    real = pnp.result_type(dtypes.quotient(pnp.result_type(scales, shifts)), np.float32)
    scales, shifts = scales.astype(real), shifts.astype(real)
    for number, axis in enumerate(axes):
        old, new = x.shape[axis], lengths[axis]
        weights = _weights(old, new, scales[number], shifts[number], method, antialias)
        product = pnp.tensordot(x, weights.astype(x.dtype), (axis, 0), precision=precision)
        x = pnp.moveaxis(product, -1, axis)
    return x.astype(dtype)


@composite
def resize(
    image: ArrayLike,
    shape: Ints,
    method: str | ResizeMethod,
    antialias: bool = True,
    precision: object = "highest",
) -> Array:
    """The image stretched to a shape, which also lists the axes that keep their lengths.

    Args:
        method: "nearest", "linear", "cubic", "lanczos3" or "lanczos5".
        antialias: whether to average over the pixels that shrinking merges.

    >>> pb.image.resize(pnp.array([0.0, 4.0]), (4,), "linear")
    Array([0., 1., 3., 4.])
    """
    x, lengths, method = _checked(image, shape, method, "resize")
    axes = [axis for axis in range(x.ndim) if x.shape[axis] != lengths[axis]]
    if not x.size and 0 not in lengths:
        raise ShapeError(f"resize: {x.type} is empty, so cannot be stretched to {lengths}.")
    if method is ResizeMethod.NEAREST:
        for axis in axes:
            centres = 2 * np.arange(lengths[axis]) + 1
            x = pnp.take(x, centres * x.shape[axis] // max(2 * lengths[axis], 1), axis)
        return x
    scales = np.array([lengths[axis] / max(x.shape[axis], 1) or 1.0 for axis in axes])
    return scale_and_translate(x, lengths, axes, scales, 0 * scales, method, antialias, precision)


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
