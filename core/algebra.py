"""The few operations that interpreters themselves need. `pullback.primitives` supplies them."""

from collections.abc import Callable

from pullback.core.array import Array


class Algebra:
    # add(x, y), which is "or" for masks
    add: Callable[[Array, Array], Array]
    # keep(mask, x): `x` where the mask is true, and zero elsewhere
    keep: Callable[[Array, Array], Array]
    # repeat(x, size): `size` copies along a new first axis
    repeat: Callable[[Array, int], Array]


algebra = Algebra()
