"""Eigenvalues and singular values, with their vectors if asked."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Literal, TypeVar

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.lazy import jax, jnp, lax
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
from pullback.primitives.elementwise.logic import bit_not, bit_or, keep, less, replace
from pullback.primitives.indexing.gather import gather_along
from pullback.primitives.linalg.matrices import (
    adjoint,
    by_column,
    by_row,
    columns_of,
    conjugated,
    diagonal,
    identity,
    nan_on_failure,
    on_diagonal,
    over_lanes,
    product,
    transposed,
)
from pullback.primitives.linalg.solves import lu, row_order, solve
from pullback.primitives.reductions.extremes import argmax
from pullback.primitives.rules import Primals
from pullback.primitives.spectra.gaps import INDISTINCT, Divide, dividing_by
from pullback.primitives.spectra.repeated import decomposition
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.sums import kept_shape, summed, unreduced

T = TypeVar("T")


def _values_type(a: ArrayType) -> ArrayType:
    return ArrayType((*a.shape[:-2], min(a.shape[-2:])), real_dtype(a.dtype))


def _over_gaps(divide: Divide, x: Array, sign: Elementwise = sub) -> Array:
    """`x[i, j] / (values[j] - values[i])`, or over their sum, and zero on the diagonal."""
    same = on_diagonal(x.shape)

    def gaps(values: Array) -> Array:
        return replace(sign(by_column(values, x), by_row(values, x)), same, 1)

    return keep(bit_not(same), divide(x, gaps))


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


def _only_if_finite(rule: Callable[..., list[jax.Array]]) -> Callable[..., list[jax.Array]]:
    """LAPACK may never return from an infinity. Such a matrix gives NaN, as in NumPy's rule."""

    def lowering(a: jax.Array, **params: bool) -> list[jax.Array]:
        finite = jnp.isfinite(a).all((-2, -1))

        def kept(x: jax.Array, otherwise: float) -> jax.Array:
            return jnp.where(jnp.expand_dims(finite, range(finite.ndim, x.ndim)), x, otherwise)

        return [kept(y, math.nan) for y in rule(kept(a, 0), **params)]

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
    turned = product(v, _over_gaps(dividing_by(values), inner))
    return [values, v], [_real_part(diagonal(inner)), turned]


def _eigh_turns(divide: Divide, t: Array, values: Array, v: Array, **params: bool) -> list[Array]:
    inner = product(adjoint(v), t, v)
    return [product(v, _over_gaps(divide, mul(0.5, add(inner, adjoint(inner)))))]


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
    xla=_only_if_finite(_with_numpys_signs(_xla_eigh)),
    jvp=_eigh_jvp,
    batch=over_lanes(lambda: eigh),
    follower=decomposition(_eigh_turns),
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


def _divided_by_vectors(v: Array, b: Array) -> Array:
    factors, pivots = lu.bind([stop_gradient(v)], {})
    return solve(v, factors, row_order(pivots, size=v.shape[-1]), b, transpose=False)


def _is_defective(a: Array, values: Array, v: Array) -> Array:
    """Whether two values are equal but for rounding, and their vectors nearly parallel.

    A value's rounding error is bounded entry by entry, so that scaling alone does not count.
    """
    a, values, v = map(stop_gradient, (a, values, v))
    eps, rows = float(np.finfo(v.dtype).eps), v.ndim - 2
    left = absolute(transposed(_divided_by_vectors(v, identity(v.type))))
    errors = summed(mul(left, product(absolute(a), absolute(v))), (rows,))
    gaps = absolute(sub(by_column(values, v), by_row(values, v)))
    apart = bit_or(less(by_column(mul(INDISTINCT * eps, errors), gaps), gaps), on_diagonal(v.shape))
    independent = by_column(less(summed(left, (rows,)), eps ** (-1 / 3)), apart)
    return summed(bit_not(bit_or(apart, independent)), (rows, rows + 1))


def _eig_turned(divide: Divide, inner: Array, v: Array) -> Array:
    # LAPACK keeps each vector's length at 1, and its largest entry real.
    change, rows = product(v, _over_gaps(divide, inner)), v.ndim - 2
    stretch = real(summed(mul(conj(v), change), (rows,)))
    largest = reshaped(argmax(absolute(v), axis=rows), kept_shape(v.shape, (rows,)))
    turn = imag(div(*(gather_along(x, largest, rows) for x in (change, v))))
    excess = make_complex(stretch, reshaped(turn, stretch.shape))
    return sub(change, mul(v, by_column(excess, v)))


def _eig_turns(divide: Divide, t: Array, values: Array, v: Array, **params: bool) -> list[Array]:
    return [_eig_turned(divide, _divided_by_vectors(v, product(cast(t, v.dtype), v)), v)]


def _eig_jvp(
    primals: Primals, tangents: Sequence[Array], vectors: bool
) -> tuple[list[Array], list[Tangent]]:
    values, v = eig.bind(primals, {"vectors": True})
    if not v.size:
        return [values, v][: 1 + vectors], [None] * (1 + vectors)
    # The vectors of a defective matrix are no basis, and any slope found from them is noise.
    flaw = replace(
        Filled(v.type.with_shape(v.shape[:-2]), 1), _is_defective(primals[0], values, v), math.nan
    )
    moved = product(
        cast(tangents[0], v.dtype), mul(v, unreduced(flaw, v.shape, (v.ndim - 2, v.ndim - 1)))
    )
    inner = _divided_by_vectors(v, moved)
    if not vectors:
        return [values], [diagonal(inner)]
    return [values, v], [diagonal(inner), _eig_turned(dividing_by(values), inner, v)]


eig: Primitive = Primitive(
    "eig",
    abstract=_eig_abstract,
    numpy=nan_on_failure(_eig_abstract, _numpy_eig),
    xla=_xla_eig,
    jvp=_eig_jvp,
    batch=over_lanes(lambda: eig),
    follower=decomposition(_eig_turns),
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


def _svd_turned(
    divide: Divide, t: Array, inner: Array, u: Array, v: Array, full: bool
) -> list[Array]:
    """The tangents of U and the adjoint of V, from their reduced forms and `inner`."""
    rows, columns = t.shape[-2:]

    def over_values(x: Array) -> Array:
        return divide(x, lambda s: by_column(s, x))

    spread = _over_gaps(divide, mul(0.5, add(inner, adjoint(inner))))
    twist = _over_gaps(divide, mul(0.5, sub(inner, adjoint(inner))), add)
    u_turn, v_turn = add(spread, twist), sub(spread, twist)
    if t.dtype.kind == "c":
        phase = over_values(make_complex(0, imag(inner)))
        u_turn = add(u_turn, keep(on_diagonal(inner.shape), phase))
    u_tangent, v_tangent = product(u, u_turn), product(v, v_turn)
    if rows > columns:
        u_tangent = add(u_tangent, over_values(sub(product(t, v), product(u, inner))))
    if columns > rows:
        outside = sub(product(adjoint(t), u), product(v, adjoint(inner)))
        v_tangent = add(v_tangent, over_values(outside))
    if full:
        # The extra vectors are not unique, so using them makes a derivative NaN.
        u_tangent, v_tangent = (_undefined_beyond(x, t) for x in (u_tangent, v_tangent))
    return [u_tangent, adjoint(v_tangent)]


def _svd_turns(
    divide: Divide, t: Array, s: Array, u: Array, vh: Array, vectors: bool, full: bool
) -> list[Array]:
    u, v = (columns_of(x, range(s.shape[-1])) for x in (u, adjoint(vh)))
    return _svd_turned(divide, t, product(adjoint(u), t, v), u, v, full)


def _svd_jvp(
    primals: Primals, tangents: Sequence[Array], vectors: bool, full: bool
) -> tuple[list[Array], list[Tangent]]:
    (t,), (s, u, vh) = tangents, svd.bind(primals, {"vectors": True, "full": False})
    v, (rows, columns) = adjoint(vh), t.shape[-2:]
    if not vectors:
        return [s], [_sandwiched_diagonal(u, t, v)]
    inner, full = product(adjoint(u), t, v), full and rows != columns
    turned = _svd_turned(dividing_by(s), t, inner, u, v, full)
    results = svd.bind(primals, {"vectors": True, "full": True}) if full else [s, u, vh]
    return results, [_real_part(diagonal(inner)), *turned]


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
    xla=_only_if_finite(_with_numpys_signs(_svd_by(lambda: lax.linalg.svd))),
    jvp=_svd_jvp,
    batch=over_lanes(lambda: svd),
    follower=decomposition(_svd_turns, divides_by_values=True),
    hints=Hints(prune=_without_unused_vectors),
    multiple=True,
)
