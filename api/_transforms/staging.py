"""Staging a user's function of trees: the first half of `jit`, and of every loop and branch."""

from collections.abc import Sequence
from typing import NamedTuple

from pullback._frontend.boundary import Function, call_with
from pullback._frontend.stand_ins import Kind
from pullback._frontend.trees import Flattened, weak_types, with_weak_types
from pullback._transforms.entry import transformed
from pullback.core.array import Array
from pullback.core.program import Program
from pullback.core.tree import PyTreeDef
from pullback.interpreters.stage import stage


class Traced(NamedTuple):
    """A function's program, whose first inputs are `captured` tracers, and its result's tree."""

    program: Program
    captured: list[Array]
    structure: PyTreeDef
    weak: tuple[bool, ...]

    def result(self, arrays: Sequence[Array]) -> object:
        return self.structure.unflatten(with_weak_types(arrays, self.weak))


@transformed
def trace(
    function: Function,
    arguments: PyTreeDef,
    arrays: Sequence[Array],
    name: str,
    kinds: Sequence[Kind] = (),
) -> Traced:
    """Stage a function whose arguments are a tuple of this structure, with these leaves' types."""
    flat = Flattened(function, arguments, weak_types(arrays), name, kinds)
    program, captured = stage(flat, [x.type for x in arrays], name)
    return Traced(program, captured, flat.structure, flat.weak)


def trace_call(
    function: Function,
    arguments: PyTreeDef,
    arrays: Sequence[Array],
    name: str,
    kinds: Sequence[Kind] = (),
) -> Traced:
    """`trace`, for arguments that are a pair `(args, kwargs)`."""
    return trace(lambda *pair: call_with(function, pair), arguments, arrays, name, kinds)
