"""Discrete Fourier transforms along one axis. An inverse divides by the length."""

from __future__ import annotations

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import HostArray
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import NO_HINTS
from pullback.core.program import Atom
from pullback.core.types import ArrayType, DType, real_dtype
from pullback.primitives.elementwise.arithmetic import div, mul
from pullback.primitives.elementwise.casts import conj
from pullback.primitives.linalg.masked import ALONG_AXIS
from pullback.primitives.sparsity_rules import mixing
from pullback.primitives.structural.linear import Linear
from pullback.primitives.structural.sums import stretched


def _on_last_axis(name: str, x: jax.Array, axis: int, length: int) -> jax.Array:
    result: jax.Array = lax.fft(jnp.moveaxis(x, axis, -1), lax.FftType[name], (length,))
    return jnp.moveaxis(result, -1, axis)


def _with_length(x: ArrayType, axis: int, length: int, dtype: DType) -> ArrayType:
    return ArrayType((*x.shape[:axis], length, *x.shape[axis + 1 :]), dtype)


fft: Linear = Linear(
    "fft",
    abstract=lambda x, axis, inverse: x,
    numpy=lambda x, axis, inverse: (np.fft.ifft if inverse else np.fft.fft)(x, axis=axis),
    xla=lambda x, axis, inverse: _on_last_axis(
        "IFFT" if inverse else "FFT", x, axis, x.shape[axis]
    ),
    # The matrix is symmetric.
    transpose=lambda ct, x, axis, inverse: (fft(ct, axis=axis, inverse=inverse),),
    batch=lambda size, xs, batched, axis, inverse: fft(xs[0], axis=axis + 1, inverse=inverse),
    masking=ALONG_AXIS,
    sparsity=lambda x, axis, inverse: mixing(x, axis),
    hints=NO_HINTS,
)


def _times_occurring(like: Array, axis: int, length: int, scale: float) -> Array:
    """How often each frequency of a real signal stands in its whole spectrum, times `scale`."""
    times = np.full(like.shape[axis], 2 * scale, like.dtype)
    times[[0, -1] if length % 2 == 0 else 0] = scale
    return stretched(HostArray(times.reshape(-1, *[1] * (like.ndim - axis - 1))), like.shape)


def _rfft_transpose(ct: Array, x: Atom, axis: int) -> tuple[Array]:
    length = x.shape[axis]
    weighted = div(conj(ct), _times_occurring(ct, axis, length, 1 / length))
    return (irfft(weighted, axis=axis, length=length),)


rfft: Linear = Linear(
    "rfft",
    abstract=lambda x, axis: _with_length(
        x, axis, x.shape[axis] // 2 + 1, np.promote_types(x.dtype, np.complex64)
    ),
    numpy=lambda x, axis: np.fft.rfft(x, axis=axis),
    xla=lambda x, axis: _on_last_axis("RFFT", x, axis, x.shape[axis]),
    transpose=_rfft_transpose,
    batch=lambda size, xs, batched, axis: rfft(xs[0], axis=axis + 1),
    masking=ALONG_AXIS,
    sparsity=lambda x, axis: mixing(x, axis, x.shape[axis] // 2 + 1),
    hints=NO_HINTS,
)


def _irfft_transpose(ct: Array, x: Atom, axis: int, length: int) -> tuple[Array]:
    spectrum = conj(rfft(ct, axis=axis))
    return (mul(spectrum, _times_occurring(spectrum, axis, length, 1 / length)),)


irfft: Linear = Linear(
    "irfft",
    abstract=lambda x, axis, length: _with_length(x, axis, length, real_dtype(x.dtype)),
    numpy=lambda x, axis, length: np.fft.irfft(x, length, axis),
    xla=lambda x, axis, length: _on_last_axis("IRFFT", x, axis, length),
    transpose=_irfft_transpose,
    batch=lambda size, xs, batched, axis, length: irfft(xs[0], axis=axis + 1, length=length),
    masking=ALONG_AXIS,
    sparsity=mixing,
    hints=NO_HINTS,
)
