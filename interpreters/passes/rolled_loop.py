"""A regular run of equations, as one scan."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial, reduce
from itertools import chain
from typing import NamedTuple, TypeAlias

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled, HostArray, zeros
from pullback.core.flags import cut
from pullback.core.primitive import Primitive
from pullback.core.program import Atom, Var
from pullback.core.trace import FlatFunction, concrete
from pullback.core.types import INDEX, ArrayType
from pullback.interpreters.passes.repeats import Run
from pullback.interpreters.passes.simplify import identity
from pullback.interpreters.passes.wiring import Carried, Flow, Given, Local, Wire

Read: TypeAlias = Callable[[Atom], Array]
# An integer for each step.
Counts: TypeAlias = tuple[int, ...]


class Sliding(NamedTuple):
    """How a primitive's parameters may differ from step to step, as the start of a slice does.

    `separate(**params)` gives what must stay fixed, and the integers that may vary.
    `apply(operands, integers, **params)` is the primitive with arrays for those integers.
    """

    separate: Callable[..., tuple[object, tuple[int, ...]]]
    apply: Callable[..., Array]


class LoopParts(NamedTuple):
    """The operations that a loop is built from, which the caller supplies."""

    # scan(step, carry, xs, length, reverse): `step(*carry, *rows)` gives `(*carry, *ys)`
    scan: Callable[[FlatFunction, Sequence[Array], Sequence[Array], int, bool], list[Array]]
    # repeat(x, size): `size` copies along a new first axis
    repeat: Callable[[Array, int], Array]
    # stack(arrays), and row(x, number), which undoes it
    stack: Callable[[Sequence[Array]], Array]
    row: Callable[[Array, int], Array]
    # write_row(x, value, number), where the number is an array
    write_row: Callable[[Array, Array, Array], Array]
    sliding: Mapping[Primitive, Sliding]


def _key(wire: Carried | Given) -> object:
    if isinstance(wire, Given):
        return tuple(map(identity, wire.atoms))
    return wire.result, *map(identity, wire.first)


def _stacked(parts: LoopParts, arrays: Sequence[Array]) -> Array:
    """Arrays that are each one repeated number give a vector of those numbers."""
    if all(type(x) is Filled for x in arrays):
        return HostArray(np.array([x.scalar for x in arrays if isinstance(x, Filled)]))
    if all(type(x) is HostArray for x in arrays):
        return HostArray(np.stack([concrete(x).value for x in arrays]))
    return parts.stack(arrays)


class RolledLoop:
    """The scan's carry holds the last few steps' results that a step reads, and its xs hold the
    `varying` values from before the run and the `counts`: integers that differ between steps.

    A result that is read after the run leaves it in one of three ways:

    final: only the last step's is read, so it is carried.
    stacked: most steps' are read, so they are the scan's ys.
    sampled: a few are read, as when a simulation saves every hundredth state. Each step writes to
        its row of a carried buffer, and the steps that nobody reads share one spare row at the end.
    """

    def __init__(self, flow: Flow, run: Run, parts: LoopParts) -> None:
        self.run, self.parts = run, parts
        self.columns = [flow.column(run, offset) for offset in range(run.period)]
        self.wires = flow.wires(run)
        every = [wire for wires in self.wires for wire in wires]
        self.carried = {_key(wire): wire for wire in every if isinstance(wire, Carried)}
        self.varying = {
            _key(wire): wire.atoms for wire in every if isinstance(wire, Given) and wire.atoms[1:]
        }
        self.final: dict[Local, dict[int, Var]] = {}
        self.sampled: dict[Local, dict[int, Var]] = {}
        self.stacked: dict[Local, dict[int, Var]] = {}
        for result, steps in flow.exports(run).items():
            few = self.final if list(steps) == [run.steps - 1] else self.sampled
            (self.stacked if 2 * len(steps) > run.steps else few)[result] = steps
        # A second copy of a carry would keep XLA from updating it in place.
        queued = {wire.result for wire in self.carried.values()}
        self.last_carried = {r: self.final.pop(r) for r in queued & self.final.keys()}
        self.offsets = self._offsets()
        self.slots = {result: self._slots(steps) for result, steps in self.sampled.items()}
        every_count = [*self.slots.values(), *(c for cs in self.offsets.values() for c in cs)]
        self.counts = sorted({counts for counts in every_count if len(set(counts)) > 1})
        # A backward sweep reads rows in the opposite order to that in which they were made.
        self.reverse = (
            sum(
                atoms[0].size * (1 if flow.place(atoms[1]) > flow.place(atoms[-2]) else -1)
                for atoms in self.varying.values()
                if isinstance(atoms[1], Var)
            )
            > 0
        )

    def _offsets(self) -> dict[int, list[Counts]]:
        """The integers of each equation whose parameters vary."""
        found = {
            offset: [sliding.separate(**equation.params)[1] for equation in column]
            for offset, column in enumerate(self.columns)
            if (sliding := self.parts.sliding.get(column[0].primitive))
        }
        return {offset: list(zip(*steps)) for offset, steps in found.items() if len(set(steps)) > 1}

    def _slots(self, steps: Collection[int]) -> Counts:
        """The row of a sampled result's buffer that each step writes to."""
        slots = {step: slot for slot, step in enumerate(steps)}
        return tuple(slots.get(step, len(steps)) for step in range(self.run.steps))

    def _results(self, read: Read, inputs: Mapping[object, Array]) -> dict[Local, Array]:
        """Bind one step's equations, given the values of its wires and its counts."""
        results: dict[Local, Array] = {}

        def operand(wire: Wire, like: Atom) -> Array:
            if isinstance(wire, Local):
                return results[wire]
            if isinstance(wire, Given) and not wire.atoms[1:]:
                return read(wire.atoms[0])
            x = inputs[_key(wire)]
            return x if x.shape else reduce(self.parts.repeat, like.shape[::-1], x)

        def integer(counts: Counts) -> Array:
            return inputs[counts] if counts in inputs else Filled(ArrayType((), INDEX), counts[0])

        for offset, (column, wires) in enumerate(zip(self.columns, self.wires)):
            primitive, atoms, params, _, _ = column[0]
            operands = list(map(operand, wires, atoms))
            if offset in self.offsets:
                integers = list(map(integer, self.offsets[offset]))
                outputs = [self.parts.sliding[primitive].apply(operands, integers, **params)]
            else:
                outputs = primitive.bind(operands, params)
            results.update((Local(offset, number), x) for number, x in enumerate(outputs))
        return results

    def _step(self, read: Read, *arrays: Array) -> list[Array]:
        """The scan's body. A wire that reaches back `n` steps has a queue of `n` in the carry."""
        lags = [len(wire.first) for wire in self.carried.values()]
        *queues, _, buffers, rows = cut(arrays, *lags, len(self.final), len(self.sampled))
        keys = [*self.carried, *self.varying, *self.counts]
        inputs = dict(zip(keys, [queue[0] for queue in queues] + rows, strict=True))
        results = self._results(read, inputs)
        shifted = [[*q[1:], results[wire.result]] for q, wire in zip(queues, self.carried.values())]
        written = [
            self.parts.write_row(buffer, results[result], inputs[slots])
            for buffer, (result, slots) in zip(buffers, self.slots.items())
        ]
        final, stacked = ([results[r] for r in group] for group in (self.final, self.stacked))
        return [*chain(*shifted), *final, *written, *stacked]

    def _type(self, result: Local) -> ArrayType:
        return self.columns[result.offset][0].outputs[result.output].type

    def evaluate(self, read: Read) -> list[tuple[Var, Array]]:
        """Bind the scan, and give the value of each variable that is read after it."""
        length, order = self.run.steps, slice(None, None, -1 if self.reverse else 1)
        xs = [
            _stacked(self.parts, [read(atom) for atom in atoms[order]])
            for atoms in self.varying.values()
        ]
        xs += [HostArray(np.array(counts[order], INDEX)) for counts in self.counts]
        start = [read(atom) for wire in self.carried.values() for atom in wire.first]
        unwritten = [zeros(self._type(result)) for result in self.final]
        unwritten += [zeros(self._type(r).stacked(len(at) + 1)) for r, at in self.sampled.items()]
        values = self.parts.scan(
            partial(self._step, read), start + unwritten, xs, length, self.reverse
        )
        lags = [len(wire.first) for wire in self.carried.values()]
        *queues, final, buffers, stacks = cut(values, *lags, len(self.final), len(self.sampled))
        latest = {wire.result: queue[-1] for wire, queue in zip(self.carried.values(), queues)}
        found = [(steps[length - 1], latest[r]) for r, steps in self.last_carried.items()]
        found += [(steps[length - 1], x) for steps, x in zip(self.final.values(), final)]
        for steps, x in zip(self.sampled.values(), buffers):
            found += [(var, self.parts.row(x, slot)) for slot, var in enumerate(steps.values())]
        for steps, x in zip(self.stacked.values(), stacks):
            found += [(var, self.parts.row(x, range(length)[order][n])) for n, var in steps.items()]
        return found
