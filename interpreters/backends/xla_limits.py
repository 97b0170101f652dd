"""Programs on which XLA would abort, never finish or waste memory, and what to do about them."""

import ctypes
import math
import sys

from pullback.core.lazy import jax
from pullback.core.program import Equation, Program, Var
from pullback.interpreters.passes.switches import switches

# No machine holds an array of this many bytes, and no processor gets through one in hours.
_ABSURD_BYTES = 1 << 45
_MOST_PATHS = 1 << 10
_TINY_SIZE = 256
_LARGE_BYTES = 1 << 26
_SMALLEST_STORED_REDUCTION, _LONGEST_FUSED_AXIS = 4096, 32


def require_sane_sizes(program: Program) -> None:
    """XLA aborts the process if a size overflows, where NumPy raises."""
    atoms = [*program.outputs]
    for equation in program.equations:
        atoms += equation.operands + equation.outputs
        for inner in equation.subprograms():
            require_sane_sizes(inner)
    for shape, dtype in {atom.type for atom in atoms}:
        if (size := math.prod(filter(None, shape)) * dtype.itemsize) >= _ABSURD_BYTES:
            raise MemoryError(
                f"jit: the program has an array of shape {shape}, which is too large: "
                f"{size >> 40:,} TiB of {dtype.name}. Check the shapes that it broadcasts."
            )


def _may_be_fused(equation: Equation) -> bool:
    """A product's result is stored, and so is a large reduction's, as in a layer norm."""
    primitive, operands, _, outputs, _ = equation
    if not primitive.hints.fusible or primitive.control or primitive.hints.contracts:
        return False
    size = operands[0].size if len(operands) == 1 and not primitive.moves else 0
    return size < _SMALLEST_STORED_REDUCTION or size <= _LONGEST_FUSED_AXIS * outputs[0].size


def _has_many_paths(program: Program) -> bool:
    """Whether very many paths lead to one value through operations that XLA may fuse."""
    paths: dict[Var, int] = {}
    for equation in program.equations:
        if any(map(_has_many_paths, equation.subprograms())):
            return True
        if _may_be_fused(equation):
            operands = {x for x in equation.operands if isinstance(x, Var)}
            paths[equation.outputs[0]] = count = sum(paths.get(x, 1) for x in operands)
            if count > _MOST_PATHS:
                return True
    return False


def _has_wide_fused_loop(program: Program) -> bool:
    def is_wide(inner: Program) -> bool:
        return any(
            any(map(is_wide, e.subprograms()))
            or (e.primitive.elementwise and e.outputs[0].size > _TINY_SIZE)
            for e in inner.equations
        )

    return any(
        e.primitive.name == "fused_loop" and is_wide(*e.subprograms()) for e in program.equations
    )


def _has_long_scatter(program: Program) -> bool:
    return any(
        (e.primitive.hints.scatters and e.operands[-1].size > _TINY_SIZE)
        or any(map(_has_long_scatter, e.subprograms()))
        for e in program.equations
    )


def has_large_arrays(program: Program) -> bool:
    results = (y for equation in program.equations for y in equation.outputs)
    return any(y.size * y.dtype.itemsize >= _LARGE_BYTES for y in results)


def trim_heap() -> None:
    """glibc keeps what XLA's compiler frees, which for a large model is hundreds of megabytes."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)


def compiler_options(program: Program) -> dict[str, bool] | None:
    """On the CPU, jax 0.10's fusion emitters compute a value again for each path that reads it.

    An unrolled recurrence in two variables doubles its paths at every step, so it gets the older
    emitters, which later versions neither have nor need. So do most programs, as those compile in
    three quarters of the time. The newer ones run quicker on large arrays, in a wide fused loop,
    and in a scatter, of which the older ones make a loop over the positions.

    XLA also orders operations so that many can run at once, which keeps all their results alive.
    An operation on a large array uses every core by itself, so there it is told to save memory.
    """
    if jax.default_backend() != "cpu":
        return None
    options = {}
    reasons = has_large_arrays, _has_wide_fused_loop, _has_long_scatter
    gains_from_new = any(reason(program) for reason in reasons)
    if jax.__version_info__ < (0, 11) and (not gains_from_new or _has_many_paths(program)):
        options["xla_cpu_use_fusion_emitters"] = False
    if switches.tune_for_cpu and has_large_arrays(program):
        options["xla_cpu_enable_concurrency_optimized_scheduler"] = False
    return options or None
