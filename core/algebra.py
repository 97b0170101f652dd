"""The few operations that interpreters themselves need. `pullback.primitives` supplies them."""

from collections.abc import Callable, Sequence

from pullback.core.array import Array
from pullback.core.trace import FlatFunction
from pullback.core.types import DType


class Algebra:
    # add(x, y), which is "or" for masks
    add: Callable[[Array, Array], Array]
    cast: Callable[[Array, DType], Array]
    # keep(mask, x): `x` where the mask is true, and zero elsewhere
    keep: Callable[[Array, Array], Array]
    # repeat(x, size): `size` copies along a new first axis
    repeat: Callable[[Array, int], Array]
    # stack(arrays), and row(x, number), which undoes it
    stack: Callable[[Sequence[Array]], Array]
    row: Callable[[Array, int], Array]
    # write_row(x, value, number), where the number is an array
    write_row: Callable[[Array, Array, Array], Array]
    # scan(step, carry, xs, length, reverse): `step(*carry, *rows)` gives `(*carry, *ys)`
    scan: Callable[[FlatFunction, Sequence[Array], Sequence[Array], int, bool], list[Array]]
    # lane_by_lane(function, size, operands, batched): a loop over the first axis
    lane_by_lane: Callable[[FlatFunction, int, Sequence[Array], Sequence[bool]], list[Array]]


algebra = Algebra()
