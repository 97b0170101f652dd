"""Staging a function at known arguments. A tracer holds a variable, whose value can be looked at.

So Python's `if` and `while` work, and the program is that of the path taken.
"""

from collections.abc import Sequence

from pullback.core.array import Array
from pullback.core.flags import present
from pullback.core.primitive import Primitive
from pullback.core.program import Var
from pullback.core.trace import Params, under
from pullback.core.types import Value
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.interpreters.stage import Staged, Stager


class Probed(Staged):
    __slots__ = ()
    owner: "Probe"

    def _peek(self, use: str) -> Value:
        value = self.owner.value(self._variable)
        return super()._peek(use) if value is None else value._peek(use)


class Probe(Stager):
    """It computes nothing until a value is asked for."""

    __slots__ = ("_computed", "_values")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._values: dict[Var, Array] = {}
        self._computed = 0

    def at(self, x: Array, is_known: bool) -> Probed:
        tracer = Probed(self, Var(x.type))
        if is_known:
            self._values[tracer._variable] = x
        return tracer

    def value(self, var: Var) -> Array | None:
        for primitive, atoms, params, outputs, _ in self.equations[self._computed :]:
            known, operands = present(
                self._values.get(x) if isinstance(x, Var) else x for x in atoms
            )
            if all(known):
                self._values.update(
                    zip(outputs, under(EVALUATOR, primitive.bind, operands, params))
                )
        self._computed = len(self.equations)
        return self._values.get(var)

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        super().process(primitive, operands, params)
        return [Probed(self, var) for var in self.equations[-1].outputs]
