"""Arguments whose values can be invalid: they raise if known, and spoil the result if traced."""

import math
from collections.abc import Callable

import numpy as np

from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.known_values import known_value
from pullback.core.array import Array
from pullback.core.types import is_inexact
from pullback.numpy._elementwise import where


def checked(is_valid: Callable[..., ArrayLike], *arrays: Array, error: Exception) -> Array | None:
    """The flags `is_valid(*arrays)` if an array is traced. Otherwise None, or it raises `error`.

    `is_valid` is written with `np`, so that it takes both values and tracers. Pass arguments as
    they were given: under `jit`, whatever is computed from a constant is traced.
    """
    values = [known_value(x) for x in arrays]
    if any(value is None for value in values):
        return as_array(is_valid(*arrays), "a check")
    if not np.all(np.asarray(is_valid(*values))):
        raise error
    return None


def spoiled(result: Array, *validities: Array | None) -> Array:
    """NaN wherever a check failed; for integers, the lowest, as for an index out of range."""
    for valid in validities:
        if valid is None:
            continue
        if is_inexact(result.dtype):
            # A product, so that the derivative is NaN too.
            result = result * where(valid, 1, math.nan).astype(result.real.dtype)
        else:
            limits = np.iinfo(result.dtype)
            result = where(valid, result, limits.min or limits.max)
    return result
