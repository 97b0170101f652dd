"""Telling the user's frames from ours, for equations' source lines and for tracebacks."""

import os
import sys
from types import FrameType, TracebackType
from typing import NamedTuple

from pullback.core.trace import active

# NumPy's `errstate` decorator is the one foreign frame that we put between the user's.
_OUR_MODULES = ("pullback.", "numpy._core._ufunc_config")


class Source(NamedTuple):
    """A line of the user's code."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{os.path.basename(self.file)}:{self.line}"


def _is_ours(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_OUR_MODULES)


def current_source() -> Source | None:
    """The user's line that is responsible for the operation now running."""
    if active.source is not None:
        return active.source
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and _is_ours(frame):
        frame = frame.f_back
    return None if frame is None else Source(frame.f_code.co_filename, frame.f_lineno)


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
