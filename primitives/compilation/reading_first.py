"""Making a loop's step read an array before it updates it, so that XLA updates it in place.

XLA moves a small read into whichever later fusion uses it. In `b = x[i]; x[i] = 0; x[j] += b`, that
keeps the old `x` alive after the first update, so every step copies the whole array. Passing the
array and its reads through one opaque operation settles their order.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence

from pullback.core.program import Atom, Equation, Program, Var, memoised
from pullback.interpreters.backends import settle
from pullback.primitives.indexing.dynamic import dynamic_slice, dynamic_update
from pullback.primitives.indexing.gather import gather
from pullback.primitives.structural.slicing import overwrite, slice_

_READS = (dynamic_slice, gather, slice_)
_UPDATES = (dynamic_update, overwrite)
# A copy is cheap unless the array is this many times larger than all that is read and written.
_SMALLEST_RATIO = 16
_SMALLEST_SIZE = 256
# Each takes as long to compile as a small loop.
_MOST_PER_STEP = 24


class _Step:
    def __init__(self, program: Program) -> None:
        self.outputs = set(map(id, program.outputs))
        self.users: Mapping[Atom, list[Equation]] = defaultdict(list)
        for equation in program.equations:
            for x in equation.operands:
                if isinstance(x, Var):
                    self.users[x].append(equation)

    def feeds_only(self, var: Var, update: Equation, depth: int = 3) -> bool:
        return id(var) not in self.outputs and all(
            user is update
            or (
                depth
                and user.primitive.elementwise
                and self.feeds_only(user.outputs[0], update, depth - 1)
            )
            for user in self.users[var]
        )

    def is_accumulation(self, read: Equation, update: Equation) -> bool:
        """As in `x[i] += b`, which XLA does in place by itself."""
        return (
            read.primitive is dynamic_slice
            and list(map(id, read.operands[1:])) == list(map(id, update.operands[2:]))
            and self.feeds_only(read.outputs[0], update)
        )

    def reads_before(self, update: Equation) -> list[Equation]:
        """The reads of the updated array, if they are all small and need to be put first."""
        x, block, *_ = update.operands
        reads = [e for e in self.users[x] if e is not update] if isinstance(x, Var) else []
        if x.size < _SMALLEST_SIZE or not all(e.primitive in _READS for e in reads):
            return []
        touched = block.size + sum(e.outputs[0].size for e in reads)
        if touched * _SMALLEST_RATIO > x.size or all(
            self.is_accumulation(e, update) for e in reads
        ):
            return []
        return reads


def _reordered(program: Program, groups: Mapping[int, Sequence[Equation]]) -> Program:
    """`groups` has, for each of those reads and updates, the reads of the same array."""
    defined, done = set(program.inputs), set[int]()
    renamed: dict[Var, Var] = {}
    equations: list[Equation] = []

    def current(x: Atom) -> Atom:
        return renamed.get(x, x) if isinstance(x, Var) else x

    def emit(equation: Equation) -> None:
        equations.append(equation._replace(operands=tuple(map(current, equation.operands))))
        defined.update(equation.outputs)
        done.add(id(equation))

    for equation in program.equations:
        ready = [
            read
            for read in groups.get(id(equation), ())
            if id(read) not in done
            and all(x in defined for x in read.operands if isinstance(x, Var))
        ]
        for read in ready:
            emit(read)
        if ready:
            old = [
                x
                for x in (ready[0].operands[0], *(e.outputs[0] for e in ready))
                if isinstance(x, Var)
            ]
            new = tuple(Var(x.type) for x in old)
            equations.append(Equation(settle.SETTLE, tuple(map(current, old)), {}, new, None))
            renamed.update(zip(old, new))
        if id(equation) not in done:
            emit(equation)
    return Program(program.inputs, equations, list(map(current, program.outputs)))


@memoised
def _in_step(program: Program) -> Program:
    program = with_reads_first(program)
    step, groups, count = _Step(program), dict[int, list[Equation]](), 0
    for update in program.equations:
        if update.primitive in _UPDATES and (reads := step.reads_before(update)):
            groups |= dict.fromkeys(map(id, [*reads, update]), reads)
            count += 1
    return _reordered(program, groups) if 0 < count <= _MOST_PER_STEP else program


def with_reads_first(program: Program) -> Program:
    """The same for every program inside this one. The result can only be lowered."""
    equations = [
        e.with_subprograms(_in_step) if e.primitive.control else e for e in program.equations
    ]
    return Program(program.inputs, equations, program.outputs)
