"""Which traced arrays stand for NumPy's values, rather than for `Array`s.

Called directly with an ndarray, `y = 2 * x` makes an ndarray, and `y += 1` changes it for everyone
who holds it. Under a transformation, `y` is an immutable tracer. So a tracer is marked if the
direct call would hold NumPy's value in its place, and `aliases.py` and `labels.py` then keep it
from silently meaning something else. A Pullback function's result is never marked, as `as_array`
takes the mark off its operands.
"""

from __future__ import annotations

import threading
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.lib.array_utils import byte_bounds

from pullback._frontend.labels import Labels, labels_of
from pullback.core.array import Array, StandIn
from pullback.core.types import Value

# The mark of most such arrays: an ndarray that has no views, or a NumPy or Python scalar.
NDARRAY = StandIn()


class Argument(StandIn):
    """The mark of an ndarray argument for which more matters: its `order`, or that it overlaps."""

    __slots__ = ("order", "overlaps")

    def __init__(self, order: str, overlaps: bool) -> None:
        self.order = order
        self.overlaps = overlaps


ARGUMENTS = {(order, flag): Argument(order, flag) for order in "CF" for flag in (False, True)}

# What an argument is to the direct call. None is an `Array`. Equal kinds behave alike.
Kind: TypeAlias = StandIn | None


class _Noticed(threading.local):
    """Counts of the events that make a trace depend on the kinds of its arguments."""

    # Updates in place, which raise for an ndarray only if something else can see them.
    updates = 0
    # Operations that computed something else for an ndarray than for an `Array`.
    differences = 0


noticed = _Noticed()


def marked(x: Array, kind: Kind = NDARRAY) -> Array:
    """A new object for the same value, with this mark or none."""
    twin = x._like(x.weak_type)
    twin._stand_in = kind
    return twin


def as_given(x: Array, weak_type: bool, kind: Kind) -> Array:
    """A tracer for an argument, as weak and of the same kind as that was."""
    if kind is None:
        return x._with_weak_type(weak_type)
    twin = x._like(weak_type)
    twin._stand_in = kind
    return twin


def refuse_matrix(value: object) -> None:
    if isinstance(value, np.matrix):
        raise TypeError(
            "An np.matrix has its own meanings for *, ** and indexing, which a traced value would "
            "lose. Convert it with np.asarray, and write @ for its products."
        )


def kind_of(leaf: object) -> Kind:
    if type(leaf) is np.ndarray:
        if leaf.ndim == 1:
            return NDARRAY
        is_fortran = leaf.flags.fnc
        # Unlike a scalar, an array with no axes can be updated in place.
        return ARGUMENTS["CF"[is_fortran], False] if is_fortran or not leaf.ndim else NDARRAY
    if isinstance(leaf, Array):
        own = leaf._stand_in
        return own if own is None or isinstance(own, Argument | Labels) else NDARRAY
    if isinstance(leaf, float | int | complex | np.generic | np.ndarray | list):
        refuse_matrix(leaf)
        return NDARRAY
    return labels_of(leaf)


def overlapping(arrays: Sequence[object]) -> set[int]:
    """The positions of the ndarrays that share memory with another."""
    owners: dict[int, list[tuple[int, Value]]] = {}
    for position, x in enumerate(arrays):
        if type(x) is np.ndarray:
            owners.setdefault(id(x if x.base is None else x.base), []).append((position, x))
    found: set[int] = set()
    for group in owners.values():
        spans = sorted((*byte_bounds(x), n, x) for n, x in group) if group[1:] else []
        for rank, (_, end, n, x) in enumerate(spans):
            for start, _, other, y in islice(spans, rank + 1, None):
                if start >= end:
                    break
                if np.shares_memory(x, y):
                    found |= {n, other}
    return found


def kinds_of(leaves: Sequence[object], others: Sequence[object] = ()) -> tuple[Kind, ...]:
    """The kinds of a function's arguments. It also has `others`, which are not traced."""
    kinds = list(map(kind_of, leaves))
    if len(leaves) + len(others) > 1:
        for position in overlapping([*leaves, *others]):
            if position < len(kinds):
                kinds[position] = ARGUMENTS["C", True]
    return tuple(kinds)


class Dependence(NamedTuple):
    """How a trace depended on the `kinds` of its arguments."""

    kinds: tuple[Kind, ...]
    has_updates: bool
    has_differences: bool

    @classmethod
    def since(cls, before: tuple[int, int], kinds: tuple[Kind, ...]) -> Dependence:
        has_labels = any(isinstance(kind, Labels) for kind in kinds)
        return cls(
            kinds, noticed.updates > before[0], has_labels or noticed.differences > before[1]
        )

    def allows(self, kinds: Sequence[Kind]) -> bool:
        """Whether the trace is right for these. What no ndarray noticed, no `Array` will."""
        for own, kind in zip(self.kinds, kinds):
            if own != kind and (
                self.has_differences or isinstance(kind, Labels) or (self.has_updates and kind)
            ):
                return False
        return True

    def notice_again(self) -> None:
        """A trace that is running depends on whatever a cached one that it uses did."""
        noticed.updates += self.has_updates
        noticed.differences += self.has_differences
