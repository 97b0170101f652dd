"""Operators, methods and NumPy's functions, on arrays that stand for NumPy's or pandas's values.

Each computes as it would for an `Array`. It then marks its result as what the direct call would
hold, and as a view if NumPy's might be one (see `_frontend/stand_ins.py`).
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from operator import attrgetter, methodcaller
from typing import cast

import numpy as np
from numpy.typing import DTypeLike

from pullback._frontend.aliases import (
    Alias,
    Replaced,
    index_stale,
    is_mutable,
    mark_view,
    record_update,
)
from pullback._frontend.arrays import as_array, is_array_like
from pullback._frontend.labels import Labels, combined, indexed, labels_of
from pullback._frontend.stand_ins import ARGUMENTS, NDARRAY, Kind, marked, noticed, refuse_matrix
from pullback.core.array import Array, StandIn
from pullback.core.errors import ShapeError
from pullback.core.source import hide_our_frames
from pullback.core.types import BOOL, ArrayType, kind
from pullback.numpy._indexing import BASIC, read_at
from pullback.numpy._pandas import CALLS_METHOD, as_pandas_would
from pullback.primitives.elementwise import casts

# The marks and the operands that make an operator's result a plain ndarray or scalar.
_UNLABELLED = frozenset({StandIn, Alias, bool, float, int, np.ndarray, np.float64})
_NUMBERS = frozenset({bool, int, float})
# These may return a view of their first argument, whether as methods or as NumPy's functions.
VIEWS = frozenset({
    "T", "array_split", "astype", "broadcast_to", "conj", "conjugate", "diag", "diagonal", "dsplit",
    "expand_dims", "flat", "flip", "fliplr", "flipud", "hsplit", "imag", "mT", "matrix_transpose",
    "moveaxis", "permute_dims", "ravel", "real", "real_if_close", "reshape", "rollaxis", "rot90",
    "split", "squeeze", "swapaxes", "transpose", "unstack", "view", "vsplit",
})  # fmt: skip
# These may return a view of each argument.
VIEWS_OF_EACH = frozenset({"atleast_1d", "atleast_2d", "atleast_3d", "broadcast_arrays"})
# These return an array with no axes, which can be updated in place, where others give a scalar.
NEVER_SCALARS = frozenset({"block", "cov", "i0", "isin", "select", "tensordot", "where"})


def is_view_here(name: str, args: Sequence[object], kwargs: Mapping[str, object]) -> bool:
    """Whether one of NumPy's functions that mostly copy may return a view, for these arguments."""
    if name in ("diff", "matrix_power"):
        count = args[1] if args[1:] else kwargs.get("n")
        return type(count) is int and count == (name == "matrix_power")
    return len(args) == 2 if name == "einsum" else name == "meshgrid" and not kwargs.get("copy", 1)


def _is_python(x: object) -> bool:
    return bool(x.weak_type and x._stand_in) if isinstance(x, Array) else type(x) in _NUMBERS


def python_logic(result: Array, a: object, b: object, is_sum: bool) -> Array:
    """An operator's boolean result. Python's numbers give Python's bool, and `True + True` is 2."""
    if result.type.shape or not (_is_python(a) and _is_python(b)):
        return result
    if is_sum:
        noticed.differences += 1
        result = as_array(a, "add").astype(int) + as_array(b, "add")
    return result._with_weak_type(True)


def operator(function: Callable[..., Array], reflected: bool = False) -> Callable[..., object]:
    """A binary function as a method such as `__add__`, which defers to types it does not know."""
    is_product, is_single = function.__name__ == "matmul", function.__name__ != "divmod"
    is_sum, may_repeat = function.__name__ == "add", function.__name__ == "multiply"

    def method(self: Array, other: object) -> object:
        try:
            result = function(other, self) if reflected else function(self, other)
            own = self._stand_in
            if own is None and not reflected:
                return result
            theirs = other._stand_in if isinstance(other, Array) else other
            if is_single and (
                own is theirs is NDARRAY
                or (type(own) in _UNLABELLED and type(theirs) in _UNLABELLED)
            ):
                if result.type.dtype is BOOL:
                    result = python_logic(result, self, other, is_sum)
                result._stand_in = NDARRAY
                return result
            if may_repeat and isinstance(other, list | tuple) and self.dtype.kind in "iu":
                noticed.differences += 1
                if own and not is_mutable(self):
                    return other * self.__index__()
            return _mixed(result, (other, self) if reflected else (self, other), is_product)
        except Exception as error:
            if not is_array_like(other):
                return NotImplemented
            hide_our_frames(error)
            raise

    return method


def _is_array(x: object) -> bool:
    return isinstance(x, Array) and x._stand_in is None


def _mixed(result: object, operands: Sequence[object], is_product: bool) -> object:
    """The left operand decides what the result is, unless it is a Python number or a list."""
    left, right = operands
    if _is_array(right):
        defers = left.weak_type if isinstance(left, Array) else not labels_of(left)
        if defers:
            return result
    return of_ufunc(result, operands, is_product)


def of_ufunc(result: object, operands: Sequence[object], is_product: bool = False) -> object:
    for x in operands:
        if x is result or type(x._stand_in if isinstance(x, Array) else x) not in _UNLABELLED:
            break
    else:
        if isinstance(result, Array):
            result._stand_in = NDARRAY
            return result
    for x in operands:
        refuse_matrix(x)
    first = result[0] if isinstance(result, tuple) else result
    labels = combined(operands, first, is_product) if isinstance(first, Array) else None
    noticed.differences += labels is not None
    return all_marked(result, labels or NDARRAY)


def all_marked(result: object, kind: Kind = NDARRAY) -> object:
    if isinstance(result, Array):
        return marked(result, kind)
    if isinstance(result, tuple | list):
        parts = [all_marked(part, kind) for part in result]
        return getattr(result, "_make", type(result))(parts)
    return result


def _mark_views(result: object, base: object, take: Callable[[object], object]) -> None:
    if isinstance(base, Array) and base._stand_in and is_mutable(base) and not labels_of(base):
        if isinstance(result, Array):
            mark_view(result, base, take)
        for n, part in enumerate(result) if isinstance(result, tuple | list) else ():
            mark_view(part, base, lambda stamps, n=n: cast(Sequence[object], take(stamps))[n])


def _whole(stamps: object) -> object:
    return stamps


def _grid(n: int, sizes: Sequence[int], options: Mapping[str, object], stamps: object) -> object:
    """The view that `meshgrid` gives of its argument number `n`."""
    meshgrid: Callable[..., Sequence[object]] = np.meshgrid
    vectors = [stamps if k == n else np.empty(size) for k, size in enumerate(sizes)]
    return meshgrid(*vectors, **options)[n]


_own = methodcaller("copy")


def method(name: str, function: Callable[..., object]) -> Callable[..., object]:
    """A function of an array as its method, or as the getter of its property."""

    @wraps(function)
    def call(self: Array, /, *args: object, **kwargs: object) -> object:
        own = self._stand_in
        try:
            if own is None:
                noticed.updates += name == "sort"
                return function(self, *args, **kwargs)
            if isinstance(own, Labels):
                return as_pandas_would(name, function, self, args, kwargs)
            result = all_marked(function(self, *args, **kwargs))
            if name in VIEWS and is_mutable(self):
                _mark_views(result, self, _view_by_method(name, self, args, kwargs))
            elif name == "sort":
                noticed.differences += 1
                record_update(self, None, "`.sort()`", "x = np.sort(x)")
            return result
        except Exception as error:
            hide_our_frames(error)
            raise

    return call


def _view_by_method(
    name: str, x: Array, args: Sequence[object], kwargs: Mapping[str, object]
) -> Callable[[object], object]:
    if name == "astype":
        dtype = cast(DTypeLike, args[0] if args else kwargs["dtype"])
        return _whole if kwargs.get("copy") is False and dtype == x.dtype else _own
    if name in ("conj", "conjugate", "imag"):
        return _whole if (x.dtype.kind == "c") == (name == "imag") else _own
    if name in ("view", "flat"):
        return _whole if name == "view" else methodcaller("ravel")
    if name in ("T", "mT", "real"):
        return attrgetter(name)
    return methodcaller(name, *args, **kwargs)


def of_function(
    function: Callable[..., object],
    ours: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> object:
    """The result of one of NumPy's functions, which `ours` computes."""
    name = function.__name__
    first = args[0] if args else next(iter(kwargs.values()), None)
    for x in args:
        refuse_matrix(x)
    if name in CALLS_METHOD and labels_of(first):
        return as_pandas_would(name, ours, first, args[1:], kwargs, by_numpy=True)
    result = all_marked(ours(*args, **kwargs))
    if name in NEVER_SCALARS and isinstance(result, Array) and not result.shape:
        result._stand_in = ARGUMENTS["C", False]
    elif name == "astype" and isinstance(first, Array):
        _mark_views(result, first, _view_by_method(name, first, args[1:], kwargs))
    elif name in VIEWS and args:
        rest = args[1:]
        _mark_views(
            result, first, _whole if name == "imag" else lambda x: function(x, *rest, **kwargs)
        )
    elif name in VIEWS_OF_EACH:
        for view, x in zip(result if isinstance(result, tuple | list) else [result], args):
            stretch = partial(np.broadcast_to, shape=as_array(view, name).shape)
            _mark_views(view, x, stretch if name == "broadcast_arrays" else function)
    elif is_view_here(name, args, kwargs):
        if name == "einsum":
            _mark_views(result, args[1], partial(function, first))
        elif name == "meshgrid":
            sizes = [as_array(x, name).size for x in args]
            for n, view in enumerate(cast(Sequence[Array], result)):
                _mark_views(view, args[n], partial(_grid, n, sizes, kwargs))
        else:
            _mark_views(result, first, _whole)
    elif name == "nan_to_num" and not (args[1] if args[1:] else kwargs.get("copy", True)):
        assert isinstance(result, Array)
        noticed.differences += 1
        if isinstance(first, Array) and first._stand_in and is_mutable(first):
            record_update(first, result, "`copy=False`", "x = np.nan_to_num(x)")
    return result


def in_place(function: Callable[..., Array], symbol: str) -> Callable[[Array, object], object]:
    """An operator such as `+=`. For an `Array` or a scalar, it only makes a new value."""
    compute, operation, rewrite = operator(function), f"`{symbol}=`", f"x = x {symbol} y"

    def update(self: Array, other: object) -> object:
        try:
            if (
                self._stand_in is NDARRAY
                and isinstance(other, Array)
                and other._stand_in is NDARRAY
            ):
                # The commonest case needs no bookkeeping, as the array has no views.
                result = function(self, other)
                result._stand_in = NDARRAY
                if not self.type.shape:
                    return result
                if result.type == self.type:
                    noticed.updates += 1
                    self._stand_in = Replaced(sys._getframe(1), operation, rewrite)
                    self._forget_signature()
                    return result
                return _updated(self, result, operation, rewrite)
            new = compute(self, other)
            if isinstance(new, Array) and is_mutable(self):
                return _updated(self, new, operation, rewrite)
            return new
        except Exception as error:
            hide_our_frames(error)
            raise

    return update


def _updated(x: Array, result: Array, operation: str, rewrite: str) -> Array:
    noticed.updates += 1
    if x._stand_in is None:
        return result
    # With a pandas object on either side, the result is one.
    labels = labels_of(x) or labels_of(result)
    if not labels:
        result = marked(fitted_in_place(as_array(result, operation), x.type, operation))
    record_update(x, None if labels else result, operation, rewrite)
    return result


def fitted_in_place(result: Array, type: ArrayType, operation: str) -> Array:
    """A result in the dtype of the ndarray that it is written to, by NumPy's rules."""
    if result.type == type:
        return result
    noticed.differences += 1
    advice = "Assign the result to the name instead, as in `x = x + y`."
    if result.shape != type.shape:
        raise ShapeError(f"{operation}: a {result.type} result does not fit in {type}. {advice}")
    if "buifc".index(kind(result.dtype)) > "buifc".index(kind(type.dtype)):
        raise TypeError(f"{operation}: NumPy cannot cast {result.type} into {type}. {advice}")
    return casts.cast(result, type.dtype)


def getitem(self: Array, index: object) -> Array:
    own = self._stand_in
    try:
        is_basic = (
            BASIC.issuperset(map(type, index)) if type(index) is tuple else type(index) in BASIC
        )
        if own is None:
            return read_at(self, index, is_basic)
        if own.stale:
            return index_stale(self, index, read_at)
        if type(own) is Labels:
            return marked(read_at(marked(self, None), index), indexed(own, index) or NDARRAY)
        result = read_at(self, index, is_basic)
        if result.type.shape and (is_basic or _is_basic_once_known(index)) and is_mutable(self):
            mark_view(result, self, index)
        else:
            result._stand_in = NDARRAY
        return result
    except Exception as error:
        hide_our_frames(error)
        raise


def _is_basic_once_known(index: object) -> bool:
    """A row at a traced position is a view too, of some entries that cannot be told."""
    items = index if type(index) is tuple else (index,)
    return all(
        type(x) in BASIC or (isinstance(x, Array | np.integer) and not x.shape) for x in items
    )
