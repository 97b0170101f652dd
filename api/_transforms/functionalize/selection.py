"""`a[mask]` for a mask that is staged or batched, so that the number of entries is not known.

A `Selection` keeps all entries together with the mask. An elementwise function is applied to all of
them, and writing the result back through the same mask is a `where`.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NoReturn, cast

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.arrays import Holder, as_array
from pullback._transforms.functionalize.cell import fitted
from pullback._transforms.functionalize.scope import require
from pullback.core.array import Array
from pullback.core.errors import NonConcreteBooleanIndexError
from pullback.core.source import user_line
from pullback.core.types import BOOL, DType, Value
from pullback.interpreters.analysis.sameness import are_same
from pullback.numpy._indexing import IndexedAt, read_at

REDUCTIONS = frozenset({"all", "any", "max", "mean", "min", "prod", "std", "sum", "var"})


def refuse(what: str = "needs to know which entries those are") -> NoReturn:
    raise NonConcreteBooleanIndexError(
        f"{user_line()} selects entries with a mask that is traced, and {what}. Under jit and "
        "vmap, only `a[mask] = c`, `a[mask] = g(a[mask])` for an elementwise g, and reductions of "
        "`a[mask]` are possible. Keep the shape with np.where(mask, a, 0)."
    )


class Selection(Holder):
    """The entries of `values` where `mask` is true. So many `trailing` axes come after its own."""

    __slots__ = ("mask", "trailing", "values")

    def __init__(self, values: Array, mask: Array, trailing: int) -> None:
        self.values, self.mask, self.trailing = values, mask, trailing

    def _contents(self) -> Value | Array:
        refuse()

    @property
    def dtype(self) -> DType:
        return self.values.dtype

    @property
    def flags(self) -> Array:
        """The mask, in a shape that broadcasts against the values."""
        return pnp.reshape(self.mask, self.mask.shape + (1,) * self.trailing)

    def lined_up(self, operand: object) -> object:
        """An operand that goes with the selected entries, as one that goes with all."""
        if isinstance(operand, Selection):
            if operand.trailing != self.trailing or not are_same(operand.mask, self.mask):
                refuse("combines them with those of another mask")
            return operand.values
        if operand is None or isinstance(operand, bool | int | float | complex):
            return operand
        x = as_array(operand, "a selection")
        if x.ndim <= self.trailing:
            return x
        selected_axis = x.ndim - self.trailing - 1
        if x.shape[selected_axis] != 1:
            refuse("combines them with an array whose length is fixed")
        ones = (1,) * self.mask.ndim
        return pnp.reshape(x, x.shape[:selected_axis] + ones + x.shape[selected_axis + 1 :])

    def reduced(self, name: str, axis: int | None = None, **options: object) -> Array:
        is_first = self.values.ndim == self.mask.ndim + self.trailing
        if options.keys() - {"dtype", "ddof"} or not (axis is None or (axis == 0 and is_first)):
            refuse(f"takes `{name}` with these arguments")
        if name in ("max", "min"):
            require(pnp.any(self.mask))
            options["initial"] = _extreme(self.dtype, name == "min")
        axes = None if axis is None else tuple(range(self.mask.ndim))
        flags = pnp.broadcast_to(self.flags, self.values.shape)
        return as_array(getattr(pnp, name)(self.values, axes, where=flags, **options), name)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        refuse(f"asks for `.{name}`")

    def __array__(self, dtype: object = None, copy: object = None) -> NoReturn:
        refuse()

    def __len__(self) -> NoReturn:
        refuse()

    def __getitem__(self, index: object) -> NoReturn:
        refuse()


def _extreme(dtype: DType, is_largest: bool) -> float:
    if dtype.kind in "iu":
        return np.iinfo(dtype).max if is_largest else np.iinfo(dtype).min
    return is_largest if dtype == BOOL else math.inf if is_largest else -math.inf


def elementwise(
    function: Callable[..., object], args: Sequence[object], kwargs: Mapping[str, object]
) -> Selection:
    first = next(x for x in (*args, *kwargs.values()) if isinstance(x, Selection))
    options = {key: x if key == "dtype" else first.lined_up(x) for key, x in kwargs.items()}
    result = function(*map(first.lined_up, args), **options)
    return Selection(as_array(result, "a selection"), first.mask, first.trailing)


def _region(x: Array, items: Sequence[object]) -> tuple[tuple[object, ...], Selection]:
    """The index with slices in place of its mask, and the selection from that part of `x`."""
    arrays = [n for n, item in enumerate(items) if isinstance(item, Array | np.ndarray | bool)]
    picks = [n for n, item in enumerate(items) if n in arrays or type(item) is int]
    if len(arrays) > 1 or picks[-1] - picks[0] >= len(picks):
        refuse("has other arrays or integers in the same index")
    place, mask = arrays[0], as_array(items[arrays[0]], "index")
    # NumPy checks the index.
    known = (*items[:place], np.zeros(mask.shape, bool), *items[place + 1 :])
    np.broadcast_to(0, x.shape)[cast(slice, known)]
    region = (*items[:place], *[slice(None)] * mask.ndim, *items[place + 1 :])
    values = read_at(x, region)
    if any(item is ... for item in items[:place]):
        trailing = sum(type(item) is not int for item in items[place + 1 :])
    else:
        trailing = values.ndim - mask.ndim - sum(type(item) is not int for item in items[:place])
    return region, Selection(values, mask, trailing)


def selected(x: Array, items: Sequence[object]) -> Selection:
    return _region(x, items)[1]


def with_selected(x: Array, items: Sequence[object], value: object) -> Array:
    """`x` after `x[items] = value`."""
    region, old = _region(x, items)
    new = fitted(old.lined_up(value), old.values.type)
    return IndexedAt(x, region).set(pnp.where(old.flags, new, old.values))
