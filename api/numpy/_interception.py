"""NumPy's and SciPy's own functions applied to our arrays.

With a tracer among its arguments, `np.f` is our `f`. With only concrete arrays it runs in NumPy
and returns an ndarray, which is what SciPy's solvers count on.
"""

import importlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import lru_cache
from typing import cast

import numpy as np

from pullback._frontend.arrays import Holder
from pullback._frontend.boundary import sharing
from pullback._frontend.labels import labels_of
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.options import options
from pullback.core.trace import Tracer, under
from pullback.core.types import Scalar
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.numpy._standing_in import VIEWS, all_marked, of_function, of_ufunc

IN_PLACE = {"put", "place", "put_along_axis", "fill_diagonal", "copyto", "putmask"}
_NUMPY_HOOK = np.ndarray.__array_function__
_DOUBLE = np.dtype(float)


def _has_tracer(items: Sequence[object]) -> bool:
    for item in items:
        if isinstance(item, Tracer) or (isinstance(item, list | tuple) and _has_tracer(item)):
            return True
    return False


def _to_numpy(item: object) -> object:
    if type(item) is list or type(item) is tuple:
        return type(item)(map(_to_numpy, item))
    if isinstance(item, Array):
        return np.asarray(item)
    return item


def _in_numpy(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    return function(
        *map(_to_numpy, args), **{key: _to_numpy(value) for key, value in kwargs.items()}
    )


def _immutable(name: str) -> TypeError:
    return TypeError(
        f"np.{name}: cannot write into an Array, as arrays are immutable. Use the result, write "
        "`x = x.at[i].add(y)` or `.set(y)`, or work on the copy `np.array(x)`."
    )


def _holds_array(out: object) -> bool:
    return any(map(_holds_array, out)) if isinstance(out, tuple) else isinstance(out, Array)


def _strong(result: object) -> object:
    """NumPy returns no Python scalars, so what it computes from them is not weak."""
    if isinstance(result, Array):
        return result._with_weak_type(False) if result.weak_type else result
    if type(result) is tuple or type(result) is list:
        return type(result)(map(_strong, result))
    return result


def _promotes_otherwise(operands: Sequence[object], narrowing: bool) -> bool:
    """Whether NumPy, given these as ndarrays, could choose another dtype than tracing does."""
    special = narrowing
    for x in operands:
        if isinstance(x, Array):
            # To NumPy, bfloat16 is of the kind "V".
            special = special or x.weak_type or x.type.dtype.kind == "V"
        elif not (type(x) is np.ndarray or isinstance(x, np.generic | Scalar | None)):
            return False
    return (
        special
        and len(operands) > 1
        and any(getattr(x, "dtype", _DOUBLE) != _DOUBLE for x in operands)
    )


def _as_if_traced(function: object, args: Sequence[object], kwargs: Mapping[str, object]) -> object:
    """Our function's result in NumPy's types, or None for a call that only NumPy supports."""
    try:
        result = under(EVALUATOR, _counterpart(function, ""), *args, **kwargs)
    except (TypeError, NotImplementedError):
        return None
    leaves, structure = tree.flatten(result)
    return structure.unflatten(np.array(x)[()] if isinstance(x, Array) else x for x in leaves)


@lru_cache(maxsize=2048)
def _counterpart(function: object, method: str) -> Callable[..., object]:
    """Looked up late, as it needs the whole namespace."""
    found: Callable[..., object] = importlib.import_module("pullback.numpy._counterparts").find(
        function, method
    )
    return found


def traced_ufunc(
    ufunc: np.ufunc, method: str, inputs: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    if method != "__call__":
        return all_marked(_strong(_counterpart(ufunc, method)(*inputs, **kwargs)))
    result = _counterpart(ufunc, method if kwargs else "")(*inputs, **kwargs)
    return of_ufunc(_strong(result), inputs, ufunc is np.matmul)


def traced_function(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    ours = _counterpart(function, "")
    return of_function(function, lambda *a, **k: _strong(ours(*a, **k)), args, kwargs)


@sharing
def _array_ufunc(
    self: Array, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object
) -> object:
    if kwargs and any(isinstance(x, Holder) for x in cast(Iterable[object], kwargs.get("out", ()))):
        return NotImplemented
    if isinstance(self, Tracer) or labels_of(self) or _has_tracer([*inputs, *kwargs.values()]):
        return traced_ufunc(ufunc, method, inputs, kwargs)
    # NumPy's `at` writes even into memory that is marked read-only.
    if _holds_array(inputs[0] if method == "at" else kwargs.get("out")):
        raise _immutable(f"{ufunc.__name__}.{method}".removesuffix(".__call__"))
    if (
        method == "__call__"
        and not kwargs
        and _promotes_otherwise(inputs, options.default_float == "float32")
    ):
        result = _as_if_traced(ufunc, inputs, kwargs)
        if result is not None:
            return result
    return _in_numpy(getattr(ufunc, method), inputs, kwargs)


@sharing
def _array_function(
    self: Array,
    function: Callable[..., object],
    types: Iterable[type],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    for cls in types:
        if getattr(cls, "__array_function__", None) not in (_array_function, _NUMPY_HOOK):
            return NotImplemented
    # NumPy's own view of a marked array would not learn of an update.
    is_followed = self._stand_in and (function.__name__ in VIEWS or labels_of(self))
    if isinstance(self, Tracer) or is_followed or _has_tracer([*args, *kwargs.values()]):
        return traced_function(function, args, kwargs)
    written = args[0] if args and function.__name__ in IN_PLACE else kwargs.get("out")
    if _holds_array(written):
        raise _immutable(function.__name__)
    if kwargs.get("overwrite_input") or (function is np.nan_to_num and "copy" in kwargs):
        # These allow NumPy to reuse memory, and it need not.
        kwargs = {key: kwargs[key] for key in kwargs.keys() - {"overwrite_input", "copy"}}
    if (
        _promotes_otherwise(args, False)
        and (result := _as_if_traced(function, args, kwargs)) is not None
    ):
        return result
    # Not `function`, which would come back here for an array inside an unusual container.
    return _in_numpy(getattr(function, "_implementation", function), args, kwargs)


def install() -> None:
    """Answer NumPy's calls with the functions of `pullback.numpy`."""
    for name, hook in (("__array_ufunc__", _array_ufunc), ("__array_function__", _array_function)):
        setattr(Array, name, hook)
