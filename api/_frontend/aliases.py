"""In-place updates of a tracer that stands for an ndarray, outside `functionalize`.

`v += a` gives the name `v` a new tracer. In NumPy, the change would also show through every other
name for the array, through its views and through its base. Those tracers cannot follow, so they
become stale, and reading one raises.

NumPy itself works out who sees a change. Each array that has views gets an array of `stamps`, and
each view takes the same view of that. An update writes its number there.
"""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable
from functools import partial
from types import FrameType
from typing import TypeAlias, TypeGuard, cast

import numpy as np

from pullback._frontend.stand_ins import Argument, marked
from pullback.core.array import Array, StandIn
from pullback.core.errors import InPlaceError
from pullback.core.source import Source, current_source, user_line
from pullback.core.trace import Tracer
from pullback.core.types import Value

# How a view is taken: an index, or a function of the array.
Step: TypeAlias = object
Complaint: TypeAlias = Callable[[], Exception]


class _Family(list["weakref.ref[Array]"]):
    """An array and its views. For each update so far, it can make the error for a stale read."""

    __slots__ = ("root", "shape", "updates")

    def __init__(self, root: Array) -> None:
        self.shape, self.root = root.type.shape, root._stand_in
        self.updates: list[Complaint] = []


class Alias(StandIn):
    """The mark of one member of a family. Its value has `seen` so many of the family's updates."""

    __slots__ = ("_stamps", "family", "parent", "seen", "stale", "step")

    def __init__(self, family: _Family, parent: Alias | None, step: Step, seen: int) -> None:
        self.family, self.parent, self.step, self.seen = family, parent, step, seen
        self.stale = None
        self._stamps: Value | None = None

    def stamps(self) -> Value:
        """For each entry, the number of the last update that wrote to it."""
        lineage = [self]
        while lineage[-1]._stamps is None and lineage[-1].parent:
            lineage.append(lineage[-1].parent)
        stamps = lineage[-1]._stamps
        if stamps is None:
            is_fortran = isinstance(root := self.family.root, Argument) and root.order == "F"
            stamps = np.zeros(self.family.shape, np.int32, "F" if is_fortran else "C")
        lineage.pop()._stamps = stamps
        for alias in reversed(lineage):
            view = _taken(stamps, alias.step)
            stamps = view if np.may_share_memory(view, stamps) else np.zeros(view.shape, np.int32)
            alias._stamps, alias.parent = stamps, None
        return stamps

    def missed(self, stamps: Value) -> Complaint | None:
        """The last update to these entries, if this array's value is from before it."""
        latest = stamps.max(initial=0)
        return self.family.updates[latest - 1] if latest > self.seen else None


class Replaced(StandIn):
    """The mark of an array that had no views when the line running in `frame` updated it."""

    __slots__ = ("_details",)

    def __init__(self, frame: FrameType, operation: str, rewrite: str) -> None:
        self._details = frame.f_code.co_filename, frame.f_lineno, operation, rewrite

    def stale(self) -> Exception:
        file, line, operation, rewrite = self._details
        return _stale_error(Source.at(file, line), operation, rewrite)


def _taken(stamps: Value, step: Step) -> Value:
    if callable(step):
        return np.asarray(step(stamps))
    # An index that is only known when compiled code runs might be any.
    items = step if type(step) is tuple else (step,)
    known = (slice(None) if isinstance(x, Tracer) else x for x in items)
    index = tuple(operator.index(x) if _is_scalar(x) else x for x in known)
    return np.asarray(stamps[cast(slice, index)])


def _is_scalar(item: object) -> TypeGuard[Array]:
    return isinstance(item, Array) and not item.shape


def _alias_of(x: Array) -> Alias:
    own = x._stand_in
    if type(own) is Alias:
        return own
    family = _Family(x)
    alias = x._stand_in = Alias(family, None, None, 0)
    family.append(weakref.ref(x))
    return alias


def mark_view(view: Array, base: Array, step: Step) -> None:
    """Mark a new array as what NumPy may give as a view of `base`."""
    parent = _alias_of(base)
    view._stand_in = Alias(parent.family, parent, step, parent.seen)
    parent.family.append(weakref.ref(view))


def _spoil(x: Array, complaint: Complaint) -> None:
    _alias_of(x).stale = complaint
    x._forget_signature()


def index_stale(x: Array, index: object, read: Callable[[Array, object], Array]) -> Array:
    """`x[index]` for a stale `x`, whose other entries may still be read, as in a loop over rows."""
    items = index if type(index) is tuple else (index,)
    if type(x._stand_in) is Replaced or any(isinstance(item, Tracer) for item in items):
        x._current()
    alias = _alias_of(x)
    result = marked(read(marked(x, None), index))
    part = _taken(alias.stamps(), index)
    missed = alias.missed(part)
    if part.ndim and np.may_share_memory(part, alias.stamps()):
        mark_view(result, x, index)
        if missed:
            _spoil(result, missed)
    elif missed:
        raise missed()
    return result


def is_mutable(x: Array) -> bool:
    """Whether NumPy's value in its place would be an array, rather than a scalar."""
    return bool(x.type.shape) or isinstance(x._stand_in, Argument | Alias)


def _stale_error(source: Source | None, operation: str, rewrite: str) -> InPlaceError:
    return InPlaceError(
        f"{user_line()} reads an array that {operation} changed in place at {user_line(source)}. "
        f"NumPy would show that change here, but a traced value cannot. Write `{rewrite}` there, "
        "and use the new value; or wrap the function in pullback.functionalize to keep NumPy's "
        "meaning."
    )


def record_update(x: Array, result: Array | None, operation: str, rewrite: str) -> None:
    """NumPy would change `x` in place. If there is a `result`, it takes the place of `x`."""
    alias = _alias_of(x)
    family = alias.family
    if isinstance(family.root, Argument) and family.root.overlaps:
        raise InPlaceError(
            f"{operation} at {user_line()} changes an argument that shares its memory with "
            f"another, which could not follow. Write `{rewrite}`, or pass a copy."
        )
    members = [y for ref in family if (y := ref()) is not None]
    family[:] = map(weakref.ref, members)
    others = [(y, _alias_of(y)) for y in members if y is not x]
    # Whether a member is a view or a copy is settled before anything is written.
    stamps = [its.stamps() for _, its in others]
    family.updates.append(partial(_stale_error, current_source(), operation, rewrite))
    alias.stamps()[...] = len(family.updates)
    _spoil(x, family.updates[-1])
    for (y, its), own in zip(others, stamps):
        if not its.stale and (missed := its.missed(own)):
            _spoil(y, missed)
    if result is not None and others:
        result._stand_in = successor = Alias(family, None, None, len(family.updates))
        successor._stamps = alias.stamps()
        family.append(weakref.ref(result))
