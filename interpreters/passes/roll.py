"""Rolling runs of repeated equations, such as a Python loop leaves, back into loops.

XLA takes time that grows faster than a program's length, and its fusion of a long chain that reads
its neighbours repeats the work many times over. Rolling has four stages:

1. Give each equation a symbol for its primitive, types and parameters, so that the equations of
   `for i in range(n): x = sin(x) * w[i]` read `slice sin mul slice sin mul ...`.
2. Find the runs in which the symbols repeat (`repeats.py`).
3. Keep the steps of a run that are wired alike (`wiring.py`). Here `sin` always reads the last
   step's `mul`, so that is a carry, and the start of the slice becomes an integer for each step.
4. If a loop would pay, bind one step's equations as the body of a scan (`rolled_loop.py`).
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from pullback.core.array import Array
from pullback.core.program import Atom, Equation, Program, Var
from pullback.interpreters.passes.repeats import Run, repeats, stretches
from pullback.interpreters.passes.rolled_loop import LoopParts, RolledLoop
from pullback.interpreters.passes.structure import params_key
from pullback.interpreters.passes.wiring import Flow, Given

_FEWEST_STEPS = 6
_FEWEST_EQUATIONS = 64
# Beyond this many equations, compiling takes too long unless they are rolled, whatever that costs.
_MOST_EQUATIONS = 1500
# Except in a chain over large arrays, which compiles quickly and fuses into one pass over memory.
_LONGEST_CHAIN = 20_000
_LARGE_SIZE = 1024
# Copying more than this at each step, to stack separate arrays, costs more than rolling gains.
_MOST_BYTES_COPIED = 1024
# Steps may look alike and still take turns in what they read.
_MULTIPLES = (1, 2, 3, 4)


def _symbols(equations: Iterable[Equation], parts: LoopParts) -> list[int]:
    """A number for each equation, which it shares with those that could be another step of it."""

    def fixed_params(equation: Equation) -> object:
        sliding = parts.sliding.get(equation.primitive)
        return sliding.separate(**equation.params)[0] if sliding else params_key(equation)

    numbers: dict[object, int] = {}
    keys = ((e.primitive, fixed_params(e), *(x.type for x in e.operands)) for e in equations)
    return [numbers.setdefault(key, len(numbers)) for key in keys]


def _regular_runs(flow: Flow, start: int, stop: int, period: int) -> Iterator[Run]:
    """The parts of a stretch of repeating symbols whose steps are also wired alike."""
    while stop - start >= _FEWEST_STEPS * period:
        for length in (period * multiple for multiple in _MULTIPLES):
            run = Run(start, length, (stop - start) // length)
            if run.steps >= _FEWEST_STEPS:
                run = run._replace(steps=flow.regular_steps(run))
                if run.steps >= _FEWEST_STEPS:
                    yield run
                    start = run.stop
                    break
        else:
            start += period


def _find_runs(flow: Flow, parts: LoopParts) -> list[Run]:
    """Regular runs that do not overlap, in order. Those that save most get first choice."""
    found, free = [], np.ones(len(flow.equations), bool)
    candidates = repeats(_symbols(flow.equations, parts), _FEWEST_STEPS)
    for candidate in sorted(candidates, key=lambda run: -run.period * (run.steps - 1)):
        for start, stop in stretches(free[candidate.start : candidate.stop]) + candidate.start:
            for run in _regular_runs(flow, int(start), int(stop), candidate.period):
                free[run.start : run.stop] = False
                found.append(run)
    return sorted(found)


def _is_chain(loop: RolledLoop, is_large: bool) -> bool:
    """Whether a step is elementwise, but for reading parts of large arrays from outside."""
    return all(
        column[0].primitive.elementwise
        or column[0].primitive.hints.broadcasts
        or (is_large and column[0].primitive.view and isinstance(wires[0], Given))
        for column, wires in zip(loop.columns, loop.wires)
    )


def _pays(loop: RolledLoop, is_row: Callable[[Atom], bool]) -> bool:
    """Whether a scan beats the equations. It must stack the values that differ between steps."""
    length = loop.run.period * loop.run.steps
    typical = [atoms[len(atoms) // 2] for atoms in loop.varying.values()]
    reads_rows = any(map(is_row, typical))
    copied = sum(x.size * x.dtype.itemsize for x in typical if isinstance(x, Var) and not is_row(x))
    if length < _FEWEST_EQUATIONS and not reads_rows:
        return False
    if not loop.carried:
        # The steps are independent, so a loop gains only if it copies nothing and computes.
        return not copied and not all(column[0].primitive.view for column in loop.columns)
    is_large = any(var.size > _LARGE_SIZE for column in loop.columns for var in column[0].outputs)
    if _is_chain(loop, is_large) and (is_large or not reads_rows):
        return length > (_LONGEST_CHAIN if is_large else _MOST_EQUATIONS)
    return copied <= _MOST_BYTES_COPIED or length > _MOST_EQUATIONS


def _rows(program: Program, parts: LoopParts) -> set[int]:
    """The variables that are parts of a larger array, so that stacking them may copy nothing."""
    found = set()
    for primitive, operands, _, outputs, _ in program.equations:
        is_view = primitive.view and not primitive.control
        if is_view and (primitive in parts.sliding or id(operands[0]) in found):
            found.add(id(outputs[0]))
    return found


class Rolling:
    """The `loops` that are worth making in a program, by the positions where they start."""

    def __init__(self, program: Program, parts: LoopParts) -> None:
        self.loops: dict[int, RolledLoop] = {}
        if len(program.equations) < _FEWEST_EQUATIONS:
            return
        flow = Flow(program)
        rows = _rows(program, parts)
        for run in _find_runs(flow, parts):
            loop = RolledLoop(flow, run, parts)
            if _pays(loop, lambda atom: id(atom) in rows):
                self.loops[run.start] = loop
                rows.update(id(var) for steps in loop.stacked.values() for var in steps.values())

    def evaluate(self, program: Program, *inputs: Array) -> list[Array]:
        """Bind the program's equations, with a scan in the place of each loop's."""
        values = dict(zip(program.inputs, inputs))

        def read(atom: Atom) -> Array:
            return values[atom] if isinstance(atom, Var) else atom

        position = 0
        while position < len(program.equations):
            if loop := self.loops.get(position):
                values.update(loop.evaluate(read))
                position = loop.run.stop
            else:
                primitive, operands, params, outputs, _ = program.equations[position]
                values.update(zip(outputs, primitive.bind(list(map(read, operands)), params)))
                position += 1
        return list(map(read, program.outputs))
