"""Triangular systems, and the Cholesky, LU and QR factorisations that lead to them."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from types import ModuleType

import numpy as np

from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.lazy import jax, jnp, lax, scipy_linalg
from pullback.core.primitive import BatchRule, Primitive, Tangent, TransposeRule
from pullback.core.program import Atom
from pullback.core.quiet import quiet
from pullback.core.types import INDEX, ArrayType, Value
from pullback.interpreters.analysis.reach import Reach
from pullback.primitives.elementwise.arithmetic import mul, neg, sub
from pullback.primitives.elementwise.base import add, total
from pullback.primitives.elementwise.casts import imag, make_complex, stop_gradient
from pullback.primitives.elementwise.logic import (
    keep,
    less_equal,
    select,
)
from pullback.primitives.indexing.gather import gather, lane_indices
from pullback.primitives.linalg.masked import Masks, Twin, anywhere, by_twin
from pullback.primitives.linalg.matrices import (
    adjoint,
    by_column,
    by_row,
    columns_of,
    each_matrix,
    identity,
    nan_on_failure,
    on_diagonal,
    over_lanes,
    product,
    rows_of,
    transposed,
    triangle,
)
from pullback.primitives.reductions.extremes import reduce_max
from pullback.primitives.rules import Primals, Tangents, instantiate, known
from pullback.primitives.sparsity_rules import mixing
from pullback.primitives.structural.layout import iota, move_axis, reshaped
from pullback.primitives.structural.slicing import along, embedded, overwritten, whole
from pullback.primitives.structural.sums import batch_all, stretched, summed, unreduced

_PREFIXES = {"f": "s", "d": "d", "F": "c", "D": "z"}
_PIVOT = np.dtype(np.int32)
# For larger matrices, LAPACK's speed outweighs the cost of calling it for each one.
_LARGEST_ELIMINATED = 10


def _substitute(a: Value, b: Value, lower: bool, unit: bool) -> Value:
    """Row by row, for all the lanes at once."""
    x, size = np.array(b), a.shape[-1]
    for row in range(size)[:: 1 if lower else -1]:
        done = slice(row) if lower else slice(row + 1, size)
        x[..., row, :] -= np.einsum("...i,...ij->...j", a[..., row, done], x[..., done, :])
        if not unit:
            x[..., row, :] /= a[..., row, row, None]
    return x


@quiet
def _numpy_triangular(a: Value, b: Value, lower: bool, unit: bool, transpose: bool) -> Value:
    if transpose:
        a, lower = a.mT, not lower
    if math.prod(a.shape[:-2]) > 4 * a.shape[-1]:
        return _substitute(a, b, lower, unit)
    trsm = getattr(scipy_linalg.blas, _PREFIXES[a.dtype.char] + "trsm")

    def one(a: Value, b: Value) -> list[Value]:
        # BLAS reads by columns, so a transposed view saves a copy.
        if a.flags.f_contiguous:
            return [trsm(1, a, b, lower=lower, diag=unit)]
        return [trsm(1, a.T, b, lower=not lower, trans_a=1, diag=unit)]

    return each_matrix(one, [ArrayType(b.shape, b.dtype)], a, b)[0]


def _xla_triangular(
    a: jax.Array, b: jax.Array, lower: bool, unit: bool, transpose: bool
) -> jax.Array:
    return lax.linalg.triangular_solve(
        a, b, left_side=True, lower=lower, transpose_a=transpose, unit_diagonal=unit
    )


def _system_change(change: Tangent, x: Array, b_tangent: Tangent, transpose: bool) -> Array:
    """The right-hand side whose solution is the tangent of `x`."""
    drift = None if change is None else neg(product(transposed(change) if transpose else change, x))
    return instantiate(total([b_tangent, drift]), x)


def _triangular_jvp(primals: Primals, tangents: Tangents, **params: bool) -> tuple[Array, Tangent]:
    (a, b), (a_tangent, b_tangent) = primals, tangents
    x = triangular_solve(a, b, **params)
    change = None if a_tangent is None else triangle(a_tangent, params["lower"], params["unit"])
    return x, triangular_solve(
        a, _system_change(change, x, b_tangent, params["transpose"]), **params
    )


def _solver_transpose(primitive: Callable[[], Primitive]) -> TransposeRule:
    def rule(ct: Array, *operands: Atom, transpose: bool, **params: bool) -> list[Tangent]:
        system = [known("solve", x) for x in operands[:-1]]
        return [*[None] * len(system), primitive()(*system, ct, **params, transpose=not transpose)]

    return rule


def _solver_sparsity(*operands: Reach, **params: object) -> Reach:
    return mixing(operands[-1], len(operands[-1].shape) - 2)


def _solver_batch(primitive: Callable[[], Primitive]) -> BatchRule:
    def rule(size: int, operands: Primals, batched: Flags, **params: bool) -> Array:
        if any(batched[:-1]):
            return primitive()(*batch_all(size, operands, batched), **params)
        # One matrix serves all the lanes, as more columns.
        b = move_axis(operands[-1], 0, operands[-1].ndim - 1)
        wide = reshaped(b, (*b.shape[:-2], b.shape[-2] * size))
        return move_axis(
            reshaped(primitive()(*operands[:-1], wide, **params), b.shape), b.ndim - 1, 0
        )

    return rule


# The `x` of `a @ x = b`, or of `a.T @ x = b`. Only one triangle of `a` is read.
triangular_solve: Primitive = Primitive(
    "triangular_solve",
    abstract=lambda a, b, **params: b,
    numpy=_numpy_triangular,
    xla=_xla_triangular,
    jvp=_triangular_jvp,
    transpose=_solver_transpose(lambda: triangular_solve),
    batch=_solver_batch(lambda: triangular_solve),
    masking=by_twin(lambda: masked_triangular_solve, solves=True),
    sparsity=_solver_sparsity,
)


def _from_first_on(flags: Array, downwards: bool) -> Array:
    """In each column, the entries from the first that is flagged, going down or up."""
    axis, size = flags.ndim - 2, flags.shape[-2]
    rows = iota(shape=flags.shape, axis=axis, dtype=_PIVOT)
    to_go = sub(size, rows) if downwards else add(rows, 1)
    first = reduce_max(keep(flags, to_go), axes=(axis,))
    return less_equal(to_go, unreduced(first, flags.shape, (axis,)))


def _triangular_reach(
    operands: Primals, masks: Masks, lower: bool, unit: bool, transpose: bool
) -> Array:
    assert masks[-1] is not None
    return _from_first_on(masks[-1], lower != transpose)


def _triangular_mend(plain: Array, operands: Primals, masks: Masks, **params: bool) -> Array:
    """The identity takes the place of the coefficients of unknowns that are discarded."""
    (a, b), live = operands, _triangular_reach(operands, masks, **params)
    used = (by_row if params["transpose"] else by_column)(
        summed(live, (b.ndim - 1,)), on_diagonal(a.shape)
    )
    return keep(live, triangular_solve(select(used, a, identity(a.type)), b, **params))


def _xla_masked_triangular(
    a: jax.Array, b: jax.Array, mask: jax.Array, masked: Flags, **params: bool
) -> jax.Array | None:
    """With several columns, a pass over `a` costs less than testing the result first."""
    return (
        masked_triangular_solve.xla_mended(b, a, b, mask, masked=masked, **params)
        if b.shape[-1] > 1
        else None
    )


masked_triangular_solve: Twin = Twin(
    triangular_solve,
    reach=_triangular_reach,
    mend=_triangular_mend,
    shortcut=_xla_masked_triangular,
)


def _divided(a: Array, b: Array, lower: bool, unit: bool = False) -> Array:
    return triangular_solve(a, b, lower=lower, unit=unit, transpose=False)


def _divided_on_right(b: Array, upper: Array) -> Array:
    return transposed(
        triangular_solve(upper, transposed(b), lower=False, unit=False, transpose=True)
    )


def _cholesky_jvp(primals: Primals, tangents: Sequence[Array]) -> tuple[Array, Tangent]:
    factor = cholesky(primals[0])
    inner = _divided_on_right(_divided(factor, tangents[0], lower=True), adjoint(factor))
    halved = select(on_diagonal(inner.shape), mul(0.5, inner), triangle(inner, lower=True))
    return factor, product(factor, halved)


def _xla_cholesky(a: jax.Array) -> jax.Array:
    """A failure makes the whole matrix NaN, as it does in NumPy's rule, and not just a triangle."""
    factor = lax.linalg.cholesky(a, symmetrize_input=False)
    sound = jnp.isfinite(jnp.diagonal(factor, 0, -2, -1)).all(-1)
    return jnp.where(sound[..., None, None], factor, math.nan)


# The lower factor of a Hermitian matrix.
cholesky: Primitive = Primitive(
    "cholesky",
    abstract=lambda a: a,
    numpy=nan_on_failure(lambda a: a, np.linalg.cholesky),
    xla=_xla_cholesky,
    jvp=_cholesky_jvp,
    batch=lambda size, xs, batched: cholesky(xs[0]),
)


def _numpy_row_order(pivots: Value, size: int) -> Value:
    if pivots.ndim == 1:
        rows = list(range(size))
        for row, other in enumerate(pivots.tolist()):
            rows[row], rows[other] = rows[other], rows[row]
        return np.array(rows, INDEX)
    order = np.tile(np.arange(size), (*pivots.shape[:-1], 1))
    for row in range(pivots.shape[-1]):
        others = pivots[..., row : row + 1]
        swapped = np.take_along_axis(order, others, -1)
        np.put_along_axis(order, others, order[..., row : row + 1].copy(), -1)
        order[..., row : row + 1] = swapped
    return order


# Where LAPACK's pivots, which are successive swaps, take each row from.
row_order: Primitive = Primitive(
    "row_order",
    abstract=lambda pivots, size: ArrayType((*pivots.shape[:-1], size), INDEX),
    numpy=_numpy_row_order,
    xla=lambda pivots, size: lax.linalg.lu_pivots_to_permutation(pivots, size).astype(INDEX),
    batch=lambda lanes, xs, batched, size: row_order(xs[0], size=size),
)


def reordered(x: Array, order: Array) -> Array:
    return gather(x, *lane_indices(order, order.ndim - 1))


def _lu_abstract(a: ArrayType) -> list[ArrayType]:
    return [a, ArrayType((*a.shape[:-2], min(a.shape[-2:])), _PIVOT)]


@quiet
def _eliminate(a: Value) -> list[Value]:
    """Column by column, for all the lanes at once, with the pivots that LAPACK would choose."""
    x = np.moveaxis(a.reshape(-1, *a.shape[-2:]), 0, -1).copy()
    lanes = np.arange(x.shape[-1])
    pivots = np.empty((len(lanes), min(a.shape[-2:])), _PIVOT)
    for k in range(pivots.shape[1]):
        column = x[k:, k]
        sizes = abs(column.real) + abs(column.imag) if a.dtype.kind == "c" else abs(column)
        pivots[:, k] = best = k + sizes.argmax(0)
        x[best, :, lanes], x[k] = x[k].T.copy(), x[best, :, lanes].T
        column[1:] /= np.where(column[0] == 0, 1, column[0])
        x[k + 1 :, k + 1 :] -= column[1:, None] * x[k, k + 1 :]
    return [np.moveaxis(x, -1, 0).reshape(a.shape), pivots.reshape(*a.shape[:-2], -1)]


def _factorise(a: Value) -> list[Value]:
    size = max(a.shape[-2:])
    if a.size and size <= _LARGEST_ELIMINATED and math.prod(a.shape[:-2]) > 16 * size:
        return _eliminate(a)
    getrf = getattr(scipy_linalg.lapack, _PREFIXES[a.dtype.char] + "getrf")
    return each_matrix(lambda one: getrf(one)[:2], _lu_abstract(ArrayType(a.shape, a.dtype)), a)


def _is_spoilt(xp: ModuleType, a: object, factors: object) -> Value:
    """Whether anything but an infinite pivot is not finite, before or after."""
    before, after = (xp.sum(~xp.isfinite(x), (-2, -1)) for x in (a, factors))
    spoilt: Value = xp.maximum(before, after) > xp.isinf(xp.diagonal(factors, 0, -2, -1)).sum(-1)
    return spoilt


def _numpy_lu(a: Value) -> list[Value]:
    factors, pivots = _factorise(a)
    if not np.isfinite(factors).all():
        spoilt = _is_spoilt(np, a, factors)
        factors[spoilt], pivots[spoilt] = math.nan, np.arange(pivots.shape[-1])
    return [factors, pivots]


def _xla_lu(a: jax.Array) -> list[jax.Array]:
    factors, pivots, _ = lax.linalg.lu(a)
    spoilt = _is_spoilt(jnp, a, factors)[..., None]
    return [
        jnp.where(spoilt[..., None], math.nan, factors),
        jnp.where(spoilt, jnp.arange(pivots.shape[-1], dtype=_PIVOT), pivots),
    ]


def _lu_jvp(primals: Primals, tangents: Sequence[Array]) -> tuple[list[Array], list[Tangent]]:
    factors, pivots = lu.bind(primals, {})
    *lanes, rows, columns = factors.shape

    def square(size: int, lower: bool) -> Array:
        """A factor, made square by the identity."""
        shape, span = (*lanes, size, size), range(min(rows, columns))
        part = columns_of(factors, span) if lower else rows_of(factors, span)
        blank = identity(factors.type.with_shape(shape))
        return overwritten(blank, triangle(part, lower, strict=lower), whole(part.shape))

    low, high = square(rows, lower=True), square(columns, lower=False)
    change = reordered(tangents[0], row_order(pivots, size=rows))
    inner = _divided_on_right(_divided(low, change, lower=True, unit=True), high)
    below, above = triangle(inner, lower=True, strict=True), triangle(inner, lower=False)
    tangent = add(
        add(product(triangle(low, True, strict=True), below), below), product(above, high)
    )
    return [factors, pivots], [tangent, None]


# Both factors in one matrix, without the lower one's unit diagonal; and the pivots. Libraries
# differ on NaN and on `inf / inf`, so spoilt factors are all NaN, with no row exchanged.
lu: Primitive = Primitive(
    "lu",
    abstract=_lu_abstract,
    numpy=_numpy_lu,
    xla=_xla_lu,
    jvp=_lu_jvp,
    batch=over_lanes(lambda: lu),
    multiple=True,
)


def _numpy_solve(a: Value, factors: Value, order: Value, b: Value, transpose: bool) -> Value:
    def rows(x: Value, order: Value) -> Value:
        return x[order] if order.ndim == 1 else np.take_along_axis(x, order[..., None], -2)

    x = b if transpose else rows(b, order)
    if x.ndim == 2 and x.size:
        getrs = getattr(scipy_linalg.lapack, _PREFIXES[x.dtype.char] + "getrs")
        x, _ = getrs(factors, np.arange(len(x), dtype=_PIVOT), x, transpose)
    else:
        for lower in (not transpose, transpose):
            x = _numpy_triangular(factors, x, lower, lower, transpose)
    return rows(x, np.argsort(order)) if transpose else x


def _xla_solve(
    a: jax.Array, factors: jax.Array, order: jax.Array, b: jax.Array, transpose: bool
) -> jax.Array:
    x = b if transpose else jnp.take_along_axis(b, order[..., None], -2)
    for lower in (not transpose, transpose):
        x = _xla_triangular(factors, x, lower, lower, transpose)
    return jnp.take_along_axis(x, jnp.argsort(order)[..., None], -2) if transpose else x


def _solve_jvp(primals: Primals, tangents: Tangents, transpose: bool) -> tuple[Array, Tangent]:
    x = solve(*primals, transpose=transpose)
    change = _system_change(tangents[0], x, tangents[-1], transpose)
    return x, solve(*primals[:-1], change, transpose=transpose)


# Its operands are `a`, the factors and row order of `a`, and `b`. The value needs only the factors,
# and the derivative only `a`, so one factorisation serves every order of derivative.
solve: Primitive = Primitive(
    "solve",
    abstract=lambda a, factors, order, b, transpose: b,
    numpy=_numpy_solve,
    xla=_xla_solve,
    jvp=_solve_jvp,
    transpose=_solver_transpose(lambda: solve),
    batch=_solver_batch(lambda: solve),
    masking=by_twin(lambda: masked_solve, solves=True),
    sparsity=_solver_sparsity,
)


def _kept_columns(operands: Primals, masks: Masks, transpose: bool) -> Array:
    assert masks[-1] is not None
    return anywhere(masks[-1], masks[-1].ndim - 2)


def _without_columns(plain: Array, operands: Primals, masks: Masks, transpose: bool) -> Array:
    return keep(stretched(_kept_columns(operands, masks, transpose), plain.shape), plain)


masked_solve: Twin = Twin(solve, reach=_kept_columns, mend=_without_columns)


def _qr_abstract(a: ArrayType, full: bool) -> list[ArrayType]:
    *lanes, rows, columns = a.shape
    inner = rows if full else min(rows, columns)
    return [a.with_shape((*lanes, rows, inner)), a.with_shape((*lanes, inner, columns))]


def _complete_qr_jvp(a: Array, t: Array) -> tuple[list[Array], list[Tangent]]:
    """For a tall `a`. Householder reflections make the extra columns a function of the others.

    `Q - I` has the rank of `a`. If `w` is its first columns, the rest are `w @ adjoint(z)`, where
    `z @ w[:n] == w[n:]`.
    """
    (rows, n), (q, r) = a.shape[-2:], qr.bind([a], {"full": True})
    if not n:
        return [q, r], [None, None]
    (first, _), (dq, dr) = _qr_jvp([a], [t], full=False)
    assert dq is not None
    assert dr is not None
    top, rest = range(n), range(n, rows)
    w = sub(first, identity(first.type))
    square = adjoint(rows_of(w, top))
    factors, pivots = lu.bind([stop_gradient(square)], {})
    order = row_order(pivots, size=n)
    z = solve(square, factors, order, adjoint(rows_of(w, rest)), transpose=False)
    moved = sub(adjoint(rows_of(dq, rest)), product(adjoint(rows_of(dq, top)), z))
    extra = add(product(dq, z), product(w, solve(square, factors, order, moved, transpose=False)))
    q_tangent = add(
        embedded(dq, q.shape, whole(dq.shape)),
        embedded(extra, q.shape, along(q.shape, q.ndim - 1, rest)),
    )
    return [q, r], [q_tangent, embedded(dr, r.shape, whole(dr.shape))]


def _qr_jvp(
    primals: Primals, tangents: Sequence[Array], full: bool
) -> tuple[list[Array], list[Tangent]]:
    (a,), (t,) = primals, tangents
    rows, columns = a.shape[-2:]
    if full and rows > columns:
        return _complete_qr_jvp(a, t)
    q, r = qr.bind(primals, {"full": full})
    span = range(min(rows, columns))
    scaled = _divided_on_right(columns_of(t, span), columns_of(r, span))
    inner = product(adjoint(q), scaled)
    # Q turns by the skew-Hermitian matrix that leaves R upper triangular, with a real diagonal.
    below = triangle(inner, lower=True, strict=True)
    turn = sub(below, adjoint(below))
    if a.dtype.kind == "c":
        turn = add(turn, keep(on_diagonal(inner.shape), make_complex(0, imag(inner))))
    # Taking the triangle changes nothing, but keeps the later columns out of the earlier ones.
    q_tangent = sub(scaled, product(q, triangle(sub(inner, turn), lower=False)))
    return [q, r], [q_tangent, triangle(sub(product(adjoint(q), t), product(turn, r)), lower=False)]


qr: Primitive = Primitive(
    "qr",
    abstract=_qr_abstract,
    numpy=lambda a, full: list(np.linalg.qr(a, "complete" if full else "reduced")),
    xla=lambda a, full: list(lax.linalg.qr(a, full_matrices=full)),
    jvp=_qr_jvp,
    batch=over_lanes(lambda: qr),
    multiple=True,
)
