"""Changing dtype, taking complex numbers apart, and stopping a gradient.

Transposes pair a cotangent with a tangent by `real(sum(ct * t))`, with no conjugate, as in JAX.
"""

from __future__ import annotations

from functools import cache

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled, zeros
from pullback.core.lazy import lax
from pullback.core.types import DType, Value, accumulation_dtype, is_inexact, real_dtype
from pullback.primitives.elementwise.arithmetic import neg
from pullback.primitives.elementwise.base import KEEPS, Elementwise, passing_through
from pullback.primitives.elementwise.logic import not_equal


def numpy_convert(x: Value, dtype: DType) -> Value:
    """`astype`, with XLA's rule for a float that no integer holds: it saturates, and NaN is 0.

    NumPy's own result there depends on the machine, and on the array's length.
    """
    if dtype.kind not in "iu" or not is_inexact(x.dtype) or not x.size:
        return x.astype(dtype)
    least, most = _limits(dtype)
    x = x.astype(accumulation_dtype(x.dtype), copy=False)
    low, high = (float(x.min()), float(x.max())) if x.ndim else (float(x),) * 2
    if least <= low and high <= most:
        return x.astype(dtype)
    # `most + 1` is a power of two, which a float holds exactly.
    inside = np.where((x >= least) & (x < float(most + 1)), x, 0).astype(dtype)
    inside[x < least], inside[x >= float(most + 1)] = least, most
    return inside[()]


@cache
def _limits(dtype: DType) -> tuple[int, int]:
    return np.iinfo(dtype).min, np.iinfo(dtype).max


# From complex it only goes to complex: `cast` takes the real part first.
convert: Elementwise = Elementwise(
    "convert",
    numpy=numpy_convert,
    xla=lambda x, dtype: lax.convert_element_type(x, dtype),
    dtype=lambda old, /, dtype: dtype,
    partials=[lambda t, x, y, dtype: cast(t, dtype) if is_inexact(dtype) else None],
    transpose=lambda ct, x, dtype: (cast(ct, x.dtype),),
    masking=KEEPS,
)


def cast(x: Array, dtype: DType) -> Array:
    if x.type.dtype == dtype:
        return x
    if x.dtype.kind == "c" and dtype.kind != "c":
        return not_equal(x, 0) if dtype.kind == "b" else cast(real(x), dtype)
    if type(x) is Filled:
        return Filled(x.type.with_dtype(dtype), numpy_convert(x.scalar, dtype))
    return convert(x, dtype=dtype)


def widened(x: Array) -> Array:
    """`x`, in float32 if it has half precision."""
    return cast(x, accumulation_dtype(x.dtype))


real: Elementwise = Elementwise(
    "real",
    numpy=lambda z: z.real,
    xla=lambda z: lax.real(z),
    dtype=real_dtype,
    partials=[lambda t, z, x: real(t)],
    transpose=lambda ct, z: (cast(ct, z.dtype),),
    masking=KEEPS,
    kinds="c",
    view=True,
)

imag: Elementwise = Elementwise(
    "imag",
    numpy=lambda z: z.imag,
    xla=lambda z: lax.imag(z),
    dtype=real_dtype,
    partials=[lambda t, z, y: imag(t)],
    transpose=lambda ct, z: (make_complex(zeros(ct.type), neg(ct)),),
    masking=KEEPS,
    kinds="c",
    view=True,
)

conj: Elementwise = Elementwise(
    "conj",
    numpy=np.conj,
    xla=lambda z: lax.conj(z),
    partials=[lambda t, z, y: conj(t)],
    transpose=lambda ct, z: (conj(ct),),
    masking=KEEPS,
    kinds="c",
)


def _complex_dtype(dtype: DType) -> DType:
    return np.promote_types(dtype, np.complex64)


def _numpy_complex(x: Value, y: Value) -> Value:
    # Not `x + 1j * y`, which makes the real part NaN when y is infinite.
    z = np.empty(np.broadcast_shapes(x.shape, y.shape), _complex_dtype(x.dtype))
    z.real, z.imag = x, y
    return z


make_complex: Elementwise = Elementwise(
    "complex",
    numpy=_numpy_complex,
    xla=lambda x, y: lax.complex(*(part.astype(accumulation_dtype(x.dtype)) for part in (x, y))),
    dtype=_complex_dtype,
    partials=[lambda t, x, y, z: make_complex(t, 0), lambda t, x, y, z: make_complex(0, t)],
    transpose=lambda ct, x, y: (real(ct), neg(imag(ct))),
    masking=KEEPS,
    kinds="f",
)

stop_gradient = Elementwise(
    "stop_gradient",
    numpy=lambda x: x,
    xla=lambda x: x,
    rewrite=lambda _, x: x,
    moves=True,
    view=True,
)

# Its operand, under a `label` by which a program's variable can be found.
named = passing_through("name", xla=lambda x, label: x, rewrite=lambda origin, x, label: x)
