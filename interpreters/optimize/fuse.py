"""Compiling a loop over small arrays as one kernel, on the CPU.

XLA's runtime spends a tenth of a microsecond on each operation of each step, far more than such a
step's arithmetic. XLA has a way round that, but on its own uses it only for the very smallest
loops.
"""

from __future__ import annotations

import importlib

from pullback.core.concrete import Filled
from pullback.core.flags import pick
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Primitive
from pullback.core.program import Equation, Program, Var, memoised
from pullback.interpreters.xla import lower

# From here on XLA hands work to libraries and to other threads, which one kernel cannot.
_LARGEST = 4095


def _is_small(equation: Equation) -> bool:
    primitive, operands, _, outputs, _ = equation
    if not primitive.fusible or not all(atom.size for atom in operands):
        return False
    if primitive.multiple:
        return all(map(_fits, equation.subprograms()))
    if primitive.contracts and sum(atom.ndim for atom in (*operands, *outputs)) > 4:
        # A product of two matrices goes to a library, however small.
        return False
    # An update is made in place, and a slice reads only what it takes.
    touched = operands[1:] if primitive.add_into else outputs + operands * (not primitive.view)
    return all(atom.size <= _LARGEST for atom in touched)


@memoised
def _fits(program: Program) -> bool:
    return all(map(_is_small, program.equations))


def _as_one_kernel(*arrays: jax.Array, loop: Program) -> list[jax.Array]:
    """XLA aborts if a kernel's parameter goes unused, as one that it has simplified away would.

    So the barriers hide the operands' values, and the kernel returns an entry of each too.
    """

    def kernel(*arrays: jax.Array) -> object:
        echoes, arrays = lax.optimization_barrier(([x.ravel()[:1] for x in arrays], arrays))
        return lax.optimization_barrier((lower(loop, *arrays), echoes))

    mark = importlib.import_module("jax.experimental.xla_metadata").set_xla_metadata
    (first, *rest), echoes = jax.jit(kernel)(*lax.optimization_barrier(arrays))
    first = mark(first, xla_cpu_small_call="true", inlineable="false")
    results: list[jax.Array] = lax.optimization_barrier(([first, *rest], echoes))[0]
    return results


_KERNEL = Primitive("kernel", xla=_as_one_kernel, multiple=True)


def fuse_loops(program: Program) -> Program:
    """The program with each outermost small loop marked, which leaves it fit only for lowering."""

    def fused(equation: Equation) -> Equation:
        if not (equation.primitive.multiple and _is_small(equation)):
            return equation
        inner = [x if type(x) is Filled else Var(x.type) for x in equation.operands]
        passed = [isinstance(x, Var) for x in inner]
        operands, types = pick(equation.operands, passed), {y.type for y in equation.outputs}
        if any(x.size > _LARGEST and x.type in types for x in operands):
            # A kernel would have to copy a large carry before it could update it.
            return equation
        inputs = [x for x in inner if isinstance(x, Var)]
        loop = Program(inputs, [equation._replace(operands=tuple(inner))], equation.outputs)
        return equation._replace(primitive=_KERNEL, operands=tuple(operands), params={"loop": loop})

    return Program(program.inputs, map(fused, program.equations), program.outputs)
