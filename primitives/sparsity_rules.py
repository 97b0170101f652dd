"""The `sparsity` rules that several primitives share."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pullback.core.primitive import NumpyRule
from pullback.core.types import Value
from pullback.interpreters.analysis.reach import Reach, moved_together, require_room
from pullback.interpreters.analysis.sparsity import follow


def placing(numpy: NumpyRule) -> Callable[..., Reach]:
    """For a primitive that only places its operands' entries, among zeros."""
    return lambda *parts, **params: moved_together(
        lambda *rows: np.asarray(numpy(*rows, **params)), parts
    )


def known_indices(indices: Sequence[Reach]) -> tuple[list[Value], list[int]]:
    """The indices, with zeros for any that vary, and the numbers of those."""
    values = [index.value() for index in indices]
    unknown = [number for number, value in enumerate(values) if value is None]
    return [
        index.rows if value is None else value for index, value in zip(indices, values)
    ], unknown


def mixing(x: Reach, axis: int, length: int | None = None) -> Reach:
    """Each entry along an axis depends on all of them."""
    shape = x.shape if length is None else (*x.shape[:axis], length, *x.shape[axis + 1 :])
    return x.merged([axis]).stretched(shape)


def running(x: Reach, axis: int, reverse: bool) -> Reach:
    """Each entry depends on those up to it."""
    order = slice(None, None, -1 if reverse else 1)
    x = x.moved(lambda rows: rows.swapaxes(0, axis)[order])
    require_room(np.cumsum(x.rows > 0, 0).sum())
    for doublings in range(max(len(x.rows) - 1, 0).bit_length()):
        steps = 1 << doublings
        x |= Reach(np.concatenate([0 * x.rows[:steps], x.rows[:-steps]]), x.table)
    return x.moved(lambda rows: rows[order].swapaxes(0, axis))


def through(name: str) -> Callable[..., list[Reach]]:
    """For a primitive that computes the program of that name."""
    return lambda *operands, **params: follow(params[name], *operands)
