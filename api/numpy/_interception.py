"""NumPy's own functions applied to our arrays.

With a tracer among its arguments, `np.f` is our `f`. With only concrete arrays it runs in NumPy
and returns an ndarray, which is what SciPy's solvers count on.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

import pullback.numpy
from pullback._boundary import public
from pullback.core.array import Array
from pullback.core.errors import TracerArrayConversionError
from pullback.core.trace import Tracer

_REDUCTIONS = {
    "add": "sum", "multiply": "prod", "maximum": "max", "minimum": "min", "logical_and": "all",
    "logical_or": "any",
}  # fmt: skip
_ACCUMULATIONS = {"add": "cumsum", "multiply": "cumprod"}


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


def _ours(name: str | None, called: str) -> Callable[..., Array]:
    function: Callable[..., Array] | None = getattr(pullback.numpy, name or "_", None)
    if function is None:
        raise TypeError(
            f"{called}: cannot take a tracer, as Pullback has no such function. Build it from "
            "pullback.numpy's."
        )
    return function


def _refuse_writing(called: str) -> TypeError:
    return TracerArrayConversionError(
        f"{called}: cannot write a traced result in place. Write `a = a + x` for `a += x`, "
        "use the result instead of `out=`, and `pnp.asarray(a).at[i].add(x)` for `np.add.at`."
    )


@public
def _array_ufunc(
    self: Array, ufunc: np.ufunc, method: str, *inputs: object, **kwargs: object
) -> object:
    name = ufunc.__name__
    if not (isinstance(self, Tracer) or _has_tracer([*inputs, *kwargs.values()])):
        return _in_numpy(getattr(ufunc, method), inputs, kwargs)
    if method == "__call__" and not kwargs:
        return _ours(name, f"np.{name}")(*inputs)
    called = f"np.{name}" if method == "__call__" else f"np.{name}.{method}"
    if method == "at" or "out" in kwargs:
        raise _refuse_writing(called)
    if method in ("reduce", "accumulate"):
        table = _REDUCTIONS if method == "reduce" else _ACCUMULATIONS
        return _ours(table.get(name), called)(*inputs, **{"axis": 0, **kwargs})
    function = _ours(None if method == "reduceat" else name, called)
    if kwargs:
        raise NotImplementedError(
            f"{called}: with a tracer, `{next(iter(kwargs))}` is not supported."
        )
    x, y = map(_ours("positive", called), inputs)
    return function(x[(..., *[None] * y.ndim)], y)


@public
def _array_function(
    self: Array,
    function: Callable[..., object],
    types: object,
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    if not _has_tracer([*args, *kwargs.values()]):
        # Not `function`, which would come back here for an array inside an unusual container.
        return _in_numpy(getattr(function, "_implementation", function), args, kwargs)
    called = f"{function.__module__.replace('numpy', 'np')}.{function.__name__}"
    if kwargs.get("out") is not None:
        raise _refuse_writing(called)
    return _ours(function.__name__ if function.__module__ == "numpy" else None, called)(
        *args, **kwargs
    )


def install() -> None:
    """Answer NumPy's calls with the functions of `pullback.numpy`."""
    for name, hook in (("__array_ufunc__", _array_ufunc), ("__array_function__", _array_function)):
        setattr(Array, name, hook)
