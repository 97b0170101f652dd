"""`scan` as a Python loop, for `disable_jit`."""

from collections.abc import Callable

from pullback._frontend.trees import FlatTree, with_arrays
from pullback.core import tree
from pullback.primitives.structural.joining import stack
from pullback.primitives.structural.slicing import row


def python_scan(
    step: Callable[[object, object], tuple[object, ...]],
    carry: object,
    xs: FlatTree,
    length: int,
    reverse: bool,
) -> tuple[object, object]:
    direction, ys = slice(None, None, -1 if reverse else 1), []
    for number in range(length)[direction]:
        x = xs.with_leaves(row(array, number) for array in xs.arrays)
        carry, y = step(with_arrays(carry), x)
        ys.append(FlatTree.of(y, "scan: y"))
        if ys[-1].structure != ys[0].structure:
            raise tree.mismatch(
                ys[0].structure, ys[-1].structure, "scan: y must keep its structure"
            )
    stacked = map(stack, zip(*(y.arrays for y in ys[direction])))
    return with_arrays(carry), ys[0].with_leaves(stacked)
