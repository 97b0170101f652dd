"""Kernels: one operation at one signature, differentiated once and kept as NumPy code.

Interpreting three rules for every operation would be slower than autograd. So an operation that
keeps coming back is staged, split and transposed by the same rules as ever, and both halves are
generated. A call is then the NumPy work and one entry on the tape.
"""

from collections.abc import Callable, Sequence
from typing import cast

import numpy as np

from pullback.core.array import Array
from pullback.core.buffers import snapshot
from pullback.core.concrete import Borrowed, HostArray
from pullback.core.flags import pick
from pullback.core.program import Program, Var
from pullback.core.trace import active
from pullback.interpreters.autodiff.cotangents import Algebra, LinearVar
from pullback.interpreters.autodiff.jvp import jvp_program
from pullback.interpreters.autodiff.masks import mixes
from pullback.interpreters.autodiff.partial_eval import split_program
from pullback.interpreters.autodiff.transpose import Role, outputs_needing_masks, roles_of
from pullback.interpreters.backends.code import Code
from pullback.interpreters.backends.numpy_code import inline_program, shared_inputs
from pullback.interpreters.eager.backward import LinearStep
from pullback.interpreters.eager.blocks import BlockStep, suits_blocks, with_late_residuals
from pullback.interpreters.eager.tape import Taped
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.rewrite import Rewriter
from pullback.interpreters.passes.simplify import simplify

# A kernel takes the operands as the user gave them. It returns None if it does not apply.
Kernel = Callable[..., Array | None]


def _unwrap(code: Code, example: object, name: str, var: Var, kept: bool) -> str:
    """Write the lines that take an operand's value, and return the value's name."""
    if isinstance(example, Array):
        copies = kept and type(example) is Borrowed
        expression = f"snapshot({name}.value)" if copies else f"{name}.value"
    elif isinstance(example, np.ndarray):
        expression = f"snapshot({name})" if kept else name
    elif isinstance(example, np.generic):
        expression = name
    else:
        expression = f"{code.constant(var.dtype.type)}({name})"
    if expression != name:
        code.lines.append(f"{name}_value = {expression}")
    return name if expression == name else f"{name}_value"


def make_kernel(
    algebra: Algebra, program: Program, examples: Sequence[object], weak_type: bool
) -> Kernel:
    """The kernel for an operation's program, with operands of the same kinds as `examples`."""
    names = [f"x{number}" for number in range(len(examples))]
    taped = tuple(type(x) is Taped for x in examples)
    code = Code(active=active, snapshot=snapshot)
    code.names.update(HostArray=HostArray, LinearVar=LinearVar, Taped=Taped)
    guards = [f"{name}.owner is not trace" for name in pick(names, taped)] or ["trace.observed"]
    code.lines += ["trace = active.trace", f"if {' or '.join(guards)}: return None"]

    forward, linear = _halves(program, taped)
    by_blocks = linear is not None and suits_blocks(program)
    if linear and by_blocks:
        forward, linear = with_late_residuals(forward, linear)
    values = [
        _unwrap(code, *details)
        for details in zip(examples, names, forward.inputs, shared_inputs(forward))
    ]
    value, *residuals = inline_program(code, forward, values)
    fields = {"type": code.constant(program.output_types[0]), "weak_type": str(weak_type)}
    fields["_stand_in"] = "None"
    if linear is None:
        code.construct("result", "HostArray", value=value, buffer="None", **fields)
    else:
        tangents = [x._variable for x in examples if isinstance(x, Taped)]
        roles = (Role.KNOWN,) * len(residuals) + roles_of(tangents)
        (needs_mask,) = outputs_needing_masks(linear, roles)
        variables = [f"{name}._variable" for name in pick(names, taped)]
        if linear.equations:
            code.construct("var", "LinearVar", type=fields["type"], needs_mask=str(needs_mask))
            step = BlockStep if by_blocks else LinearStep
            entry = [
                code.constant(step(algebra.hasty, linear, roles)),
                "var",
                *residuals,
                *variables,
            ]
            code.lines.append(f"trace.entries.append(({', '.join(entry)}))")
            if mixes(linear):
                code.lines.append("trace.parent.mixes = True")
        else:
            # As in `x + 1`, the tangent passes through unchanged.
            code.lines.append(f"var = {variables[linear.inputs.index(linear.outputs[0])]}")
        signature = code.constant((program.output_types[0], weak_type, needs_mask))
        code.construct(
            "result",
            "Taped",
            value=value,
            _variable="var",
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
            return _tidied(Program(known.inputs, known.equations, outputs)), split.unknown
    return _tidied(program), None


def _tidied(program: Program) -> Program:
    """A function with its own rule is opened, so that it can share work with that rule."""
    if any(equation.primitive.control for equation in program.equations):
        program = Rewriter(_tidied).restage(program, evaluate)
    return simplify(program)
