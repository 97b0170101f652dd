"""Working on values: for shapes that depend on them, and for speed where nothing is traced."""

from collections.abc import Callable

import numpy as np

from pullback import _dtypes
from pullback.core.array import Array
from pullback.core.concrete import AcceleratorArray, Concrete, HostArray
from pullback.core.errors import ConcretizationTypeError
from pullback.core.trace import active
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
    return HostArray(value.astype(_dtypes.narrowed(value.dtype), copy=False))


def are_plain(*arrays: Array) -> bool:
    """Whether NumPy can take these as they are: nothing is traced, and it knows their dtypes."""
    return not active.trace.staging and all(
        isinstance(x, Concrete) and type(x) is not AcceleratorArray and x.dtype.kind in "buifc"
        for x in arrays
    )


@np.errstate(all="ignore")
def in_numpy(kernel: Callable[..., Value], *arrays: Array, **params: object) -> Array:
    """One of NumPy's kernels on plain arrays, where it beats our composition of primitives."""
    return from_numpy(kernel(*(x._peek("index()") for x in arrays), **params))
