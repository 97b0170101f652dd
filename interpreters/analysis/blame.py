"""Finding the first value that is not finite, among those that reach a result.

Going forward, each application that gives such a value is kept. Going back from the results, flags
mark the entries that matter; what a primitive discards is what its derivative's masks discard.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Concrete, Filled, HostArray
from pullback.core.index_marks import Lookup
from pullback.core.program import Atom
from pullback.core.trace import concrete
from pullback.core.types import BOOL, Value, is_inexact
from pullback.interpreters.analysis.watch import Application, Watched, Watcher, plain
from pullback.interpreters.autodiff.cotangents import Algebra, LinearVar, Masked
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.autodiff.partial_eval import Recorder
from pullback.interpreters.autodiff.transpose import Cotangents


def flawed(x: Concrete) -> Value:
    """Which entries are NaN or infinite."""
    return np.asarray(~np.isfinite(x.value))


def is_flawed(x: Concrete) -> bool:
    return is_inexact(x.dtype) and not np.isfinite(x.value).all()


class Suspect:
    """An array that is not finite, and the entries of it that are known to reach a result."""

    def __init__(self, array: Concrete) -> None:
        self.array = array
        self.reaching: Value | None = None

    def mark(self, flags: Value) -> None:
        flags = flags & flawed(self.array)
        if flags.any():
            self.reaching = flags if self.reaching is None else self.reaching | flags


def _by_transposition(application: Application, flags: Value) -> list[Value | None]:
    """For a primitive that is linear in each inexact operand, run on booleans."""
    primitive, operands, params, *_ = application
    arrays: list[Atom] = [plain(x) for x in operands]
    moved: list[Value | None] = [None] * len(operands)
    floats = [n for n, x in enumerate(operands) if is_inexact(x.dtype)]
    for group in [[n] for n in floats] if primitive.hints.contracts else [floats]:
        for n in floats:
            boolean = operands[n].type.with_dtype(BOOL)
            arrays[n] = LinearVar(boolean) if n in group else Filled(boolean, True)
        for n, result in enumerate(primitive.transpose(HostArray(flags), *arrays, **params)):
            if n in group and isinstance(result, Array):
                moved[n] = concrete(result).value
    return moved


def _by_masks(
    algebra: Algebra, application: Application, flags: Sequence[Value]
) -> list[Value | None]:
    primitive, operands, params, *_ = application
    recorder = Recorder("explain_nan")
    tangents = [recorder.new(x.type, True) if is_inexact(x.dtype) else None for x in operands]
    _, results = JvpTrace("explain_nan", recorder).differentiate(
        lambda *xs: primitive.bind(xs, params), list(map(plain, operands)), tangents
    )
    totals = Cotangents(algebra)
    for result, mask in zip(results, flags):
        if result is not None:
            totals.add(recorder.variable(result), Masked(Filled(result.type, 1), HostArray(mask)))
    totals.sweep(reversed(recorder.equations))
    found = [totals.take(recorder.variable(t)) for t in tangents]
    return [concrete(ct.mask).value if isinstance(ct, Masked) else np.array(True) for ct in found]


def _contributing(
    algebra: Algebra, application: Application, flags: Sequence[Value]
) -> Sequence[Value | None]:
    """For each operand, the entries that the flagged entries of the results come from."""
    primitive, operands, *_ = application
    if primitive.elementwise and not primitive.inserts_constants:
        found: Sequence[Value | None] = [flags[0]] * len(operands)
    elif (primitive.hints.contracts and len(operands) == 2) or primitive.moves:
        return _by_transposition(application, flags[0])
    else:
        found = [np.array(True)] * len(operands)
        with contextlib.suppress(NotImplementedError, TypeError):
            found = _by_masks(algebra, application, flags)
    # Beside a NaN, -inf is usually a mask that was meant, as in a softmax.
    values = [plain(x).value for x in operands]
    if any(f is not None and (f & (x != x)).any() for f, x in zip(found, values)):
        return [None if f is None else f & (x != -np.inf) for f, x in zip(found, values)]
    return found


class Blame(NamedTuple):
    """The array at fault, and the application that made it, unless it was an argument."""

    suspect: Suspect
    application: Application | None


class Detective(Watcher):
    __slots__ = ("arguments", "differentiated", "flawed", "lookups")

    def __init__(self, name: str, effects: bool) -> None:
        super().__init__(name, effects)
        self.arguments: list[Suspect] = []
        self.flawed: list[tuple[Application, list[Suspect]]] = []
        self.differentiated: dict[object, Application] = {}
        self.lookups: dict[object, list[Application]] = {}

    def argument(self, x: Concrete) -> Watched:
        self.arguments.append(Suspect(x))
        return Watched(self, x, self.arguments[-1])

    def notice(self, application: Application) -> Sequence[object]:
        source = application.source
        if source and source.application and source.phase == "forward":
            key = source.application, application.iterations
            if isinstance(source.application, Lookup):
                self.lookups.setdefault(key, []).append(application)
            else:
                self.differentiated[key] = application
        if not any(map(is_flawed, application.results)):
            return [None] * len(application.results)
        self.flawed.append((application, list(map(Suspect, application.results))))
        return self.flawed[-1][1]

    def blame(self, algebra: Algebra, results: Iterable[Array]) -> Blame | None:
        """None if no result's flaw came about while this trace watched."""

        def mark(x: Array, flags: Value | None) -> None:
            if flags is not None and isinstance(x, Watched) and isinstance(x.note, Suspect):
                x.note.mark(flags)

        for x in results:
            mark(x, np.array(True))
        earliest = None
        for application, suspects in reversed(self.flawed):
            if guilty := [suspect for suspect in suspects if suspect.reaching is not None]:
                earliest = Blame(guilty[0], application)
                flags = [
                    np.zeros(s.array.shape, bool) if s.reaching is None else s.reaching
                    for s in suspects
                ]
                for x, moved in zip(
                    application.operands, _contributing(algebra, application, flags)
                ):
                    mark(x, moved)
        given = (Blame(s, None) for s in self.arguments if s.reaching is not None)
        return next(given, earliest)
