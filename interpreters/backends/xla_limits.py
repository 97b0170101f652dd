"""Programs on which XLA would abort or never finish, and what to do about them."""

import math

from pullback.core.lazy import jax
from pullback.core.program import Program, Var

# No machine holds an array of this many bytes, and no processor gets through one in hours.
_ABSURD_BYTES = 1 << 45
_MOST_PATHS = 1 << 10
_TINY_SIZE = 256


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


def _has_many_paths(program: Program) -> bool:
    """Whether very many paths lead to one value through operations that XLA may fuse."""
    paths: dict[Var, int] = {}
    for equation in program.equations:
        primitive = equation.primitive
        if any(map(_has_many_paths, equation.subprograms())):
            return True
        if primitive.hints.fusible and not (primitive.control or primitive.hints.contracts):
            operands = {x for x in equation.operands if isinstance(x, Var)}
            paths[equation.outputs[0]] = count = sum(paths.get(x, 1) for x in operands)
            if count > _MOST_PATHS:
                return True
    return False


def _is_tiny(program: Program) -> bool:
    atoms = (x for equation in program.equations for x in (*equation.operands, *equation.outputs))
    has_loops = any(equation.primitive.control for equation in program.equations)
    return not has_loops and all(x.size <= _TINY_SIZE for x in atoms)


def compiler_options(program: Program) -> dict[str, bool] | None:
    """On the CPU, jax 0.10's fusion emitters compute a value again for each path that reads it.

    An unrolled recurrence in two variables doubles its paths at every step, so it gets the older
    emitters, which later versions neither have nor need. So does a tiny program, as those compile
    in little over half the time.
    """
    affected = jax.__version_info__ < (0, 11) and jax.default_backend() == "cpu"
    if affected and (_is_tiny(program) or _has_many_paths(program)):
        return {"xla_cpu_use_fusion_emitters": False}
    return None
