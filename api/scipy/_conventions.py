"""The functions that follow JAX in `pullback.scipy`, as SciPy means them, for `functionalize`."""

from collections.abc import Callable
from functools import wraps
from inspect import signature

import pullback.numpy as pnp
from pullback.core.array import Array
from pullback.scipy import linalg
from pullback.scipy.stats import multivariate_normal

Function = Callable[..., object]


def _reading_one_triangle(function: Function) -> Function:
    """JAX reads the whole of a matrix that is said to be symmetric."""

    @wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        bound = signature(function).bind(*args, **kwargs)
        bound.apply_defaults()
        given = bound.arguments
        if (kind := given.get("assume_a", "her")) in ("sym", "her"):
            a = pnp.asarray(given["a"])
            half = pnp.tril(a, -1) if given["lower"] else pnp.triu(a, 1)
            mirrored = (half.conj() if kind == "her" else half).swapaxes(-1, -2)
            given["a"] = half + mirrored + pnp.triu(pnp.tril(a))
        return function(*bound.args, **bound.kwargs)

    return call


def _squeezing(function: Callable[..., Array]) -> Function:
    return wraps(function)(lambda *args, **kwargs: function(*args, **kwargs).squeeze())


AS_SCIPY_MEANS: dict[object, Function] = {
    **{f: _reading_one_triangle(f) for f in (linalg.eigh, linalg.solve)},
    **{f: _squeezing(f) for f in (multivariate_normal.logpdf, multivariate_normal.pdf)},
}
