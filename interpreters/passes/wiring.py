"""How the steps of a run of repeated equations feed one another, if they do so alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from pullback.core.program import Atom, Equation, Program, Var
from pullback.interpreters.passes.repeats import Run
from pullback.interpreters.passes.simplify import identity

# A step may read results from so many steps before it.
_LONGEST_LAG = 3


class Local(NamedTuple):
    """A result of the step itself: that of the equation at `offset`, and which of its outputs."""

    offset: int
    output: int


class Carried(NamedTuple):
    """A result of an earlier step. The `first` steps, which have none, read these instead."""

    result: Local
    first: tuple[Atom, ...]


class Given(NamedTuple):
    """Values from before the run: one for each step, or one for them all."""

    atoms: tuple[Atom, ...]


Wire: TypeAlias = Local | Carried | Given


class Flow:
    """Where each variable of a program is assigned, and where it is last read."""

    def __init__(self, program: Program) -> None:
        self.equations = program.equations
        self.assigned = {
            id(var): (position, output)
            for position, equation in enumerate(self.equations)
            for output, var in enumerate(equation.outputs)
        }
        self.last_read = {
            id(atom): position
            for position, equation in enumerate(self.equations)
            for atom in equation.operands
        } | dict.fromkeys(map(id, program.outputs), len(self.equations))

    def place(self, atom: Atom) -> tuple[int, int]:
        """Its equation's position and its place among the outputs; -1 if it has no equation."""
        return self.assigned.get(id(atom), (-1, 0))

    def column(self, run: Run, offset: int) -> Sequence[Equation]:
        """One equation of each step."""
        return self.equations[run.start + offset : run.stop : run.period]

    def _reaches(self, run: Run, step: int) -> list[tuple[int, int, int]]:
        """For each operand of a step: its equation's position, and its `place`."""
        first = run.start + step * run.period
        return [
            (position, *self.place(atom))
            for position in range(first, first + run.period)
            for atom in self.equations[position].operands
        ]

    def regular_steps(self, run: Run) -> int:
        """How many steps at the start of a run are wired like one that is well inside it."""
        pattern = [
            (reader - writer, output) if writer >= run.start else None
            for reader, writer, output in self._reaches(run, _LONGEST_LAG + 1)
        ]
        if any(reach and reach[0] > _LONGEST_LAG * run.period for reach in pattern):
            return 0
        for step in range(run.steps):
            for reach, (reader, writer, output) in zip(pattern, self._reaches(run, step)):
                inside = reach and reader - reach[0] >= run.start
                if (reader - writer, output) != reach if inside else writer >= run.start:
                    return step
        return run.steps

    def _wire(self, run: Run, atoms: Sequence[Atom]) -> Wire:
        writer, output = self.place(atoms[-1])
        if writer < run.start:
            return Given(tuple(atoms if len(set(map(identity, atoms))) > 1 else atoms[:1]))
        step, offset = divmod(writer - run.start, run.period)
        lag = run.steps - 1 - step
        return Carried(Local(offset, output), tuple(atoms[:lag])) if lag else Local(offset, output)

    def wires(self, run: Run) -> list[list[Wire]]:
        """For each equation of a regular run's step, where each operand comes from."""
        columns = (self.column(run, offset) for offset in range(run.period))
        return [
            [self._wire(run, atoms) for atoms in zip(*(e.operands for e in column))]
            for column in columns
        ]

    def exports(self, run: Run) -> dict[Local, dict[int, Var]]:
        """The results that are read after the run, by the steps that give them."""
        found: dict[Local, dict[int, Var]] = {}
        for position in range(run.start, run.stop):
            step, offset = divmod(position - run.start, run.period)
            for output, var in enumerate(self.equations[position].outputs):
                if self.last_read.get(id(var), 0) >= run.stop:
                    found.setdefault(Local(offset, output), {})[step] = var
        return found
