"""Partial evaluation: running what is known now, and recording the rest.

A tracer holds an unknown variable. In reverse mode the unknowns are the tangents, so the record
is a linear function, and the known operands in it are the residuals.
"""

from collections.abc import Sequence
from typing import NamedTuple

from pullback.core.array import Array
from pullback.core.flags import Flags, merge, omit, pick
from pullback.core.primitive import Primitive, as_list
from pullback.core.program import Atom, Equation, Program, Var, memoised
from pullback.core.source import tangent_source
from pullback.core.trace import Params, Trace, Tracer
from pullback.core.types import ArrayType
from pullback.interpreters.autodiff.cotangents import STEEP, LinearVar
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import live_equations, remove_dead_code
from pullback.interpreters.passes.rewire import free_variables
from pullback.interpreters.stage import Stager


class Unknown(Tracer):
    __slots__ = ("_variable",)

    def __init__(self, trace: Trace, var: LinearVar) -> None:
        self.owner = trace
        self._variable = var
        self.type = var.type
        self.weak_type = False
        self._stand_in = None

    def _twin(self) -> Array:
        return Unknown(self.owner, self._variable)

    def _refusal(self, use: str) -> str:
        return (
            f"{self.owner.name} must transpose, so it has no value. "
            "A linear function cannot look at its input, or at a tangent."
        )


def _holds_pole(primitive: Primitive, params: Params) -> bool:
    return any(map(_has_pole, Equation(primitive, (), params, (), None).subprograms()))


@memoised
def _has_pole(program: Program) -> bool:
    return any(e.primitive.pole or _holds_pole(e.primitive, e.params) for e in program.equations)


class Recorder(Trace):
    """Passes operations on known values to its parent, and keeps the others in `equations`."""

    __slots__ = ("equations", "mixes")

    def __init__(self, name: str, parent: Trace | None = None) -> None:
        super().__init__(name, parent)
        self.equations: list[Equation] = []
        # Whether any of them mixes entries, as a product does.
        self.mixes = False

    def new(self, type: ArrayType, needs_mask: int = False) -> Unknown:
        return Unknown(self, LinearVar(type, needs_mask))

    def variable(self, x: Array | None) -> LinearVar | None:
        """The variable that `x` stands for, or None if it is known."""
        return x._variable if type(x) is Unknown and x.owner is self else None

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        for x in operands:
            if type(x) is Unknown and x.owner is self:
                break
        else:
            return primitive.bind(operands, params)
        if primitive.control and primitive.control.split:
            unknown = tuple(self.variable(x) is not None for x in operands)
            return primitive.control.split(self, operands, unknown, **params)
        return self.record(primitive, operands, params)

    def record(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        """Keep an equation for later. All its results are unknown."""
        atoms: list[Atom] = []
        needs_mask: int = False
        for x in operands:
            if type(x) is Unknown and x.owner is self:
                atoms.append(x._variable)
                needs_mask = max(needs_mask, x._variable.needs_mask)
            else:
                atoms.append(x._kept())
        masking = primitive.masking
        if masking and masking.mixes:
            self.mixes = True
        if primitive.pole or (primitive.control and _holds_pole(primitive, params)):
            needs_mask = STEEP
        elif needs_mask != STEEP:
            needs_mask = max(needs_mask, masking.scales(atoms)) if masking else False
        types = as_list(primitive.abstract(*[x.type for x in operands], **params))
        outputs = tuple([LinearVar(type, needs_mask) for type in types])
        source = tangent_source() if self.observed else None
        self.equations.append(Equation(primitive, tuple(atoms), params, outputs, source))
        return [Unknown(self, var) for var in outputs]


class Split(NamedTuple):
    """A program in two parts.

    `known` takes the known inputs, and gives the known outputs and then the residuals.
    `unknown` takes the residuals and then the `needed` inputs, and gives the other outputs.
    A known input that it needs is passed again rather than returned as a residual.
    """

    known: Program
    unknown: Program
    unknown_outputs: Flags
    needed: Flags

    def separate(self, results: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """The results of `known` as outputs and residuals."""
        count = self.unknown_outputs.count(False)
        return list(results[:count]), list(results[count:])


@memoised
def split_program(program: Program, unknown: Flags, wanted: Flags | None = None) -> Split:
    """Separate what depends on `unknown` inputs. `wanted` outputs count as unknown regardless."""
    stager = Stager("partial evaluation")
    known_inputs = [stager.new(type) for type in omit(program.input_types, unknown)]
    recorder = Recorder(stager.name, stager)
    unknown_inputs = [recorder.new(type) for type in pick(program.input_types, unknown)]
    outputs = recorder.run(evaluate, program, *merge(unknown, unknown_inputs, known_inputs))
    unknown_outputs = tuple(
        recorder.variable(x) is not None or is_wanted
        for x, is_wanted in zip(outputs, wanted or (False,) * len(outputs))
    )

    def as_atom(x: Atom) -> Atom:
        return x if isinstance(x, Var) else recorder.variable(x) or stager.atom(x)

    late_outputs = [as_atom(x) for x in pick(outputs, unknown_outputs)]
    recorded = [e._replace(operands=tuple(map(as_atom, e.operands))) for e in recorder.equations]
    # A broadcast costs nothing to repeat, and much to keep.
    repeated = [equation for equation in stager.equations if equation.primitive.hints.broadcasts]
    late_equations = live_equations(repeated + recorded, late_outputs)
    free = free_variables(late_equations, late_outputs)
    inputs = [x._variable for x in merge(unknown, unknown_inputs, known_inputs)]
    needed = tuple(var in free or is_unknown for var, is_unknown in zip(inputs, unknown))
    given = set(inputs)
    residuals = [var for var in free if var not in given]
    early_outputs = [stager.atom(x) for x in omit(outputs, unknown_outputs)]
    known = Program(omit(inputs, unknown), stager.equations, early_outputs + residuals)
    late = Program(residuals + pick(inputs, needed), late_equations, late_outputs)
    return Split(remove_dead_code(known), late, unknown_outputs, needed)
