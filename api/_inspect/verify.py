"""Checking XLA against the NumPy reference, and that against the direct call."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pullback._frontend.boundary import (
    Function,
    call_with,
    check_callable,
    name_of,
    public,
    require_top_level,
)
from pullback._frontend.reports import Report, whereabouts
from pullback._frontend.stand_ins import kinds_of
from pullback._frontend.static import ChoosesStatic
from pullback._frontend.trees import FlatTree
from pullback._inspect.direct_call import ADVICE, direct_results
from pullback._nans.stray_indices import REMEDY, StrayIndex, has_unchecked_index, stray_index
from pullback._transforms.staging import trace
from pullback.core import program as ir
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Concrete
from pullback.core.program import Equation, Var
from pullback.core.quiet import quiet
from pullback.core.source import Source
from pullback.core.trace import concrete
from pullback.core.types import DType, float_info, is_inexact
from pullback.interpreters.analysis.watch import Application, Watcher, plain
from pullback.interpreters.backends.numpy_code import run_numpy
from pullback.interpreters.backends.xla import run_primitive
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import remove_dead_code, without_effects
from pullback.interpreters.passes.switches import PASSES
from pullback.primitives.compilation.pipeline import compile_xla


def _tolerance(dtype: DType) -> float:
    """Two thirds of the digits, or a few roundings where there are hardly more than that."""
    if not is_inexact(dtype):
        return 0.0
    epsilon = float(float_info(dtype).eps)
    return max(epsilon ** (2 / 3), 8 * epsilon)


def _largest(x: Concrete) -> float:
    sizes = np.abs(x.value.astype(complex))
    return float(np.max(sizes, where=np.isfinite(sizes), initial=0))


def _error(found: Concrete, expected: Concrete) -> float:
    """The largest difference. It is infinite where only one side is NaN."""
    a, b = found.value, expected.value
    same = (a == b) | ((a != a) & (b != b))
    gaps = np.nan_to_num(np.abs(a.astype(complex) - b.astype(complex)), nan=np.inf, posinf=np.inf)
    # Unequal integers may be equal as floats.
    gaps = gaps if is_inexact(found.dtype) else np.maximum(gaps, 1)
    return float(np.max(gaps, where=~same, initial=0))


def _agree(found: Iterable[Array], expected: Iterable[Array], scale: float = 0.0) -> bool:
    """Whether each array is close, beside its largest entry or beside `scale`."""

    def close(a: Concrete, b: Concrete) -> bool:
        # XLA rounds subnormal numbers to zero.
        floor = float(float_info(b.dtype).tiny) if is_inexact(b.dtype) else 0
        return _error(a, b) <= _tolerance(b.dtype) * max(_largest(b), scale) + floor

    return all(map(close, map(concrete, found), map(concrete, expected)))


class _Comparer(Watcher):
    """It gives XLA each primitive alone, on the reference's operands, so no error builds up."""

    __slots__ = ("first", "scale")

    def __init__(self) -> None:
        super().__init__("verify", effects=False)
        self.first: tuple[Application, list[Array]] | None = None
        self.scale = 0.0

    def notice(self, application: Application) -> Sequence[object]:
        primitive, operands, params, results, _, _ = application
        if self.first is None:
            values = list(map(plain, operands))
            sizes = [_largest(x) for x in values if is_inexact(x.dtype)]
            self.scale = max([self.scale, *sizes])
            # A sum that cancels is only as exact as its terms.
            sums = primitive.masking and not primitive.elementwise
            scale = (
                math.prod(sizes)
                if primitive.hints.contracts
                else max(sizes, default=0) * bool(sums)
            )
            found = run_primitive(primitive, values, params)
            if not _agree(found, results, scale):
                self.first = application, found
        return [None] * len(results)


@dataclass(frozen=True, repr=False)
class Verification(Report):
    """What `verify` found. It is true if it is `ok`.

    `max_error` is the largest absolute difference in the results. If they disagree and one
    primitive is the cause, `equation` is the first that differs, and `source` is its line. If an
    index was out of range, `source` is the line of that.
    """

    ok: bool
    max_error: float
    equation: Equation | None = None
    _details: Sequence[tuple[str, str]] = ()
    _stray: StrayIndex | None = None
    _verdict: str | None = None

    @property
    def source(self) -> Source | None:
        return self._stray.source if self._stray else self.equation and self.equation.source

    def __bool__(self) -> bool:
        return self.ok

    def _table(self) -> tuple[str, Sequence[Sequence[str]], Sequence[str]]:
        verdict = "XLA agrees with NumPy" if self.ok else "XLA disagrees with NumPy"
        rows = [("largest error", f"{self.max_error:.3g}"), *self._details]
        if stray := self._stray:
            found = [*whereabouts(stray.source, stray.iterations), ("remedy", REMEDY)]
            return stray.headline, found + rows * bool(self._details), ()
        return self._verdict or verdict, rows, ()


_NO_SINGLE_CAUSE = (
    "Each equation agrees on its own. Either the function amplifies rounding, or a pass is at "
    f"fault: switch off {', '.join(PASSES)} in config to tell."
)


def _disagreement(error: float, application: Application, found: Sequence[Array]) -> Verification:
    primitive, operands, params, results, source, iterations = application
    inputs, outputs = (tuple(Var(x.type) for x in arrays) for arrays in (operands, results))
    own = max(map(_error, map(concrete, found), results))
    rows = [
        ("first equation", f"{primitive}({', '.join(str(x.type) for x in operands)})"),
        ("its error", f"{own:.3g}"),
        *whereabouts(source, iterations),
    ]
    return Verification(False, error, Equation(primitive, inputs, params, outputs, source), rows)


class _Sizes(Watcher):
    """It finds the largest operand, beside which a result that cancels is judged."""

    __slots__ = ("largest",)

    def __init__(self) -> None:
        super().__init__("verify", effects=False)
        self.largest = 0.0

    def notice(self, application: Application) -> Sequence[object]:
        sizes = [_largest(plain(x)) for x in application.operands if is_inexact(x.dtype)]
        self.largest = max([self.largest, *sizes])
        return [None] * len(application.results)


class _IndexWatcher(Watcher):
    __slots__ = ("stray",)

    def __init__(self) -> None:
        super().__init__("verify", effects=False)
        self.stray: StrayIndex | None = None

    def notice(self, application: Application) -> Sequence[object]:
        self.stray = self.stray or stray_index(application)
        return [None] * len(application.results)


@quiet
def _verified(program: ir.Program, arrays: Sequence[Concrete]) -> Verification:
    verdict, watcher = _compared(program, arrays), _IndexWatcher()
    if has_unchecked_index(program):
        watcher.run(evaluate, program, *arrays)
    return replace(verdict, ok=False, _stray=watcher.stray) if watcher.stray else verdict


def _compared(program: ir.Program, arrays: Sequence[Concrete]) -> Verification:
    found, expected = compile_xla(program)(arrays), run_numpy(program, arrays)
    error = max(map(_error, map(concrete, found), map(concrete, expected)), default=0.0)
    if _agree(found, expected):
        return Verification(True, error)
    comparer = _Comparer()
    comparer.run(evaluate, program, *arrays)
    if comparer.first:
        return _disagreement(error, *comparer.first)
    if _agree(found, expected, comparer.scale):
        return Verification(True, error)
    return Verification(False, error, None, [("cause", _NO_SINGLE_CAUSE)])


@quiet
def _against_direct_call(
    program: ir.Program, arrays: Sequence[Concrete], expected: Sequence[Concrete]
) -> Verification | None:
    """What is wrong, if the program does not give what the function itself did."""
    found = list(map(concrete, run_numpy(program, arrays)))
    error = math.inf
    if [x.shape for x in found] == [x.shape for x in expected]:
        # The coarser dtype of each pair sets the tolerance.
        pairs = [sorted(pair, key=lambda x: _tolerance(x.dtype)) for pair in zip(found, expected)]
        fine, coarse = [pair[0] for pair in pairs], [pair[1] for pair in pairs]
        if _agree(fine, coarse):
            return None
        sizes = _Sizes()
        sizes.run(evaluate, program, *arrays)
        if _agree(fine, coarse, sizes.largest):
            return None
        error = max(map(_error, found, expected))
    verdict = "The traced function disagrees with the direct call"
    return Verification(False, error, None, [("cause", ADVICE)], None, verdict)


@public
def verify(fun: Function, /, *args: object, **kwargs: object) -> Verification:
    """Run a function on XLA, on the NumPy reference and directly, and report whether they agree.

    They must share two thirds of the dtype's digits, beside the largest value that went into a
    result; integers must be equal. Effects such as `debug.print` do not run. It also fails if a
    traced index out of range dropped a write or filled in an integer, unless it had a `mode`.
    The direct call gets copies of the arguments, and is left out if it cannot take them.

    >>> pb.verify(pb.grad(lambda x: pnp.tanh(x).sum()), pnp.linspace(-2, 2, 5)).ok
    True
    """
    check_callable(fun, "verify")
    require_top_level("verify")
    scalars = () if isinstance(fun, ChoosesStatic) else (float, complex)
    classes = (Array, np.ndarray, np.generic, *scalars)
    mixed = FlatTree.mixed((args, kwargs), classes)
    kinds = kinds_of([x for x in tree.flatten((args, kwargs))[0] if isinstance(x, classes)])
    structure = tree.flatten(tuple(mixed.arrays))[1]
    name = f"verify of {name_of(fun)}"
    traced = trace(
        lambda *xs: call_with(fun, mixed.with_leaves(xs)), structure, mixed.arrays, name, kinds
    )
    program = remove_dead_code(without_effects(traced.program))
    arrays = list(map(concrete, mixed.arrays))
    verdict = _verified(program, arrays)
    expected = direct_results(fun, (args, kwargs)) if verdict else None
    difference = None if expected is None else _against_direct_call(program, arrays, expected)
    return verdict if difference is None else difference
