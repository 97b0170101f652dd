"""The operators and methods of `Mutable` and `Selection`, with the meanings of an ndarray's."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NoReturn, cast

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import as_array, is_array_like
from pullback._frontend.known_values import known_value
from pullback._frontend.labels import labels_of
from pullback._frontend.stand_ins import NDARRAY, marked
from pullback._transforms.functionalize import selection, writers
from pullback._transforms.functionalize.crossing import (
    adopted,
    call_on_real_arrays,
    value_of,
)
from pullback._transforms.functionalize.mutable import (
    PYTHON_NUMBERS,
    Mutable,
    has_tracer,
    holding,
)
from pullback._transforms.functionalize.numpy_calls import (
    Function,
    call_function,
    call_ufunc,
    converted,
    flattened,
    result_of,
    view_or_copy,
)
from pullback._transforms.functionalize.selection import Selection
from pullback.core.array import Array
from pullback.core.errors import TracerArrayConversionError
from pullback.core.source import user_line
from pullback.core.trace import Tracer
from pullback.core.types import DType, Value
from pullback.numpy._indexing import At
from pullback.numpy._methods import ARITHMETIC, COMPARISONS, SYMBOLS, UNARY
from pullback.numpy._standing_in import fitted_in_place

Binary = Callable[[object, object], object]
FUNCTIONS = ARITHMETIC | COMPARISONS
_PLAIN = PYTHON_NUMBERS | {np.ndarray, np.float64, np.float32, np.int64, np.complex128}


def _is_plain(x: object) -> bool:
    """Whether it has no labels or operators of its own, and is not stale."""
    return type(x) in _PLAIN or (isinstance(x, Array) and x._stand_in in (NDARRAY, None))


def binary(name: str) -> Binary:
    """The operator with a name such as "add", for operands of which one is ours."""
    in_python: Function = divmod if name == "divmod" else getattr(operator, f"__{name}__")
    function = FUNCTIONS[name]
    ours, ufunc = getattr(pnp, function), getattr(np, function)

    def operate(a: object, b: object) -> object:
        if type(a) is Selection or type(b) is Selection:
            return call_ufunc(ufunc, "__call__", a, b)
        x = a._contents() if type(a) is Mutable else a
        y = b._contents() if type(b) is Mutable else b
        if not (isinstance(x, Tracer) or isinstance(y, Tracer)):
            return adopted([in_python(x, y)])
        if _is_plain(x) and _is_plain(y):
            return result_of(ours(x, y), ufunc, (a, b), {})
        if not (is_array_like(x) and is_array_like(y)):
            return NotImplemented
        return result_of(in_python(value_of(a), value_of(b)), ufunc, (a, b), {})

    return operate


BINARY = {name: binary(name) for name in FUNCTIONS}


def _in_place(name: str) -> Callable[[Mutable, object], object]:
    in_python, operation = getattr(operator, f"__i{name}__"), f"`{SYMBOLS[name]}=`"
    ours = getattr(pnp, ARITHMETIC[name])

    def update(self: Mutable, other: object) -> object:
        x, y = self._contents(), other._contents() if type(other) is Mutable else other
        if type(x) is np.ndarray and not has_tracer([y]):
            self._cell.check_write(False)
            updated = in_python(x, np.asarray(y) if isinstance(y, Array) else y)
            if labels_of(updated):
                return updated
        else:
            result = ours(x, y)
            if result.dtype != self.dtype:
                writers.require_cast(result, self.dtype, "same_kind", operation)
            if result.shape != self.shape:
                fitted_in_place(result, result.type.with_shape(self.shape), operation)
            self._assign(result)
            # pandas takes the operation over, and gives its own kind of object.
            if type(other) is not Mutable and (labels := labels_of(y)):
                return marked(as_array(self, operation), labels)
        return self

    return update


def _selection_in_place(name: str) -> Callable[[Selection, object], object]:
    def update(self: Selection, other: object) -> object:
        result = cast(Selection, BINARY[name](self, other)).values
        self.values = fitted_in_place(result, self.values.type, f"`{SYMBOLS[name]}=`")
        return self

    return update


class Flat:
    """`x.flat`."""

    def __init__(self, array: Mutable) -> None:
        self.base = array

    def __len__(self) -> int:
        return self.base._laid_out().size

    def __iter__(self) -> Iterator[object]:
        return map(self.base.__getitem__, np.ndindex(self.base.shape))

    def __getitem__(self, index: object) -> object:
        return self.base[writers.unravelled(self.base, index)]

    def __setitem__(self, index: object, values: object) -> None:
        if self.base._is_traced or has_tracer([index, values]):
            writers.put_flat(self.base, index, values)
        else:
            self.base._cell.check_write(False)
            call_on_real_arrays(self.base._laid_out().flat.__setitem__, (index, values), {})

    def copy(self) -> object:
        return call_method("flatten", self.base)

    def __array__(self, dtype: DType | None = None, copy: bool | None = None) -> Value:
        return np.array(self.copy(), dtype)


def _as_python(x: object) -> object:
    """A scalar as the Python number that `.item()` gives."""
    if not isinstance(x, Tracer):
        return cast(np.generic, x).item()
    if x.dtype.kind in "biu" and (value := known_value(x)) is not None:
        return value.item()
    widest = {"f": float, "c": complex, "b": bool}.get(x.dtype.kind, int)
    return marked(as_array(x, "item").astype(widest)._with_weak_type(True))


def _item(x: Mutable, *index: object) -> object:
    x._laid_out().item(*cast(tuple[int], index))
    if len(index) == 1 and type(index[0]) is not tuple:
        return _as_python(Flat(x)[index[0]])
    return _as_python(x[index[0] if len(index) == 1 else index or (0,) * len(x.shape)])


def _tolist(x: object) -> object:
    if type(x) is not Mutable:
        return _as_python(x)
    return list(map(_tolist, x)) if x.shape else _as_python(x[()])


def _reshape(x: Mutable, *shape: object, order: str = "C", copy: bool | None = None) -> object:
    options = {"order": order, "copy": copy}
    return call_function(np.reshape, x, shape[0] if len(shape) == 1 else shape, **options)


def _copy(x: Mutable, order: str = "C") -> object:
    if order == "C":
        return holding(as_array(x, "copy")._kept())
    return converted(np.ndarray.copy, (x, order), {}, x)


def _view(x: Mutable, *args: object, **kwargs: object) -> object:
    def refuse() -> NoReturn:
        raise _not_real("takes a view of another class, such as np.matrix or a masked array")

    return view_or_copy(np.ndarray.view, (x, *args), kwargs, refuse)


def _conjugate(x: Mutable) -> object:
    return call_ufunc(np.conjugate, "__call__", x) if x.dtype.kind == "c" else x


def _overwriting(function: Function) -> Callable[..., None]:
    return lambda x, *args, **kwargs: x._assign(
        value_of(call_function(function, x, *args, **kwargs))
    )


# The methods that are not NumPy's function of the same name.
_METHODS: dict[str, Function] = {
    "astype": lambda x, *args, **kwargs: converted(np.ndarray.astype, (x, *args), kwargs, x),
    "compress": lambda x, condition, *a, **k: call_function(np.compress, condition, x, *a, **k),
    "conj": _conjugate,
    "conjugate": _conjugate,
    "copy": _copy,
    "fill": lambda x, value: x._assign(value_of(value)),
    "flatten": lambda x, order="C": holding(flattened(x, order)),
    "item": _item,
    "partition": _overwriting(np.partition),
    "put": lambda x, indices, values, mode="raise": writers.put(x, indices, values, mode),
    "reshape": _reshape,
    "setflags": lambda x, *args, **kwargs: x._laid_out().setflags(*args, **kwargs),
    "sort": _overwriting(np.sort),
    "tolist": _tolist,
    "transpose": lambda x, *axes: call_function(
        np.transpose, x, axes[0] if len(axes) == 1 else axes or None
    ),
    "view": _view,
}
_WRITING = frozenset({"fill", "partition", "put", "sort"})


def call_method(name: str, x: object, /, *args: object, **kwargs: object) -> object:
    """A method of an ndarray, whether that is real or ours."""
    if not has_tracer([x, *args, *kwargs.values()]):
        if name in _WRITING and type(x) is Mutable:
            x._cell.check_write(False)
        return call_on_real_arrays(getattr(np.ndarray, name), (x, *args), kwargs)
    if name in _METHODS:
        return _METHODS[name](writers.target(x), *args, **kwargs)
    function = getattr(np, name, None)
    if function is None or name == "resize":
        raise _not_real(f"calls `.{name}`")
    return call_function(function, x, *args, **kwargs)


def _not_real(action: str) -> TracerArrayConversionError:
    return TracerArrayConversionError(
        f"{user_line()} {action}, which needs real numbers, but the array holds traced values. Use "
        "a function that Pullback has, or wrap this one with pullback.extend.Primitive."
    )


def _real(x: Mutable, action: str) -> Value:
    value = x._contents()
    if isinstance(value, Array):
        try:
            return np.asarray(value)
        except TracerArrayConversionError:
            raise _not_real(action) from None
    return value


def _array(x: Mutable, dtype: DType | None = None, copy: bool | None = None) -> Value:
    return np.asarray(_real(x, "converts an array"), dtype, copy=copy)


def _array_function(
    x: object,
    function: Function,
    types: Iterable[type],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    if has_tracer([*args, *kwargs.values()]):
        return call_function(function, *args, **kwargs)
    # Not `function`, which would come back here for an array inside an unusual container.
    return call_on_real_arrays(getattr(function, "_implementation", function), args, kwargs)


def _attribute(name: str) -> property:
    """An attribute that is a view, such as `.T`. Assigning to it writes into that view."""

    def get(x: Mutable) -> object:
        if name == "imag" and x.dtype.kind != "c":
            return x._laid_out().imag
        layout = getattr(x._laid_out(), name)
        return x if layout is x._layout else x._view(layout)

    def put(x: Mutable, value: object) -> None:
        writers.target(get(x))[...] = value

    return property(get, put if name in ("real", "imag") else None)


def _base(x: Mutable) -> Mutable | None:
    buffer = x._cell.layout()
    return None if x._laid_out() is buffer else Mutable(x._cell, buffer, ())


def _on_contents(function: Function) -> Function:
    return lambda x, *args: function(x._contents(), *args)


def _on_layout(name: str) -> property:
    return property(lambda x: getattr(x._laid_out(), name))


def _on_real(name: str) -> property:
    return property(lambda x: getattr(_real(x, f"asks for `.{name}`"), name))


def _method(function: Function, *fixed: object) -> Function:
    return lambda *args, **kwargs: function(*fixed, *args, **kwargs)


def _reflected(function: Binary) -> Binary:
    return lambda a, b: function(b, a)


def _shared_members() -> dict[str, object]:
    return {
        **{f"__{name}__": function for name, function in BINARY.items()},
        **{f"__r{name}__": _reflected(BINARY[name]) for name in ARITHMETIC},
        **{f"__{k}__": _method(call_ufunc, getattr(np, v), "__call__") for k, v in UNARY.items()},
        "__array_ufunc__": lambda x, *args, **kwargs: call_ufunc(*args, **kwargs),
        "__array_function__": _array_function,
        "__hash__": None,
    }


def _mutable_members() -> dict[str, object]:
    public = [name for name in dir(np.ndarray) if not name.startswith("_")]
    conversions: list[Function] = [bool, complex, float, format, int, repr, str, operator.index]
    return {
        **{
            name: _method(call_method, name)
            for name in public
            if callable(getattr(np.ndarray, name))
        },
        **{name: _attribute(name) for name in ("T", "mT", "real", "imag")},
        **{name: _on_layout(name) for name in ("device", "flags", "itemsize", "nbytes", "strides")},
        **{name: _on_real(name) for name in ("ctypes", "data", "__dlpack__", "__dlpack_device__")},
        **{f"__{function.__name__}__": _on_contents(function) for function in conversions},
        **{f"__i{name}__": _in_place(name) for name in SYMBOLS},
        "__array__": _array,
        "__buffer__": lambda x, flags: _real(x, "exports an array's memory").data,
        "__contains__": lambda x, value: bool((x == value).any()),
        "__copy__": lambda x: x.copy("K"),
        "__deepcopy__": lambda x, memo: x.copy("K"),
        "__reduce_ex__": lambda x, protocol: _real(x, "pickles an array").__reduce_ex__(protocol),
        "at": property(lambda x: At(as_array(x, "at")._kept())),
        "base": property(_base),
        "flat": property(Flat, lambda x, values: Flat(x).__setitem__(..., values)),
        "ndim": property(lambda x: len(x.shape)),
        "size": property(lambda x: x._laid_out().size),
    }


def _selection_members() -> dict[str, object]:
    return {
        **{name: _method(call_function, getattr(np, name)) for name in selection.REDUCTIONS},
        **{name: _method(call_function, getattr(np, name)) for name in ("clip", "round")},
        **{name: property(_method(call_function, getattr(np, name))) for name in ("real", "imag")},
        **{f"__i{name}__": _selection_in_place(name) for name in SYMBOLS},
        "astype": lambda x, dtype: Selection(x.values.astype(dtype), x.mask, x.trailing),
        "conj": _method(call_ufunc, np.conjugate, "__call__"),
        "copy": lambda x: Selection(x.values, x.mask, x.trailing),
    }


def install() -> None:
    for cls, members in [(Mutable, _mutable_members()), (Selection, _selection_members())]:
        for name, member in (_shared_members() | members).items():
            setattr(cls, name, member)
