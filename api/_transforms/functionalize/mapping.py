"""NumPy's functions that loop over a Python callback or an iterator, for traced results."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from typing import cast

import numpy as np

from pullback._transforms.functionalize.members import call_method
from pullback._transforms.functionalize.mutable import Mutable
from pullback._transforms.functionalize.numpy_calls import call_function

Function = Callable[..., object]


def _array(x: object, dtype: object = None) -> Mutable:
    return cast(Mutable, call_function(np.array, x, dtype))


def _gathered(results: Sequence[object], shape: tuple[int, ...], dtype: object) -> Mutable:
    """Results in an array that starts with `shape`. As in NumPy, the first decides the dtype."""
    joined = _array(list(results), dtype or _array(results[0]).dtype)
    return _array(call_function(np.reshape, joined, shape + joined.shape[1:]))


def vectorized(
    original: np.vectorize, function: Function, /, *args: object, **kwargs: object
) -> object:
    """A call of `original`, with `function` in place of its own."""
    if original.signature:
        raise NotImplementedError("np.vectorize: use pnp.vectorize for a `signature`.")
    given: dict[object, object] = dict([*enumerate(args), *kwargs.items()])
    arrays = {key: _array(x) for key, x in given.items() if key not in original.excluded}
    shape = np.broadcast_shapes(*[x.shape for x in arrays.values()])
    arrays = {
        key: cast(Mutable, call_function(np.broadcast_to, x, shape)) for key, x in arrays.items()
    }

    def at(index: tuple[int, ...]) -> object:
        entries = given | {key: call_method("item", x, index) for key, x in arrays.items()}
        return function(*[entries[n] for n in range(len(args))], **{k: entries[k] for k in kwargs})

    results, types = list(map(at, np.ndindex(shape))), original.otypes
    if results and isinstance(results[0], tuple):
        columns = enumerate(zip(*cast(list[tuple[object, ...]], results)))
        return tuple(_gathered(column, shape, types and types[n]) for n, column in columns)
    return _gathered(results, shape, types and types[0])


def _apply_along_axis(
    func1d: Function, axis: int, arr: object, *args: object, **kwargs: object
) -> object:
    rows = cast(Mutable, call_function(np.moveaxis, call_function(np.asarray, arr), axis, -1))
    outer = rows.shape[:-1]
    results = [_array(func1d(rows[index], *args, **kwargs)) for index in np.ndindex(outer)]
    joined, start = _gathered(results, outer, None), axis % len(rows.shape)
    inner = range(len(outer), len(joined.shape))
    return call_function(np.transpose, joined, (*range(start), *inner, *range(start, len(outer))))


def _fromfunction(
    function: Function, shape: Sequence[int], *, dtype: object = float, **kwargs: object
) -> object:
    return function(*cast(Mutable, call_function(np.indices, shape, dtype)), **kwargs)


def _fromiter(iter: Iterable[object], dtype: object, count: int = -1) -> object:
    items = list(islice(iter, None if count < 0 else count))
    if len(items) < count:
        raise ValueError(f"np.fromiter: expected {count} items, but got {len(items)}.")
    return _array(items, dtype)


def _ndenumerate(arr: object) -> Iterator[tuple[tuple[int, ...], object]]:
    x = cast(Mutable, call_function(np.asarray, arr))
    return ((index, x[index]) for index in np.ndindex(x.shape))


def _piecewise(
    x: object, condlist: object, funclist: Sequence[object], *args: object, **kwargs: object
) -> object:
    values = _array(x)
    masks = list(_array(call_function(np.reshape, _array(condlist, bool), (-1, *values.shape))))
    if len(funclist) == len(masks) + 1:
        masks.append(np.logical_not(cast(bool, call_function(np.any, masks, 0))))
    result = cast(Mutable, call_function(np.zeros_like, values))
    for mask, piece in zip(masks, funclist, strict=True):
        result[mask] = piece(values[mask], *args, **kwargs) if callable(piece) else piece
    return result


MAPPERS: dict[object, Function] = {
    np.apply_along_axis: _apply_along_axis,
    np.fromfunction: _fromfunction,
    np.fromiter: _fromiter,
    np.ndenumerate: _ndenumerate,
    np.piecewise: _piecewise,
}
