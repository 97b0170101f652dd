"""Functions of a whole matrix, whose derivatives are right at repeated eigenvalues."""

import math
from collections.abc import Callable, Sequence
from functools import partial, reduce

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.boundary import check_callable, composite
from pullback._frontend.known_values import known_value
from pullback._transforms.autodiff import jvp
from pullback._transforms.custom import custom_jvp
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import ArrayType, real_dtype
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.stage import stage
from pullback.lax._loops import fori_loop
from pullback.numpy.linalg._operands import epsilon, hermitian_part, matrices
from pullback.primitives.control.batching import batch_program
from pullback.primitives.elementwise.casts import stop_gradient
from pullback.primitives.linalg.matrices import adjoint
from pullback.primitives.rules import Primals

_DEGREE = 13
# Up to this 1-norm, the Padé approximant of that degree is exact in float64 (N. Higham, 2005).
_PADE_REACH = 5.37
_PADE = [math.comb(_DEGREE, k) / math.perm(2 * _DEGREE, k) for k in range(_DEGREE + 1)]


def _pade(a: Array) -> Array:
    square = a @ a
    powers = [pnp.eye(a.shape[-1], dtype=a.dtype), square, square @ square]
    powers.append(powers[2] @ square)

    def in_squares(coefficients: Sequence[float]) -> Array:
        low, high = (
            reduce(pnp.add, map(pnp.multiply, part, terms))
            for part, terms in ((coefficients[:4], powers), (coefficients[4:], powers[1:]))
        )
        return low + powers[3] @ high

    even, odd = in_squares(_PADE[::2]), a @ in_squares(_PADE[1::2])
    return pnp.linalg.solve(even - odd, even + odd)


@composite
def expm(
    A: ArrayLike, *, upper_triangular: bool = False, max_squarings: int | None = None
) -> Array:
    """The matrix exponential, by scaling and squaring. It is NaN beyond `max_squarings`, if given.

    >>> pb.scipy.linalg.expm(pnp.array([[0.0, 2.0], [0.0, 0.0]])).tolist()
    [[1.0, 2.0], [0.0, 1.0]]
    """
    a = matrices(A, "expm")
    a = pnp.triu(a) if upper_triangular else a
    size = pnp.linalg.matrix_norm(stop_gradient(a), ord=1, keepdims=True)
    halvings = pnp.where(
        pnp.isfinite(size), pnp.maximum(pnp.ceil(pnp.log2(size / _PADE_REACH)), 0), 0
    )

    def square(done: ArrayLike, x: Array) -> Array:
        active = halvings > done
        return pnp.where(active, x @ pnp.where(active, x, 0), x)

    start, most = _pade(a * pnp.exp2(-halvings)), pnp.max(halvings, initial=0).astype(int)
    if (known := known_value(most)) is None:
        result = as_array(fori_loop(0, most, square, start), "expm")
    else:
        result = reduce(lambda x, done: square(done, x), range(known), start)
    return (
        result
        if max_squarings is None
        else result * pnp.where(halvings > max_squarings, math.nan, pnp.ones_like(size))
    )


@custom_jvp
def _unitary_factor(a: Array) -> Array:
    u, _, vh = pnp.linalg.svd(a, full_matrices=False)
    return u @ vh


@_unitary_factor.defjvps
def _unitary_tangent(t: Array, _: Array, a: Array) -> Array:
    """For a matrix that is not wide. It divides by sums of singular values, never differences."""
    u, s, vh = pnp.linalg.svd(a, full_matrices=False)
    moved = t @ adjoint(vh)
    inner = adjoint(u) @ moved
    # A singular value that is only rounding leaves the factor undetermined.
    s = pnp.where(s > 16 * epsilon(s) * s[..., :1], s, 0)
    change = u @ ((inner - adjoint(inner)) / (s[..., None] + s[..., None, :]))
    if a.shape[-2] > a.shape[-1]:
        change = change + (moved - u @ inner) / s[..., None, :]
    return change @ vh


@composite
def polar(a: ArrayLike, side: str = "right", *, method: str = "svd") -> tuple[Array, Array]:
    """A unitary `u` and a Hermitian `p` for which `a` is `u @ p`, or on the "left" side `p @ u`.

    >>> pb.grad(lambda a: pb.scipy.linalg.polar(a)[0][0, 1])(pnp.eye(2)).tolist()
    [[0.0, 0.5], [-0.5, 0.0]]
    """
    if side not in ("right", "left") or method != "svd":
        raise ValueError('polar: side must be "right" or "left", and the only method is "svd".')
    x = matrices(a, "polar", square=False)
    u = _unitary_factor(x) if x.shape[-2] >= x.shape[-1] else _unitary_factor(x.mT).mT
    return u, hermitian_part(adjoint(u) @ x if side == "right" else x @ adjoint(u))


def _divided_differences(f: Callable[[Array], Array], values: Array) -> Array:
    """`(f(x) - f(y)) / (x - y)` for all pairs. Where that cancels, the mean slope between them."""
    x, y, heights = values[..., :, None], values[..., None, :], f(values)
    rises = heights[..., :, None] - heights[..., None, :]
    nodes, weights = np.polynomial.legendre.leggauss(3)

    def slope(node: float) -> Array:
        points = (x + y) / 2 + node * (x - y) / 2
        return as_array(jvp(f, (points,), (pnp.ones_like(points),))[1], "funm_hermitian")

    slopes = [slope(node) for node in nodes.tolist()]
    mean = reduce(pnp.add, map(pnp.multiply, slopes, (weights / 2).tolist()))
    # The quadrature is exact to rounding if the slope hardly changes, and agrees with the rise.
    noise = 8 * epsilon(values) * (abs(heights[..., :, None]) + abs(heights[..., None, :]))
    close = (x == y) | (abs(mean * (x - y) - rises) <= noise + 8 * epsilon(values) * abs(mean * x))
    return pnp.where(close, mean, rises / (x - y))


@composite
def funm_hermitian(a: ArrayLike, f: Callable[[Array], ArrayLike]) -> Array:
    """An elementwise function applied to the eigenvalues of the Hermitian part of `a`.

    Its derivative, by divided differences, is right at repeated eigenvalues. `f` may close over
    values that are being differentiated.

    >>> pb.grad(lambda a: pb.scipy.linalg.funm_hermitian(a, pnp.log)[0, 1])(pnp.eye(2))
    Array([[0. , 0.5],
           [0.5, 0. ]])
    """
    x = matrices(a, "funm_hermitian")
    check_callable(f, "funm_hermitian")
    # Staged for one number, so that whatever it closes over becomes an argument.
    scalar = ArrayType((), real_dtype(x.dtype))
    program, captured = stage(
        lambda value: [as_array(f(value), "funm_hermitian")], [scalar], "funm_hermitian"
    )
    if program.outputs[0].shape:
        raise ShapeError("funm_hermitian: f must give one number for each eigenvalue.")

    def apply(closure: Primals, values: Array) -> Array:
        batched = (False,) * len(closure) + (True,)
        mapped, _ = batch_program(program, values.size, batched, (True,))
        return evaluate(mapped, *closure, values.ravel())[0].reshape(values.shape)

    @custom_jvp
    def function(x: Array, closure: Primals) -> Array:
        values, v = pnp.linalg.eigh(x)
        return (v * apply(closure, values)[..., None, :]) @ adjoint(v)

    @function.defjvp
    def tangent(
        primals: tuple[Array, Primals], tangents: tuple[Array, Primals]
    ) -> tuple[Array, Array]:
        (x, closure), (t, changes) = primals, tangents
        values, v = pnp.linalg.eigh(x)
        inner = _divided_differences(partial(apply, closure), values) * (adjoint(v) @ t @ v)
        if closure:
            _, shifts = jvp(lambda closure: apply(closure, values), (closure,), (changes,))
            inner = (
                inner
                + pnp.eye(x.shape[-1], dtype=bool) * as_array(shifts, "funm_hermitian")[..., None]
            )
        return function(x, closure), v @ inner @ adjoint(v)

    return function(hermitian_part(x), captured)
