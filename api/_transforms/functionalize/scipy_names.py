"""Which function of `pullback.scipy` serves one of SciPy's: the one at the same dotted name."""

import importlib
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import takewhile
from typing import cast

import pullback
from pullback._frontend.arrays import as_array
from pullback.core.types import Value

Function = Callable[..., object]


def _ours_at(module: str, name: str) -> object:
    found: object = importlib.import_module("pullback.scipy")
    for part in (*module.split(".")[1:], name):
        if part not in getattr(found, "__all__", ()):
            return None
        found = getattr(found, part)
    return found


@lru_cache(maxsize=1024)
def _by_name(function: Function) -> object:
    parts = list(takewhile(lambda part: not part.startswith("_"), function.__module__.split(".")))
    name = getattr(function, "__name__", "")
    for module in (".".join(parts[:count]) for count in range(len(parts), 1, -1)):
        is_exported = getattr(sys.modules.get(module), name, None) is function
        if is_exported and (ours := _ours_at(module, name)) is not None:
            return ours
    return None


def _family(distribution: object) -> object:
    """Our module for one of the distributions in `scipy.stats`."""
    cls = type(distribution)
    if not cls.__module__.startswith("scipy.stats"):
        return None
    return _ours_at("scipy.stats", cls.__name__.removesuffix("_gen"))


class _Frozen:
    """A distribution whose parameters are fixed, as `scipy.stats.norm(loc, scale)` is."""

    def __init__(self, family: object, /, *args: object, **kwargs: object) -> None:
        self._family, self._args, self._kwargs = family, args, kwargs

    def __getattr__(self, name: str) -> Function:
        function = getattr(self._family, name)
        return lambda x: function(x, *self._args, **self._kwargs)


def _method(owner: object, name: str) -> object:
    if (family := _family(owner)) is not None:
        return getattr(family, name, None)
    if (family := _family(getattr(owner, "dist", None))) is not None:
        frozen = _Frozen(family, *vars(owner)["args"], **vars(owner)["kwds"])
        return getattr(frozen, name, None)
    if name == "dot" and is_sparse(owner):
        return partial(pullback.sparse.matmul, owner)
    return None


def counterpart(function: Function) -> Function | None:
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, type(sys)):
        ours = _method(owner, function.__name__)
    elif (family := _family(function)) is not None:
        ours = partial(_Frozen, family)
    else:
        ours = _by_name(function) if hasattr(function, "__name__") else None
    return ours if callable(ours) else None


def is_sparse(x: object) -> bool:
    return type(x).__module__.startswith("scipy.sparse") and hasattr(x, "tocoo")


def is_served(x: object) -> bool:
    """Whether it is an object of one of our classes that stand for SciPy's."""
    return type(x).__module__.startswith("pullback.scipy")


def operate(name: str, a: object, b: object) -> object:
    """An operator, by a name such as "matmul", on a SciPy sparse matrix and a traced array."""
    matrix, other = (a, b) if is_sparse(a) else (b, a)
    x = as_array(other, name)
    is_old_style = isinstance(matrix, sys.modules["scipy.sparse"].spmatrix)
    if not (name == "matmul" or (name == "mul" and is_old_style and x.ndim)):
        raise TypeError(f"The operator `{name}` cannot combine a SciPy sparse matrix and a tracer.")
    if matrix is a:
        return pullback.sparse.matmul(matrix, x)
    return pullback.sparse.matmul(cast(Value, matrix).T, x.T).T
