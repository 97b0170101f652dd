"""NumPy's functions inside a functionalized function.

With no tracer among the arguments, NumPy itself runs. With one, the values come from Pullback's
counterpart, and NumPy is still asked, on the layouts, whether the result is a view.
"""

from __future__ import annotations

import inspect
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import cast

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import as_array, broadcast_to, from_sequence
from pullback._frontend.known_values import known_value
from pullback._frontend.labels import labels_of
from pullback._frontend.stand_ins import marked
from pullback._transforms.functionalize import selection, writers
from pullback._transforms.functionalize.crossing import (
    arguments_with,
    call_on_real_arrays,
    layout_of,
    raise_if_failed,
    value_of,
    view_among,
)
from pullback._transforms.functionalize.mutable import Mutable, has_tracer, holding, scalar
from pullback._transforms.functionalize.places import at_positions, in_memory_order
from pullback._transforms.functionalize.python_numbers import truth
from pullback._transforms.functionalize.scope import in_range
from pullback._transforms.functionalize.selection import Selection
from pullback.core.array import Array
from pullback.core.quiet import quietly
from pullback.core.types import Value
from pullback.numpy import _interception, _standing_in

Function = Callable[..., object]
Options = Mapping[str, object]

_STRIDING = frozenset({"as_strided", "sliding_window_view"})
_VIEWS = _standing_in.VIEWS | _standing_in.VIEWS_OF_EACH | _STRIDING
_MODULES = {"numpy": pnp, "numpy.linalg": pnp.linalg, "numpy.fft": pnp.fft}
# These read only the types and layouts of their arguments.
_BY_LAYOUT = frozenset({
    "can_cast", "common_type", "diag_indices_from", "empty_like", "iscomplexobj", "isfortran",
    "isrealobj", "isscalar", "iterable", "may_share_memory", "ndim", "ones_like", "result_type",
    "shape", "shares_memory", "size", "tril_indices_from", "triu_indices_from", "zeros_like",
})  # fmt: skip
# These give one argument's values, in a dtype, shape and layout that the others decide.
_CONVERTING = {
    **dict.fromkeys(["array", "asanyarray", "asarray", "asarray_chkfinite", "astype"], 0),
    **dict.fromkeys(["ascontiguousarray", "asfortranarray", "copy", "require"], 0),
    **dict.fromkeys(["full", "full_like"], 1),
}
_GIVING_BOOL = frozenset({"allclose", "array_equal", "array_equiv"})
_UNINITIALISED = frozenset({"empty", "empty_like"})
# The result is in C's order whatever the operands' are, and would be costly to rehearse.
_ALWAYS_IN_ORDER = frozenset({"dot", "inner", "kron", "matmul", "outer", "tensordot"})
# The result may be in another order even if the operands are in C's.
_REORDERING = frozenset({
    "apply_along_axis", "cov", "corrcoef", "delete", "einsum", "geomspace", "insert", "linspace",
    "logspace", "nanpercentile", "nanquantile", "percentile", "quantile", "take_along_axis",
    "unique", "argwhere",
})  # fmt: skip
_ELEMENTWISE = frozenset({
    "angle", "around", "clip", "imag", "isclose", "nan_to_num", "ones_like", "real", "round",
    "sinc", "where", "zeros_like",
})  # fmt: skip


def _is_in_order(x: object) -> bool:
    layout = x._layout if type(x) is Mutable else x
    if type(layout) is not np.ndarray or layout.flags.c_contiguous:
        return not isinstance(x, list | tuple) or all(map(_is_in_order, x))
    strides = [abs(s) for n, s in zip(layout.shape, layout.strides) if n > 1 and s]
    return strides == sorted(strides, reverse=True)


def _rehearsed(function: Function, args: Sequence[object], kwargs: Options) -> object:
    """The same call on the arguments' layouts."""
    args, kwargs = arguments_with(layout_of, args, kwargs)
    return quietly(function, *args, **kwargs)


def result_of(value: object, function: Function, args: Sequence[object], kwargs: Options) -> object:
    """A counterpart's result as new arrays, laid out as NumPy's function would lay them out.

    That decides whether a later `reshape` or `ravel` is a view.
    """
    if isinstance(value, Array):
        if value._stand_in and labels_of(value):
            return value
        if not value.type.shape:
            return scalar(value)
        if len(value.type.shape) == 1:
            return holding(value)
    layouts: object = None
    name = function.__name__
    if (name in _REORDERING or not _is_in_order(args)) and name not in _ALWAYS_IN_ORDER:
        # A layout's entries mean nothing, so a function that looks at them may fail.
        with suppress(ArithmeticError, IndexError, ValueError):
            is_costly = getattr(function, "__module__", None) == "numpy.linalg"
            layouts = None if is_costly else _rehearsed(function, args, kwargs)
    return _laid_out_like(value, layouts)


def _laid_out_like(value: object, layout: object) -> object:
    if isinstance(value, Array) and not labels_of(value):
        fits = type(layout) is np.ndarray and layout.shape == value.shape
        return (
            holding(value, cast(Value, layout) if fits else None) if value.shape else scalar(value)
        )
    if isinstance(value, tuple | list):
        fits = isinstance(layout, tuple | list) and len(layout) == len(value)
        layouts = cast(Sequence[object], layout) if fits else [None] * len(value)
        return getattr(value, "_make", type(value))(map(_laid_out_like, value, layouts))
    return value


def _arrays_in(items: Sequence[object]) -> list[Mutable]:
    return [x for x in items if type(x) is Mutable]


def _counterpart(function: Function, args: Sequence[object], kwargs: Options) -> object:
    args, kwargs = arguments_with(value_of, args, kwargs)
    return _interception.traced_function(function, args, kwargs)


def view_or_copy(
    function: Function, args: Sequence[object], kwargs: Options, copy: Function
) -> object:
    """The views that NumPy gives, or else `copy()`, laid out as NumPy's result is."""
    layouts, arrays = _rehearsed(function, args, kwargs), _arrays_in([*args, *kwargs.values()])
    parts = layouts if isinstance(layouts, tuple | list) else [layouts]
    views = [view_among(x, arrays) if type(x) is np.ndarray else None for x in parts]
    if all(view is not None for view in views):
        return type(layouts)(views) if isinstance(layouts, tuple | list) else views[0]
    value = copy()
    if not isinstance(value, tuple | list):
        is_boxed = isinstance(value, Array) and type(layouts) is np.ndarray and not value.shape
        return holding(cast(Array, value)) if is_boxed else _laid_out_like(value, layouts)
    made = map(_laid_out_like, value, parts)
    return type(value)(new if view is None else view for view, new in zip(views, made))


def converted(
    function: Function, args: Sequence[object], kwargs: Options, source: object
) -> object:
    """The result of a function such as `np.array`, which has the values of `source`."""
    layout = _rehearsed(function, args, kwargs)
    if (
        type(layout) is np.ndarray
        and (view := view_among(layout, _arrays_in([source]))) is not None
    ):
        return view
    assert isinstance(layout, np.ndarray | np.generic)
    if layout.dtype == object:
        raise TypeError("An array of objects cannot hold traced values. Use a list.")
    if isinstance(source, list | tuple):
        x = from_sequence(source, "np.array")
    else:
        x = as_array(source, "np.array")
    x = x.real if x.dtype.kind == "c" and layout.dtype.kind not in "cb" else x
    x = broadcast_to(x.astype(layout.dtype), layout.shape, "np.array")._with_weak_type(False)
    return holding(x._kept(), layout) if isinstance(layout, np.ndarray) else scalar(x)


@lru_cache(maxsize=1024)
def _parameters(function: Function) -> list[str]:
    """The names of a function's positional parameters, if NumPy gives them."""
    try:
        found = inspect.signature(function).parameters.values()
    except ValueError:
        return {"dot": ["a", "b", "out"], "concatenate": ["arrays", "axis", "out"]}.get(
            function.__name__, []
        )
    return [p.name for p in found if p.kind <= p.POSITIONAL_OR_KEYWORD]


def _argument(function: Function, args: Sequence[object], kwargs: Options, position: int) -> object:
    if position < len(args):
        return args[position]
    names = _parameters(function)
    return kwargs[names[position]] if names else next(iter(kwargs.values()))


def _without(
    name: str, function: Function, args: Sequence[object], kwargs: Options
) -> tuple[object, Sequence[object], Options]:
    """An optional argument, and the others. Any that follow it by position become keywords."""
    names = _parameters(function)
    if name in names and len(args) > (position := names.index(name)):
        args, kwargs = args[:position], dict(zip(names[position:], args[position:]), **kwargs)
    return kwargs.get(name), args, {key: x for key, x in kwargs.items() if key != name}


def _with_checked_index(function: Function, args: Sequence[object], kwargs: Options) -> None:
    """`take` and `take_along_axis` raise for an index out of range."""
    given = dict(zip(_parameters(function), args), **kwargs)
    x, index = (as_array(_argument(function, args, kwargs, n), "np.take") for n in (0, 1))
    if given.get("mode", "raise") == "raise" and known_value(index) is None:
        axis = given.get("axis", None if function is np.take else -1)
        in_range(index, x.size if axis is None else x.shape[cast(int, axis)])


def _of_selection(function: Function, args: Sequence[object], kwargs: Options) -> object:
    name = (
        function.__name__.removeprefix("a") if function in (np.amax, np.amin) else function.__name__
    )
    if name in selection.REDUCTIONS and isinstance(first := args[0], Selection):
        options = dict(zip(_parameters(function)[1:], args[1:]), **kwargs)
        axis = cast(int | None, options.pop("axis", None))
        return _laid_out_like(first.reduced(name, axis, **options), None)
    if name not in _ELEMENTWISE or (name == "where" and len(args) == 1):
        selection.refuse(f"passes them to np.{name}")
    return selection.elementwise(lambda *a, **k: _counterpart(function, a, k), args, kwargs)


def is_served(function: Function) -> bool:
    """Whether `call_function` can take tracers for one of NumPy's functions or classes."""
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", "")
    if function is np.trim_zeros:
        # NumPy's own code, when followed, gives the view.
        return False
    if module == "numpy.lib.stride_tricks":
        return name in _STRIDING
    if getattr(sys.modules.get(module), name, None) is not function:
        return False
    is_listed = name in _BY_LAYOUT or name in _CONVERTING or name in _VIEWS or name == "ndarray"
    return hasattr(_MODULES.get(module), name) or (
        module == "numpy" and (is_listed or function in writers.WRITERS or _is_dtype(function))
    )


def _is_dtype(function: Function) -> bool:
    return isinstance(function, type) and issubclass(function, np.generic)


def call_function(function: Function, /, *args: object, **kwargs: object) -> object:
    """One of NumPy's functions or classes, other than a ufunc."""
    name, given = function.__name__, [*args, *kwargs.values()] if kwargs else args
    if args and type(args[0]) is deque and has_tracer(items := list(args[0])):
        return call_function(function, items, *args[1:], **kwargs)
    is_traced = has_tracer(given)
    if is_traced and Selection in map(type, given) and name != "isscalar":
        return _of_selection(function, args, kwargs)
    if not is_traced or name in _BY_LAYOUT:
        arguments = arguments_with(layout_of, args, kwargs) if is_traced else (args, kwargs)
        result = call_on_real_arrays(function, *arguments)
        is_blank = name in _UNINITIALISED or (
            function is np.ndarray and not args[2:] and "buffer" not in kwargs
        )
        if is_blank and type(result) is Mutable:
            # Whatever the memory held would become a constant of the program.
            result._laid_out().fill(0)
        return result
    if function in writers.WRITERS:
        return writers.WRITERS[function](*args, **kwargs)
    if name in _CONVERTING or _is_dtype(function):
        source = _argument(function, args, kwargs, _CONVERTING.get(name, 0))
        if not has_tracer([source]):
            return call_on_real_arrays(function, *arguments_with(layout_of, args, kwargs))
        return converted(function, args, kwargs, source)
    return _traced(function, args, kwargs)


def flattened(x: Mutable, order: str = "C") -> Array:
    layout = x._laid_out()
    if order == "K" and layout.size:
        positions = in_memory_order(x._cell, layout)
        return at_positions(x._cell, positions, layout, x._shifts).read(x._cell)
    return pnp.ravel(
        as_array(x, "ravel"), "F" if order == "F" or (order == "A" and layout.flags.fnc) else "C"
    )


def _reshaped(function: Function, x: Mutable, args: Sequence[object], kwargs: Options) -> Mutable:
    """`ravel` and `reshape` can follow the array's layout, which a tracer does not have."""
    layout = cast(Value, _rehearsed(function, args, kwargs))
    if (view := view_among(layout, [x])) is not None:
        return view
    order = str(dict(zip(_parameters(function), args), **kwargs).get("order") or "C")
    is_fortran = order == "F" or (order == "A" and x._laid_out().flags.fnc)
    return holding(pnp.reshape(flattened(x, order), layout.shape, "CF"[is_fortran]), layout)


def _traced(function: Function, args: Sequence[object], kwargs: Options) -> object:
    name = function.__name__
    out, args, kwargs = _without("out", function, args, kwargs)
    if name == "nan_to_num":
        copy, args, kwargs = _without("copy", function, args, kwargs)
        out = args[0] if copy is not None and not copy and type(args[0]) is Mutable else None
    if name in ("take", "take_along_axis"):
        _with_checked_index(function, args, kwargs)
    if out is not None:
        return writers.store(out, _counterpart(function, args, kwargs), f"np.{name}")
    if name in ("ravel", "reshape") and args and type(args[0]) is Mutable:
        return _reshaped(function, args[0], args, kwargs)
    if name == "arange":
        return holding(cast(Callable[..., Array], pnp.arange)(*args, **kwargs))
    if name in _VIEWS or _standing_in.is_view_here(name, args, kwargs):
        return view_or_copy(function, args, kwargs, partial(_counterpart, function, args, kwargs))
    value = _counterpart(function, args, kwargs)
    if function.__module__ == "numpy.linalg":
        raise_if_failed(value, function, args, kwargs)
    if name in _GIVING_BOOL:
        return truth(as_array(value, name)._with_weak_type(True))
    if name in _standing_in.NEVER_SCALARS and isinstance(value, Array) and not value.shape:
        return holding(marked(value))
    return result_of(value, function, args, kwargs)


def call_ufunc(ufunc: np.ufunc, method: str, /, *args: object, **kwargs: object) -> object:
    """A ufunc, or one of its methods."""
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    if not has_tracer([*args, *kwargs.values()] if kwargs else args):
        return call_on_real_arrays(function, args, kwargs)
    if method == "at":
        writers.at(ufunc, *args)
        return None
    if kwargs or (method == "__call__" and len(args) > ufunc.nin):
        return _with_options(ufunc, method, args, kwargs)
    return _computed(ufunc, method, args, kwargs)


def _computed(ufunc: np.ufunc, method: str, args: Sequence[object], kwargs: Options) -> object:
    compute = partial(_interception.traced_ufunc, ufunc, method)
    if Selection in map(type, args):
        if method != "__call__" or ufunc.signature or ufunc.nout > 1:
            selection.refuse(f"passes them to np.{ufunc.__name__}")
        return selection.elementwise(lambda *a, **k: compute(a, k), args, kwargs)
    value = compute(*arguments_with(value_of, args, kwargs))
    return result_of(value, ufunc if method == "__call__" else getattr(ufunc, method), args, kwargs)


def _with_options(
    ufunc: np.ufunc, method: str, args: Sequence[object], kwargs: dict[str, object]
) -> object:
    name, out, where = f"np.{ufunc.__name__}", kwargs.pop("out", ()), cast(object, True)
    outs = out if isinstance(out, tuple) else (out,)
    if method == "__call__":
        args, outs = args[: ufunc.nin], (*args[ufunc.nin :], *outs)
        where = kwargs.pop("where", True)
    casting = str(kwargs.get("casting", "same_kind")) if method == "__call__" else "unsafe"
    result = _computed(ufunc, method, args, kwargs)
    results = list(result) if isinstance(result, tuple) else [result]
    for n, value in enumerate(results):
        if outs[n:] and outs[n] is not None:
            results[n] = writers.store(outs[n], value, name, where, casting)
        elif where is not True:
            x = as_array(value, name)
            results[n] = _laid_out_like(
                pnp.where(as_array(where, name), x, pnp.zeros_like(x)), None
            )
    return tuple(results) if isinstance(result, tuple) else results[0]
