"""Telling the user's frames from ours, for equations' source lines and for tracebacks."""

from __future__ import annotations

import linecache
import os
import sys
from collections.abc import Callable
from functools import lru_cache
from types import FrameType, TracebackType
from typing import ParamSpec, TypeVar

from pullback.core.primitive import Primitive
from pullback.core.trace import active

P = ParamSpec("P")
R = TypeVar("R")

# NumPy's `errstate` decorator is the one foreign frame that we put between the user's.
_OUR_MODULES = ("pullback.", "numpy._core._ufunc_config")


def _short_name(file: str) -> str:
    """A notebook's cell is compiled under a meaningless file name, but IPython knows its prompt."""
    ipython = sys.modules.get("IPython")
    shell = ipython and ipython.get_ipython()
    cell = shell and shell.compile.format_code_name(file)
    return cell[1] if cell else os.path.basename(file)


class Source(str):
    """A line of the user's code. It reads as `model.py:12`, and has the whole `file` and `line`.

    An equation that computes part of a derivative also says in which `phase`, "backward" or
    "tangent", and of which `operation`. It shares an `application` with that operation's equation.
    """

    file: str
    line: int
    phase = "forward"
    operation: str | None = None
    application: object = None
    scope = ""

    @classmethod
    def at(cls, file: str, line: int) -> Source:
        source = cls(f"{_short_name(file)}:{line}")
        source.file, source.line = file, line
        return source

    def having(self, **details: object) -> Source:
        source = Source(self)
        vars(source).update(vars(self), **details)
        return source

    @property
    def code(self) -> str:
        """The text of the line, if Python can still find it."""
        return linecache.getline(self.file, self.line).strip()


_source_at = lru_cache(maxsize=1024)(Source.at)


class Deriving:
    """The source while a JVP rule runs: what it binds after its own primitive is derivative."""

    def __init__(self, source: Source, primitive: Primitive, phase: str) -> None:
        self.primitive = primitive
        self.source = self.derived = source
        if source.phase == "forward":
            self.source = source.having(application=source.application or object())
            self.derived = self.source.having(phase=phase, operation=primitive.name)

    def of(self, primitive: Primitive | None) -> Source:
        source = self.source
        if primitive is self.primitive:
            self.source = self.derived
        return source


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_OUR_MODULES)


def current_source(primitive: Primitive | None = None) -> Source | None:
    """The user's line that is responsible for the primitive now being bound."""
    if (source := active.source) is not None:
        return source.of(primitive) if isinstance(source, Deriving) else source
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _is_ours(frame):
        frame = frame.f_back
    if frame is None:
        return None
    line = _source_at(frame.f_code.co_filename, frame.f_lineno)
    return line.having(scope=active.scope) if active.scope else line


def tangent_source() -> Source | None:
    """The same for an operation on a tangent, which is never the rule's own primitive."""
    return active.source.derived if isinstance(active.source, Deriving) else current_source()


def attributed(
    source: Source | Deriving | None, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs
) -> R:
    """Call a function, whose equations come from this source."""
    outer = active.source
    try:
        active.source = source
        return function(*args, **kwargs)
    finally:
        active.source = outer


def hide_our_frames(error: BaseException) -> None:
    """Leave only the user's frames in a traceback. A bare `raise` must follow."""
    if os.environ.get("PULLBACK_FULL_TRACEBACK") == "1":
        return
    kept = []
    entry = error.__traceback__
    while entry is not None:
        if not _is_ours(entry.tb_frame):
            kept.append(entry)
        entry = entry.tb_next
    for old in reversed(kept):
        entry = TracebackType(entry, old.tb_frame, old.tb_lasti, old.tb_lineno)
    error.__traceback__ = entry


def user_line(source: Source | None = None) -> str:
    """A line for an error, as in `model.py:12 (x += 1)`. By default, the one that is running."""
    source = source or current_source()
    return f"{source} ({source.code})".removesuffix(" ()") if source else "an unknown line"
