"""Accumulating half precision in float32. In bfloat16, 256 + 1 is 256."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar, cast

from pullback.core.types import Value, accumulation_dtype, is_inexact

Rule = TypeVar("Rule", bound=Callable[..., object])


def widening(rule: Rule) -> Rule:
    """A NumPy or XLA rule that runs in float32 on half precision, and rounds once at the end."""
    run = cast(Callable[..., Value], rule)

    def widened_rule(x: Value, *others: Value, **params: object) -> Value:
        dtype = x.dtype
        if dtype.itemsize > 2 or not is_inexact(dtype):
            return run(x, *others, **params)
        wide = [y.astype(accumulation_dtype(y.dtype), copy=False) for y in (x, *others)]
        return run(*wide, **params).astype(dtype)

    return cast(Rule, widened_rule)
