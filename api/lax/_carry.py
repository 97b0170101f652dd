"""Finding the types of a loop's carry, and which parts of it change.

A weak start such as `0.0` adopts the type that the body gives it, so the body is staged twice. The
loops inside it would be staged four times, and so on. To avoid that, an inner loop remembers the
types that it reached, and tries them first when the body around it is staged again.
"""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from pullback._frontend.trees import FlatTree
from pullback._transforms.staging import Traced
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags, cut, merge, omit, pick
from pullback.core.program import Program
from pullback.core.tree import PyTreeDef
from pullback.core.types import ArrayType, DType
from pullback.lax._staging import common_type, stand_ins, with_dtypes
from pullback.primitives.control.loop import Loop
from pullback.primitives.elementwise.casts import cast

# The type of each leaf, and whether it is weak.
_Types: TypeAlias = tuple[tuple[ArrayType, bool], ...]


def _types(carry: FlatTree) -> _Types:
    return tuple((x.type, x.weak_type) for x in carry.arrays)


def _converted(carry: FlatTree, types: _Types) -> FlatTree:
    pairs = zip(carry.arrays, types)
    return carry._replace(arrays=[cast(x, t.dtype)._with_weak_type(weak) for x, (t, weak) in pairs])


def _outline(traced: Traced) -> object:
    """What a body computes, and in which types."""
    program = traced.program
    steps = [(e.primitive, *(var.type for var in e.outputs)) for e in program.equations]
    return (*program.input_types, *steps, *program.output_types, traced.structure, traced.weak)


class _Site:
    """A loop, known by its place in the body of another. It lives as long as the outermost."""

    def __init__(self, outer: "_Site | None") -> None:
        self.outer = outer
        self.inner: dict[int, _Site] = {}
        self.inner_count = 0
        # While its body is being staged: each leaf's dtype at the start, and now.
        self.dtypes: list[tuple[DType, DType]] = []
        # The types that each start last reached, and the bodies that were seen to lead to them.
        self.reached: dict[_Types, _Types] = {}
        self.bodies: dict[object, set[object]] = {}

    def circumstances(self, first: _Types, last: _Types) -> object:
        """What else must be the same for a start to reach these types again.

        A leaf that became a strong float64 may have copied that dtype from an outer carry that was
        still weak, as by `zeros(3, outer.dtype)`. So it matters what such carries are now.
        """
        kept = {old.dtype for (old, weak), new in zip(first, last) if weak and new == (old, False)}
        outer_dtypes, site = [], self.outer
        while site:
            outer_dtypes += [now for start, now in site.dtypes if start in kept]
            site = site.outer
        return first, last, *outer_dtypes

    def next_inner(self) -> "_Site":
        self.inner_count += 1
        return self.inner.setdefault(self.inner_count, _Site(self))


class _Staging(threading.local):
    site: _Site | None = None


_staging = _Staging()


def _types_after_step(carry: FlatTree, traced: Traced, name: str) -> _Types:
    types = []
    for position, (old, new) in enumerate(zip(carry.arrays, stand_ins(traced))):
        if (type := common_type([old, new])) is None:
            raise ShapeError(
                f"{name}: carry{tree.leaf_path(carry.structure, position)} must keep its type, "
                f"but enters the body as {old.type} and leaves it as {new.type}. Start it with "
                "the type that it ends with, or convert it back with .astype or .reshape."
            )
        types.append((type, old.weak_type and new.weak_type))
    return tuple(types)


def stage_body(
    stage: Callable[[object], Traced],
    carried: Callable[[Traced], PyTreeDef],
    start: object,
    name: str,
) -> tuple[Traced, FlatTree]:
    """Stage a loop's body until its carry keeps its types: a weak start adopts what it becomes.

    `stage(carry)` returns a function whose first results are the `carried` tree.
    """
    carry = FlatTree.of(start, f"{name}: the initial carry")
    first, outer = _types(carry), _staging.site
    site = outer.next_inner() if outer else _Site(None)

    def step(carry: FlatTree) -> tuple[Traced, _Types]:
        site.dtypes = [(type.dtype, x.dtype) for (type, _), x in zip(first, carry.arrays)]
        try:
            _staging.site, site.inner_count = site, 0
            traced = stage(carry.value)
        finally:
            _staging.site = outer
        if carried(traced) != carry.structure:
            complaint = f"{name}: the body must return a carry with the structure that it takes"
            raise tree.mismatch(carry.structure, carried(traced), complaint)
        return traced, _types_after_step(carry, traced, name)

    guess = site.reached.get(first, first)
    if outlines := site.bodies.get(site.circumstances(first, guess)):
        # The body may close over other types by now, so the guess holds only if it is unchanged.
        with contextlib.suppress(TypeError, ValueError):
            guessed = _converted(carry, guess)
            traced, _ = step(guessed)
            if _outline(traced) in outlines:
                return with_dtypes(traced, [x.dtype for x in guessed.arrays]), guessed
    traced, types = step(carry)
    while types != _types(carry):
        carry = _converted(carry, types)
        traced, types = step(carry)
    site.reached[first] = types
    if outer and types != first:
        site.bodies.setdefault(site.circumstances(first, types), set()).add(_outline(traced))
    return with_dtypes(traced, [x.dtype for x in carry.arrays]), carry


class Carry(NamedTuple):
    """The parts of a carry that a body returns `unchanged`, which become consts of its loop.

    Then `vmap` leaves them shared, no step stores them, and their cotangents are summed accurately.
    """

    start: list[Array]
    consts: list[Array]
    unchanged: Flags

    @classmethod
    def of(cls, body: Program, consts: list[Array], start: list[Array]) -> "Carry":
        variables = cut(body.inputs, len(consts), len(start))[1]
        return cls(start, consts, tuple(x is y for x, y in zip(variables, body.outputs)))

    @property
    def operands(self) -> list[Array]:
        return [*self.consts, *pick(self.start, self.unchanged), *omit(self.start, self.unchanged)]

    def reading(self, program: Program) -> Program:
        """A program of the consts, carry and xs, with its inputs in the order of `operands`."""
        consts, carry, xs = cut(program.inputs, len(self.consts), len(self.start))
        inputs = [*consts, *pick(carry, self.unchanged), *omit(carry, self.unchanged), *xs]
        return Program(inputs, program.equations, program.outputs)

    def loop(self, body: Program) -> Loop:
        carry, ys = cut(body.outputs, len(self.start))
        changing = omit(carry, self.unchanged)
        body = Program(self.reading(body).inputs, body.equations, changing + ys)
        return Loop(body, len(self.consts) + sum(self.unchanged), len(changing))

    def results(self, values: Sequence[Array]) -> tuple[list[Array], list[Array]]:
        """The whole of the last carry, and the ys, from the results of the `loop`."""
        changed, ys = cut(values, self.unchanged.count(False))
        return merge(self.unchanged, pick(self.start, self.unchanged), changed), ys
