"""Explaining where a NaN or an infinity came from."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pullback._frontend.arrays import as_array
from pullback._frontend.boundary import (
    Function,
    call_with,
    check_callable,
    public,
    require_top_level,
)
from pullback._frontend.reports import Report, whereabouts
from pullback._frontend.stand_ins import as_given, kinds_of
from pullback._frontend.static import Arguments, ChoosesStatic
from pullback._frontend.trees import argument_path, holds_residuals
from pullback._nans import remedies
from pullback._nans.stray_indices import REMEDY, StrayIndex, stray_index
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.index_marks import Lookup
from pullback.core.quiet import quiet
from pullback.core.source import Source
from pullback.core.trace import active, concrete
from pullback.core.types import INDEX
from pullback.interpreters.analysis.blame import Blame, Detective, flawed, is_flawed
from pullback.interpreters.analysis.watch import Application, Watched, plain
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.primitives.algebra import ALGEBRA
from pullback.primitives.elementwise.logic import select

_SPELLED_OUT = {
    "div": "divide",
    "mul": "multiply",
    "sub": "subtract",
    "select": "where",
    "contest": "where",
    "custom_linear": "custom_vjp",
}
_PHASES = {
    "forward": "forward",
    "backward": "backward, in the derivative of this line",
    "tangent": "tangent, in the forward-mode derivative of this line",
}


def _brief(x: object) -> str:
    with np.printoptions(threshold=12, edgeitems=2, precision=6):
        return " ".join(str(x).split())


@dataclass(frozen=True, repr=False)
class NanReport(Report):
    """Where the first value that is not finite was made. `explain_nan` returns one.

    It has the `operation`, its `source` line, the `phase` ("forward", "backward" or "tangent"),
    the `iterations` of the loops around it from the outermost, the `index` and `value` of the
    entry, the `operands` that it was made from, and a `remedy`. For a dropped write or a filled
    integer, the operation is "index", and the value is the index that was out of range.
    """

    operation: str
    source: Source | None
    phase: str
    iterations: tuple[int, ...]
    index: tuple[int, ...]
    value: object
    operands: tuple[object, ...]
    remedy: str
    _headline: str
    # The step of a derivative that the operands belong to, if the operation's own are gone.
    _step: str = ""
    _also: str = ""

    def _table(self) -> tuple[str, Sequence[Sequence[str]], Sequence[str]]:
        rows = whereabouts(self.source, self.iterations)
        rows += [("pass", _PHASES[self.phase])]
        rows += [("index", str(self.index))] * bool(self.index)
        operands = ", ".join(map(_brief, self.operands))
        if operands:
            rows.append(
                ("step", f"{self._step}({operands})") if self._step else ("operands", operands)
            )
        rows += [("remedy", self.remedy), *[("also", self._also)] * bool(self._also)]
        return self._headline, rows, ()


def _operands_at(application: Application, index: tuple[int, ...]) -> tuple[object, ...]:
    """For an elementwise operation, its operands' entries. A Jacobian adds axes before them."""
    values = [plain(x).value for x in application.operands]
    own = index[max(len(index) - application.results[0].ndim, 0) :]
    shape = application.results[0].shape
    fits = len(own) == len(shape) and all(map(operator.lt, own, shape))
    return tuple(x[own].item() if application.primitive.elementwise and fits else x for x in values)


def _out_of_range(
    steps: Iterable[Application], lookup: Lookup, index: tuple[int, ...]
) -> tuple[str, int] | None:
    """A lookup replaces each index by 0 where any is out of range, which shows what they were."""
    replacements = [s for s in steps if s.primitive is select and s.results[0].dtype == INDEX]
    for step, length in zip(replacements, lookup.lengths):
        position = int(plain(step.operands[1]).value[index[: step.results[0].ndim]])
        if not 0 <= position < length:
            # A negative index has had the length added.
            given = position if position > 0 else position - length
            return f"index {given} is out of range for an axis of length {length}", given
    return None


def _report(detective: Detective, blame: Blame, locate: Callable[[int], str]) -> NanReport:
    suspect, application = blame
    assert suspect.reaching is not None
    index = tuple(map(int, np.argwhere(suspect.reaching)[0]))
    value = suspect.array.value[index].item()
    if application is None:
        place = locate(detective.arguments.index(suspect))
        headline = f"{place} already holds {value}"
        return NanReport(place, None, "forward", (), index, value, (), remedies.ARGUMENT, headline)
    primitive, operands, _, _, source, iterations = application
    phase, key = (source.phase, (source.application, iterations)) if source else ("forward", None)
    name = source.operation if source and source.operation else primitive.name
    name = _SPELLED_OUT.get(name, name)
    shown = _operands_at(detective.differentiated.get(key, application), index)
    headline = (
        f"{name} gave {value}" if phase == "forward" else f"the derivative of {name} gave {value}"
    )
    advice = remedies.remedy(name, phase != "forward")
    if (
        source
        and isinstance(source.application, Lookup)
        and (found := _out_of_range(detective.lookups.get(key, ()), source.application, index))
    ):
        headline, shown = f"{found[0]}, so it read {value}", found[1:]
    elif any(not isinstance(x, Watched) and is_flawed(plain(x)) for x in operands):
        advice = remedies.CONSTANT
    step = primitive.name if phase != "forward" and key not in detective.differentiated else ""
    return NanReport(name, source, phase, iterations, index, value, shown, advice, headline, step)


def _numbers(result: object) -> list[Array]:
    leaves = tree.flatten(result, holds_residuals)[0]
    kinds = (Array, np.ndarray, np.inexact, float, complex)
    return [as_array(x, "explain_nan: the result") for x in leaves if isinstance(x, kinds)]


def is_finite(result: object) -> bool:
    return not any(is_flawed(plain(x)) for x in _numbers(result))


class _Investigator(Detective):
    """It also keeps the first index that strayed out of range without leaving a NaN."""

    __slots__ = ("stray",)

    def __init__(self, effects: bool) -> None:
        super().__init__("explain_nan", effects)
        self.stray: StrayIndex | None = None

    def notice(self, application: Application) -> Sequence[object]:
        self.stray = self.stray or stray_index(application)
        return super().notice(application)


@quiet
def investigate(function: Function, arguments: Arguments, effects: bool) -> NanReport | None:
    detective = _Investigator(effects)
    report = _not_finite(detective, function, arguments)
    if detective.stray is None:
        return report
    position, place, headline, source, iterations = detective.stray
    if report:
        return replace(report, _also=f"At {source}, {headline}.")
    return NanReport(
        "index", source, "forward", iterations, place, position, (position,), REMEDY, headline
    )


def _not_finite(detective: Detective, function: Function, arguments: Arguments) -> NanReport | None:
    leaves, structure = tree.flatten(arguments)
    scalars = () if isinstance(function, ChoosesStatic) else (float, complex, np.inexact)
    positions = [n for n, x in enumerate(leaves) if isinstance(x, (Array, np.ndarray, *scalars))]
    for position, kind in zip(positions, kinds_of([leaves[n] for n in positions])):
        x = as_array(leaves[position], f"explain_nan: {argument_path(structure, position)}")
        leaves[position] = as_given(detective.argument(concrete(x._kept())), x.weak_type, kind)
    results = detective.run(lambda: _numbers(call_with(function, structure.unflatten(leaves))))
    if blame := detective.blame(ALGEBRA, results):
        return _report(detective, blame, lambda n: argument_path(structure, positions[n]))
    for x in map(plain, results):
        if is_flawed(x):
            index = tuple(map(int, np.argwhere(flawed(x))[0]))
            value = x.value[index].item()
            headline = f"a result holds {value}, which no operation of Pullback's made"
            return NanReport(
                "constant", None, "forward", (), index, value, (), remedies.CONSTANT, headline
            )
    return None


@public
def explain_nan(fun: Function, /, *args: object, **kwargs: object) -> NanReport | None:
    """Run a function, and say why its results are not finite. If they are, return None.

    The function may use `grad`, `jit` and loops. It runs on NumPy, one operation at a time, and a
    value that is discarded on the way is not blamed. Even if the results are finite, it reports a
    traced index out of range that dropped a write or filled in an integer, unless it had a `mode`.

    >>> report = pb.debug.explain_nan(pb.grad(lambda x: pnp.sqrt(x * x)), 0.0)
    >>> report.operation, report.phase, report.operands
    ('sqrt', 'backward', (0.0,))
    """
    check_callable(fun, "explain_nan")
    require_top_level("explain_nan")
    return investigate(fun, (args, kwargs), effects=True)


def raise_unless_finite(result: object, function: Function, arguments: Arguments) -> None:
    """What the option `debug_nans` does after each outermost transformation."""
    if active.trace is EVALUATOR and not is_finite(result):
        report = investigate(function, arguments, effects=False)
        raise FloatingPointError(
            str(report)
            if report
            else "A result is not finite, although NumPy computes a finite one. "
            "pullback.verify shows where XLA differs."
        )
