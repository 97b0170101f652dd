"""One call of a function that has a custom rule: its trees, and checks of what the rule returns."""

from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import TypeVar

from pullback._frontend.boundary import Function, name_of
from pullback._frontend.stand_ins import as_given, kinds_of
from pullback._frontend.trees import FlatTree, flatten_arrays, weak_types
from pullback._transforms.closures import (
    closure_error,
    is_running,
    reachable_tracers,
    taking_captured,
)
from pullback._transforms.differentiable import rule_tangents
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.errors import ShapeError, UnexpectedTracerError
from pullback.core.flags import cut, merge, omit, pick
from pullback.core.program import Program
from pullback.core.trace import Tracer, active, escaped, running_traces
from pullback.core.tree import PyTreeDef
from pullback.interpreters.autodiff.jvp import Differentiated
from pullback.interpreters.batch import Batched, BatchTrace
from pullback.interpreters.stage import stage
from pullback.primitives.control.custom import Rule, custom_jvp
from pullback.primitives.control.loop import ignoring
from pullback.primitives.elementwise.casts import cast, stop_gradient
from pullback.primitives.rules import Primals, Tangents

R = TypeVar("R")


class CustomCall:
    """Its operands are the tracers in the static arguments, and then the others' leaves.

    The first result that it sees, from the function or the rule, is what later ones must match.
    """

    structure: PyTreeDef

    def __init__(
        self, name: str, function: Function, args: Sequence[object], static: Collection[int]
    ) -> None:
        self.name = name
        self.function = function
        self.is_static = [n in static or n - len(args) in static for n in range(len(args))]
        self.static = FlatTree.mixed(pick(args, self.is_static), (Tracer,))
        try:
            arrays, self.inputs = flatten_arrays(
                tuple(omit(args, self.is_static)), f"{name}: argument "
            )
        except TypeError as error:
            raise type(error)(f"{error} Name other values in nondiff_argnums.") from None
        self.operands = [*map(stop_gradient, self.static.arrays), *arrays]
        self.weak_inputs = weak_types(arrays)
        self.kinds = kinds_of(tree.flatten(omit(args, self.is_static))[0])
        self.results: list[Array] | None = None

    def like_arguments(self, arrays: Tangents) -> tuple[object, ...]:
        details = zip(arrays[len(self.static.arrays) :], self.weak_inputs, self.kinds)
        own = [None if x is None else as_given(x, weak, kind) for x, weak, kind in details]
        arguments = self.inputs.unflatten(own)
        assert isinstance(arguments, tuple)
        return arguments

    def arguments(self, operands: Primals) -> tuple[tuple[object, ...], tuple[object, ...]]:
        """The static arguments, and the others."""
        static = self.static.holding(operands[: len(self.static.arrays)])
        assert isinstance(static, tuple)
        return static, self.like_arguments(operands)

    def merged(self, static: Sequence[object], others: Sequence[object]) -> list[object]:
        return merge(self.is_static, static, others)

    def guarded(self, function: Callable[..., R], *args: object) -> R:
        """Call the user's code, in which a differentiated value can only come from its closure."""
        try:
            return function(*args)
        except UnexpectedTracerError as error:
            if isinstance(error._tracer, Differentiated):
                raise closure_error(self.name) from None
            raise

    def record(self, result: object, what: str) -> list[Array]:
        arrays, structure = flatten_arrays(result, f"{what}: the result")
        for x in arrays:
            if isinstance(x, Tracer) and not is_running(x):
                raise escaped(x)
        if self.results is None:
            self.structure = structure
            self.results = [Filled(x.type, 0, x.weak_type) for x in arrays]
            self.result_kinds = kinds_of(tree.flatten(result)[0])
        if structure != self.structure:
            raise tree.mismatch(
                self.structure, structure, f"{what} must give the function's result"
            )
        arrays = [cast(x, y.dtype) if x.weak_type else x for x, y in zip(arrays, self.results)]
        for position, (x, y) in enumerate(zip(arrays, self.results)):
            if x.type != y.type:
                raise ShapeError(
                    f"{what}: result{tree.leaf_path(structure, position)} is {x.type}, but the "
                    f"function's is {y.type}. They must agree."
                )
        return arrays

    def cotangents(self, given: object, likes: Primals, what: str) -> Tangents:
        count = self.is_static.count(False)
        if not isinstance(given, tuple | list) or len(given) != count:
            raise TypeError(
                f"{what} must return a tuple with a cotangent for each of {count} arguments, but "
                f"returned {tree.describe(tree.flatten(given)[1])}. For one, write (cotangent,)."
            )
        static, own = cut(likes, len(self.static.arrays))
        results = rule_tangents(tuple(given), self.inputs, own, f"{what}: cotangent")
        return [*[None] * len(static), *results]

    def _flat_function(self, *operands: Array) -> list[Array]:
        return self.record(self.function(*self.merged(*self.arguments(operands))), self.name)

    def run(
        self, rule: Callable[[Primals, Tangents], Tangents], code: Sequence[Function]
    ) -> object:
        """Bind the call. `code` is the user's rules, which the flat `rule` calls."""

        def flat_rule(*arguments: Array) -> Tangents:
            return self.guarded(rule, *cut(arguments, len(arguments) // 2))

        staging = active.trace.staging
        batching = any(isinstance(trace, BatchTrace) for trace in running_traces())
        roots = [*code, *([] if staging else [self.function]), self.static.static]
        reached = reachable_tracers(*roots) if staging or batching else []
        function: Program | Rule = Rule(self.name, partial(self.guarded, self._flat_function))
        run: Callable[..., Tangents] = flat_rule
        captured: list[Array] = []
        if staging or active.axes or any(isinstance(x, Batched) for x in reached):
            program, read = stage(self._flat_function, [x.type for x in self.operands], self.name)
            known = {x._identity() for x in read}
            extra = list({x._identity(): x for x in reached if x._identity() not in known}.values())
            first, rest = cut(program.inputs, len(read))
            function = ignoring(program, [*first, *(x.type for x in extra), *rest])
            captured = [*read, *extra]
            run = taking_captured(flat_rule, captured, len(read), self.name)
        params = {"function": function, "rule": Rule(name_of(code[0]), run)}
        outputs = self.guarded(custom_jvp.bind, [*captured, *self.operands], params)
        assert self.results is not None
        return self.structure.unflatten(
            map(as_given, outputs, weak_types(self.results), self.result_kinds)
        )
