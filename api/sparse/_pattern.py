"""A function as a program of one vector, and the pattern of its derivative."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pullback._frontend.arrays import as_array
from pullback._frontend.boundary import Function, call_with, named_like, require_top_level
from pullback._frontend.ravel import Layout, point_arrays, raveled
from pullback._frontend.stand_ins import Kind, as_given, kinds_of
from pullback._frontend.trees import FlatTree, flatten_arrays, weak_types
from pullback._transforms.autodiff import grad
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.primitive import Primitive
from pullback.core.program import Program
from pullback.core.trace import concrete
from pullback.core.types import Value, is_inexact, kind
from pullback.interpreters.analysis.reach import Constant, Reach
from pullback.interpreters.analysis.sparsity import follow
from pullback.interpreters.autodiff.jvp import jvp_program
from pullback.interpreters.passes.dead_code import prune_program, remove_dead_code, without_effects
from pullback.interpreters.passes.switches import options_key
from pullback.interpreters.stage import stage_closed
from pullback.sparse._matmul import as_entries

if TYPE_CHECKING:
    from pullback.interpreters.analysis.reach import Table


def _by_content(leaf: object) -> object:
    if (entries := as_entries(leaf)) is not None:
        digest = hashlib.blake2b(
            b"".join(np.asarray(x).tobytes() for x in (entries.data, *entries.coords))
        )
        return entries.shape, entries.dtype, digest.digest()
    return leaf


class Call(NamedTuple):
    """The arguments of one call."""

    layout: Layout
    vector: Array
    arrays: list[Array]
    kinds: tuple[Kind, ...]
    skeleton: FlatTree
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
        skeleton, leaves = FlatTree.skeleton((tuple(args), dict(kwargs)))
        arrays, layout = [as_array(leaf, name) for leaf in leaves], Layout.of(parts, shape, x)
        skeletons = (
            FlatTree.skeleton(shape.unflatten(parts))[0].key(name),
            skeleton.key(name, _by_content),
        )
        kinds, types = kinds_of(leaves, [x]), [(a.type, a.weak_type) for a in arrays]
        key = options_key(), layout.types, layout.kinds, skeletons, kinds, *types
        return cls(layout, raveled(parts), arrays, kinds, skeleton, key)

    def program(self, function: Function, name: str, of_gradient: bool) -> Program:
        """From the vector and the arrays to one vector: the results', or their gradient."""

        def flat(vector: Array, *arrays: Array) -> list[Array]:
            rest = self.skeleton.with_leaves(
                map(as_given, arrays, weak_types(self.arrays), self.kinds)
            )

            def at(vector: Array) -> object:
                x = self.layout.unravel(vector)
                return call_with(partial(function, x), rest)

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
            a.shape, Constant(value, not is_inexact(a.dtype), frozenset([partial(used.add, n)]))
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
