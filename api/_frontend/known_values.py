"""Reading an array whose values decide a shape, which only an un-staged one allows."""

import numpy as np

from pullback._frontend import dtypes
from pullback.core.array import Array
from pullback.core.concrete import HostArray
from pullback.core.errors import ConcretizationTypeError
from pullback.core.types import Value


def known_value(x: Array) -> Value | None:
    """The value of `x`, which it has even under an un-jitted `grad`; None if staged or batched."""
    try:
        return np.asarray(x._peek("index()"))
    except ConcretizationTypeError:
        return None


def deciding_value(x: Array, name: str, advice: str) -> Value:
    """The value of an array that the shape of a result depends on."""
    value = known_value(x)
    if value is None:
        raise ConcretizationTypeError(
            f"{name}: the result's shape depends on the values of a {x.type} array, which are not "
            f"known under jit, vmap or a lax loop. {advice}"
        )
    return value


def from_numpy(value: Value) -> Array:
    """An array for a value that we have just made, in 32 bits if `default_float` says so."""
    return HostArray(value.astype(dtypes.narrowed(value.dtype), copy=False))
