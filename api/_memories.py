"""A cache for each function, which `jit(f)(x)` in a loop finds again, and which dies with it."""

import weakref
from functools import partial
from typing import Generic, TypeVar

from pullback._boundary import Function
from pullback.core.cache import Cache

V = TypeVar("V")


class Memories(Generic[V]):
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._known: Cache[int, tuple[weakref.ref[Function], Cache[object, V]]] = Cache(2048)

    def of(self, function: Function) -> Cache[object, V]:
        known = self._known.get(id(function))
        if known is not None and known[0]() is function:
            return known[1]
        memory: Cache[object, V] = Cache(self._capacity)
        if type(function).__weakrefoffset__:
            forget = partial(self._known.pop, id(function))
            self._known.store(id(function), (weakref.ref(function, forget), memory))
        return memory
