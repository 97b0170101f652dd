"""Reading with `x[index]`, and making changed copies with `x.at[index]`."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import TypedDict, Unpack

import numpy as np

import pullback
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, broadcast_to, converted
from pullback._frontend.boundary import public
from pullback._frontend.known_values import known_value
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.index_marks import Lookup
from pullback.core.source import attributed, current_source
from pullback.core.trace import active
from pullback.core.types import BOOL, INDEX, Axes, DType, Scalar, Shape, Value, is_inexact, kind
from pullback.interpreters.eager.indexing import Views
from pullback.numpy._elementwise import power, where
from pullback.numpy._index import MODES, Plan, block_shape, known_block, plan, without_traced_mask
from pullback.primitives.algebra import ALGEBRA
from pullback.primitives.elementwise import arithmetic, base, kinks
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.indexing import scatter
from pullback.primitives.indexing.gather import gather, read, scatter_add
from pullback.primitives.structural.layout import inverse, permuted, reshaped
from pullback.primitives.structural.slicing import Window, overwritten, sliced, window_shape
from pullback.primitives.structural.sums import stretched


def _missing(dtype: DType) -> Scalar:
    """What reading out of range gives."""
    if is_inexact(dtype):
        return math.nan
    return dtype == BOOL or (np.iinfo(dtype).min if dtype.kind == "i" else np.iinfo(dtype).max)


def _filling(dtype: DType) -> str | None:
    """What a report says of a read out of range. A NaN speaks for itself."""
    return None if is_inexact(dtype) else "a made-up value was filled in"


@operation
def _read(
    x: Array,
    /,
    *positions: Array,
    window: Window,
    order: Axes,
    in_range: bool,
    gathered: Shape,
    final_order: Axes,
    fill: bytes | None,
) -> Array:
    x = permuted(sliced(x, window), order)
    if positions:
        wide = [cast(index, INDEX) for index in positions]
        otherwise = _missing(x.dtype) if fill is None else np.frombuffer(fill, x.dtype).item()
        source = active.source
        if active.trace.observed and not in_range and (line := current_source()):
            # So that a NaN from here can be put down to the index.
            source = line.having(operation="index", application=Lookup(x.shape[: len(wide)]))
        x = attributed(source, read, x, wide, in_range, otherwise)
    elif 0 in gathered:
        return Filled(x.type.with_shape(tuple(gathered[axis] for axis in final_order)), 0)
    return permuted(reshaped(x, gathered), final_order)


def _get(x: Array, steps: Plan, fill: bytes | None = None) -> Array:
    window, order, positions, in_range, gathered, final_order = steps
    return _read(
        x,
        *positions,
        window=window,
        order=order,
        in_range=in_range,
        gathered=gathered,
        final_order=final_order,
        fill=fill,
    )._with_weak_type(x.weak_type)


@operation
def _read_block(x: Array, /, *positions: Array, first: int, end: int) -> Array:
    x = permuted(x, (*range(first, end), *range(first), *range(end, x.ndim)))
    if len(positions) < end - first:
        x = reshaped(x, (math.prod(x.shape[: end - first]), *x.shape[end - first :]))
    shape = block_shape(index.shape for index in positions)
    x = gather(x, *(stretched(cast(index, INDEX), shape) for index in positions))
    rank = len(shape)
    return permuted(x, (*range(rank, rank + first), *range(rank), *range(rank + first, x.ndim)))


def _get_block(x: Array, first: int, end: int, positions: list[Value]) -> Array:
    return _read_block(x, *positions, first=first, end=end)._with_weak_type(x.weak_type)


VIEWS = Views(ALGEBRA, lambda x, index: _get(x, plan(x.shape, index)))
BASIC = frozenset({int, slice, type(None), type(...), np.int64, np.int32})


def read_at(x: Array, index: object, is_basic: bool = False) -> Array:
    """`x[index]`. The caller may know that the index has only `BASIC` items."""
    is_as_given = is_basic and dtypes.narrowed(x.type.dtype) is x.type.dtype
    if is_as_given and (view := VIEWS.view(x, index)) is not None:
        return view
    if block := known_block(x.type.shape, index):
        return _get_block(x, *block)
    return _get(x, plan(x.type.shape, index, outcome=_filling(x.dtype)))


_UPDATES: dict[str, tuple[Callable[..., Array], Callable[[Array, Array], Array]]] = {
    "set": (partial(scatter.scatter_set, unique=False), lambda old, new: new),
    "add": (scatter_add, base.add),
    "subtract": (
        lambda x, values, *indices, in_range: scatter_add(
            x, arithmetic.neg(values), *indices, in_range=in_range
        ),
        arithmetic.sub,
    ),
    "multiply": (scatter.scatter_mul, arithmetic.mul),
    "min": (scatter.scatter_min, kinks.minimum),
    "max": (scatter.scatter_max, kinks.maximum),
}


@operation
def _write(
    x: Array,
    values: Array,
    /,
    *positions: Array,
    name: str,
    window: Window,
    order: Axes,
    in_range: bool,
    gathered: Shape,
    final_order: Axes,
) -> Array:
    scattering, combine = _UPDATES[name]
    shape = tuple(gathered[axis] for axis in final_order)
    values = _fitted(values, x, shape, name)
    if 0 in shape:
        return x
    values = permuted(values, inverse(final_order))
    if not positions:
        values = reshaped(values, window_shape(window))
        return overwritten(
            x, values if name == "set" else combine(sliced(x, window), values), window
        )
    region = permuted(sliced(x, window), order)
    values = reshaped(values, positions[0].shape + region.shape[len(positions) :])
    region = scattering(
        region, values, *(cast(index, INDEX) for index in positions), in_range=in_range
    )
    return overwritten(x, permuted(region, inverse(order)), window)


def _fitted(values: Array, x: Array, shape: Shape, name: str) -> Array:
    """The values for an update, in the array's dtype and the index's shape."""
    if name in ("min", "max") and x.dtype.kind == "c":
        raise TypeError(f"at[...].{name}: complex numbers have no order.")
    if is_inexact(values.dtype) and "bifc".find(kind(values.dtype)) > "bifc".find(kind(x.dtype)):
        raise TypeError(
            f"at[...].{name}: writing {values.dtype.name} into {x.type} would lose data and its "
            "derivative. Convert the array or the values with .astype first."
        )
    while values.ndim > len(shape) and values.shape[0] == 1:
        values = reshaped(values, values.shape[1:])
    return broadcast_to(converted(values, x.dtype), shape, f"at[...].{name}")


class _Options(TypedDict, total=False):
    mode: str | None
    wrap_negative_indices: bool
    indices_are_sorted: bool
    unique_indices: bool


class IndexedAt:
    """`x.at[index]`. Each method returns a new array, and leaves `x` as it is.

    Repeated indices all take effect, except in `set`, where one does: on a CPU, the last. `mode`
    says what an index out of range means: "fill" or "drop" to read `fill_value` and skip writes,
    or "clip". Without it, a known index raises `IndexError` and a traced one behaves as "fill".
    A negative index is out of range if `wrap_negative_indices` is False.
    `indices_are_sorted` and `unique_indices` are promises, which never change the result.
    """

    __slots__ = ("_array", "_index")

    def __init__(self, array: Array, index: object) -> None:
        self._array = array
        self._index = index

    @public
    def get(
        self,
        *,
        mode: str | None = None,
        fill_value: Scalar | None = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        wrap_negative_indices: bool = True,
    ) -> Array:
        """`x[index]`."""
        mode = "fill" if mode is None and fill_value is not None else mode
        # As bytes, so that 0.0 and -0.0 do not share a kernel.
        dtype = dtypes.narrowed(self._array.dtype)
        fill = None if fill_value is None else np.asarray(fill_value, dtype).tobytes()
        if mode in MODES and (block := known_block(self._array.shape, self._index)):
            return _get_block(self._array, *block)
        steps = plan(self._array.shape, self._index, mode, wrap_negative_indices, _filling(dtype))
        return _get(self._array, steps, fill)

    def _update(
        self,
        name: str,
        values: ArrayLike,
        mode: str | None = None,
        wrap_negative_indices: bool = True,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
    ) -> Array:
        x, index = self._array, self._index
        if masked := without_traced_mask(x.shape, index):
            # No entry is chosen twice. If one value serves them all, their number does not matter.
            value = as_array(values, name)
            rank = index.ndim if isinstance(index, Array) else x.ndim
            if math.prod(value.shape[: max(value.ndim + rank - x.ndim, 0)]) == 1:
                changed = IndexedAt(x, masked[0])._update(name, value, mode, wrap_negative_indices)
                return where(masked[1], changed, x)
        window, order, positions, in_range, gathered, final_order = plan(
            x.shape, index, mode, wrap_negative_indices, "the write was dropped"
        )
        return _write(
            x,
            values,
            *positions,
            name=name,
            window=window,
            order=order,
            in_range=in_range,
            gathered=gathered,
            final_order=final_order,
        )

    def _starting_from(self, number: int, dtype: DType) -> "IndexedAt":
        return IndexedAt(Filled(self._array.type.with_dtype(dtype), number), self._index)

    def _product(self, name: str, values: ArrayLike, options: _Options) -> Array:
        """At each position, the product of the values that the index sends there."""
        factors = as_array(values, f"at[...].{name}")
        dtype = dtypes.result_dtype([self._array, factors])
        return self._starting_from(1, dtype)._update("multiply", factors, **options)

    @public
    def set(self, values: ArrayLike, **options: Unpack[_Options]) -> Array:
        """A copy after `x[index] = values`."""
        return self._update("set", values, **options)

    @public
    def add(self, values: ArrayLike, **options: Unpack[_Options]) -> Array:
        """A copy after `x[index] += values`."""
        return self._update("add", values, **options)

    @public
    def subtract(self, values: ArrayLike, **options: Unpack[_Options]) -> Array:
        """A copy after `x[index] -= values`."""
        return self._update("subtract", values, **options)

    @public
    def multiply(self, values: ArrayLike, **options: Unpack[_Options]) -> Array:
        """A copy after `x[index] *= values`."""
        return self._update("multiply", values, **options)

    mul = multiply

    @public
    def divide(self, values: ArrayLike, **options: Unpack[_Options]) -> Array:
        """A copy after `x[index] /= values`."""
        return self._array / self._product("divide", values, options)

    @public
    def power(self, values: ArrayLike, **options: Unpack[_Options]) -> Array:
        """A copy after `x[index] **= values`."""
        return power(self._array, self._product("power", values, options))

    @public
    def min(self, values: ArrayLike, **options: Unpack[_Options]) -> Array:
        """A copy after `x[index] = minimum(x[index], values)`."""
        return self._update("min", values, **options)

    @public
    def max(self, values: ArrayLike, **options: Unpack[_Options]) -> Array:
        """A copy after `x[index] = maximum(x[index], values)`."""
        return self._update("max", values, **options)

    @public
    def apply(self, func: Callable[[Array], Array], **options: Unpack[_Options]) -> Array:
        """A copy after `x[index] = func(x[index])`, for an elementwise function."""
        counts = self._starting_from(0, dtypes.default("i"))._update("add", 1, **options)

        def once(done: ArrayLike, x: Array) -> Array:
            return where(counts > done, cast(func(x), x.dtype), x)

        if not counts.size:
            return self._array
        value = known_value(counts)
        if value is None:
            return as_array(pullback.lax.fori_loop(0, counts.max(), once, self._array), "apply")
        return reduce(lambda x, done: once(done, x), range(value.max()), self._array)


class At:
    """`x.at`, which is waiting for its index."""

    __slots__ = ("_array",)

    def __init__(self, array: Array) -> None:
        self._array = array

    def __getitem__(self, index: object) -> IndexedAt:
        return IndexedAt(self._array, index)
