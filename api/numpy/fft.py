"""Discrete Fourier transforms. `norm` is "backward" (the default), "ortho" or "forward"."""

import operator
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import (
    Ints,
    as_ints,
    distinct_axes,
    one_axis,
    optional_ints,
    reduction_axes,
)
from pullback._frontend.boundary import composite, documented
from pullback._frontend.devices import Device, placed
from pullback._frontend.known_values import from_numpy
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.types import Value, accumulation_dtype
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.linalg import fourier
from pullback.primitives.structural.slicing import along, embedded, sliced, whole

__all__ = [
    "fft", "fft2", "fftfreq", "fftn", "fftshift", "hfft", "ifft", "ifft2", "ifftn", "ifftshift",
    "ihfft", "irfft", "irfft2", "irfftn", "rfft", "rfft2", "rfftfreq", "rfftn",
]  # fmt: skip

# The power of the length by which a forward transform is divided.
_SCALINGS = {None: 0.0, "backward": 0.0, "ortho": 0.5, "forward": 1.0}


def _fitted(x: Array, axis: int, length: int) -> Array:
    x = sliced(x, along(x.shape, axis, range(min(length, x.shape[axis]))))
    return embedded(x, (*x.shape[:axis], length, *x.shape[axis + 1 :]), whole(x.shape))


@operation
def _transform(x: Array, /, *, name: str, n: int | None, axis: int, norm: str | None) -> Array:
    if norm not in _SCALINGS:
        raise ValueError(f"{name}: norm must be one of {list(_SCALINGS)}, not {norm!r}.")
    axis, inverse = one_axis(axis, x.ndim, name), name.startswith("i")
    from_half, from_real = name in ("irfft", "hfft"), name in ("rfft", "ihfft")
    length = n if n is not None else 2 * (x.shape[axis] - 1) if from_half else x.shape[axis]
    if length < 1 and (n is not None or from_half or from_real):
        raise ValueError(f"{name}: needs at least one point, but has {length}.")
    if from_real and x.dtype.kind == "c":
        raise ValueError(f"{name}: takes real numbers, but got {x.type}. Use fft.")
    dtype = accumulation_dtype(dtypes.quotient(x.dtype))
    x = cast(x, dtype if from_real else np.promote_types(dtype, np.complex64))
    if not length:
        return x
    x = _fitted(x, axis, length // 2 + 1 if from_half else length)
    if from_half:
        y = fourier.irfft(x if inverse else x.conj(), axis=axis, length=length)
    elif from_real:
        y = fourier.rfft(x, axis=axis).conj() if inverse else fourier.rfft(x, axis=axis)
    else:
        y = fourier.fft(x, axis=axis, inverse=inverse)
    divided = from_half or name == "ifft"
    power = divided - (1 - _SCALINGS[norm] if inverse else _SCALINGS[norm])
    return y * float(length**power) if power else y


class _OneAxis(Protocol):
    def __call__(
        self, a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None
    ) -> Array: ...


def _along_one(name: str, summary: str) -> _OneAxis:
    def transform(
        a: ArrayLike, n: int | None = None, axis: int = -1, norm: str | None = None
    ) -> Array:
        length = None if n is None else operator.index(n)
        return _transform(a, name=name, n=length, axis=operator.index(axis), norm=norm)

    return documented(transform, name, f"{summary}, of `n` points along one axis.")


class _SeveralAxes(Protocol):
    def __call__(
        self, a: ArrayLike, s: Ints | None = None, axes: Ints | None = None, norm: str | None = None
    ) -> Array: ...


def _along_several(name: str, summary: str) -> _SeveralAxes:
    last, inverse = name[:-1], name.startswith("i")

    def transform(
        a: ArrayLike, s: Ints | None = None, axes: Ints | None = None, norm: str | None = None
    ) -> Array:
        x, lengths = as_array(a, name), optional_ints(s)
        count = 2 if name.endswith("2") else len(lengths or x.shape)
        chosen = distinct_axes(as_ints(range(-count, 0) if axes is None else axes), x.ndim, name)
        if lengths is not None and len(lengths) != len(chosen):
            raise ValueError(f"{name}: s and axes must have the same length.")
        steps = [("ifft" if inverse else "fft", axis) for axis in chosen[:-1]] + [
            (last, axis) for axis in chosen[-1:]
        ]
        # Real numbers come first on the way in, and last on the way back.
        for (step, axis), n in list(zip(steps, lengths or [None] * len(steps)))[
            :: 1 if inverse else -1
        ]:
            x = _transform(x, name=step, n=x.shape[axis] if n == -1 else n, axis=axis, norm=norm)
        return x._kept()

    where = "two axes" if name.endswith("2") else "several axes"
    return documented(transform, name, f"{summary}, of `s` points along {where}.")


_FORWARD, _BACKWARD = "The Fourier transform", "The inverse Fourier transform"
_FROM_REAL, _TO_REAL = "Half the spectrum of a real signal", "The real signal with half a spectrum"
fft = _along_one("fft", _FORWARD)
ifft = _along_one("ifft", _BACKWARD)
rfft = _along_one("rfft", _FROM_REAL)
irfft = _along_one("irfft", _TO_REAL)
hfft = _along_one("hfft", "The real spectrum of half a Hermitian signal")
ihfft = _along_one("ihfft", "Half the Hermitian signal with a real spectrum")
fft2 = _along_several("fft2", _FORWARD)
ifft2 = _along_several("ifft2", _BACKWARD)
rfft2 = _along_several("rfft2", _FROM_REAL)
irfft2 = _along_several("irfft2", _TO_REAL)
fftn = _along_several("fftn", _FORWARD)
ifftn = _along_several("ifftn", _BACKWARD)
rfftn = _along_several("rfftn", _FROM_REAL)
irfftn = _along_several("irfftn", _TO_REAL)


def _frequencies(
    cycles: Value, n: int, d: ArrayLike, dtype: DTypeLike | None, device: Device
) -> Array:
    return placed(pnp.astype(from_numpy(cycles) / (n * pnp.asarray(d)), dtype), device)


@composite
def fftfreq(
    n: int, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: Device = None
) -> Array:
    """The frequency of each entry of `fft`, for samples `d` apart."""
    return _frequencies((np.arange(n) + n // 2) % n - n // 2, n, d, dtype, device)


@composite
def rfftfreq(
    n: int, d: ArrayLike = 1.0, *, dtype: DTypeLike | None = None, device: Device = None
) -> Array:
    """The frequency of each entry of `rfft`, for samples `d` apart."""
    return _frequencies(np.arange(n // 2 + 1), n, d, dtype, device)


def _shifted(a: ArrayLike, axes: Ints | None, direction: int, name: str) -> Array:
    x = as_array(a, name)
    chosen = reduction_axes(optional_ints(axes), x.ndim, name)
    return (
        pnp.roll(x, [direction * (x.shape[axis] // 2) for axis in chosen], chosen) if chosen else x
    )


@composite
def fftshift(x: ArrayLike, axes: Ints | None = None) -> Array:
    """A spectrum with the zero frequency moved to the middle."""
    return _shifted(x, axes, 1, "fftshift")


@composite
def ifftshift(x: ArrayLike, axes: Ints | None = None) -> Array:
    """The inverse of `fftshift`."""
    return _shifted(x, axes, -1, "ifftshift")
