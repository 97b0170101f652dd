"""Running totals of any associative operation, in logarithmic depth."""

from collections.abc import Sequence

import pullback.numpy as pnp
from pullback._frontend.axes import one_axis
from pullback._frontend.boundary import Function, check_callable, public
from pullback._frontend.trees import FlatTree, flatten_arrays
from pullback._transforms.entry import transformed
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.lax._operations import mul
from pullback.primitives.elementwise.casts import cast, widened
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import reshaped
from pullback.primitives.structural.slicing import along, sliced

__all__ = ["associative_scan"]


class _Scan:
    def __init__(self, fn: Function, elems: FlatTree, axis: int) -> None:
        self.fn = fn
        self.elems = elems
        self.axis = axis

    def take(self, arrays: Sequence[Array], part: slice) -> list[Array]:
        axis = self.axis
        return [sliced(x, along(x.shape, axis, range(x.shape[axis])[part])) for x in arrays]

    def combine(self, left: Sequence[Array], right: Sequence[Array]) -> list[Array]:
        value = self.fn(self.elems.holding(left), self.elems.holding(right))
        arrays, structure = flatten_arrays(value, "associative_scan: the result")
        if structure != self.elems.structure:
            complaint = "associative_scan: fn must return the structure of elems"
            raise tree.mismatch(self.elems.structure, structure, complaint)
        for x, y in zip(left, arrays):
            if x.type != y.type:
                raise ShapeError(
                    f"associative_scan: fn must keep types, but made {y.type} of {x.type}. "
                    "It gets many elements at once: write it elementwise, or wrap it in vmap."
                )
        return arrays

    def alternate(self, first: Array, second: Array) -> Array:
        before, length, after = (
            first.shape[: self.axis],
            first.shape[self.axis],
            first.shape[self.axis + 1 :],
        )
        columns = [reshaped(x, (*before, length, 1, *after)) for x in (first, second)]
        return reshaped(concatenate(*columns, axis=self.axis + 1), (*before, 2 * length, *after))

    def run(self, arrays: list[Array]) -> list[Array]:
        """Totals of pairs give every second total, and one more step gives those between."""
        length = arrays[0].shape[self.axis]
        if length < 2:
            return arrays
        pairs = self.combine(
            self.take(arrays, slice(0, -1, 2)), self.take(arrays, slice(1, None, 2))
        )
        odd = self.run(pairs)
        parts = [self.take(arrays, slice(1))]
        if between := (length - 1) // 2:
            leading = self.take(odd, slice(between))
            even = self.combine(leading, self.take(arrays, slice(2, None, 2)))
            parts.append(list(map(self.alternate, leading, even)))
        if length % 2 == 0:
            parts.append(self.take(odd, slice(-1, None)))
        return [concatenate(*pieces, axis=self.axis) for pieces in zip(*parts)]


@public
def associative_scan(fn: Function, elems: object, reverse: bool = False, axis: int = 0) -> object:
    """`[a, fn(a, b), fn(fn(a, b), c), ...]` along an axis of a tree, for an associative `fn`.

    `fn` combines many elements at once, so it must work along that axis as `pnp.add` does.

    >>> pb.lax.associative_scan(pnp.maximum, pnp.array([2, 1, 5, 3]))
    Array([2, 2, 5, 5])
    """
    check_callable(fn, "associative_scan")
    given = FlatTree.of(elems, "associative_scan: elems")
    if not given.arrays:
        return elems
    position = one_axis(axis, given.arrays[0].ndim, "associative_scan")
    if len({x.shape[position : position + 1] for x in given.arrays}) > 1:
        shapes = [x.shape for x in given.arrays]
        raise ShapeError(f"associative_scan: the shapes {shapes} differ along axis {position}.")
    scan, order = _Scan(fn, given, position), slice(None, None, -1 if reverse else 1)
    arrays = scan.take(given.arrays, order)
    # Another function may depend on the dtype, so it gets what the caller gave.
    accumulates = fn in (pnp.add, pnp.multiply, pnp.logaddexp, mul)
    totals = transformed(scan.run)(list(map(widened, arrays)) if accumulates else arrays)
    return given.holding([cast(y, x.dtype) for y, x in zip(scan.take(totals, order), arrays)])
