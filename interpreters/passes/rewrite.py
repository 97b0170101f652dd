"""Staging a program again, and letting each primitive's `rewrite` hint replace its equations."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from pullback.core.array import Array
from pullback.core.primitive import Primitive, as_list
from pullback.core.program import Program, Var, with_subprograms
from pullback.core.trace import Params, under
from pullback.interpreters.stage import Staged, Stager


class Origin(NamedTuple):
    """The application that made an array."""

    primitive: Primitive
    operands: Sequence[Array]
    params: Params


Origins: TypeAlias = Callable[[Array], Origin | None]
Rule: TypeAlias = Callable[[Origins, Primitive, Sequence[Array], Params], Array | None]


def rule_for(chosen: Primitive, rewrite: Callable[..., Array | None]) -> Rule:
    """A rule that applies `rewrite(origin, *operands, **params)` to one primitive."""
    return lambda origin, primitive, operands, params: (
        rewrite(origin, *operands, **params) if primitive is chosen else None
    )


class Rewriter(Stager):
    """The programs inside an equation go through `inner` before the equation is rewritten.

    Each of the `rules` is tried on it before its primitive's own hint.
    """

    __slots__ = ("_inner", "_origins", "_rules")

    def __init__(self, inner: Callable[[Program], Program], rules: Sequence[Rule] = ()) -> None:
        super().__init__("optimisation")
        self._inner = inner
        self._rules = rules
        self._origins: dict[Var, Origin] = {}

    def origin(self, x: Array) -> Origin | None:
        return self._origins.get(x._variable) if isinstance(x, Staged) else None

    def rewrite(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> Array | list[Array] | None:
        """Other equations for the same results, or None. Those are rewritten in their turn."""
        for extra in self._rules:
            if (result := extra(self.origin, primitive, operands, params)) is not None:
                return result
        rule = primitive.hints.rewrite
        return rule(self.origin, *operands, **params) if rule else None

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        if primitive.control:
            params = with_subprograms(params, self._inner)
        if (result := under(self, self.rewrite, primitive, operands, params)) is not None:
            return as_list(result)
        results = super().process(primitive, operands, params)
        if not primitive.multiple:
            self._origins[self.equations[-1].outputs[0]] = Origin(primitive, operands, params)
        return results

    def restage(self, program: Program, run: Callable[..., list[Array]]) -> Program:
        """What `run(program, *inputs)` stages."""
        inputs = [self.new(type) for type in program.input_types]
        return self.finish(inputs, self.run(run, program, *inputs))[0]
