"""The labels of a traced array that stands for a pandas object.

pandas lines operands up by label, and a traced array does so by position. The two agree while the
labels are equal, so these are followed, and an operation raises where they differ.
"""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from pullback.core.array import Array, StandIn

ADVICE = "Convert the pandas objects with .to_numpy() first, after .align if their labels differ."


class Index(Protocol):
    def equals(self, other: Index) -> bool: ...
    def __getitem__(self, index: object) -> Index: ...
    def __len__(self) -> int: ...


class Labels(StandIn):
    """An index for each axis."""

    __slots__ = ("axes",)

    def __init__(self, axes: Sequence[Index]) -> None:
        self.axes = tuple(axes)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Labels)
            and len(self.axes) == len(other.axes)
            and all(a.equals(b) for a, b in zip(self.axes, other.axes))
        )

    def __hash__(self) -> int:
        return hash(tuple(map(len, self.axes)))


def labels_of(x: object) -> Labels | None:
    if isinstance(x, Array):
        return x._stand_in if isinstance(x._stand_in, Labels) else None
    pandas = sys.modules.get("pandas")
    return Labels(x.axes) if pandas and isinstance(x, pandas.Series | pandas.DataFrame) else None


def _numbered(length: int) -> Index:
    index: Index = sys.modules["pandas"].RangeIndex(length)
    return index


def unlike_pandas(what: str) -> TypeError:
    return TypeError(f"{what}, which a traced value cannot follow. {ADVICE}")


def _require_equal(a: Index, b: Index) -> None:
    if not a.equals(b):
        raise unlike_pandas("These operands have different labels, and pandas would align them")


def combined(operands: Sequence[object], result: Array, is_product: bool) -> Labels | None:
    """The labels of an elementwise operation's result, or of a matrix product's."""
    found = list(map(labels_of, operands))
    given = [labels for labels in found if labels]
    if not given:
        return None
    if is_product:
        left, right = found
        if left and right:
            _require_equal(left.axes[-1], right.axes[0])
        if all(len(labels.axes) == 1 for labels in given):
            return None
        axes = list(map(_numbered, result.shape))
        if left and len(left.axes) == 2:
            axes[0] = left.axes[0]
        if right and len(right.axes) == 2:
            axes[-1] = right.axes[1]
        return Labels(axes)
    widest = max(given, key=lambda labels: len(labels.axes))
    for labels in given:
        for a, b in zip(labels.axes[::-1], widest.axes[::-1]):
            _require_equal(a, b)
    return widest if result.shape == tuple(map(len, widest.axes)) else None


def indexed(labels: Labels, index: object) -> Labels | None:
    """The labels of `series[index]`. pandas reads a slice by position, but an integer by label."""
    (own, *columns), theirs = labels.axes, labels_of(index)
    is_mask = getattr(index, "dtype", None) == np.dtype(bool)
    if not (
        isinstance(index, slice) or is_mask or (not columns and own.equals(_numbered(len(own))))
    ):
        raise unlike_pandas("pandas would look this index up among the labels")
    if theirs and is_mask:
        _require_equal(own, theirs.axes[0])
    if not isinstance(index, slice) and not np.asarray(index).ndim:
        return None
    return Labels([own[index if isinstance(index, slice) else np.asarray(index)], *columns])
