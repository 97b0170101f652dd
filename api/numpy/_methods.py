"""`Array`'s operators and methods.

They need promotion, which `core` must not know of, so they are attached here.
"""

from collections.abc import Callable, Iterator
from functools import partial
from types import ModuleType
from typing import cast

from numpy.typing import DTypeLike

import pullback.numpy
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints
from pullback._frontend.boundary import public
from pullback._frontend.config import config
from pullback._frontend.devices import Device, device_of, placed, sharding_of, shards_of
from pullback._frontend.labels import labels_of, unlike_pandas
from pullback._frontend.stand_ins import marked
from pullback.core.array import Array
from pullback.core.types import Value
from pullback.numpy._indexing import At
from pullback.numpy._standing_in import getitem, in_place, method, operator
from pullback.numpy._view import view

ARITHMETIC = {
    "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "pow": "power",
    "floordiv": "floor_divide", "mod": "remainder", "matmul": "matmul",
    "and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor",
    "lshift": "left_shift", "rshift": "right_shift", "divmod": "divmod",
}  # fmt: skip
COMPARISONS = {
    "eq": "equal", "ne": "not_equal", "lt": "less", "le": "less_equal", "gt": "greater",
    "ge": "greater_equal",
}  # fmt: skip
SYMBOLS = dict(
    zip(ARITHMETIC, ["+", "-", "*", "/", "**", "//", "%", "@", "&", "|", "^", "<<", ">>"])
)
UNARY = {"neg": "negative", "pos": "positive", "abs": "absolute", "invert": "invert"}
_PROPERTIES = {"T": "transpose", "mT": "matrix_transpose", "real": "real", "imag": "imag"}
_SAME_NAME = [
    "all", "any", "argmax", "argmin", "argpartition", "argsort", "choose", "clip", "conj",
    "conjugate", "copy", "cumprod", "cumsum", "diagonal", "dot", "max", "mean", "min", "nonzero",
    "prod", "ptp", "ravel", "repeat", "round", "searchsorted", "sort", "squeeze", "std", "sum",
    "swapaxes", "take", "trace", "var",
]  # fmt: skip
_METHODS = {name: name for name in _SAME_NAME} | {"flatten": "ravel"}


@public
def _reshape(self: Array, *shape: Ints, order: str = "C") -> Array:
    return pullback.numpy.reshape(self, _one_or_many(shape), order)


@public
def _transpose(self: Array, *axes: Ints | None) -> Array:
    return pullback.numpy.transpose(self, _one_or_many(axes) if axes else None)


def _astype(
    self: Array, dtype: DTypeLike | None, copy: bool = False, device: Device = None
) -> Array:
    """The array in another dtype. A gradient comes back in the original one."""
    return pullback.numpy.astype(self, dtype, copy=copy, device=device)


@public
def _compress(self: Array, condition: ArrayLike, axis: int | None = None) -> Array:
    return pullback.numpy.compress(condition, self, axis)


@public
def _round(self: Array, ndigits: int | None = None) -> Array:
    rounded = pullback.numpy.round(self, ndigits or 0)
    return rounded.astype(int) if ndigits is None else rounded


@public
def _contains(self: Array, value: ArrayLike) -> bool:
    if labels_of(self):
        raise unlike_pandas("pandas would look for this among the labels")
    return bool(pullback.numpy.equal(self, value).any())


def _namespace(self: Array, /, *, api_version: str | None = None) -> ModuleType:
    if (
        api_version is not None
        and not "2021.12" <= api_version <= pullback.numpy.__array_api_version__
    ):
        raise ValueError(f"Version {api_version} of the array API standard is not supported.")
    return pullback.numpy


def _to_device(self: Array, device: Device, /, *, stream: None = None) -> Array:
    return placed(self, device)


def _one_or_many(arguments: tuple[object, ...]) -> Ints:
    return cast(Ints, arguments[0] if len(arguments) == 1 else arguments)


def _iterate(self: Array) -> Iterator[Array]:
    if not self.shape:
        raise TypeError("iter: a 0-d array has no entries to iterate over.")
    if labels_of(self) and self.ndim > 1:
        raise unlike_pandas("pandas would iterate over the columns' labels")
    rows = marked(self) if labels_of(self) else self
    return (rows[position] for position in range(self.shape[0]))


def _from_numpy(cls: type[Array], data: Value, weak_type: bool = False) -> Array:
    """A copy of an ndarray in its own dtype, whatever `default_float` is. Unpickling calls this."""
    with config(default_float="float64"):
        return as_array(data, "from_numpy")._kept()._with_weak_type(weak_type)


# Pickle finds a class method by this name.
_from_numpy.__name__ = "from_numpy"


class _Deferred:
    """Stands for a member until it is first used, as making it loads `pullback.numpy`."""

    def __init__(self, member: str, function: str, adapt: Callable[..., object]) -> None:
        self.member = member
        self.function = function
        self.adapt = adapt

    def __get__(self, instance: Array | None, owner: type) -> object:
        setattr(Array, self.member, self.adapt(getattr(pullback.numpy, self.function)))
        return getattr(owner if instance is None else instance, self.member)


def _property(name: str, function: Callable[..., object]) -> property:
    return property(method(name, function))


def install() -> None:
    """Give `Array` the functions of `pullback.numpy`."""
    members: dict[str, object] = {}

    def defer(member: str, function: str, adapt: Callable[..., object]) -> None:
        members[member] = _Deferred(member, function, adapt)

    for name, function in (_METHODS | {f"__{k}__": v for k, v in UNARY.items()}).items():
        defer(name, function, partial(method, name))
    for name, function in _PROPERTIES.items():
        defer(name, function, partial(_property, name))
    for name, function in (ARITHMETIC | COMPARISONS).items():
        defer(f"__{name}__", function, operator)
    for name, function in ARITHMETIC.items():
        defer(f"__r{name}__", function, partial(operator, reflected=True))
    for name, symbol in SYMBOLS.items():
        defer(f"__i{name}__", ARITHMETIC[name], partial(in_place, symbol=symbol))
    members |= {
        "__getitem__": getitem,
        "__iter__": _iterate,
        "__hash__": None,
        "from_numpy": classmethod(_from_numpy),
        "at": property(At),
        "reshape": method("reshape", _reshape),
        "compress": method("compress", _compress),
        "view": method("view", view),
        "astype": method("astype", _astype),
        "__contains__": _contains,
        "devices": lambda self: set(sharding_of(self).device_set),
        "flat": _property("flat", lambda self: pullback.numpy.ravel(self)),
        "device": property(device_of),
        "sharding": property(sharding_of),
        "addressable_shards": property(shards_of),
        "to_device": _to_device,
        "__round__": _round,
        "__array_namespace__": _namespace,
        "transpose": method("transpose", _transpose),
    }
    for name, member in members.items():
        setattr(Array, name, member)
