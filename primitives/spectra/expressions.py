"""What has been computed from a decomposition's results, kept so that it can be computed again."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import cast

from pullback.core.array import Array
from pullback.core.primitive import Primitive
from pullback.core.program import has_effects
from pullback.core.trace import Params
from pullback.core.types import Axes, Shape
from pullback.primitives.elementwise.arithmetic import div, mul
from pullback.primitives.elementwise.powers import square
from pullback.primitives.linalg.solves import masked_solve, solve
from pullback.primitives.structural.layout import permute, reshape
from pullback.primitives.structural.sums import broadcast, reduce_sum

# An expression is given up beyond this many operations, each of which keeps its operands alive.
_LARGEST = 64


@dataclass(frozen=True, eq=False)
class Expression:
    """An application to expressions and other arrays; or, with no primitive, a result's `place`.

    It is a polynomial of this `degree` in the vectors. Its `axes` may number the values, and
    `sums` says that it has just summed over one that did. Those three only decide where a limit is
    worth taking, so a wrong guess costs time or leaves a NaN, and changes no number.
    """

    source: object
    degree: int
    axes: frozenset[int]
    place: int = 0
    primitive: Primitive | None = None
    operands: Sequence[Expression | Array] = ()
    params: Params | None = None
    sums: bool = False

    def parts(self) -> list[Expression]:
        """Itself and all that it is made of, each after its operands."""
        found: dict[Expression, None] = {}

        def visit(part: Expression) -> None:
            for x in part.operands:
                if isinstance(x, Expression) and x not in found:
                    visit(x)
            found[part] = None

        visit(self)
        return list(found)

    def others(self) -> list[Array]:
        """The operands that do not come from the decomposition."""
        arrays = (x for part in self.parts() for x in part.operands if isinstance(x, Array))
        return list({id(x): x for x in arrays}.values())

    def of(self, results: Sequence[Array], other: Callable[[Array], Array]) -> Array:
        """Its value from these `results` of the decomposition, and stand-ins for the others."""
        values: dict[Expression, Array] = {}
        for part in self.parts():
            if part.primitive is None:
                values[part] = results[part.place]
            else:
                arrays = [other(x) if isinstance(x, Array) else values[x] for x in part.operands]
                (values[part],) = part.primitive.bind(arrays, part.params or {})
        return values[self]


def _degree(primitive: Primitive, degrees: Sequence[int]) -> int | None:
    if primitive is square:
        return 2 * degrees[0]
    if primitive in (mul, solve, masked_solve) or primitive.hints.contracts:
        return sum(degrees)
    if primitive is div and degrees[1]:
        return None
    return max(degrees) if primitive.masking or not any(degrees) else None


def _long_axes(shape: Shape) -> list[int]:
    return [axis for axis, length in enumerate(shape) if length > 1]


def _axes(
    primitive: Primitive, xs: Sequence[Array], params: Params, own: list[frozenset[int]], y: Array
) -> tuple[set[int], bool]:
    """The result's axes that may number the values, and whether it sums over such an axis."""
    first, x = own[0], xs[0]
    if primitive.hints.contracts:
        *terms, result = str(params["subscripts"]).replace("->", ",").split(",")
        labels = {term[axis] for term, axes in zip(terms, own) for axis in axes}
        return {n for n, label in enumerate(result) if label in labels}, not labels <= set(result)
    if primitive is reduce_sum:
        kept = [axis for axis in range(x.ndim) if axis not in cast(Axes, params["axes"])]
        return {n for n, axis in enumerate(kept) if axis in first}, not first <= set(kept)
    if primitive is permute:
        return {n for n, axis in enumerate(cast(Axes, params["order"])) if axis in first}, False
    if primitive is broadcast:
        return {axis + y.ndim - x.ndim for axis in first}, False
    if primitive.elementwise:
        return set().union(*own), False
    before, after = _long_axes(x.shape), _long_axes(y.shape)
    if primitive is reshape and [x.shape[n] for n in before] == [y.shape[n] for n in after]:
        return {new for old, new in zip(before, after) if old in first}, False
    return set(after) if any(own) else set(), primitive in (solve, masked_solve)


def applied(
    primitive: Primitive,
    operands: Sequence[Array],
    params: Params,
    known: Sequence[Expression | None],
    result: Array,
) -> Expression | None:
    """The expression for an application, or None if it is not worth following."""
    source = next((x.source for x in known if x and x.source is not None), None)
    known = [x if x and (x.source is source or x.source is None) else None for x in known]
    degree = _degree(primitive, [x.degree if x else 0 for x in known])
    if degree is None or degree > 2 or has_effects(primitive, params):
        return None
    axes, sums = _axes(
        primitive, operands, params, [x.axes if x else frozenset() for x in known], result
    )
    parts = [part or x._kept() for part, x in zip(known, operands)]
    whole = Expression(source, degree, frozenset(axes), 0, primitive, parts, params, sums)
    return whole if len(whole.parts()) <= _LARGEST else None
