"""Which function of `pullback.scipy` serves one of SciPy's: the one at the same dotted name."""

import importlib
import operator
import sys
from collections.abc import Callable
from functools import lru_cache, partial
from itertools import takewhile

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
    # `issparse` is defined outside the module that exports it.
    for module in [".".join(parts[:count]) for count in range(len(parts), 1, -1)] or [
        "scipy.sparse"
    ]:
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


def _as_scipy_means(ours: Function) -> Function:
    changed = importlib.import_module("pullback.scipy._conventions").AS_SCIPY_MEANS
    return next((theirs for function, theirs in changed.items() if function is ours), ours)


class _Frozen:
    """A distribution whose parameters are fixed, as `scipy.stats.norm(loc, scale)` is."""

    def __init__(self, family: object, /, *args: object, **kwargs: object) -> None:
        self._family, self._args, self._kwargs = family, args, kwargs

    def __getattr__(self, name: str) -> Function:
        function = _as_scipy_means(getattr(self._family, name))
        return lambda x: function(x, *self._args, **self._kwargs)


def _adopted(x: object) -> object:
    """Our object for a sparse matrix or an interpolant that SciPy made, or None."""
    if not type(x).__module__.startswith(("scipy.sparse", "scipy.interpolate")):
        return None
    return importlib.import_module("pullback.scipy._adoption").adopted(x)


def _method(owner: object, name: str) -> object:
    if (family := _family(owner)) is not None:
        return getattr(family, name, None)
    if (family := _family(getattr(owner, "dist", None))) is not None:
        frozen = _Frozen(family, *vars(owner)["args"], **vars(owner)["kwds"])
        return getattr(frozen, name, None)
    if type(owner).__name__ == "multivariate_normal_frozen":
        fixed = operator.attrgetter("mean", "cov", "allow_singular")(owner)
        return getattr(_Frozen(_family(vars(owner)["_dist"]), *fixed), name, None)
    return getattr(_adopted(owner), name, None)


def counterpart(function: Function) -> Function | None:
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, type(sys)):
        ours = _method(owner, function.__name__)
    elif (family := _family(function)) is not None:
        ours = partial(_Frozen, family)
    else:
        ours = _by_name(function) if hasattr(function, "__name__") else _adopted(function)
    return _as_scipy_means(ours) if callable(ours) else None


def is_sparse(x: object) -> bool:
    return type(x).__module__.startswith("scipy.sparse") and hasattr(x, "tocoo")


def is_served(x: object) -> bool:
    """Whether it is an object of one of our classes that stand for SciPy's."""
    return type(x).__module__.startswith("pullback.scipy")


def operate(name: str, a: object, b: object) -> object:
    """An operator, by a name such as "matmul", on a SciPy sparse matrix and a traced array."""
    ours = [_adopted(x) if is_sparse(x) else x for x in (a, b)]
    return getattr(operator, f"__{name}__")(*ours)
