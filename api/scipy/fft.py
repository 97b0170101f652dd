"""Fourier and cosine transforms, as in `scipy.fft`. `overwrite_x` and `workers` change nothing."""

import math
import operator
from collections.abc import Callable

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, as_ints, distinct_axes, one_axis, optional_ints
from pullback._frontend.boundary import documented
from pullback.core.array import Array
from pullback.core.quiet import quiet
from pullback.core.types import accumulation_dtype
from pullback.numpy import fft as numpy_fft
from pullback.numpy.fft import fftfreq, fftshift, ifftshift, rfftfreq

__all__ = [
    "dct", "dctn", "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "idct", "idctn", "ifft",
    "ifft2", "ifftn", "ifftshift", "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2",
    "rfftfreq", "rfftn",
]  # fmt: skip

# The power of the period by which a forward transform is divided.
_SCALINGS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}
# For each type, how far its samples and its frequencies stand from whole numbers.
_OFFSETS = {1: (0.0, 0.0), 2: (0.5, 0.0), 3: (0.0, 0.5), 4: (0.5, 0.5)}


def _along_one(name: str) -> Callable[..., Array]:
    def transform(
        x: ArrayLike,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
    ) -> Array:
        return as_array(getattr(numpy_fft, name)(x, n, axis, norm), name)

    return documented(transform, name, getattr(numpy_fft, name).__doc__)


def _along_several(name: str) -> Callable[..., Array]:
    def transform(
        x: ArrayLike,
        s: Ints | None = None,
        axes: Ints | None = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
    ) -> Array:
        return as_array(getattr(numpy_fft, name)(x, s, axes, norm), name)

    return documented(transform, name, getattr(numpy_fft, name).__doc__)


fft, ifft, rfft, irfft = map(_along_one, ["fft", "ifft", "rfft", "irfft"])
hfft, ihfft = map(_along_one, ["hfft", "ihfft"])
fft2, ifft2, rfft2, irfft2 = map(_along_several, ["fft2", "ifft2", "rfft2", "irfft2"])
fftn, ifftn, rfftn, irfftn = map(_along_several, ["fftn", "ifftn", "rfftn", "irfftn"])


def _cosine_sums(x: Array, type: int, power: float, orthogonal: bool) -> Array:
    """Along the last axis of a real array, as the real part of a longer Fourier transform."""
    count, (shift, tuning) = x.shape[-1], _OFFSETS[type]
    period, places = 2 * (count - (type == 1)), np.arange(count)
    # A sample or a frequency that lies on an axis of symmetry has no mirror image.
    ends = [0, -1] if type == 1 else [0]
    before, after = np.ones(count), np.full(count, 2 / period**power)
    if not shift:
        before[ends] = math.sqrt(0.5) if orthogonal else 0.5
    if not tuning and orthogonal:
        after[ends] *= math.sqrt(0.5)
    dtype = np.result_type(x.dtype, np.complex64)
    twist = before * np.exp(-2j * np.pi * tuning * places / period)
    untwist = after * np.exp(-2j * np.pi * shift * (places + tuning) / period)
    if tuning:
        spectrum = pnp.fft.fft(x * twist.astype(dtype), period)
    else:
        spectrum = pnp.fft.rfft(x * before.astype(x.dtype), period)
    return pnp.real(spectrum[..., :count] * untwist.astype(dtype))


def _cosine(
    name: str, x: Array, type: int, n: int | None, axis: int, norm: str | None, even: bool | None
) -> Array:
    if type not in _OFFSETS or norm not in _SCALINGS:
        raise ValueError(f"{name}: type must be from 1 to 4, and norm one of {list(_SCALINGS)}.")
    axis = one_axis(axis, x.ndim, name)
    count = x.shape[axis] if n is None else operator.index(n)
    if count < 1 + (type == 1):
        raise ValueError(f"{name}: {count} points are too few.")
    rows = pnp.moveaxis(x, axis, -1)[..., :count].astype(
        accumulation_dtype(dtypes.quotient(x.dtype))
    )
    rows = pnp.pad(rows, [*[(0, 0)] * (x.ndim - 1), (0, count - rows.shape[-1])])
    power = _SCALINGS[norm]
    if name.startswith("i"):
        type, power = {2: 3, 3: 2}.get(type, type), 1 - power
    options = type, power, norm == "ortho" if even is None else even
    result = _cosine_sums(rows.real, *options)
    if x.dtype.kind == "c":
        result = result + 1j * _cosine_sums(rows.imag, *options)
    return pnp.moveaxis(result, -1, axis)


def _cosine_along_one(name: str, summary: str) -> Callable[..., Array]:
    def transform(
        x: ArrayLike,
        type: int = 2,
        n: int | None = None,
        axis: int = -1,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Array:
        return _cosine(name, as_array(x, name), type, n, axis, norm, orthogonalize)

    return documented(quiet(transform), name, f"{summary}, of `n` points along one axis.")


def _cosine_along_several(name: str, summary: str) -> Callable[..., Array]:
    def transform(
        x: ArrayLike,
        type: int = 2,
        s: Ints | None = None,
        axes: Ints | None = None,
        norm: str | None = None,
        overwrite_x: bool = False,
        workers: int | None = None,
        orthogonalize: bool | None = None,
    ) -> Array:
        y, lengths = as_array(x, name), optional_ints(s)
        every = range(-len(lengths or y.shape), 0)
        chosen = distinct_axes(as_ints(every if axes is None else axes), y.ndim, name)
        if lengths is not None and len(lengths) != len(chosen):
            raise ValueError(f"{name}: s and axes must have the same length.")
        for axis, n in zip(chosen, lengths or [-1] * len(chosen)):
            y = _cosine(name, y, type, None if n == -1 else n, axis, norm, orthogonalize)
        return y

    return documented(quiet(transform), name, f"{summary}, of `s` points along several axes.")


_FORWARD, _BACKWARD = "The cosine transform of type 1 to 4", "The inverse cosine transform"
dct, idct = _cosine_along_one("dct", _FORWARD), _cosine_along_one("idct", _BACKWARD)
dctn, idctn = _cosine_along_several("dctn", _FORWARD), _cosine_along_several("idctn", _BACKWARD)
