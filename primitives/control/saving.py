"""Cutting a program at the values that a checkpoint's policy keeps.

For `b = dot(w, x); c = cos(b)` and a policy that keeps products, the first pass gives `c` and `b`.
The second takes `b` as an input, and computes only `cos(b)`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

from pullback.core.concrete import zeros
from pullback.core.flags import cut
from pullback.core.program import Atom, Equation, Program, Var
from pullback.primitives.control.cond import cond
from pullback.primitives.control.loop import ignoring
from pullback.primitives.control.scan import scan
from pullback.primitives.structural.layout import permute, reshape

Policy: TypeAlias = Callable[..., object]


class Passes(NamedTuple):
    """`first` gives the saved values after its own outputs, and `second` takes them last."""

    first: Program
    second: Program


def two_passes(program: Program, policy: Policy) -> Passes:
    first: list[Equation] = []
    second: list[Equation] = []
    saved: list[Var] = []
    for equation in program.equations:
        primitive, operands, params, outputs, _ = equation
        if primitive is scan or primitive is cond or primitive.name in ("call", "checkpoint"):
            early, late = _through(equation, policy)
            first.append(early)
            second.append(late)
            saved += early.outputs[len(outputs) :]
            continue
        first.append(equation)
        # These cost nothing to repeat. A broadcast is large, and to keep a rearranged value would
        # defeat a policy that drops the value itself, such as an `all_gather`'s.
        is_free = primitive.hints.broadcasts or primitive is reshape or primitive is permute
        if not is_free and policy(primitive, *(x.type for x in operands), **params):
            saved += outputs
        else:
            second.append(equation)
    return Passes(
        Program(program.inputs, first, [*program.outputs, *saved]),
        Program([*program.inputs, *saved], second, program.outputs),
    )


def _through(equation: Equation, policy: Policy) -> tuple[Equation, Equation]:
    """A loop, a branch or a call for each pass. A loop's saved values are stacked."""
    passes = [two_passes(inner, policy) for inner in equation.subprograms()]
    count = len(equation.outputs)
    groups = [first.output_types[count:] for first, _ in passes]
    types = [type for group in groups for type in group]
    if not types:
        return equation, equation
    early, late = [], []
    for number, (first, second) in enumerate(passes):
        # Each branch has places of its own among the saved values, and ignores the others'.
        before, _, after = cut(types, sum(map(len, groups[:number])), len(groups[number]))
        results, own = cut(first.outputs, count)
        outputs: list[Atom] = [*results, *map(zeros, before), *own, *map(zeros, after)]
        early.append(Program(first.inputs, first.equations, outputs))
        given, taken = cut(second.inputs, len(first.inputs))
        late.append(ignoring(second, [*given, *before, *taken, *after]))
    if isinstance(length := equation.params.get("length"), int):
        types = [type.stacked(length) for type in types]
    saved = tuple(map(Var, types))
    firsts, seconds = iter(early), iter(late)
    return (
        equation.with_subprograms(lambda _: next(firsts))._replace(
            outputs=equation.outputs + saved
        ),
        equation.with_subprograms(lambda _: next(seconds))._replace(
            operands=equation.operands + saved
        ),
    )
