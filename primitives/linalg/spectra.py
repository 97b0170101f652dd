"""Eigenvalues and singular values, with their vectors if asked."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypeVar

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Hints, Primitive, Tangent
from pullback.core.program import Equation
from pullback.core.types import ArrayType, Value, real_dtype
from pullback.primitives.elementwise.arithmetic import div, mul, sub
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.elementwise.casts import (
    cast,
    conj,
    imag,
    make_complex,
    real,
    stop_gradient,
)
from pullback.primitives.elementwise.kinks import absolute
from pullback.primitives.elementwise.logic import bit_not, keep, less, replace
from pullback.primitives.indexing.gather import gather_along
from pullback.primitives.linalg.matrices import (
    adjoint,
    by_column,
    by_row,
    conjugated,
    diagonal,
    nan_on_failure,
    on_diagonal,
    over_lanes,
    product,
)
from pullback.primitives.linalg.solves import lu, row_order, solve
from pullback.primitives.reductions.extremes import argmax, reduce_max
from pullback.primitives.rules import Primals
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import kept_shape, summed, unreduced

T = TypeVar("T")

# Values closer than this many roundings of the largest may be equal.
_INDISTINCT = 16


def _values_type(a: ArrayType) -> ArrayType:
    return ArrayType((*a.shape[:-2], min(a.shape[-2:])), real_dtype(a.dtype))


def _resolved(gaps: Array, values: Array) -> Array:
    """The gaps between values, as exactly zero where they are only rounding.

    Vectors have no derivative there, and dividing by such a gap would give a finite wrong one.
    """
    if not gaps.size:
        return gaps
    largest = reduce_max(absolute(stop_gradient(values)), axes=(values.ndim - 1,))
    noise = mul(_INDISTINCT * float(np.finfo(values.dtype).eps), largest)
    axes = tuple(range(largest.ndim, gaps.ndim))
    return keep(less(unreduced(noise, gaps.shape, axes), absolute(stop_gradient(gaps))), gaps)


def _over_gaps(x: Array, values: Array, sign: Elementwise = sub) -> Array:
    """`x[i, j] / (values[j] - values[i])`, or over their sum, and zero on the diagonal."""
    same = on_diagonal(x.shape)
    gaps = _resolved(sign(by_column(values, x), by_row(values, x)), values)
    return keep(bit_not(same), div(x, replace(gaps, same, 1)))


def _real_part(x: Array) -> Array:
    return cast(x, real_dtype(x.dtype))


def _sandwiched_diagonal(left: Array, t: Array, right: Array) -> Array:
    return _real_part(summed(mul(conjugated(left), product(t, right)), (t.ndim - 2,)))


def _with_numpys_signs(rule: Callable[..., list[jax.Array]]) -> Callable[..., list[jax.Array]]:
    """NumPy finds vectors in double precision. In single, LAPACK often gives them other signs."""

    def lowering(a: jax.Array, vectors: bool, **params: bool) -> list[jax.Array]:
        usual = partial(rule, vectors=vectors, **params)
        if not vectors or a.dtype.char in "dD":
            return usual(a)

        def in_double(a: jax.Array) -> list[jax.Array]:
            values, *bases = usual(a.astype(np.promote_types(a.dtype, np.float64)))
            return [values.astype(np.float32), *(x.astype(a.dtype) for x in bases)]

        return list(lax.platform_dependent(a, cpu=in_double, default=usual))

    return lowering


def _eigh_abstract(a: ArrayType, vectors: bool, lower: bool = True) -> list[ArrayType]:
    return [_values_type(a), a][: 1 + vectors]


def _numpy_eigh(a: Value, vectors: bool, lower: bool) -> list[Value]:
    half: Literal["L", "U"] = "L" if lower else "U"
    return list(np.linalg.eigh(a, half)) if vectors else [np.linalg.eigvalsh(a, half)]


def _xla_eigh(a: jax.Array, vectors: bool, lower: bool) -> list[jax.Array]:
    return list(lax.linalg.eigh(a, lower=lower, symmetrize_input=False))[::-1][: 1 + vectors]


def _eigh_jvp(
    primals: Primals, tangents: Sequence[Array], vectors: bool, lower: bool
) -> tuple[list[Array], list[Tangent]]:
    (t,), (values, v) = tangents, eigh.bind(primals, {"vectors": True, "lower": lower})
    if not vectors:
        return [values], [_sandwiched_diagonal(v, t, v)]
    inner = product(adjoint(v), t, v)
    return [values, v], [_real_part(diagonal(inner)), product(v, _over_gaps(inner, values))]


def _without_unused_vectors(equation: Equation, used: list[bool]) -> Equation:
    if any(used[1:]) or not equation.params["vectors"]:
        return equation
    params = {**equation.params, "vectors": False}
    return equation._replace(params=params, outputs=equation.outputs[:1])


# Of a Hermitian matrix, in ascending order. The vectors' signs depend on which triangle is read.
eigh: Primitive = Primitive(
    "eigh",
    abstract=_eigh_abstract,
    numpy=nan_on_failure(_eigh_abstract, _numpy_eigh),
    xla=_with_numpys_signs(_xla_eigh),
    jvp=_eigh_jvp,
    batch=over_lanes(lambda: eigh),
    hints=Hints(prune=_without_unused_vectors),
    multiple=True,
)


def _eig_abstract(a: ArrayType, vectors: bool) -> list[ArrayType]:
    dtype = np.promote_types(a.dtype, np.complex64)
    return [type.with_dtype(dtype) for type in _eigh_abstract(a, vectors)]


def _numpy_eig(a: Value, vectors: bool) -> list[Value]:
    results = np.linalg.eig(a) if vectors else [np.linalg.eigvals(a)]
    return [x.astype(np.promote_types(a.dtype, np.complex64), copy=False) for x in results]


def _xla_eig(a: jax.Array, vectors: bool) -> list[jax.Array]:
    return list(
        lax.linalg.eig(a, compute_left_eigenvectors=False, compute_right_eigenvectors=vectors)
    )


def _eig_jvp(
    primals: Primals, tangents: Sequence[Array], vectors: bool
) -> tuple[list[Array], list[Tangent]]:
    values, v = eig.bind(primals, {"vectors": True})
    factors, pivots = lu.bind([stop_gradient(v)], {})
    order, moved = row_order(pivots, size=v.shape[-1]), product(cast(tangents[0], v.dtype), v)
    inner = solve(v, factors, order, moved, transpose=False)
    if not vectors:
        return [values], [diagonal(inner)]
    if not v.size:
        return [values, v], [None, None]
    # LAPACK keeps each vector's length at 1, and its largest entry real.
    change, rows = product(v, _over_gaps(inner, values)), v.ndim - 2
    stretch = real(summed(mul(conj(v), change), (rows,)))
    largest = reshaped(argmax(absolute(v), axis=rows), kept_shape(v.shape, (rows,)))
    turn = imag(div(*(gather_along(x, largest, rows) for x in (change, v))))
    excess = make_complex(stretch, reshaped(turn, stretch.shape))
    return [values, v], [diagonal(inner), sub(change, mul(v, by_column(excess, v)))]


eig: Primitive = Primitive(
    "eig",
    abstract=_eig_abstract,
    numpy=nan_on_failure(_eig_abstract, _numpy_eig),
    xla=_xla_eig,
    jvp=_eig_jvp,
    batch=over_lanes(lambda: eig),
    multiple=True,
)


def _svd_abstract(a: ArrayType, vectors: bool, full: bool) -> list[ArrayType]:
    *lanes, rows, columns = a.shape
    left, right = (rows, columns) if full else (min(rows, columns),) * 2
    bases = [a.with_shape((*lanes, rows, left)), a.with_shape((*lanes, right, columns))]
    return [_values_type(a), *bases * vectors]


def _svd_by(library: Callable[[], Callable[..., T]]) -> Callable[..., list[T]]:
    def compute(a: T, vectors: bool, full: bool) -> list[T]:
        result = library()(a, full_matrices=full, compute_uv=vectors)
        return [result[1], result[0], result[2]] if isinstance(result, tuple | list) else [result]

    return compute


def _svd_jvp(
    primals: Primals, tangents: Sequence[Array], vectors: bool, full: bool
) -> tuple[list[Array], list[Tangent]]:
    (t,), (s, u, vh) = tangents, svd.bind(primals, {"vectors": True, "full": False})
    v, (rows, columns) = adjoint(vh), t.shape[-2:]
    if not vectors:
        return [s], [_sandwiched_diagonal(u, t, v)]
    inner = product(adjoint(u), t, v)
    spread = _over_gaps(mul(0.5, add(inner, adjoint(inner))), s)
    twist = _over_gaps(mul(0.5, sub(inner, adjoint(inner))), s, add)
    u_turn, v_turn, sizes = add(spread, twist), sub(spread, twist), _resolved(s, s)
    if t.dtype.kind == "c":
        phase = div(make_complex(0, imag(diagonal(inner))), cast(sizes, t.dtype))
        u_turn = add(u_turn, keep(on_diagonal(inner.shape), by_column(phase, inner)))
    u_tangent, v_tangent = product(u, u_turn), product(v, v_turn)
    if rows > columns:
        u_tangent = add(u_tangent, div(sub(product(t, v), product(u, inner)), by_column(sizes, u)))
    if columns > rows:
        outside = sub(product(adjoint(t), u), product(v, adjoint(inner)))
        v_tangent = add(v_tangent, div(outside, by_column(sizes, v)))
    if full and rows != columns:
        # The extra vectors are not unique, so using them makes a derivative NaN.
        s, u, vh = svd.bind(primals, {"vectors": True, "full": True})
        u_tangent, v_tangent = (_undefined_beyond(x, t) for x in (u_tangent, v_tangent))
    return [s, u, vh], [_real_part(diagonal(inner)), u_tangent, adjoint(v_tangent)]


def _undefined_beyond(tangent: Array, source: Array) -> Array:
    """The tangent of some columns, and then NaN for the others of a square matrix."""
    *lanes, rows, known = tangent.shape
    axes = (source.ndim - 2, source.ndim - 1)
    extra = unreduced(summed(source, axes), (*lanes, rows, rows - known), axes)
    return concatenate(tangent, mul(extra, math.nan), axis=axes[1]) if rows > known else tangent


# The values in descending order, and then U and the adjoint of V.
svd: Primitive = Primitive(
    "svd",
    abstract=_svd_abstract,
    numpy=nan_on_failure(_svd_abstract, _svd_by(lambda: np.linalg.svd)),
    xla=_with_numpys_signs(_svd_by(lambda: lax.linalg.svd)),
    jvp=_svd_jvp,
    batch=over_lanes(lambda: svd),
    hints=Hints(prune=_without_unused_vectors),
    multiple=True,
)
