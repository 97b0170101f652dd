"""Splitting and joining sequences by a flag for each item."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate, compress, pairwise
from typing import TypeAlias, TypeVar

T = TypeVar("T")
U = TypeVar("U")
Flags: TypeAlias = tuple[bool, ...]


def pick(items: Iterable[T], flags: Iterable[bool]) -> list[T]:
    """The items whose flag is set."""
    return list(compress(items, flags))


def omit(items: Iterable[T], flags: Iterable[bool]) -> list[T]:
    """The items whose flag is not set."""
    return [item for item, flag in zip(items, flags) if not flag]


def merge(flags: Iterable[bool], picked: Iterable[T], omitted: Iterable[U]) -> list[T | U]:
    """Undo `pick` and `omit`."""
    picked, omitted = iter(picked), iter(omitted)
    return [next(picked) if flag else next(omitted) for flag in flags]


def spread(flags: Iterable[bool], picked: Iterable[T]) -> list[T | None]:
    """Undo `pick`, with None in the gaps."""
    picked = iter(picked)
    return [next(picked) if flag else None for flag in flags]


def present(items: Iterable[T | None]) -> tuple[Flags, list[T]]:
    """Undo `spread`: which items are not None, and those items."""
    items = list(items)
    return tuple(item is not None for item in items), [item for item in items if item is not None]


def cut(items: Sequence[T], *counts: int) -> list[list[T]]:
    """Runs of these lengths, and then the rest."""
    return [list(items[a:b]) for a, b in pairwise([0, *accumulate(counts), len(items)])]


def either(*flags: Iterable[bool]) -> Flags:
    """The flags that are set in any of the sequences, as far as the shortest goes."""
    return tuple(map(any, zip(*flags)))


def fixpoint(grow: Callable[[T], T], start: T) -> T:
    """Apply `grow` until nothing changes. It finds what holds at every step of a loop."""
    while (grown := grow(start)) != start:
        start = grown
    return start
