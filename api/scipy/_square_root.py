"""The square root of a matrix. XLA has no Schur form on every device, so the host finds it."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.boundary import composite
from pullback._frontend.known_values import known_value
from pullback.core.array import Array
from pullback.core.concrete import HostArray
from pullback.core.lazy import scipy_linalg
from pullback.core.types import ArrayType, Value
from pullback.lax._implicit import custom_linear_solve
from pullback.numpy.linalg._operands import matrices
from pullback.primitives.control.callbacks import Host, callback
from pullback.primitives.control.differential import with_tangent
from pullback.primitives.rules import Primals, Tangents
from pullback.scipy._control import frozen


def _root(a: Value) -> Value:
    return scipy_linalg.sqrtm(a) if np.isfinite(a).all() else np.full_like(a, np.nan)


def _sylvester(x: Value, b: Value) -> Value:
    """The `y` of `x @ y + y @ x == b`, or NaN where the root has no derivative."""
    if np.isfinite(x).all() and np.isfinite(b).all():
        values = np.linalg.eigvals(x)
        if abs(values[:, None] + values).min() > np.finfo(x.dtype).eps * abs(values).max():
            return scipy_linalg.solve_sylvester(x, x, b)
    return np.full_like(b, np.nan)


def _each(
    function: Callable[..., Value], types: Sequence[ArrayType], *stacks: Value
) -> list[Value]:
    result = np.empty(*types[0])
    for lane in np.ndindex(result.shape[:-2]):
        found = function(*(x[lane] for x in stacks))
        result[lane] = found if np.can_cast(found.dtype, result.dtype, "same_kind") else np.nan
    return [result]


def _on_host(function: Callable[..., Value], *arrays: Array) -> Array:
    host = Host("sqrtm", partial(_each, function))
    params = {"host": host, "types": (arrays[0].type,), "lanes": "broadcast_all"}
    return callback.bind(arrays, params)[0]


def _tangent(x: Array, a: Primals, changes: Tangents) -> Array:
    ahead, back = (lambda _, b, x=x: _on_host(_sylvester, x, b) for x in frozen([x, x.mT]))
    return as_array(custom_linear_solve(lambda y: x @ y + y @ x, changes[0], ahead, back), "sqrtm")


@composite
def sqrtm(A: ArrayLike) -> Array:
    """The principal square root. Its derivative is right at repeated eigenvalues.

    A real matrix with a negative eigenvalue has a complex root. Where the values are not known,
    that is NaN unless the matrix is made complex.

    >>> pb.grad(lambda a: pb.scipy.linalg.sqrtm(a)[0, 1])(pnp.eye(2)).tolist()
    [[0.0, 0.5], [0.0, 0.0]]
    """
    a = matrices(A, "sqrtm")
    if not a.size:
        return a
    root = _on_host(_root, *frozen([a]))
    if (found := known_value(root)) is not None and np.isnan(found).any() and a.dtype.kind != "c":
        wide = ArrayType(a.shape, np.result_type(a.dtype, np.complex64))
        (roots,) = _each(_root, [wide], np.asarray(frozen([a])[0]))
        if np.nan_to_num(roots.imag).any():
            a, root = a.astype(wide.dtype), HostArray(roots)
    return with_tangent("sqrtm", root, [a], _tangent)
