"""Bounded caches, and keys that tell equal but distinct values apart."""

import dataclasses
from collections.abc import Callable
from typing import TypeVar

import numpy as np

K = TypeVar("K")
V = TypeVar("V")


class Cache(dict[K, V]):
    """A dict that forgets its older half when it is full.

    A look-up is a plain dict's, with no lock and no bookkeeping, as it happens on every operation.
    """

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity

    def store(self, key: K, value: V) -> V:
        if len(self) >= self.capacity:
            for old in list(self)[: self.capacity // 2]:
                self.pop(old, None)
        self[key] = value
        return value


_PLAIN = frozenset({type(None), int, str, type, range})


def exact_key(value: object, otherwise: Callable[[object], object] = lambda value: value) -> object:
    """A key under which `1`, `1.0` and `True` differ, as do `0.0` and `-0.0`, at any depth.

    A part that is neither a number nor a container stands in it as `otherwise(part)`.
    """
    cls = type(value)
    if cls in _PLAIN:
        return value
    if cls is bool:
        return cls, value
    if isinstance(value, tuple | list):
        return cls, *[exact_key(item, otherwise) for item in value]
    if isinstance(value, float | complex | np.generic):
        return cls, np.asarray(value).tobytes()
    if isinstance(value, frozenset | set):
        return cls, frozenset(exact_key(item, otherwise) for item in value)
    if isinstance(value, dict):
        return cls, *[exact_key(item, otherwise) for item in value.items()]
    if dataclasses.is_dataclass(value) and cls.__eq__ is not object.__eq__:
        fields = [getattr(value, f.name) for f in dataclasses.fields(value) if f.compare]
        return cls, _if_hashable(value), *map(hashable_key, fields)
    return cls, otherwise(value)


def _if_hashable(value: object) -> object:
    try:
        hash(value)
    except TypeError:
        return None
    return value


def hashable_key(value: object) -> object:
    """`exact_key`, for a value whose equality is checked elsewhere and may have no hash."""
    return exact_key(value, _if_hashable)
