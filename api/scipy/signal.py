"""Convolution and linear filters, as in `scipy.signal`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy.fft import next_fast_len

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, describe, promoted
from pullback._frontend.axes import Ints, one_axis, optional_ints, reduction_axes
from pullback._frontend.boundary import composite
from pullback._frontend.missing import explaining
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import is_inexact
from pullback.lax._convolutions import conv_general_dilated
from pullback.primitives.linalg.feedback import feedback
from pullback.scipy._control import or_fail

__all__ = ["convolve", "convolve2d", "correlate", "fftconvolve", "lfilter"]

# Beyond a kernel of so many entries, transforms are quicker than sums.
_LARGEST_DIRECT = 256
_BOUNDARIES = {"fill": "constant", "wrap": "wrap", "symm": "symmetric"}


def _operands(name: str, in1: ArrayLike, in2: ArrayLike, mode: str) -> list[Array]:
    if mode not in ("full", "same", "valid"):
        raise ValueError(f'{name}: mode must be "full", "same" or "valid", not {mode!r}.')
    x, y = promoted([as_array(given, name)._with_weak_type(False) for given in (in1, in2)])
    if x.ndim != y.ndim or not (x.size and y.size):
        raise ShapeError(f"{name}: needs two arrays of one rank, not empty: {describe([x, y])}.")
    return [x, y]


def _cropped(name: str, full: Array, x: Array, y: Array, mode: str, axes: Sequence[int]) -> Array:
    lengths = list(x.shape if mode == "same" else full.shape)
    if mode == "valid":
        excess = {axis: x.shape[axis] - y.shape[axis] for axis in axes}
        if min(excess.values(), default=0) < 0 < max(excess.values()):
            raise ShapeError(f'{name}: "valid" needs one array to be the larger along every axis.')
        for axis in axes:
            lengths[axis] = abs(excess[axis]) + 1
    return full[tuple(slice((n - k) // 2, (n - k) // 2 + k) for n, k in zip(full.shape, lengths))]


def _slid(x: Array, kernel: Array, padding: Sequence[tuple[int, int]]) -> Array:
    flipped = pnp.flip(kernel)[None, None]
    return conv_general_dilated(x[None, None], flipped, (1,) * x.ndim, padding)[0, 0]


def _by_sums(x: Array, y: Array) -> Array:
    if x.ndim < 2:
        return pnp.convolve(x, y) if x.ndim else x * y
    x, y = sorted((x, y), key=lambda array: -array.size)
    return _slid(x, y, [(length - 1,) * 2 for length in y.shape])


def _by_transforms(x: Array, y: Array, axes: Sequence[int]) -> Array:
    x, y = promoted([x, y], dtypes.quotient)
    if not axes:
        return x * y
    lengths = {axis: x.shape[axis] + y.shape[axis] - 1 for axis in axes}
    sizes = [next_fast_len(length, real=True) for length in lengths.values()]
    is_real = x.dtype.kind != "c"
    ahead, back = (pnp.fft.rfftn, pnp.fft.irfftn) if is_real else (pnp.fft.fftn, pnp.fft.ifftn)
    product = back(ahead(x, sizes, axes) * ahead(y, sizes, axes), sizes, axes)
    return product[tuple(slice(lengths.get(axis)) for axis in range(x.ndim))]


@composite
def fftconvolve(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Ints | None = None
) -> Array:
    """`convolve` by Fourier transforms, along some `axes` or all. The others broadcast."""
    x, y = _operands("fftconvolve", in1, in2, mode)
    chosen = reduction_axes(optional_ints(axes), x.ndim, "fftconvolve")
    long = [axis for axis in chosen if 1 not in (x.shape[axis], y.shape[axis])]
    return _cropped("fftconvolve", _by_transforms(x, y, long), x, y, mode, long)


@composite
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Array:
    """The convolution of two arrays of one rank: "full", the "same" size as `in1`, or "valid".

    `method` is "direct" or "fft". By default it is "fft" for floats if both arrays are large.

    >>> pb.scipy.signal.convolve([1, 2, 3], [1, -1])
    Array([ 1,  1,  1, -3])
    """
    if method not in ("auto", "direct", "fft"):
        raise ValueError(f'convolve: method must be "auto", "direct" or "fft", not {method!r}.')
    x, y = _operands("convolve", in1, in2, mode)
    is_large = is_inexact(x.dtype) and min(x.size, y.size) > _LARGEST_DIRECT
    if method == "fft" or (method == "auto" and is_large):
        result = fftconvolve(x, y, mode)
        return (result if is_inexact(x.dtype) else pnp.round(result)).astype(x.dtype)
    return _cropped("convolve", _by_sums(x, y), x, y, mode, range(x.ndim))


@composite
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> Array:
    """`convolve`, with `in2` reversed and conjugated."""
    return convolve(in1, pnp.flip(as_array(in2, "correlate")).conj(), mode, method)


@composite
def convolve2d(
    in1: ArrayLike,
    in2: ArrayLike,
    mode: str = "full",
    boundary: str = "fill",
    fillvalue: ArrayLike = 0,
) -> Array:
    """`convolve` for matrices. The `boundary` of `in1` is "fill", "wrap" or "symm"."""
    x, y = _operands("convolve2d", in1, in2, mode)
    if x.ndim != 2:
        raise ShapeError(f"convolve2d: takes matrices, but got {describe([x, y])}.")
    if boundary not in _BOUNDARIES:
        raise ValueError(f"convolve2d: boundary must be one of {list(_BOUNDARIES)}.")
    if mode == "valid":
        return convolve(x, y, mode, "direct")
    widths = [(k - 1, k - 1) if mode == "full" else (k // 2, (k - 1) // 2) for k in y.shape]
    if boundary == "fill":
        return _slid(pnp.pad(x, widths, constant_values=fillvalue), y, [(0, 0)] * 2)
    return _slid(pnp.pad(x, widths, _BOUNDARIES[boundary]), y, [(0, 0)] * 2)


def _fitted(rows: Array, length: int) -> Array:
    return pnp.pad(rows[:, :length], ((0, 0), (0, max(length - rows.shape[1], 0))))


@composite
def lfilter(
    b: ArrayLike, a: ArrayLike, x: ArrayLike, axis: int = -1, zi: ArrayLike | None = None
) -> Array | tuple[Array, Array]:
    """The `y` whose convolution with `a` starts as that of `x` with `b` does.

    Given the delays' first state `zi`, it also returns their last.

    >>> pb.scipy.signal.lfilter([1.0], [1.0, -0.5], [1.0, 0.0, 0.0])
    Array([1.  , 0.5 , 0.25])
    """
    given = [pnp.atleast_1d(b), pnp.atleast_1d(a), x, *([] if zi is None else [zi])]
    b, a, x, *state = promoted([as_array(v, "lfilter") for v in given], dtypes.quotient)
    if b.ndim > 1 or a.ndim > 1 or not (a.size and b.size):
        raise ShapeError(f"lfilter: b and a must be vectors, but are {describe([b, a])}.")
    first = or_fail(a[0] != 0, a[0], ValueError, "lfilter: a[0] must not be zero.")
    b, a, axis = b / first, a / first, one_axis(axis, x.ndim, "lfilter")
    *lanes, length = (x := pnp.moveaxis(x, axis, -1)).shape
    delays, count = max(len(a), len(b)) - 1, int(np.prod(lanes))

    def spread(rows: Array, taps: Array) -> Array:
        full = _slid(rows, taps[None], [(0, 0), (len(taps) - 1,) * 2]) if rows.size else rows
        return _fitted(full, length + delays)

    def restored(rows: Array) -> Array:
        return pnp.moveaxis(rows.reshape(*lanes, rows.shape[1]), -1, axis)

    driven = spread(x.reshape(count, length), b)
    for start in state:
        if start.ndim != x.ndim or start.shape[axis] != delays:
            raise ShapeError(f"lfilter: zi must be like x with {delays} delays, not {start.type}.")
        rows = pnp.broadcast_to(pnp.moveaxis(start, axis, -1), (*lanes, delays))
        driven = driven + _fitted(rows.reshape(count, delays), length + delays)
    y = driven[:, :length]
    y = feedback(a[1:], y, reverse=False) if len(a) > 1 and y.size else y
    if not state:
        return restored(y)
    return restored(y), restored((driven - spread(y, a))[:, length:])


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
