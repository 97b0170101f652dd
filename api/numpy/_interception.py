"""NumPy's and SciPy's own functions applied to our arrays.

With a tracer among its arguments, `np.f` is our `f`. With only concrete arrays it runs in NumPy
and returns an ndarray, which is what SciPy's solvers count on.
"""

import importlib
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from pullback._boundary import public
from pullback.core.array import Array
from pullback.core.trace import Tracer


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


@lru_cache(maxsize=2048)
def _counterpart(function: object, method: str) -> Callable[..., object]:
    """Looked up late, as it needs the whole namespace."""
    found: Callable[..., object] = importlib.import_module("pullback.numpy._counterparts").find(
        function, method
    )
    return found


@public
def _array_ufunc(
    self: Array, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object
) -> object:
    if isinstance(self, Tracer) or _has_tracer([*inputs, *kwargs.values()]):
        if kwargs or method != "__call__":
            return _counterpart(ufunc, method)(*inputs, **kwargs)
        return _counterpart(ufunc, "")(*inputs)
    return _in_numpy(getattr(ufunc, method), inputs, kwargs)


@public
def _array_function(
    self: Array,
    function: Callable[..., object],
    types: object,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    if isinstance(self, Tracer) or _has_tracer([*args, *kwargs.values()]):
        return _counterpart(function, "")(*args, **kwargs)
    # Not `function`, which would come back here for an array inside an unusual container.
    return _in_numpy(getattr(function, "_implementation", function), args, kwargs)


def install() -> None:
    """Answer NumPy's calls with the functions of `pullback.numpy`."""
    for name, hook in (("__array_ufunc__", _array_ufunc), ("__array_function__", _array_function)):
        setattr(Array, name, hook)
