"""Checking and converting the operands of linear algebra."""

from pullback._frontend import dtypes
from pullback._frontend.arrays import as_array, common_shape, promoted
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import DType, accumulation_dtype, float_info
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.logic import keep
from pullback.primitives.linalg.matrices import adjoint, on_diagonal, triangle
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import stretched


def lapack_dtype(dtype: DType) -> DType:
    return accumulation_dtype(dtypes.quotient(dtype))


def matrices(a: object, name: str, square: bool = True) -> Array:
    x = as_array(a, name)
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        wanted = "square matrices" if square else "matrices"
        raise ShapeError(f"{name}: needs {wanted} on the last two axes, but got {x.type}.")
    return cast(x, lapack_dtype(x.dtype))._with_weak_type(False)


def system(a: Array, b: Array, name: str, vector: bool) -> tuple[Array, Array]:
    """A matrix and columns of one dtype, whose leading axes are broadcast together."""
    a, b = promoted([a, reshaped(b, (*b.shape, 1)) if vector else b], lapack_dtype)
    if b.ndim < 2 or b.shape[-2] != a.shape[-2]:
        raise ShapeError(
            f"{name}: the matrix {a.type} needs a right-hand side with {a.shape[-2]} rows, but got "
            f"{b.type}. For a stack of vectors, pass b[..., None]."
        )
    lanes = common_shape([a.shape[:-2], b.shape[:-2]], name)
    return stretched(a, lanes + a.shape[-2:]), stretched(b, lanes + b.shape[-2:])


def hermitian_part(a: Array) -> Array:
    # Halving first cannot overflow.
    half = a * 0.5
    return half + adjoint(half)


def mirrored(a: Array, lower: bool) -> Array:
    """The Hermitian matrix that one triangle describes."""
    off = triangle(a, lower, strict=True)
    return off + adjoint(off) + keep(on_diagonal(a.shape), a.real)


def epsilon(x: Array) -> float:
    return float(float_info(x.dtype).eps)
