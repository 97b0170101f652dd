"""Compiling a jitted function ahead of time, for one signature."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from pullback._frontend.boundary import public
from pullback._frontend.stand_ins import Dependence, kinds_of
from pullback._frontend.trees import argument_arrays, argument_path
from pullback._transforms.staging import Traced
from pullback.core import tree
from pullback.core.concrete import AcceleratorArray
from pullback.core.errors import ShapeError
from pullback.core.lazy import jax
from pullback.core.trace import active, concrete
from pullback.core.tree import PyTreeDef
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.interpreters.backends.xla import Executable


class Specialised(NamedTuple):
    """A function that was traced for `arguments`, a pair `(args, kwargs)` with nothing static."""

    name: str
    traced: Traced
    arguments: PyTreeDef
    dependence: Dependence
    executable: Executable


class Compiled:
    """The executable that XLA made. Call it without the static arguments. It never recompiles."""

    def __init__(self, compiled: jax.stages.Compiled, function: Specialised) -> None:
        self._compiled = compiled
        self._function = function

    @public
    def __call__(self, /, *args: object, **kwargs: object) -> object:
        name, traced, expected, dependence, executable = self._function
        if active.trace is not EVALUATOR:
            raise TypeError(
                f"{name} cannot be called inside {active.trace.name}. Call the jitted function."
            )
        leaves, structure = tree.flatten((args, kwargs))
        if tree.exact_structure(structure) != tree.exact_structure(expected):
            complaint = (
                f"{name} takes the (args, kwargs) that it was lowered for, but no static ones"
            )
            raise tree.mismatch(expected, structure, complaint)
        arrays = argument_arrays(leaves, structure, name)
        for position, (x, type) in enumerate(zip(arrays, traced.program.input_types)):
            if x.type != type:
                raise ShapeError(
                    f"{name} was compiled for {type} as {argument_path(structure, position)}, but "
                    f"is given {x.type}. Lower it again, or call the jitted function."
                )
        if not dependence.allows(kinds_of(leaves)):
            raise TypeError(
                f"{name} treats NumPy's arrays and Pullback's differently, and was lowered for the "
                "other kind. Lower it again, or call the jitted function."
            )
        return traced.result(executable(list(map(concrete, arrays)), self._compiled))

    def as_text(self) -> str | None:
        """The optimised HLO."""
        return self._compiled.as_text()

    def memory_analysis(self) -> object:
        """XLA's account of memory, such as `temp_size_in_bytes`."""
        return self._compiled.memory_analysis()

    def cost_analysis(self) -> object:
        """XLA's estimates of operations and traffic."""
        return self._compiled.cost_analysis()


def _sharding(leaf: object) -> jax.sharding.Sharding | None:
    """Where an example insists on being."""
    if isinstance(leaf, AcceleratorArray):
        leaf = leaf.buffer
    if isinstance(leaf, jax.Array):
        return leaf.sharding if leaf.committed else None
    return None if hasattr(leaf, "__array__") else getattr(leaf, "sharding", None)


class Lowered:
    """What `jit(f).lower(*args)` returns."""

    def __init__(self, function: Specialised, examples: Sequence[object]) -> None:
        self._function = function
        types = function.traced.program.input_types
        self._lowered = function.executable.lower(types, list(map(_sharding, examples)))

    def as_text(self, *, debug_info: bool = False) -> str:
        """The StableHLO that XLA is given. `debug_info` adds the names of `named_scope`."""
        return self._lowered.as_text(debug_info=debug_info)

    @public
    def compile(self) -> Compiled:
        return Compiled(self._function.executable.compile(self._lowered), self._function)
