"""Kernels: one operation at one signature, differentiated once and kept as NumPy code.

Interpreting three rules for every operation would be slower than autograd. So an operation that
keeps coming back is staged, split and transposed by the same rules as ever, and both halves are
generated. A call is then the NumPy work and one entry on the tape.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import cast

import numpy as np

from pullback.core.algebra import algebra
from pullback.core.array import Array
from pullback.core.buffers import snapshot
from pullback.core.concrete import Borrowed, Filled, HostArray
from pullback.core.cotangent import LinearVar
from pullback.core.flags import pick
from pullback.core.program import Atom, Program, Var
from pullback.core.trace import active
from pullback.core.types import accumulation_dtype
from pullback.interpreters.dead_code import live_equations
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.jvp import jvp_program
from pullback.interpreters.numpy_code import Code, shared_inputs
from pullback.interpreters.optimize.rewrite import rewritten
from pullback.interpreters.partial_eval import split_program
from pullback.interpreters.rewire import free_variables
from pullback.interpreters.simplify import simplify
from pullback.interpreters.stage import stage_closed
from pullback.interpreters.steps import BLOCK_SIZE, BlockStep, LinearStep
from pullback.interpreters.tape import Taped
from pullback.interpreters.transpose import (
    Role,
    fragile_outputs,
    roles_of,
)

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


def make_kernel(program: Program, examples: Sequence[object], weak_type: bool) -> Kernel:
    """The kernel for an operation's program, with operands of the same kinds as `examples`."""
    names = [f"x{number}" for number in range(len(examples))]
    taped = tuple(type(x) is Taped for x in examples)
    code = Code(active=active, snapshot=snapshot)
    code.names.update(HostArray=HostArray, LinearVar=LinearVar, Taped=Taped)
    guards = [f"{name}.owner is not trace" for name in pick(names, taped)] or ["trace.observed"]
    code.lines += ["trace = active.trace", f"if {' or '.join(guards)}: return None"]

    forward, linear = _halves(program, taped)
    by_blocks = linear is not None and _suits_blocks(program)
    if linear and by_blocks:
        forward, linear = _deferred(forward, linear)
    values = [
        _unwrap(code, *details)
        for details in zip(examples, names, forward.inputs, shared_inputs(forward))
    ]
    value, *residuals = code.inline(forward, values)
    fields = {"type": code.constant(program.output_types[0]), "weak_type": str(weak_type)}
    if linear is None:
        code.construct("result", "HostArray", value=value, buffer="None", **fields)
    else:
        tangents = [x._variable for x in examples if isinstance(x, Taped)]
        roles = (Role.KNOWN,) * len(residuals) + roles_of(tangents)
        (fragile,) = fragile_outputs(linear, roles)
        variables = [f"{name}._variable" for name in pick(names, taped)]
        if linear.equations:
            code.construct("var", "LinearVar", type=fields["type"], fragile=str(fragile))
            step = BlockStep if by_blocks and _has_work(linear) else LinearStep
            entry = [code.constant(step(linear, roles)), "var", *residuals, *variables]
            code.lines.append(f"trace.entries.append(({', '.join(entry)}))")
        else:
            # As in `x + 1`, the tangent passes through unchanged.
            code.lines.append(f"var = {variables[linear.inputs.index(linear.outputs[0])]}")
        signature = code.constant((program.output_types[0], weak_type, fragile))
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
    if any(equation.primitive.multiple for equation in program.equations):
        program = rewritten(program, evaluate, _tidied)
    return simplify(program)


def _suits_blocks(program: Program) -> bool:
    """Whether it is large and elementwise, and each operand has all of the rows or none."""
    shape = program.outputs[0].shape
    atoms = [x for equation in program.equations for x in equation.operands]
    return (
        math.prod(shape) >= 8 * BLOCK_SIZE
        and shape[0] >= 4
        and all(e.primitive.elementwise or e.primitive.broadcasts for e in program.equations)
        and all(isinstance(x, Var | Filled) for x in atoms)
        and all(accumulation_dtype(x.dtype) is x.dtype for x in (*atoms, *program.outputs))
        and all(x.shape == shape or x.ndim < len(shape) or x.shape[0] == 1 for x in program.inputs)
    )


def _has_work(linear: Program) -> bool:
    """Whether its transpose does more than hand on the cotangent, or sums of it."""
    return any(e.primitive.elementwise and e.primitive is not algebra.add for e in linear.equations)


def _deferred(forward: Program, linear: Program) -> tuple[Program, Program]:
    """The halves with the operands and the result as residuals, unless that would keep more.

    Those are often kept anyway, and what is made of them later need not be written to memory.
    """
    result, *residuals = forward.outputs
    making = [e for e in forward.equations if e.outputs[0] is not result]
    equations = live_equations(making, residuals)
    kept = list(free_variables(equations, residuals))
    if _bytes(kept) > _bytes(residuals):
        return forward, linear
    remake = Program(kept, equations, residuals)

    def late(*arrays: Array) -> list[Array]:
        return evaluate(linear, *evaluate(remake, *arrays[: len(kept)]), *arrays[len(kept) :])

    early = simplify(Program(forward.inputs, forward.equations, [result, *kept]))
    return early, stage_closed(late, remake.input_types + linear.input_types[len(residuals) :])


def _bytes(atoms: Iterable[Atom]) -> int:
    return sum(atom.size * atom.dtype.itemsize for atom in atoms)
