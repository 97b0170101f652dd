"""`custom_jvp` and `custom_vjp`: functions with a derivative of the user's own."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce, update_wrapper
from typing import Generic, TypeVar, cast

from pullback._frontend.boundary import Function, as_pair, check_callable, name_of
from pullback._frontend.static import Names, Numbers, Selection
from pullback._frontend.trees import FlatTree, holds_residuals
from pullback._transforms.custom_call import CustomCall
from pullback._transforms.differentiable import instantiated, rule_tangents
from pullback._transforms.entry import transformed
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.flags import cut, pick, present, spread
from pullback.core.trace import active, running_traces
from pullback.core.types import ArrayType, Value, is_inexact
from pullback.interpreters.batch import BatchTrace
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.stage import stage
from pullback.primitives.control.custom import Rule, custom_linear
from pullback.primitives.parallel.replication import checked_axes, collected, shared, witness
from pullback.primitives.rules import Dense, Primals, Tangents

R = TypeVar("R")


class _Custom(Generic[R]):
    def __init__(
        self, fun: Callable[..., R], nondiff_argnums: Numbers = (), nondiff_argnames: Names = ()
    ) -> None:
        self._kind = type(self).__name__
        check_callable(fun, self._kind)
        update_wrapper(self, fun, updated=())
        self.fun = fun
        complaint = f"{self._kind}: the arguments without derivatives include"
        self._static = Selection.of(fun, nondiff_argnums, nondiff_argnames, complaint).numbers
        self._rules: tuple[Function, ...] = ()

    def _rule(self, call: CustomCall, primals: Primals, tangents: Tangents) -> Tangents:
        """The results and then their tangents."""
        raise NotImplementedError

    def _positional(self, args: Sequence[object], kwargs: dict[str, object]) -> Sequence[object]:
        if not (kwargs or getattr(self.fun, "__defaults__", None)):
            return args
        bound = inspect.signature(self.fun).bind(*args, **kwargs)
        bound.apply_defaults()
        if by_name := sorted(set(bound.kwargs) & set(kwargs)):
            raise TypeError(
                f"{self._kind}: its rules take arguments by position, but {by_name} have none. "
                "Make them ordinary parameters, or close over them."
            )
        return bound.args

    @transformed
    def __call__(self, /, *args: object, **kwargs: object) -> R:
        name = f"{self._kind} of {name_of(self.fun)}"
        if not self._rules:
            method = f"def{self._kind.removeprefix('custom_')}"
            raise AttributeError(f"{name} has no rule yet. Give it one with its .{method} method.")
        if all(isinstance(trace, BatchTrace) for trace in running_traces()):
            return self.fun(*args, **kwargs)
        call = CustomCall(name, self.fun, self._positional(args, kwargs), self._static)
        return cast(R, call.run(partial(self._rule, call), self._rules))

    def _refuse(self, **options: bool) -> None:
        for option in pick(options, options.values()):
            raise NotImplementedError(f"{self._kind}: `{option}` is not supported.")


class custom_jvp(_Custom[R]):
    """A function whose JVP you give with `defjvp`. Reverse mode is derived from that.

    Arguments named in `nondiff_argnums` or `nondiff_argnames` may be any Python value, and come
    first in the rule. Without `jit`, the function and the rule may branch on values.

    >>> @pb.custom_jvp
    ... def rounded(x):
    ...     return pnp.round(x)
    >>> @rounded.defjvp
    ... def straight_through(primals, tangents):
    ...     return rounded(*primals), tangents[0]
    >>> pb.value_and_grad(lambda x: rounded(x) ** 2)(2.9)
    (Array(9.), Array(6.))
    """

    __module__ = "pullback"

    def defjvp(self, jvp: Function, symbolic_zeros: bool = False) -> Function:
        """Set the rule `jvp(*nondiff, primals, tangents) -> (result, tangent)`."""
        self._refuse(symbolic_zeros=symbolic_zeros)
        check_callable(jvp, "defjvp")
        self._rules = (jvp,)
        return jvp

    def defjvps(self, *jvps: Function | None) -> None:
        """Set a rule `(tangent, result, *primals) -> tangent` for each argument, or None."""
        if self._static:
            raise TypeError("defjvps: cannot be used with nondiff_argnums. Use defjvp.")

        def summed_rules(primals: Sequence[object], tangents: Sequence[object]) -> object:
            result = self(*primals)
            terms = [rule(t, result, *primals) for rule, t in zip(jvps, tangents) if rule]
            if not terms:
                return result, None
            parts = [FlatTree.of(term, "defjvps: a tangent") for term in terms]
            if odd := [part for part in parts if part.structure != parts[0].structure]:
                raise tree.mismatch(
                    parts[0].structure, odd[0].structure, "defjvps: the rules differ"
                )
            sums = (reduce(operator.add, xs) for xs in zip(*(part.arrays for part in parts)))
            return result, parts[0].with_leaves(sums)

        self.defjvp(summed_rules)

    def _rule(self, call: CustomCall, primals: Primals, tangents: Tangents) -> Tangents:
        (jvp,) = self._rules
        what = f"{call.name}: the rule {name_of(jvp)}"
        static, arguments = call.arguments(primals)
        changes = call.like_arguments(instantiated(tangents, primals))
        result, tangent = as_pair(jvp(*static, arguments, changes), what, "(result, tangent)")
        outputs = call.record(result, what)
        return [*outputs, *rule_tangents(tangent, call.structure, outputs, f"{what}: tangent")]


class custom_vjp(_Custom[R]):
    """A function whose reverse-mode derivative you give with `defvjp`.

    Forward mode works too, if the backward rule is linear in its cotangent. Arguments named in
    `nondiff_argnums` or `nondiff_argnames` may be any Python value, and come first in that rule.

    >>> @pb.custom_vjp
    ... def clip_gradient(x):
    ...     return x
    >>> clip_gradient.defvjp(lambda x: (x, None), lambda _, ct: (pnp.clip(ct, -1, 1),))
    >>> pb.grad(lambda x: clip_gradient(x) ** 2)(5.0)
    Array(1.)
    """

    __module__ = "pullback"

    def defvjp(
        self,
        fwd: Function,
        bwd: Function,
        symbolic_zeros: bool = False,
        optimize_remat: bool = False,
    ) -> None:
        """Set the rules. `fwd(*args)` returns `(result, residuals)`.

        `bwd(*nondiff, residuals, cotangent)` returns a tuple with a cotangent for each other
        argument, or None for zero.
        """
        self._refuse(symbolic_zeros=symbolic_zeros, optimize_remat=optimize_remat)
        for rule in (fwd, bwd):
            check_callable(rule, "defvjp")
        self._rules = (fwd, bwd)

    def _rule(self, call: CustomCall, primals: Primals, tangents: Tangents) -> Tangents:
        fwd, bwd = self._rules
        what = f"{call.name}: the forward rule {name_of(fwd)}"
        static, arguments = call.arguments(primals)
        result, residuals = as_pair(
            fwd(*call.merged(static, arguments)), what, "(result, residuals)"
        )
        outputs = call.record(result, what)
        # A pullback among the residuals need be staged only if its tracers will be gone too soon.
        ends = any(t.staging or isinstance(t, BatchTrace) for t in running_traces())
        saved = FlatTree.mixed(
            (*static, residuals), (Array, Value), None if ends else holds_residuals
        )
        nonzero, linear = present(tangents)
        inexact = [is_inexact(y.dtype) for y in outputs]
        likes = [zeros(x.type) for x in primals]
        # Inside a shard_map, the rule sees and gives one cotangent for a replicated value.
        given = [witness(y) for y in pick(outputs, inexact)] if checked_axes() else []
        taken = [witness(x) for x in pick(primals, nonzero)] if given else []

        def backward(*arrays: Array) -> Tangents:
            values, cotangents = cut(arrays, len(saved.arrays))
            whole = map(collected, cotangents, given) if given else cotangents
            cotangent = call.structure.unflatten(spread(inexact, whole))
            returned = call.guarded(
                bwd, *cast(tuple[object, ...], saved.holding(values)), cotangent
            )
            what = f"{call.name}: the backward rule {name_of(bwd)}"
            results = pick(call.cotangents(returned, likes, what), nonzero)
            return list(map(shared, results, taken)) if taken else results

        types = tuple(y.type for y in pick(outputs, inexact))
        run: Callable[..., Tangents] = backward
        operands = saved.arrays
        if active.trace.staging and types:
            run, captured = _staged(backward, operands, types, call.name)
            operands = captured + operands
        params = {"backward": Rule(name_of(bwd), run), "residuals": len(operands), "types": types}
        return [*outputs, *spread(inexact, custom_linear.bind([*operands, *linear], params))]


def _staged(
    backward: Callable[..., Tangents], saved: Primals, types: Sequence[ArrayType], name: str
) -> tuple[Callable[..., Tangents], list[Array]]:
    """A backward rule that takes the tracers it closes over first, and those tracers."""
    dense = Dense(backward, [*saved, *map(zeros, types)])
    program, captured = stage(dense, [x.type for x in dense.arrays], name)
    return lambda *arrays: dense.results(evaluate(program, *arrays)), captured
