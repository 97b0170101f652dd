"""A function as a program of one vector, and the pattern of its derivative."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pullback._arrays import as_array
from pullback._autodiff import grad
from pullback._boundary import (
    Function,
    call_with,
    flatten_arrays,
    named_like,
    require_top_level,
    weak_types,
    with_weak_types,
)
from pullback._ravel import Layout, point_arrays, raveled
from pullback._static import static_key
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.config import options_key
from pullback.core.flags import merge, omit, pick
from pullback.core.primitive import Primitive
from pullback.core.program import Program
from pullback.core.reach import Fact, Reach
from pullback.core.tree import PyTreeDef
from pullback.core.types import Value, is_inexact, kind
from pullback.interpreters.dead_code import prune_program, remove_dead_code, without_effects
from pullback.interpreters.dependence import follow
from pullback.interpreters.evaluate import concrete
from pullback.interpreters.jvp import jvp_program
from pullback.interpreters.stage import stage_closed
from pullback.sparse._matmul import as_entries

if TYPE_CHECKING:
    from pullback.core.reach import Table


def _static_key(leaf: object, name: str) -> object:
    if (entries := as_entries(leaf)) is not None:
        digest = hashlib.blake2b(
            b"".join(np.asarray(x).tobytes() for x in (entries.data, *entries.coords))
        )
        return entries.shape, entries.dtype, digest.digest()
    return static_key({"among args": leaf}, name)


class Call(NamedTuple):
    """The arguments of one call. Python integers, and what is not a number, are not traced."""

    layout: Layout
    vector: Array
    arrays: list[Array]
    others: list[object]
    is_array: list[bool]
    structure: PyTreeDef
    key: object

    @classmethod
    def of(cls, x: object, args: Sequence[object], kwargs: Mapping[str, object], name: str) -> Call:
        require_top_level(name)
        parts, shape = point_arrays(x, f"{name}: x")
        for position, part in enumerate(parts):
            if kind(part.dtype) != "f":
                raise TypeError(
                    f"{name}: x{tree.leaf_path(shape, position)} is {part.type}, but must be real "
                    "and not an integer. Convert it with .astype(float), or pass it among the args."
                )
        leaves, spec = tree.flatten_to_spec((tuple(args), dict(kwargs)))
        is_array = [isinstance(a, float | complex) or hasattr(a, "__array__") for a in leaves]
        arrays = [as_array(leaf, name) for leaf in pick(leaves, is_array)]
        layout, others = Layout.of(parts, shape), omit(leaves, is_array)
        key = (
            options_key(), layout, spec, tree.exact_data(spec), tuple(is_array),
            tree.exact_data(tree.flatten_to_spec(shape.unflatten(parts))[1]),
            *((a.type, a.weak_type) for a in arrays), *(_static_key(leaf, name) for leaf in others),
        )  # fmt: skip
        return cls(layout, raveled(parts), arrays, others, is_array, PyTreeDef(spec), key)

    def program(self, function: Function, name: str, of_gradient: bool) -> Program:
        """From the vector and the arrays to one vector: the results', or their gradient."""

        def flat(vector: Array, *arrays: Array) -> list[Array]:
            leaves = merge(
                self.is_array, with_weak_types(arrays, weak_types(self.arrays)), self.others
            )

            def at(vector: Array) -> object:
                x = self.layout.unravel(vector)
                return call_with(partial(function, x), self.structure.unflatten(leaves))

            result = grad(named_like(function, at))(vector) if of_gradient else at(vector)
            results, _ = flatten_arrays(result, f"{name}: the result")
            if not all(is_inexact(y.dtype) for y in results):
                raise TypeError(
                    f"{name}: the result has integers, which have no derivative. Return floats."
                )
            return [raveled(results)]

        return remove_dead_code(stage_closed(flat, [x.type for x in (self.vector, *self.arrays)]))


def primitives_in(program: Program) -> set[Primitive]:
    inner = (primitives_in(sub) for equation in program.equations for sub in equation.subprograms())
    return {equation.primitive for equation in program.equations}.union(*inner)


def _structure_of(x: Array) -> Value:
    """What a pattern may rely on: an integer's value, but only a float's zeros."""
    value = concrete(x).value
    return np.asarray(value != 0) if is_inexact(x.dtype) else np.array(value)


class Pattern(NamedTuple):
    """A derivative's `matrix` of booleans, and what it assumes of some arguments."""

    matrix: Table
    assumed: dict[int, Value]

    def holds_for(self, arrays: Sequence[Array]) -> bool:
        return all(
            np.array_equal(_structure_of(arrays[n]), value) for n, value in self.assumed.items()
        )


def detect(program: Program, arrays: Sequence[Array]) -> Pattern:
    """It follows the tangents, so a custom rule counts, and so does `stop_gradient`."""
    (x, *_), (y,) = program.inputs, program.outputs
    joint, _ = jvp_program(
        without_effects(program), (True,) + (False,) * len(arrays), (True,), False
    )
    linear, _ = prune_program(joint, (False, True), (True,) * len(joint.inputs))
    used: set[int] = set()
    structures = list(map(_structure_of, arrays))
    given = [
        Reach.nothing(
            a.shape, Fact(value, not is_inexact(a.dtype), frozenset([partial(used.add, n)]))
        )
        for n, (a, value) in enumerate(zip(arrays, structures))
    ]
    (reach,) = follow(linear, Reach.nothing(x.shape), *given, *Reach.inputs([x.shape]))
    try:
        matrix = reach.matrix(x.size)
    except MemoryError as error:
        raise MemoryError(f"the whole {y.size:,} x {x.size:,} pattern {error}") from None
    matrix.sort_indices()
    # SciPy's solvers want 32-bit indices, and the limit on entries leaves room for that.
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return Pattern(matrix, {n: structures[n] for n in used})
