"""Accumulating half precision in float32. In bfloat16, 256 + 1 is 256."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from pullback.core.lazy import jax
from pullback.core.types import Value, is_inexact

Numbers = TypeVar("Numbers", Value, "jax.Array")


def widening(rule: Callable[..., Numbers]) -> Callable[..., Numbers]:
    """A NumPy or XLA rule that runs in float32 on half precision, and rounds once at the end."""

    def widened_rule(x: Numbers, *others: Numbers, **params: object) -> Numbers:
        dtype = x.dtype
        if dtype.itemsize >= 4 or not is_inexact(dtype):
            return rule(x, *others, **params)
        wide = [y.astype(np.float32) if y.dtype == dtype else y for y in (x, *others)]
        return rule(*wide, **params).astype(dtype)

    return widened_rule
