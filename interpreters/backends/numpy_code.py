"""Programs as straight-line NumPy code: the reference backend, and the body of every kernel."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.buffers import broadcast
from pullback.core.concrete import Concrete, Filled, HostArray
from pullback.core.program import Atom, Equation, Program, Var, memoised
from pullback.core.quiet import quiet, quietly
from pullback.core.trace import concrete
from pullback.core.types import Shape, Value
from pullback.interpreters.backends.code import Code
from pullback.interpreters.passes.simplify import simplify

# Smaller temporaries are not worth a `del`.
_LARGE_SIZE = 1024
_LARGEST_FOLDED = 4096


class _Operand(NamedTuple):
    """A name in the code. Its shape may be smaller than its type's, and broadcast to that."""

    name: str
    shape: Shape


class _Statement(NamedTuple):
    targets: list[_Operand]
    text: str
    reads: list[_Operand]


def inline_program(
    code: Code, program: Program, inputs: Iterable[str], expand: bool = True
) -> list[str]:
    """Append a program's equations, given its inputs' names. Returns its outputs' names.

    Unless they `expand`, outputs may be smaller than their types, and broadcast to those.
    """
    code.names.update(np=np, broadcast=broadcast)
    emitter = _Emitter(code, program, inputs)
    for equation in program.equations:
        emitter.equation(equation)
    outputs = list(map(emitter.expanded if expand else emitter.compact, program.outputs))
    code.lines += _with_deletions(emitter.statements, outputs)
    return [operand.name for operand in outputs]


class _Emitter:
    """Writes a program's statements. A broadcast is made only where NumPy would not imply it."""

    def __init__(self, code: Code, program: Program, inputs: Iterable[str]) -> None:
        self.code = code
        self.statements: list[_Statement] = []
        self.operands = {
            var: _Operand(name, var.shape) for var, name in zip(program.inputs, inputs)
        }
        self.expansions: dict[tuple[str, Shape], _Operand] = {}

    def assign(
        self,
        shapes: Sequence[Shape],
        expression: str,
        reads: list[_Operand],
        multiple: bool = False,
    ) -> list[_Operand]:
        prefix = f"v{len(self.code.lines) + len(self.statements)}"
        targets = [_Operand(f"{prefix}_{n}", shape) for n, shape in enumerate(shapes)]
        names = ", ".join(target.name for target in targets)
        text = f"[{names}] = {expression}" if multiple else f"{names} = {expression}"
        self.statements.append(_Statement(targets, text, reads))
        return targets

    def compact(self, atom: Atom) -> _Operand:
        if isinstance(atom, Var):
            return self.operands[atom]
        if isinstance(atom, Filled):
            return _Operand(self.code.constant(atom.scalar), ())
        return _Operand(self.code.constant(concrete(atom).value), atom.shape)

    def expanded(self, atom: Atom) -> _Operand:
        operand = self.compact(atom)
        if operand.shape == atom.shape:
            return operand
        key = operand.name, atom.shape
        if key not in self.expansions:
            expression = f"broadcast({operand.name}, {atom.shape})"
            (self.expansions[key],) = self.assign([atom.shape], expression, [operand])
        return self.expansions[key]

    def equation(self, equation: Equation) -> None:
        primitive, atoms, params, outputs, _ = equation
        if primitive.hints.broadcasts:
            self.operands[outputs[0]] = self.compact(atoms[0])
            return
        if primitive.elementwise:
            reads = [self.compact(atom) for atom in atoms]
            shapes = [np.broadcast_shapes(*{operand.shape for operand in reads})]
        else:
            reads = [self.expanded(atom) for atom in atoms]
            shapes = [var.shape for var in outputs]
        names = [operand.name for operand in reads]
        types = [atom.type.with_shape(operand.shape) for atom, operand in zip(atoms, reads)]
        template = primitive.hints.inline(*types, **params) if primitive.hints.inline else None
        if template:
            expression = template.format(*names)
        else:
            function = partial(primitive.numpy, **params) if params else primitive.numpy
            expression = f"{self.code.constant(function)}({', '.join(names)})"
        if self._is_constant(equation, names):
            value = quietly(eval, expression, self.code.names)
            self.operands[outputs[0]] = _Operand(self.code.constant(value), shapes[0])
        else:
            targets = self.assign(shapes, expression, reads, primitive.multiple)
            self.operands.update(zip(outputs, targets))

    def _is_constant(self, equation: Equation, names: Iterable[str]) -> bool:
        """Whether it is worth computing now, as an identity matrix or a triangle's mask is."""
        plain = not (equation.primitive.multiple or equation.primitive.may_raise)
        known = plain and all(name in self.code.names for name in names)
        return known and equation.outputs[0].size <= _LARGEST_FOLDED


def _with_deletions(statements: list[_Statement], outputs: list[_Operand]) -> list[str]:
    """The statements' text, freeing each large temporary after its last use."""
    temporaries = {
        target
        for statement in statements
        for target in statement.targets
        if math.prod(target.shape) >= _LARGE_SIZE
    } - set(outputs)
    lines = []
    for statement in reversed(statements):
        if finished := temporaries.intersection([*statement.reads, *statement.targets]):
            temporaries -= finished
            lines.append(f"del {', '.join(sorted(operand.name for operand in finished))}")
        lines.append(statement.text)
    return lines[::-1]


@memoised
def compile_numpy(program: Program) -> Callable[..., list[Value]]:
    """A function from a program's input values to a list of its output values."""
    code = Code()
    inputs = [f"x{number}" for number in range(len(program.inputs))]
    outputs = inline_program(code, simplify(program), inputs)
    code.lines.append(f"return [{', '.join(outputs)}]")
    return cast(Callable[..., list[Value]], code.define(inputs))


@memoised
def shared_inputs(program: Program) -> tuple[bool, ...]:
    """The inputs whose memory an output may share."""
    shared = {atom for atom in program.outputs if isinstance(atom, Var)}
    for equation in reversed(program.equations):
        if equation.primitive.view and shared.intersection(equation.outputs):
            shared.update(atom for atom in equation.operands if isinstance(atom, Var))
    return tuple(var in shared for var in program.inputs)


@quiet
def run_numpy(program: Program, operands: Sequence[Concrete]) -> list[Array]:
    """Run a program's generated code, without NumPy's warnings, since XLA has none."""
    safe = [x._kept() if shared else x for x, shared in zip(operands, shared_inputs(program))]
    return list(map(HostArray, compile_numpy(program)(*[concrete(x).value for x in safe])))
