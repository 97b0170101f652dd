"""Staging: running a function to build a `Program`. A tracer holds a variable of that program."""

import math
from collections.abc import Iterable, Sequence

from pullback.core.array import Array
from pullback.core.concrete import Borrowed, Filled, HostArray
from pullback.core.errors import TooLongError
from pullback.core.primitive import Primitive, as_list
from pullback.core.program import Atom, Equation, Program, Var
from pullback.core.source import current_source, user_line
from pullback.core.trace import FlatFunction, Params, Trace, Tracer, escaped, is_usable
from pullback.core.types import ArrayType


class Staged(Tracer):
    __slots__ = ("_variable",)

    def __init__(self, trace: Trace, var: Var) -> None:
        self.owner = trace
        self._variable = var
        self.type = var.type
        self.weak_type = False
        self._stand_in = None

    def _twin(self) -> Array:
        return type(self)(self.owner, self._variable)

    def _identity(self) -> object:
        return self._variable

    def _refusal(self, use: str) -> str:
        remedy = {
            "bool()": "Branch with pnp.where or lax.cond, and loop with lax.while_loop",
            "index()": "Compute sizes and axes with Python numbers or NumPy, such as x.shape",
        }.get(use, "Keep it as an array and return it, or show it with pb.debug.print")
        return (
            f"is staged by {self.owner.name}, so it has no value yet. {remedy}. "
            "If it comes from an argument that rarely changes, name that in jit's static_argnums."
        )


class Stager(Trace):
    """Records every operation. The tracers of outer traces that it meets become `captured`."""

    __slots__ = ("_captured", "equations", "limit")

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self.staging = self.observed = True
        self.equations: list[Equation] = []
        # More equations than this raise.
        self.limit = math.inf
        self._captured: dict[object, tuple[Array, Atom]] = {}

    def new(self, type: ArrayType) -> Staged:
        return Staged(self, Var(type))

    def atom(self, x: Array) -> Atom:
        if isinstance(x, Staged) and x.owner is self:
            return x._variable
        if type(x) is Filled:
            return x
        if (key := x._identity()) not in self._captured:
            self._captured[key] = x, self._capture(x)
        return self._captured[key][1]

    def _capture(self, x: Array) -> Atom:
        if isinstance(x, Tracer):
            if not is_usable(x):
                raise escaped(x)
            return Var(x.type)
        if isinstance(x, HostArray | Borrowed) and not x.shape:
            return Filled(x.type, x.value[()])
        return x._kept()

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        types = as_list(primitive.abstract(*[x.type for x in operands], **params))
        outputs = tuple(map(Var, types))
        atoms = tuple(map(self.atom, operands))
        source = current_source(primitive)
        if len(self.equations) > self.limit:
            raise TooLongError(
                f"{self.name}: the loop around {user_line(source)} has unrolled into over "
                f"{self.limit:,} operations, which would take minutes to compile. Leave out jit, "
                "write the loop with lax.fori_loop, or wait with config(limit_unrolling=False)."
            )
        self.equations.append(Equation(primitive, atoms, params, outputs, source))
        return [Staged(self, var) for var in outputs]

    def finish(
        self, inputs: Iterable[Staged], outputs: Iterable[Array]
    ) -> tuple[Program, list[Array]]:
        """The program, and the captured values, which are its first inputs."""
        atoms = [self.atom(x) for x in outputs]
        captured = {var: x for x, var in self._captured.values() if isinstance(var, Var)}
        variables = [*captured, *(x._variable for x in inputs)]
        program = Program(variables, self.equations, atoms)
        # A tracer that escapes must not keep all of this alive.
        self.equations, self._captured = [], {}
        return program, list(captured.values())


def stage(
    function: FlatFunction, types: Iterable[ArrayType], name: str
) -> tuple[Program, list[Array]]:
    """A function's program, and the outer tracers it closes over, which are its first inputs."""
    stager = Stager(name)
    inputs = [stager.new(type) for type in types]
    return stager.finish(inputs, stager.run(function, *inputs))


def stage_closed(function: FlatFunction, types: Iterable[ArrayType]) -> Program:
    """The program of a function that was made from programs and rules, so captures nothing."""
    program, captured = stage(function, types, "a transformation")
    for tracer in captured:
        assert isinstance(tracer, Tracer)
        raise escaped(tracer)
    return program
