"""What stands in for a function of NumPy or SciPy that is given a tracer.

It is ours of the same name, called as NumPy's would be, and with NumPy's meaning where JAX differs.
"""

import inspect
import itertools
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._arrays import ArrayLike, as_array
from pullback._axes import Ints, optional_ints, reduction_axes, refuse
from pullback._plain import known_value
from pullback.core.array import Array
from pullback.core.errors import TracerArrayConversionError
from pullback.lax._associative import associative_scan
from pullback.scipy import special

_MODULES = {"numpy": pnp, "numpy.linalg": pnp.linalg, "numpy.fft": pnp.fft}
_SCIPY_NAMES = {"_lgam": "gammaln", "Gamma": "gamma"}
_REDUCTIONS: dict[str, Callable[..., Array]] = {
    "add": pnp.sum, "multiply": pnp.prod, "maximum": pnp.max, "minimum": pnp.min,
    "fmax": pnp.nanmax, "fmin": pnp.nanmin, "logical_and": pnp.all, "logical_or": pnp.any,
    "logaddexp": special.logsumexp,
}  # fmt: skip
_ACCUMULATIONS: dict[str, Callable[..., Array]] = {"add": pnp.cumsum, "multiply": pnp.cumprod}
_ASSOCIATIVE = {
    *_REDUCTIONS,
    "logaddexp2",
    "hypot",
    "logical_xor",
    "bitwise_and",
    "bitwise_or",
    "bitwise_xor",
}
_IN_PLACE = {"put", "place", "put_along_axis", "fill_diagonal", "copyto", "putmask"}
# Options that only concern how NumPy lays out or converts memory.
_IMMATERIAL = {"subok", "casting", "overwrite_input", "like"}


def _writing(called: str) -> TypeError:
    return TracerArrayConversionError(
        f"{called}: cannot write a traced result in place. Write `a = a + x` for `a += x`, "
        "use the result instead of `out=`, and `a = pnp.asarray(a).at[i].add(x)` for `np.add.at`."
    )


def _unsupported(called: str) -> TypeError:
    return TypeError(
        f"{called}: cannot take a tracer, as Pullback has no such function. Build it from "
        "pullback.numpy's, or wrap it with pullback.extend.Primitive."
    )


def _clip(
    a: ArrayLike,
    a_min: ArrayLike | None = None,
    a_max: ArrayLike | None = None,
    **limits: ArrayLike | None,
) -> Array:
    return pnp.clip(a, **{"min": a_min, "max": a_max} | limits)


def _pinv(
    a: ArrayLike,
    rcond: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike = 1e-15,
) -> Array:
    return pnp.linalg.pinv(a, rtol if rcond is None else rcond, hermitian)


def _matrix_rank(
    A: ArrayLike,
    tol: ArrayLike | None = None,
    hermitian: bool = False,
    *,
    rtol: ArrayLike | None = None,
) -> Array:
    return pnp.linalg.matrix_rank(A, rtol, hermitian=hermitian, tol=tol)


def _real_if_known(values: Array, *others: Array) -> list[Array]:
    """NumPy returns real eigenvalues in a real dtype, which staged code cannot know."""
    imaginary = known_value(values.imag)
    return [
        x.real if imaginary is not None and not imaginary.any() else x for x in (values, *others)
    ]


def _eig(a: ArrayLike) -> tuple[Array, ...]:
    result = pnp.linalg.eig(a)
    return result if pnp.iscomplexobj(a) else type(result)(*_real_if_known(*result))


_AS_NUMPY_MEANS: dict[object, Callable[..., object]] = {
    np.clip: _clip,
    np.linalg.cholesky: partial(pnp.linalg.cholesky, symmetrize_input=False),
    np.linalg.eigh: partial(pnp.linalg.eigh, symmetrize_input=False),
    np.linalg.eigvalsh: partial(pnp.linalg.eigvalsh, symmetrize_input=False),
    np.linalg.eig: _eig,
    np.linalg.eigvals: lambda a: (
        pnp.linalg.eigvals(a) if pnp.iscomplexobj(a) else _real_if_known(pnp.linalg.eigvals(a))[0]
    ),
    np.linalg.lstsq: partial(pnp.linalg.lstsq, numpy_resid=True),
    np.linalg.matrix_rank: _matrix_rank,
    np.linalg.pinv: _pinv,
    np.roots: lambda p: _real_if_known(pnp.roots(p))[0],
    np.isscalar: lambda element: False,
}


def _like_function(function: Callable[..., object]) -> Callable[..., object]:
    name, module = function.__name__, function.__module__
    called = f"{module.replace('numpy', 'np')}.{name}"
    if name in _IN_PLACE:
        raise _writing(called)
    ours = _AS_NUMPY_MEANS.get(function) or getattr(_MODULES.get(module), name, None)
    if ours is None or ours is function:
        raise _unsupported(called)
    parameters = inspect.signature(ours).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())

    def call(*args: object, **kwargs: object) -> object:
        if kwargs.pop("out", None) is not None:
            raise _writing(called)
        for key in () if takes_any else kwargs.keys() - parameters.keys():
            value = kwargs.pop(key)
            if not (key in _IMMATERIAL or key == "order" or value is None):
                raise NotImplementedError(f"{called}: with a tracer, `{key}` is not supported.")
        return ours(*args, **kwargs)

    return call


def _accumulate(
    ours: Callable[..., Array],
    name: str,
    array: Array,
    axis: int = 0,
    dtype: DTypeLike | None = None,
) -> object:
    if name in _ACCUMULATIONS:
        return _ACCUMULATIONS[name](array, axis, dtype)
    x = array if dtype is None else array.astype(dtype)
    if name in _ASSOCIATIVE:
        return associative_scan(ours, x, axis=axis)
    return pnp.stack(list(itertools.accumulate(pnp.unstack(x, axis=axis), ours)), axis)


def _reduce(
    ours: Callable[..., Array], name: str, array: Array, axis: Ints | None = 0, **options: object
) -> Array:
    options = {key: value for key, value in options.items() if value is not None}
    if name in _REDUCTIONS:
        return _REDUCTIONS[name](array, axis, **options)
    keepdims = options.pop("keepdims", False)
    refuse(f"np.{name}.reduce", **options)
    axes = reduction_axes(optional_ints(axis), array.ndim, name)
    for position in axes[::-1]:
        array = pnp.take(as_array(_accumulate(ours, name, array, position), name), -1, position)
    return pnp.expand_dims(array, axes) if keepdims else array


def _like_ufunc(ufunc: np.ufunc, method: str) -> Callable[..., object]:
    name = _SCIPY_NAMES.get(ufunc.__name__, ufunc.__name__)
    is_numpy = getattr(np, name, None) is ufunc
    called = f"{'np' if is_numpy else 'scipy.special'}.{name}.{method}".removesuffix("__call__")
    called = called.rstrip(".")
    ours: Callable[..., Array] | None = getattr(pnp if is_numpy else special, name, None)
    if method == "at":
        raise _writing(called)
    if ours is None or method == "reduceat":
        raise _unsupported(called)

    def call(*inputs: ArrayLike, **kwargs: object) -> object:
        if "out" in kwargs:
            raise _writing(called)
        arrays = [as_array(x, called) for x in inputs]
        if method in ("reduce", "accumulate"):
            fold: Callable[..., object] = _reduce if method == "reduce" else _accumulate
            return fold(ours, name, *arrays, **kwargs)
        if dtype := kwargs.pop("dtype", None):
            assert isinstance(dtype, str | type | np.dtype)
            arrays = [x.astype(dtype) for x in arrays]
        if name == "vecdot":
            return ours(*arrays, **kwargs)
        refuse(called, **{key: value for key, value in kwargs.items() if key not in _IMMATERIAL})
        if method == "outer":
            arrays[0] = arrays[0][(..., *[None] * arrays[1].ndim)]
        return ours(*arrays)

    return call if method else ours


def find(function: Callable[..., object], method: str) -> Callable[..., object]:
    """`method` is a ufunc's, or empty for a function or a ufunc's call without options."""
    return (
        _like_ufunc(function, method)
        if isinstance(function, np.ufunc)
        else _like_function(function)
    )
