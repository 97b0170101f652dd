"""`np.random`'s functions for traced arguments. Each takes the same numbers from the stream."""

from collections.abc import Callable
from typing import cast

import numpy as np

from pullback._transforms.functionalize.crossing import known
from pullback._transforms.functionalize.mutable import Mutable
from pullback._transforms.functionalize.numpy_calls import call_function, call_ufunc

Function = Callable[..., object]


def _array(x: object) -> Mutable:
    return cast(Mutable, call_function(np.asarray, x))


def _permutation(rng: "np.random.Generator", x: object, axis: int = 0) -> object:
    array = _array(x)
    return call_function(np.take, array, rng.permutation(array.shape[axis]), axis)


def _shuffle(rng: "np.random.Generator", x: list[object] | Mutable, axis: int = 0) -> None:
    """NumPy would take the array for a list and swap its rows, which are views."""
    if isinstance(x, list):
        rng.shuffle(x)
    else:
        x[...] = _permutation(rng, x, axis)


def _choice(
    rng: "np.random.Generator",
    a: object,
    size: object = None,
    replace: bool = True,
    p: object = None,
    **options: int,
) -> object:
    choose: Function = rng.choice
    array, axis = _array(a), options.pop("axis", 0)
    count = array.shape[axis] if array.shape else known(a)
    chosen = choose(count, size, replace, known(p), **options)
    return call_function(np.take, array, chosen, axis) if array.shape else np.array(chosen)[()]


def _scaled(draw: Function, shift: object, scale: object, size: object) -> object:
    shape = np.broadcast_shapes(_array(shift).shape, _array(scale).shape) if size is None else size
    return call_ufunc(
        np.add, "__call__", shift, call_ufunc(np.multiply, "__call__", scale, draw(shape))
    )


def _normal(
    rng: "np.random.Generator", loc: object = 0.0, scale: object = 1.0, size: object = None
) -> object:
    return _scaled(rng.standard_normal, loc, scale, size)


def _uniform(
    rng: "np.random.Generator", low: object = 0.0, high: object = 1.0, size: object = None
) -> object:
    return _scaled(rng.random, low, call_ufunc(np.subtract, "__call__", high, low), size)


def _exponential(rng: "np.random.Generator", scale: object = 1.0, size: object = None) -> object:
    return _scaled(rng.standard_exponential, 0.0, scale, size)


# Each takes a `Generator` or a `RandomState` first.
DRAWS: dict[str, Function] = {
    "choice": _choice,
    "exponential": _exponential,
    "normal": _normal,
    "permutation": _permutation,
    "shuffle": _shuffle,
    "uniform": _uniform,
}
