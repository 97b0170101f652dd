"""NumPy's functions and methods that write into an argument, where something is traced."""

import math
from collections.abc import Callable
from typing import Literal, cast

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import as_array, broadcast_to
from pullback._frontend.known_values import known_value
from pullback._transforms.functionalize.cell import fitted, outside_error
from pullback._transforms.functionalize.crossing import value_of
from pullback._transforms.functionalize.mutable import Mutable, combine_at, contents
from pullback.core.array import Array
from pullback.core.errors import InPlaceError, ShapeError
from pullback.core.source import user_line
from pullback.core.types import DType, Value

_COMBINERS: dict[object, str] = {
    np.add: "add", np.subtract: "subtract", np.multiply: "multiply", np.divide: "divide",
    np.minimum: "min", np.maximum: "max", np.power: "power",
}  # fmt: skip


def target(x: object) -> Mutable:
    if type(x) is Mutable:
        return x
    if isinstance(x, np.ndarray):
        raise outside_error()
    raise TypeError(
        f"Only an ndarray can be written into, not a value of type {type(x).__name__}. Make one "
        "with np.array."
    )


def require_cast(value: Array, dtype: DType, casting: str, name: str) -> None:
    source = dtypes.result_dtype([value, pnp.zeros((), dtype)]) if value.weak_type else value.dtype
    if source != dtypes.narrowed(dtype) and not np.can_cast(
        source, dtype, cast(Literal["safe"], casting)
    ):
        raise TypeError(f"{name}: cannot cast {source} to {dtype} with casting rule {casting!r}.")


def store(
    out: object, result: object, name: str, where: object = True, casting: str = "same_kind"
) -> Mutable:
    """Write a result as `out=` and `where=` do."""
    x, value = target(out), as_array(result, name)
    require_cast(value, x.dtype, casting, name)
    if value.shape != x.shape:
        value = broadcast_to(value, x.shape, name)
    if where is not True:
        old = as_array(x, name)
        value = pnp.where(
            broadcast_to(as_array(where, name), x.shape, name), fitted(value, old.type), old
        )
    x._assign(value)
    return x


def at(ufunc: np.ufunc, a: object, indices: object, b: object = None) -> None:
    x = target(a)
    if ufunc.nin == 1:
        combine_at(x, indices, lambda at: at.apply(lambda y: as_array(ufunc(y), "at")))
    elif name := _COMBINERS.get(ufunc):
        values = as_array(b, f"np.{ufunc.__name__}.at")
        combine_at(x, indices, lambda at: as_array(getattr(at, name)(values), name))
    else:
        raise NotImplementedError(f"np.{ufunc.__name__}.at: not supported with a traced value.")


def unravelled(x: Mutable, index: object) -> tuple[object, ...]:
    """An index of the flattened array as one of the array itself."""
    size, index = math.prod(x.shape), contents(index)
    if isinstance(index, slice) or index is ...:
        chosen = range(size)[index if isinstance(index, slice) else slice(None)]
        flat: Value | Array = np.arange(chosen.start, chosen.stop, chosen.step)
    elif (known := known_value(as_array(index, "flat"))) is not None:
        flat = np.flatnonzero(known) if known.dtype == bool else known.astype(np.intp)
    else:
        flat = as_array(index, "flat")
    # Only the first item can be out of range, and is so exactly when the flat index is.
    items: list[object] = []
    for length in x.shape[:0:-1]:
        items.append(flat % length)
        flat = flat // length
    return (flat, *items[::-1]) if x.shape else (None,) * np.ndim(flat)


def put(a: object, ind: object, v: object, mode: str = "raise") -> None:
    x, index = target(a), value_of(ind)
    if mode != "raise":
        size, given = math.prod(x.shape), as_array(index, "put")
        index = given % size if mode == "wrap" else pnp.clip(given, 0, size - 1)
    items = unravelled(x, index)
    shape = np.shape(cast(Value, items[0])) if items else ()
    values = pnp.ravel(as_array(v, "put"))
    if values.size:
        x[items] = values[0] if values.size == 1 else pnp.resize(values, shape)


def put_flat(x: Mutable, index: object, values: object) -> None:
    """`x.flat[index] = values`. NumPy reads each value only after writing the one before."""
    if type(values) is Mutable and values._cell is x._cell and math.prod(values.shape) > 1:
        raise InPlaceError(
            f"{user_line()} writes a view of an array into that array entry by entry, so the "
            "result depends on their order. Write a copy of the view."
        )
    put(x, index, values)


def _copyto(dst: object, src: object, casting: str = "same_kind", where: object = True) -> None:
    x = as_array(src, "np.copyto")
    store(dst, fitted(x, x.type.with_shape(target(dst).shape)), "np.copyto", where, casting)


def _fill_diagonal(a: object, val: object, wrap: bool = False) -> None:
    x = target(a)
    if len(x.shape) < 2 or (len(x.shape) > 2 and len(set(x.shape)) > 1):
        raise ShapeError(f"np.fill_diagonal: shape {x.shape} has no diagonal.")
    step = sum(math.prod(x.shape[axis + 1 :]) for axis in range(len(x.shape)))
    put_flat(x, slice(None, None if wrap or x.shape[2:] else x.shape[1] ** 2, step), val)


def _putmask(a: object, mask: object, values: object) -> None:
    x = target(a)
    flags = pnp.reshape(as_array(mask, "np.putmask").astype(bool), x.shape)
    new = pnp.resize(as_array(values, "np.putmask"), x.shape)
    store(x, new, "np.putmask", flags, "unsafe")


def _place(arr: object, mask: object, vals: object) -> None:
    x, flags, values = (as_array(y, "np.place") for y in (arr, mask, vals))
    target(arr)._assign(pnp.place(x, flags, values.astype(x.dtype), inplace=False))


def _put_along_axis(arr: object, indices: object, values: object, axis: int | None) -> None:
    x = target(arr)
    if axis is None:
        x[unravelled(x, indices)] = values
        return
    items: list[object] = list(np.indices(x.shape, sparse=True))
    items[axis] = indices
    x[tuple(items)] = values


WRITERS: dict[object, Callable[..., None]] = {
    np.copyto: _copyto,
    np.fill_diagonal: _fill_diagonal,
    np.place: _place,
    np.put: put,
    np.put_along_axis: _put_along_axis,
    np.putmask: _putmask,
}
