"""Kernels: one operation at one signature, differentiated once and kept as NumPy code.

Interpreting three rules for every operation would be slower than autograd. So an operation that
keeps coming back is staged, split and transposed by the same rules as ever, and both halves are
generated. A call is then the NumPy work and one entry on the tape.
"""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import cast

import numpy as np

from pullback.core.array import Array
from pullback.core.buffers import snapshot
from pullback.core.concrete import HostArray
from pullback.core.cotangent import LinearVar
from pullback.core.flags import pick
from pullback.core.program import Program, Var
from pullback.core.trace import active
from pullback.core.types import Value
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.jvp import jvp_program
from pullback.interpreters.numpy_code import Code, shared_inputs
from pullback.interpreters.partial_eval import Recorder, Unknown, split_program
from pullback.interpreters.simplify import simplify
from pullback.interpreters.tape import Entry, Pending, Step, Store, Taped
from pullback.interpreters.transpose import (
    Form,
    Role,
    Roles,
    fragile_outputs,
    roles_of,
    transpose_program,
)

# A kernel takes the operands as the user gave them. It returns None if it does not apply.
Kernel = Callable[..., Array | None]


class _LinearStep(Step):
    """Goes back over entries `(step, output, *residuals, *tangent variables)`."""

    def __init__(self, linear: Program, roles: Roles) -> None:
        self.linear = linear
        self.residual_count = roles.count(Role.KNOWN)
        self.roles = roles
        self.backward = self._generate(Form.PLAIN)

    def _generate(self, form: Form) -> Callable[..., object]:
        program, forms = transpose_program(self.linear, self.roles, (form,))
        code = Code(Pending=Pending)
        saved = [f"s{number}" for number in range(len(self.roles))]
        cotangent = ["ct"] if form is Form.PLAIN else ["ct.value", "ct.mask"]
        code.lines.append(f"_, _, {', '.join(saved)} = entry")
        results = iter(code.inline(simplify(program), saved[: self.residual_count] + cotangent))
        for var, result_form in zip(saved, forms):
            if result_form is Form.ZERO:
                continue
            result = next(results)
            if result_form is not Form.PLAIN:
                result = f"Pending({result}, {next(results)}, {result_form is Form.CLEAN})"
            code.lines.append(
                f"store[{var}] = store[{var}] + {result} if {var} in store else {result}"
            )
        return code.define(["entry", "ct", "store"])

    @cached_property
    def _masked(self) -> Callable[..., object]:
        return self._generate(Form.MASKED)

    def backward_masked(self, entry: Entry, cotangent: Pending, store: Store) -> None:
        self._masked(entry, cotangent, store)

    def replay(self, entry: Entry, recorder: Recorder) -> Array:
        inputs = [
            Unknown(recorder, x) if isinstance(x, LinearVar) else HostArray(cast(Value, x))
            for x in entry[2:]
        ]
        return evaluate(self.linear, *inputs)[0]


def _unwrap(code: Code, example: object, name: str, var: Var, kept: bool) -> str:
    """Write the lines that take an operand's value, and return the value's name."""
    if isinstance(example, Array):
        expression = f"{name}.value"
    elif isinstance(example, np.ndarray):
        expression = f"snapshot({name})" if kept else name
    elif isinstance(example, np.generic):
        expression = name
    else:
        expression = f"{code.constant(var.dtype.type)}({name})"
    if expression != name:
        code.lines.append(f"{name}_value = {expression}")
    return name if expression == name else f"{name}_value"


def make_kernel(program: Program, examples: Sequence[object], weak_type: bool) -> Kernel:
    """The kernel for an operation's program, with operands of the same kinds as `examples`."""
    names = [f"x{number}" for number in range(len(examples))]
    taped = tuple(type(x) is Taped for x in examples)
    code = Code(active=active, snapshot=snapshot)
    code.names.update(HostArray=HostArray, LinearVar=LinearVar, Taped=Taped)
    guards = [f"{name}.owner is not trace" for name in pick(names, taped)] or ["trace.staging"]
    code.lines += ["trace = active.trace", f"if {' or '.join(guards)}: return None"]

    forward, linear = _halves(program, taped)
    values = [
        _unwrap(code, *details)
        for details in zip(examples, names, forward.inputs, shared_inputs(forward))
    ]
    value, *residuals = code.inline(forward, values)
    fields = {"type": code.constant(program.output_types[0]), "weak_type": str(weak_type)}
    if linear is None:
        code.construct("result", "HostArray", value=value, buffer="None", **fields)
    else:
        tangents = [x.variable for x in examples if isinstance(x, Taped)]
        roles = (Role.KNOWN,) * len(residuals) + roles_of(tangents)
        (fragile,) = fragile_outputs(linear, roles)
        variables = [f"{name}.variable" for name in pick(names, taped)]
        if linear.equations:
            code.construct("var", "LinearVar", type=fields["type"], fragile=str(fragile))
            entry = [code.constant(_LinearStep(linear, roles)), "var", *residuals, *variables]
            code.lines.append(f"trace.entries.append(({', '.join(entry)}))")
        else:
            # As in `x + 1`, the tangent passes through unchanged.
            code.lines.append(f"var = {variables[linear.inputs.index(linear.outputs[0])]}")
        signature = code.constant((program.output_types[0], weak_type, fragile))
        code.construct(
            "result",
            "Taped",
            value=value,
            variable="var",
            owner="trace",
            _signature=signature,
            **fields,
        )
    code.lines.append("return result")
    return cast(Kernel, code.define(names))


def _halves(program: Program, taped: tuple[bool, ...]) -> tuple[Program, Program | None]:
    """Programs for the result and residuals, and from residuals and tangents to its tangent."""
    if any(taped):
        differentiated, (nonzero,) = jvp_program(program, taped, forward=False)
        if nonzero:
            count = len(taped)
            split = split_program(differentiated, (False,) * count + (True,) * sum(taped))
            known = split.known
            outputs = [*known.outputs, *pick(known.inputs, split.needed)]
            return simplify(Program(known.inputs, known.equations, outputs)), split.unknown
    return simplify(program), None
