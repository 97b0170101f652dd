"""Handing a functionalized function's arrays to other code, and taking over those that it makes."""

import copy
import operator
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import cast

import numpy as np

from pullback._frontend import dtypes
from pullback._frontend.arrays import as_array
from pullback._frontend.known_values import known_value
from pullback._frontend.stand_ins import NDARRAY, marked
from pullback._transforms.functionalize.mutable import (
    PYTHON_NUMBERS,
    Mutable,
    contents,
    has_tracer,
    holding,
    own,
    scalar,
)
from pullback._transforms.functionalize.scope import running
from pullback.core.array import Array
from pullback.core.quiet import quietly
from pullback.core.trace import Tracer
from pullback.core.types import Value

Arguments = tuple[Sequence[object], Mapping[str, object]]


def replaced(x: object, replace: Callable[[object], object]) -> object:
    """Nested lists, tuples and dicts with their items replaced; the same object if none changes."""
    if isinstance(x, list | tuple):
        if PYTHON_NUMBERS.issuperset(map(type, x)):
            return x
        parts = [replaced(item, replace) for item in x]
        is_same = all(part is item for part, item in zip(parts, x))
        return x if is_same else getattr(x, "_make", type(x))(parts)
    if type(x) is dict:
        values = {key: replaced(item, replace) for key, item in x.items()}
        return x if all(values[key] is item for key, item in x.items()) else values
    return replace(x)


def arguments_with(
    replace: Callable[[object], object], args: Sequence[object], kwargs: Mapping[str, object]
) -> Arguments:
    options = {key: replaced(x, replace) for key, x in kwargs.items()} if kwargs else kwargs
    return [replaced(x, replace) for x in args], options


def value_of(x: object) -> object:
    """An array's real ndarray, or else its present value as a tracer that stands for one."""
    if type(x) is not Mutable:
        return x
    value = x._contents()
    return marked(value) if isinstance(value, Array) else value


def layout_of(x: object) -> object:
    """A real value of the same type and layout, whose entries may mean nothing."""
    if type(x) is Mutable:
        return x._laid_out()
    if not isinstance(x, Tracer):
        return x
    zeros = np.zeros(x.shape, x.dtype)
    return zeros if x.shape else zeros.item() if x.weak_type else zeros[()]


def known(x: object) -> object:
    """An argument with its values in place of tracers. This raises if they are not known."""
    if not has_tracer([x]):
        return x
    if isinstance(x, list | tuple):
        return replaced(x, known)
    array = as_array(x, "functionalize")
    value = array._peek("index()")
    return value.item() if array.weak_type and not array.shape else value[()]


def raise_if_failed(
    result: object,
    function: Callable[..., object],
    args: Sequence[object],
    kwargs: Mapping[str, object],
) -> None:
    """Pullback's linear algebra gives NaN where `function` raises, as code may expect it to."""
    first = contents(result[0] if isinstance(result, tuple) else result)
    value = known_value(first) if isinstance(first, Tracer) else None
    if value is not None and not np.isfinite(value).all():
        # With copies, as SciPy may overwrite an argument.
        given, options = copy.deepcopy(arguments_with(known, args, kwargs))
        quietly(function, *given, **options)


def _owner(x: object) -> object:
    while (base := getattr(x, "base", None)) is not None:
        x = base
    return x


def view_among(result: Value, arrays: Sequence[Mutable]) -> Mutable | None:
    """An ndarray that was made from these arrays' layouts, if it is one of them or a view."""
    owner = _owner(result)
    sharing = [x for x in arrays if x._cell.buffer is owner]
    for x in sharing:
        if x._layout is result:
            return x
    return sharing[0]._view(result) if sharing else None


def adopted(holder: Sequence[object], lent: Sequence[Mutable] = (), position: int = 0) -> object:
    """A result of other code, with a `Mutable` for each array that the function may write to.

    Those are the views of what was `lent`, and the arrays that nothing else refers to. Any other
    belongs to someone else. The result comes in a `holder`, so that its references can be counted.
    """
    is_alone = sys.getrefcount(holder[position]) == 2
    x = holder[position]
    if type(x) is np.ndarray:
        if lent and (view := view_among(x, lent)) is not None:
            return view
        if not (is_alone and dtypes.is_supported(x.dtype) and running.get()):
            return x
        if x.base is None:
            return own(x)
        if sys.getrefcount(x.base) == 2 and type(x.base) is np.ndarray and x.base.base is None:
            return own(x.copy("K")) if x.flags.writeable else x
    elif isinstance(x, Array):
        if x._stand_in is NDARRAY and running.get():
            if not x.type.shape:
                return x if isinstance(x, Tracer) else scalar(x)
            return holding(x) if is_alone else x
    elif lent and type(x) is not Mutable and isinstance(x, np.ndarray):
        if (view := view_among(x, lent)) is not None:
            view._cell.kept_by(x)
    elif is_alone and isinstance(x, tuple | list):
        if PYTHON_NUMBERS.issuperset(map(type, x)):
            return x
        parts = [adopted(x, lent, n) for n in range(len(x))]
        return x if all(map(operator.is_, parts, x)) else getattr(x, "_make", type(x))(parts)
    return x


def as_numpy_gives(result: object) -> object:
    """A new result of one of Pullback's functions, which served for NumPy's or SciPy's."""
    if isinstance(result, Array):
        return holding(result._with_weak_type(False)) if result.shape else scalar(result)
    if isinstance(result, tuple | list):
        return getattr(result, "_make", type(result))(map(as_numpy_gives, result))
    if isinstance(result, dict):
        result.update({key: as_numpy_gives(x) for key, x in result.items()})
    return result


class Lender(list[Mutable]):
    """Gives other code the real ndarrays of the arrays that have them, and remembers those."""

    def __call__(self, x: object) -> object:
        if type(x) is Mutable and not x._is_traced:
            self.append(x)
            return x._laid_out()
        return x


def call_on_real_arrays(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    lent = Lender()
    args, kwargs = arguments_with(lent, args, kwargs)
    return adopted([function(*args, **kwargs)], lent)


def _references(x: Mutable) -> int:
    return sys.getrefcount(x._cell.buffer) + sys.getrefcount(x._layout)


def call_in_library(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> object:
    """The same, for a function that may change a list or dict of arrays, as `shuffle` does."""
    lent = Lender()
    given, options = arguments_with(lent, args, kwargs)
    counts = list(map(_references, lent))
    result = adopted([function(*given, **options)], lent)
    if type(result) is not Mutable and type(result).__weakrefoffset__:
        for x, count in zip(lent, counts):
            if _references(x) > count:
                x._cell.kept_by(result)
    ours = {id(x._layout): x for x in lent}
    for old, new in zip([*args, *kwargs.values()], [*given, *options.values()]) if lent else ():
        if new is not old and isinstance(old, list | dict):
            changed = replaced(new, lambda x: ours.get(id(x), x))
            if isinstance(old, list):
                old[:] = cast(list[object], changed)
            else:
                old.clear()
                old.update(cast(dict[object, object], changed))
    return result
