"""Joining arrays along an axis."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import cast

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Hints, Tangent
from pullback.core.program import Atom, Var
from pullback.core.types import ArrayType
from pullback.interpreters.autodiff.masks import MOVES
from pullback.interpreters.passes.rewrite import Origins
from pullback.primitives.rules import same_type
from pullback.primitives.sparsity_rules import placing
from pullback.primitives.structural.layout import reshape, reshaped
from pullback.primitives.structural.linear import Linear
from pullback.primitives.structural.slicing import Window, along, slice_, sliced, window_shape
from pullback.primitives.structural.sums import batch_all


def _concatenate_abstract(*parts: ArrayType, axis: int) -> ArrayType:
    def with_length(part: ArrayType, length: int) -> ArrayType:
        return part.with_shape((*part.shape[:axis], length, *part.shape[axis + 1 :]))

    length = sum(part.shape[axis] for part in parts)
    return same_type("concatenate", [with_length(part, length) for part in parts])


def _concatenate_transpose(ct: Array, *parts: Atom, axis: int) -> list[Tangent]:
    ends = accumulate(part.shape[axis] for part in parts)
    return [
        sliced(ct, along(ct.shape, axis, range(end - part.shape[axis], end)))
        if isinstance(part, Var)
        else None
        for part, end in zip(parts, ends)
    ]


def _xla_concatenate(*parts: jax.Array, axis: int) -> jax.Array:
    # XLA compiles one operation with thousands of operands very slowly.
    while len(parts) > 16:
        parts = tuple(lax.concatenate(parts[n : n + 16], axis) for n in range(0, len(parts), 16))
    return lax.concatenate(parts, axis)


def _row_of(origin: Origins, part: Array, axis: int) -> tuple[Array, int] | None:
    """The array and the position, if a part is one whole row of it along an axis."""
    made = origin(part)
    while made and made.primitive is reshape:
        made = origin(made.operands[0])
    if not made or made.primitive is not slice_ or part.shape[axis] != 1:
        return None
    (x,), window = made.operands, cast(Window, made.params["window"])
    if x.ndim != part.ndim or part.shape != window_shape(along(x.shape, axis, range(1))):
        return None
    entry = window[axis]
    is_row = window == along(x.shape, axis, entry) and math.prod(window_shape(window)) == part.size
    return (x, entry.start if isinstance(entry, range) else entry) if is_row and part.size else None


def _rejoin_rows(origin: Origins, *parts: Array, axis: int) -> Array | None:
    """Consecutive rows of one array are a block of it. Stacking what a loop gave makes those."""
    blocks: list[tuple[Array, range | None]] = []
    for part in parts:
        found = _row_of(origin, part, axis)
        if not found:
            blocks.append((part, None))
            continue
        (x, position), (last, span) = found, blocks[-1] if blocks else (None, None)
        step = position - span[-1] if span and x is last else 0
        if span and step and (len(span) == 1 or step == span.step):
            blocks[-1] = x, range(span.start, position + (1 if step > 0 else -1), step)
        else:
            blocks.append((x, range(position, position + 1)))
    if len(blocks) == len(parts):
        return None
    joined = [sliced(x, along(x.shape, axis, span)) if span else x for x, span in blocks]
    return concatenate(*joined, axis=axis) if joined[1:] else joined[0]


concatenate: Linear = Linear(
    "concatenate",
    abstract=_concatenate_abstract,
    numpy=lambda *parts, axis: np.concatenate(parts, axis),
    xla=_xla_concatenate,
    transpose=_concatenate_transpose,
    batch=lambda size, parts, batched, axis: concatenate(
        *batch_all(size, parts, batched), axis=axis + 1
    ),
    masking=MOVES,
    sparsity=placing(lambda *parts, axis: np.concatenate(parts, axis)),
    inserts_constants=True,
    hints=Hints(rewrite=_rejoin_rows, fusible=True),
)


def stack(arrays: Sequence[Array]) -> Array:
    return concatenate(*(reshaped(x, (1, *x.shape)) for x in arrays), axis=0)


def shifted(x: Array, axis: int, steps: int, fill: int) -> Array:
    """`x` moved towards the end of an axis (the start, if negative), with `fill` in the gap."""
    length = x.shape[axis]
    gap = min(abs(steps), length)
    remaining = range(length - gap) if steps > 0 else range(gap, length)
    padding = Filled(x.type.with_shape(window_shape(along(x.shape, axis, range(gap)))), fill)
    parts = [padding, sliced(x, along(x.shape, axis, remaining))]
    return concatenate(*(parts if steps > 0 else parts[::-1]), axis=axis)
