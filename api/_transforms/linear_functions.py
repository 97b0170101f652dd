"""The functions that `vjp` and `linearize` return, which are pytrees of their residuals.

One is staged only when it is first flattened. Its program is then the node's static data.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

from pullback._frontend.arrays import as_array
from pullback._frontend.trees import HoldsResiduals, flatten_arrays, weak_types
from pullback._transforms.differentiable import matching_tangents
from pullback._transforms.entry import transformed
from pullback._transforms.staging import Traced
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.errors import ShapeError
from pullback.core.flags import pick, present, spread
from pullback.core.primitive import Tangent
from pullback.core.program import Atom, Var
from pullback.core.trace import Tracer
from pullback.core.tree import PyTreeDef
from pullback.core.types import is_inexact
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import prune_program
from pullback.interpreters.passes.structure import structure
from pullback.interpreters.stage import Stager
from pullback.primitives.elementwise.casts import cast


class Takes(NamedTuple):
    """The values that a function's tangents or cotangents belong to, and their name in errors."""

    what: str
    structure: PyTreeDef
    likes: Sequence[Array]
    # Whether they come as one argument, rather than one for each entry of a tuple.
    whole: bool


class _Lifting(Stager):
    """Concrete residuals become inputs too, so that every point has the same program."""

    __slots__ = ()

    def _capture(self, x: Array) -> Atom:
        return super()._capture(x) if isinstance(x, Tracer) else Var(x.type)


class _Staged:
    """A linear function without its residuals. Two are equal if they compute the same."""

    def __init__(self, takes: Takes, traced: Traced) -> None:
        self.takes, self.traced = takes, traced
        trees = map(tree.exact_structure, (takes.structure, traced.structure))
        types = tuple(x.type for x in takes.likes)
        self._key = takes.what, types, structure(traced.program), traced.weak, *trees

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Staged) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)

    def __repr__(self) -> str:
        return self.takes.what.partition(":")[0]

    def run(self, residuals: Sequence[object], given: Sequence[Tangent]) -> object:
        arrays = []
        for residual, type in zip(residuals, self.traced.program.input_types):
            x = as_array(residual, f"{self}: a residual")
            if x.shape != type.shape:
                raise ShapeError(
                    f"{self}: a residual was {type}, but is now {x.type}. If this function came "
                    "out of vmap or scan, pass it to one, and call it inside."
                )
            # In 32-bit mode, an index is narrowed on its way through `jit`.
            arrays.append(cast(x._kept(), type.dtype))
        return self.traced.result(evaluate(self.traced.program, *arrays, *present(given)[1]))


class LinearFunction(HoldsResiduals):
    """`apply` takes the flat tangents or cotangents, and gives the user's tree."""

    def __init__(self, takes: Takes, apply: Callable[[Sequence[Tangent]], object]) -> None:
        self._takes, self._apply = takes, apply

    @transformed
    def __call__(self, *args: object) -> object:
        what, expected, likes, whole = self._takes
        if whole and len(args) != 1:
            raise TypeError(f"{what} must be one argument like the result, but got {len(args)}.")
        return self._apply(matching_tangents(args[0] if whole else args, expected, likes, what))

    @cached_property
    def _parts(self) -> tuple[Sequence[object], _Staged]:
        takes = self._takes._replace(likes=[zeros(x.type) for x in self._takes.likes])
        inexact = [is_inexact(x.dtype) for x in takes.likes]
        stager = _Lifting(takes.what)
        inputs = [stager.new(x.type) for x in pick(takes.likes, inexact)]
        results, result = stager.run(
            lambda: flatten_arrays(self._apply(spread(inexact, inputs)), takes.what)
        )
        program, residuals = stager.finish(inputs, results)
        keep = (False,) * len(residuals) + (True,) * len(inputs)
        program, taken = prune_program(program, (True,) * len(results), keep)
        traced = Traced(program, [], result, weak_types(results))
        return [x._kept() for x in pick(residuals, taken)], _Staged(takes, traced)


def _rebuild(staged: _Staged, residuals: Sequence[object]) -> LinearFunction:
    function = LinearFunction(staged.takes, lambda given: staged.run(residuals, given))
    function._parts = residuals, staged
    return function


tree.register(LinearFunction, lambda function: function._parts, _rebuild)
