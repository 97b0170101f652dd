"""`Array`'s operators and methods.

They need promotion, which `core` must not know of, so they are attached here.
"""

from collections.abc import Iterator
from types import ModuleType
from typing import cast

from pullback._arrays import as_array
from pullback._axes import Ints
from pullback._boundary import public
from pullback._operation import operator
from pullback.core.array import Array
from pullback.core.config import config
from pullback.core.types import Value
from pullback.numpy import _shapes
from pullback.numpy._indexing import At, getitem

_ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power",
    "floordiv": "floor_divide", "mod": "remainder", "matmul": "matmul",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
}  # fmt: skip
_COMPARISONS = {
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater",
    "ge": "greater_equal",
}  # fmt: skip
_UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_PROPERTIES = {"T": "transpose", "mT": "matrix_transpose", "real": "real", "imag": "imag"}
_METHODS = [
    "all",
    "any",
    "argmax",
    "argmin",
    "astype",
    "clip",
    "conj",
    "conjugate",
    "cumprod",
    "cumsum",
    "dot",
    "max",
    "mean",
    "min",
    "prod",
    "ravel",
    "squeeze",
    "sum",
    "swapaxes",
]


@public
def _reshape(self: Array, *shape: Ints, order: str = "C") -> Array:
    return _shapes.reshape(self, _one_or_many(shape), order)


@public
def _transpose(self: Array, *axes: Ints | None) -> Array:
    return _shapes.transpose(self, _one_or_many(axes) if axes else None)


def _one_or_many(arguments: tuple[object, ...]) -> Ints:
    return cast(Ints, arguments[0] if len(arguments) == 1 else arguments)


def _iterate(self: Array) -> Iterator[Array]:
    if not self.shape:
        raise TypeError("iter: a 0-d array has no entries to iterate over.")
    return (self[position] for position in range(self.shape[0]))


def _from_numpy(cls: type[Array], data: Value, weak_type: bool = False) -> Array:
    """A copy of an ndarray in its own dtype, whatever `default_float` is. Unpickling calls this."""
    with config(default_float="float64"):
        return as_array(data, "from_numpy")._kept()._with_weak_type(weak_type)


# Pickle finds a class method by this name.
_from_numpy.__name__ = "from_numpy"


def install(namespace: ModuleType) -> None:
    """Give `Array` the functions of `pullback.numpy`."""
    functions = vars(namespace)
    members: dict[str, object] = {name: functions[name] for name in _METHODS}
    for symbol, name in _ARITHMETIC.items():
        members[f"__{symbol}__"] = operator(functions[name])
        members[f"__r{symbol}__"] = operator(functions[name], reflected=True)
    members |= {f"__{symbol}__": operator(functions[name]) for symbol, name in _COMPARISONS.items()}
    members |= {f"__{symbol}__": functions[name] for symbol, name in _UNARY.items()}
    members |= {symbol: property(functions[name]) for symbol, name in _PROPERTIES.items()}
    members |= {
        "__getitem__": getitem,
        "__iter__": _iterate,
        "__hash__": None,
        "from_numpy": classmethod(_from_numpy),
        "at": property(At),
        "reshape": _reshape,
        "transpose": _transpose,
        "flatten": functions["ravel"],
        "copy": functions["positive"],
    }
    for name, member in members.items():
        setattr(Array, name, member)
