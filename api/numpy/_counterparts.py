"""What stands in for a function of NumPy or SciPy that is given a tracer.

It is ours of the same name, called as NumPy's would be, and with NumPy's meaning where JAX differs.
"""

import inspect
from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import refuse
from pullback._frontend.known_values import deciding_value, known_value
from pullback.core.array import Array
from pullback.core.errors import TracerArrayConversionError
from pullback.core.quiet import quietly
from pullback.core.types import BOOL, DType, is_inexact
from pullback.numpy import _numpy_statistics, _ufuncs
from pullback.numpy._elementwise import numeric
from pullback.numpy._interception import IN_PLACE
from pullback.numpy._windows import sliding_window_view
from pullback.scipy import special

_MODULES = {"numpy": pnp, "numpy.linalg": pnp.linalg, "numpy.fft": pnp.fft}
_SCIPY_NAMES = {"_lgam": "gammaln", "Gamma": "gamma", "_zeta": "zeta", "_riemann_zeta": "zeta"}
_NUMPY_CUTOFF = 1e-15
_WEAK_TYPES = {"i": int, "f": float, "c": complex}
# NumPy makes arrays of so many leading arguments, after which a Python scalar is no longer weak.
_MADE_ARRAYS = {
    **dict.fromkeys(["stack", "hstack", "vstack", "dstack", "column_stack", "block"], 1),
    **dict.fromkeys(["append", "dot", "vdot", "inner", "outer", "kron", "tensordot"], 2),
    **dict.fromkeys(["convolve", "correlate", "polyadd", "polysub", "polymul", "polydiv"], 2),
    "polyval": 2,
}
# Options that only concern how NumPy uses memory, or which algorithm it picks.
_IMMATERIAL = {"subok", "casting", "overwrite_input", "like", "order", "kind"}


def _writing(called: str) -> TypeError:
    return TracerArrayConversionError(
        f"{called}: cannot write a traced result in place. Write `a = a + x` for `a += x`, "
        "use the result instead of `out=`, and `a = pnp.asarray(a).at[i].add(x)` for `np.add.at`; "
        "or wrap the function in pullback.functionalize."
    )


def _unsupported(called: str) -> TypeError:
    return TracerArrayConversionError(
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
    rtol: ArrayLike | None = _NUMPY_CUTOFF,
) -> Array:
    if rcond is not None and rtol is not _NUMPY_CUTOFF:
        raise ValueError("np.linalg.pinv: `rcond` and `rtol` are the same cut-off. Pass one.")
    if rtol is None:
        # The array API standard's default.
        x = as_array(a, "np.linalg.pinv")
        rtol = max(x.shape[-2:]) * pnp.finfo(dtypes.quotient(x.dtype)).eps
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


def _real_if_close(a: ArrayLike, tol: float = 100) -> Array:
    x = as_array(a, "np.real_if_close")
    if x.dtype.kind != "c":
        return x
    value = deciding_value(x, "np.real_if_close", "Use np.real.")
    return x if np.iscomplexobj(np.real_if_close(value, tol)) else x.real


def _eig(a: ArrayLike) -> tuple[Array, ...]:
    result = pnp.linalg.eig(a)
    return result if pnp.iscomplexobj(a) else type(result)(*_real_if_known(*result))


def _strong(x: object, called: str) -> object:
    if isinstance(x, list | tuple):
        return type(x)(_strong(item, called) for item in x)
    return as_array(x, called)._with_weak_type(False)


def _at_least(letter: str, function: Callable[..., object], *names: str) -> Callable[..., object]:
    """The function with its leading parameters, `names`, promoted with the default int or float."""

    def widened(x: object) -> Array:
        array = as_array(x, function.__name__)
        return array.astype(dtypes.promote(array.dtype, dtypes.default(letter)))

    @wraps(function)
    def call(*args: object, **kwargs: object) -> object:
        kwargs |= {name: widened(kwargs[name]) for name in names if name in kwargs}
        return function(*map(widened, args[: len(names)]), *args[len(names) :], **kwargs)

    return call


def _without_leading_zeros(p: ArrayLike) -> Array:
    """Staged code cannot know of any, and keeps them."""
    x = as_array(p, "np.polymul")
    value = known_value(x)
    x = pnp.atleast_1d(x)
    return x if value is None else x[np.append(value.ravel()[:-1] != 0, True).argmax() :]


def _polydiv(u: ArrayLike, v: ArrayLike) -> tuple[Array, Array]:
    quotient, remainder = pnp.polydiv(u, v)
    remainder = remainder[-max(pnp.size(v) - 1, 1) :]
    if (value := known_value(remainder)) is not None:
        remainder = remainder[np.append(~np.isclose(value[:-1], 0), True).argmax() :]
    return quotient, remainder


def _lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> tuple[Array, ...]:
    solution, residuals, rank, values = pnp.linalg.lstsq(a, b, rcond, numpy_resid=True)
    return solution, residuals, rank.astype(np.int32), values


def _reciprocal(x: ArrayLike) -> Array:
    """NumPy keeps an integer's dtype, and so rounds towards zero."""
    array = as_array(x, "np.reciprocal")
    if is_inexact(array.dtype):
        return pnp.reciprocal(array)
    whole = array.astype(numeric(array.dtype))
    # What NumPy makes of 1 / 0 depends on the dtype and the processor.
    at_zero = quietly(lambda: np.reciprocal(whole.dtype.type(0)))
    return pnp.where(whole == 0, at_zero, whole * (abs(whole) == 1))


def _conjugate(x: ArrayLike) -> Array:
    array = as_array(x, "np.conjugate")
    return pnp.conjugate(array.astype(np.int8) if array.dtype == BOOL else array)


_UFUNCS_AS_NUMPY_MEANS: dict[object, Callable[..., Array]] = {
    np.reciprocal: _reciprocal,
    np.conjugate: _conjugate,
}
_AS_NUMPY_MEANS: dict[object, Callable[..., object]] = {
    **_numpy_statistics.AS_NUMPY_MEANS,
    np.clip: _clip,
    np.lib.stride_tricks.sliding_window_view: sliding_window_view,
    np.take: lambda a, indices, axis=None, out=None, mode="raise": pnp.take(
        a, indices, axis, out, mode
    ),
    np.take_along_axis: lambda arr, indices, axis=-1: pnp.take_along_axis(
        arr, indices, axis, "raise"
    ),
    np.interp: _at_least("f", pnp.interp, "x", "xp", "fp"),
    np.geomspace: _at_least("f", pnp.geomspace, "start", "stop"),
    np.polyint: _at_least("f", pnp.polyint, "p"),
    np.polyder: _at_least("i", pnp.polyder, "p"),
    np.vander: _at_least("i", pnp.vander, "x"),
    np.polymul: lambda a1, a2: pnp.polymul(*map(_without_leading_zeros, (a1, a2))),
    np.polydiv: _polydiv,
    np.linalg.cholesky: partial(pnp.linalg.cholesky, symmetrize_input=False),
    np.linalg.eigh: partial(pnp.linalg.eigh, symmetrize_input=False),
    np.linalg.eigvalsh: partial(pnp.linalg.eigvalsh, symmetrize_input=False),
    np.linalg.eig: _eig,
    np.linalg.eigvals: lambda a: (
        pnp.linalg.eigvals(a) if pnp.iscomplexobj(a) else _real_if_known(pnp.linalg.eigvals(a))[0]
    ),
    np.linalg.lstsq: _lstsq,
    np.linalg.matrix_rank: _matrix_rank,
    np.linalg.pinv: _pinv,
    np.roots: lambda p: _real_if_known(pnp.roots(p))[0],
    np.real_if_close: _real_if_close,
    np.isscalar: lambda element: False,
}


def _positions_apart(function: Callable[..., object], ours: Sequence[str]) -> tuple[int, list[str]]:
    """Where NumPy's optional positional parameters start to differ from ours, and their names.

    For example, `np.histogram` takes `density` before `weights`, and JAX's takes it after.
    """
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        # Older versions of NumPy give no signature for functions written in C.
        return 0, []
    theirs = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
    for position, p in enumerate(theirs):
        if p.default is not p.empty and p.name not in ours[position : position + 1]:
            return position, [later.name for later in theirs[position:]]
    return 0, []


def _like_function(function: Callable[..., object]) -> Callable[..., object]:
    name, module = function.__name__, function.__module__
    called = f"{module.replace('numpy', 'np')}.{name}"
    if name in IN_PLACE:
        raise _writing(called)
    ours = _AS_NUMPY_MEANS.get(function) or getattr(_MODULES.get(module), name, None)
    if ours is None or ours is function:
        raise _unsupported(called)
    parameters = inspect.signature(ours).parameters
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
    positional = [name for name, p in parameters.items() if p.kind < p.VAR_POSITIONAL]
    start, renamed = _positions_apart(function, positional)

    def call(*args: object, **kwargs: object) -> object:
        if renamed and start < len(args) <= start + len(renamed):
            args, kwargs = args[:start], dict(zip(renamed, args[start:]), **kwargs)
        if kwargs.pop("out", None) is not None:
            raise _writing(called)
        for key in () if takes_any else kwargs.keys() - parameters.keys():
            value = kwargs.pop(key)
            if not (key in _IMMATERIAL or value is None):
                raise NotImplementedError(f"{called}: with a tracer, `{key}` is not supported.")
        if count := _MADE_ARRAYS.get(name):
            args = (*(_strong(x, called) for x in args[:count]), *args[count:])
        return ours(*args, **kwargs)

    return call


def _in_loop_dtypes(
    ufunc: np.ufunc, inputs: Sequence[object], dtype: object, called: str
) -> list[Array]:
    """The inputs in the dtypes that the ufunc computes in, to give `dtype` if that is not None."""
    arrays = [as_array(x, called) for x in inputs]
    given = [_WEAK_TYPES.get(x.dtype.kind, x.dtype) if x.weak_type else x.dtype for x in arrays]
    resolve: Callable[..., tuple[DType, ...]] = ufunc.resolve_dtypes
    outputs = (None if dtype is None else dtypes.named(cast(DTypeLike, dtype)),) * ufunc.nout
    signature = (
        {} if dtype is None else {"signature": (None,) * ufunc.nin + outputs, "casting": "unsafe"}
    )
    found = resolve((*given, *[None] * ufunc.nout), **signature)
    return [x.astype(loop_dtype) for x, loop_dtype in zip(arrays, found)]


def _like_ufunc(ufunc: np.ufunc, method: str) -> Callable[..., object]:
    name = _SCIPY_NAMES.get(ufunc.__name__, ufunc.__name__)
    is_numpy = getattr(np, name, None) is ufunc
    called = f"{'np' if is_numpy else 'scipy.special'}.{name}.{method}".removesuffix("__call__")
    called = called.rstrip(".")
    ours: Callable[..., Array] | None = getattr(pnp if is_numpy else special, name, None)
    ours = _UFUNCS_AS_NUMPY_MEANS.get(ufunc, ours)
    if method == "at":
        raise _writing(called)
    if ours is None:
        raise _unsupported(called)

    def call(*inputs: ArrayLike, **kwargs: object) -> object:
        if "out" in kwargs:
            raise _writing(called)
        if method in ("reduce", "accumulate", "reduceat"):
            return getattr(_ufuncs, method)(ours, name, *inputs, **kwargs)
        if method == "outer":
            inputs = tuple(as_array(x, called)._with_weak_type(False) for x in inputs)
        dtype = kwargs.pop("dtype", None)
        if dtype is not None or not is_numpy:
            inputs = tuple(_in_loop_dtypes(ufunc, inputs, dtype, called))
        if name == "vecdot":
            return ours(*inputs, **kwargs)
        if kwargs.get("where") is True:
            del kwargs["where"]
        refuse(called, **{key: kwargs[key] for key in kwargs.keys() - _IMMATERIAL})
        return _ufuncs.outer(ours, name, *inputs) if method == "outer" else ours(*inputs)

    return ours if is_numpy and not method else call


def find(function: Callable[..., object], method: str) -> Callable[..., object]:
    """`method` is a ufunc's, or empty for a function or a ufunc's call without options."""
    return (
        _like_ufunc(function, method)
        if isinstance(function, np.ufunc)
        else _like_function(function)
    )
