"""Sparse linear systems, as in `scipy.sparse.linalg`. Derivatives are further solves."""

import hashlib
import operator
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, promoted
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import Function, composite
from pullback._frontend.known_values import known_value
from pullback._frontend.missing import explaining
from pullback._transforms.entry import transformed
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import cut
from pullback.core.program import Program
from pullback.core.types import float_info
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.stage import stage
from pullback.lax._implicit import custom_linear_solve
from pullback.primitives.control.differential import with_tangent
from pullback.primitives.control.linear_solve import transposed_matvec
from pullback.primitives.control.sparse_solve import SparseSystem, sparse_solve
from pullback.primitives.rules import Primals, Tangents
from pullback.scipy._callables import with_arguments
from pullback.scipy._control import frozen, nan_unless, plain, pushed, unit_of
from pullback.scipy.sparse._krylov import Map, conjugate_gradients, length, minimal_residuals
from pullback.scipy.sparse._matrix import Sparse, as_sparse, issparse

__all__ = ["LinearOperator", "cg", "gmres", "spsolve"]

_SINGLE = np.dtype(np.float32)
# A loop that solves with one matrix again and again keeps one factorisation for its gradient.
_systems: WeakValueDictionary[object, SparseSystem] = WeakValueDictionary()


def _system(a: Sparse, ordering: str | None) -> SparseSystem:
    system = SparseSystem(a.pattern.rows, a.pattern.columns, a.shape[0], ordering)
    if (values := known_value(a.data)) is None:
        return system
    digest = hashlib.sha256(np.ascontiguousarray(values).data).digest()
    return _systems.setdefault((a.pattern.digest, digest, ordering), system)


def _require_square(name: str, shape: tuple[int, ...], b: Array) -> None:
    if b.ndim not in (1, 2) or tuple(shape) != (len(b), len(b)):
        raise ShapeError(
            f"{name}: needs a square matrix with a row for each of b's, but the shapes are {shape} "
            f"and {b.shape}."
        )


@composite
def spsolve(
    A: object, b: ArrayLike, permc_spec: str | None = None, use_umfpack: bool = True
) -> Array:
    """The `x` of `A @ x == b`, for a dense `b`. Its derivatives reuse SuperLU's factorisation.

    A singular matrix raises `LinAlgError`, and in code that XLA compiled gives NaN.

    >>> def total(k):
    ...     a = pb.scipy.sparse.diags_array(k * pnp.array([1.0, 2.0]))
    ...     return pb.scipy.sparse.linalg.spsolve(a, [1.0, 2.0]).sum()
    >>> pb.value_and_grad(total)(2.0)
    (Array(1.), Array(-0.5))
    """
    if issparse(b):
        raise NotImplementedError("spsolve: b must be dense. Pass b.toarray().")
    a, side = as_sparse(A), as_array(b, "spsolve: b")
    _require_square("spsolve", a.shape, side)
    # A matrix by rows is its transpose by columns.
    transpose = a.format == "csr"
    a = a.T if transpose else a.tocsc()
    values, side = promoted(
        [a.data, side], lambda dtype: dtypes.promote(dtypes.quotient(dtype), _SINGLE)
    )
    system = _system(a, permc_spec)
    x = sparse_solve(
        values, side if side.ndim == 2 else side[:, None], system=system, transpose=transpose
    )
    return x[:, 0] if x.shape[1] == 1 else x


class LinearOperator:
    """A matrix that is given by its product with a vector. Its transpose is worked out."""

    def __init__(
        self,
        shape: tuple[int, int],
        matvec: Function,
        rmatvec: Function | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.shape, self.dtype = tuple(shape), np.dtype(dtype or dtypes.default("f"))
        self._matvec = with_arguments("LinearOperator", matvec, ())

    def matvec(self, x: ArrayLike) -> Array:
        vector = as_array(x, "LinearOperator")
        product = as_array(self._matvec(vector.ravel()), "LinearOperator: the product")
        return product.reshape(self.shape[0], *vector.shape[1:])

    __matmul__ = __call__ = dot = matvec


def _operator(a: object, b: Array, name: str) -> tuple[Map, np.dtype]:
    if hasattr(a, "matvec") and not isinstance(a, LinearOperator):
        raise TypeError(f"{name}: SciPy's LinearOperator cannot be traced. Use this module's.")
    if callable(a) and not isinstance(a, LinearOperator):
        a = LinearOperator((len(b), len(b)), a, dtype=dtypes.quotient(b.dtype))
    matrix = (
        a if isinstance(a, LinearOperator) else as_sparse(a) if issparse(a) else as_array(a, name)
    )
    _require_square(name, matrix.shape, b)
    return lambda x: as_array(matrix @ x, name), matrix.dtype


def _iterative(
    name: str,
    iterate: Callable[..., tuple[Array, Array]],
    matrices: tuple[object, object],
    b: ArrayLike,
    x0: ArrayLike | None,
    tolerances: tuple[ArrayLike, ArrayLike],
    maxiter: int | None,
) -> tuple[Array, Array | int]:
    side = as_array(b, f"{name}: b")._kept()
    if side.shape[1:] not in ((), (1,)):
        raise ShapeError(f"{name}: b must be a vector, but is {side.type}. For several, use vmap.")
    side = side.reshape(side.shape[:1])
    operators = [_operator((lambda x: x) if a is None else a, side, name) for a in matrices]
    dtype = dtypes.quotient(dtypes.promote(side.dtype, operators[0][1]))
    side, most_steps = (
        side.astype(dtype),
        10 * len(side) if maxiter is None else operator.index(maxiter),
    )

    def staged(apply: Map) -> tuple[Program, list[Array]]:
        def product(x: Array) -> list[Array]:
            if (y := apply(x)).dtype.kind == "c" != dtype.kind:
                raise TypeError(f"{name}: the product is complex, but b is real. Make b complex.")
            return [y.astype(dtype)]

        return stage(product, [side.type], name)

    (matrix, entries), (inverse, others) = (staged(apply) for apply, _ in operators)

    def mapping(program: Program, captured: Primals) -> Map:
        return lambda x: evaluate(program, *captured, x)[0]

    def solve(a: Map, m: Map, b: Array, x: Array, rtol: Array) -> tuple[Array, Array]:
        # Squares of a tiny or huge right-hand side would leave the range of floats.
        unit = unit_of([abs(b)], rtol)
        start = pnp.where(pnp.any(b != 0), x / unit, 0)
        x, converged = iterate(a, m, b / unit, start, rtol * length(b / unit), most_steps)
        return nan_unless(converged, x * unit), converged

    def tangent(x: Array, xs: Primals, dxs: Tangents) -> Array:
        entries, others, (b, rtol) = cut(xs, len(matrix.inputs) - 1, len(inverse.inputs) - 1)
        changes = [*dxs[: len(entries)], dxs[-2]]
        _, change = pushed(lambda *xs: xs[-1] - mapping(matrix, xs[:-1])(x), [*entries, b], changes)
        ahead, back = (
            lambda a, b, m=m: solve(a, mapping(m, others), b, pnp.zeros_like(b), rtol)[0]
            for m in (inverse, transposed_matvec(inverse))
        )
        return as_array(custom_linear_solve(mapping(matrix, entries), change, ahead, back), name)

    guess = pnp.zeros_like(side) if x0 is None else pnp.reshape(x0, side.shape).astype(dtype)
    rtol, atol = (as_array(tol, name).astype(side.real.dtype) for tol in tolerances)
    given, guess, rtol, atol, *others = frozen([side, guess, rtol, atol, *others])
    implied = pnp.where(length(given) > 0, atol / length(given), 0)
    a, m = mapping(matrix, frozen(entries)), mapping(inverse, others)
    x, converged = solve(a, m, given, guess, pnp.maximum(rtol, implied))
    # A derivative has a scale of its own, to which `atol` means nothing.
    fallback = pnp.clip(implied, 100 * float(float_info(dtype).eps), 1e-5)
    x = with_tangent(name, x, [*entries, *others, side, pnp.maximum(rtol, fallback)], tangent)
    return nan_unless(converged, x), plain(pnp.where(converged, 0, max(most_steps, 1)))


@transformed
def cg(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 0.0,
    maxiter: int | None = None,
    M: object = None,
    callback: None = None,
) -> tuple[Array, Array | int]:
    """Conjugate gradients for a positive definite `A`. Returns `x`, and an `info` of 0.

    `A` and the preconditioner `M` may be sparse, dense, a `LinearOperator` or a function. If it
    does not converge, `info` is positive and `x` is NaN. So is a derivative that does not.
    """
    refuse("cg", callback=callback)
    return _iterative("cg", conjugate_gradients, (A, M), b, x0, (rtol, atol), maxiter)


@transformed
def gmres(
    A: object,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: ArrayLike = 1e-5,
    atol: ArrayLike = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: object = None,
    callback: None = None,
    callback_type: None = None,
) -> tuple[Array, Array | int]:
    """Like `cg`, for any square `A`, in at most `maxiter` cycles of `restart` (20) steps."""
    refuse("gmres", callback=callback, callback_type=callback_type)
    size = min(operator.index(20 if restart is None else restart), as_array(b, "gmres: b").size)
    if size < 1:
        raise ValueError("gmres: restart must be positive, and b must not be empty.")
    iterate = partial(minimal_residuals, restart=size)
    return _iterative("gmres", iterate, (A, M), b, x0, (rtol, atol), maxiter)


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
