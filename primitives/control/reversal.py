"""Visiting a loop's states in reverse, from a fixed stack of checkpoints.

The schedule is binomial (A. Griewank, 1992): with `s` free slots, and no step computed more than
`r` times, `comb(s + r, r)` states can be visited. So the cost grows more slowly than `n log n`.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled, HostArray, zeros
from pullback.core.flags import cut
from pullback.core.trace import FlatFunction
from pullback.core.types import INDEX, ArrayType, Value
from pullback.primitives.elementwise.arithmetic import sub
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.kinks import minimum
from pullback.primitives.elementwise.logic import less
from pullback.primitives.indexing.dynamic import read_row, write_row
from pullback.primitives.rules import Primals
from pullback.primitives.structural.sums import stretched, summed

_FEWEST_SLOTS, _MOST_SLOTS = 16, 64
_STACK_BYTES = 1 << 26
# With the fewest slots, this many repeats reach beyond 10 ** 12 steps.
_MOST_REPEATS = 32
_ZERO = Filled(ArrayType((), INDEX), 0)


def _slots(state: Sequence[Array] | Sequence[Value]) -> int:
    fitting = _STACK_BYTES // max(sum(x.nbytes for x in state), 1)
    return min(max(fitting, _FEWEST_SLOTS), _MOST_SLOTS)


@cache
def _reach() -> list[list[int]]:
    """`[s][r]`: how many states `s` slots can visit with `r` repeats."""
    return [
        [min(math.comb(s + r, r), 2**62) for r in range(_MOST_REPEATS)]
        for s in range(_MOST_SLOTS + 1)
    ]


def on_values(
    count: int,
    step: Callable[..., list[Value]],
    body: Callable[..., list[Value]],
    carry: list[Value],
    state: list[Value],
) -> list[Value]:
    """Apply `carry = body(*carry, *state)` to the first `count` states, from the last."""
    reach, slots = _reach(), _slots(state)
    stack = [(0, state)]
    for end in range(count, 0, -1):
        while (distance := end - stack[-1][0]) > 1:
            position, state = stack[-1]
            free = slots + 1 - len(stack)
            fewer = bisect_left(reach[free], distance) - 1
            advance = min(reach[free][fewer], distance - reach[free - 1][fewer])
            for _ in range(advance):
                state = step(*state)
            stack.append((position + advance, state))
        carry = body(*carry, *stack.pop()[1])
    return carry


def next_checkpoint(distance: Array, free: Array) -> Array:
    """How far to go before the next checkpoint, as `on_values` works it out."""
    table = HostArray(np.array(_reach(), INDEX))
    own, fewer_slots = read_row(table, free), read_row(table, sub(free, 1))
    fewer = sub(summed(cast(less(own, stretched(distance, own.shape)), INDEX), (0,)), 1)
    return minimum(read_row(own, fewer), sub(distance, read_row(fewer_slots, fewer)))


def staged(
    run_while: Callable[[Callable[..., Array], FlatFunction, Primals], list[Array]],
    count: Array,
    step: FlatFunction,
    body: FlatFunction,
    carry: Primals,
    state: Primals,
) -> list[Array]:
    """`on_values` as loops, whose stack has an array for the positions and each part of a state."""
    slots = _slots(state)

    def top_of(top: Array, stack: Primals) -> list[Array]:
        return [read_row(column, top) for column in stack]

    def go_back(end: Array, top: Array, *rest: Array) -> list[Array]:
        last = sub(end, 1)

        def push(top: Array, *stack: Array) -> list[Array]:
            position, *saved = top_of(top, stack)
            goal = add(position, next_checkpoint(sub(end, position), sub(slots, top)))
            reached = run_while(
                lambda position, *_: less(position, goal),
                lambda position, *state: [add(position, 1), *step(*state)],
                [position, *saved],
            )
            top = add(top, 1)
            return [top, *(write_row(column, x, top) for column, x in zip(stack, reached))]

        current, stack = cut(rest, len(carry))
        top, *stack = run_while(
            lambda top, positions, *_: less(read_row(positions, top), last), push, [top, *stack]
        )
        return [last, sub(top, 1), *body(*current, *top_of(top, stack[1:])), *stack]

    stack = [write_row(zeros(x.type.stacked(slots + 1)), x, _ZERO) for x in (_ZERO, *state)]
    results = run_while(lambda end, *_: less(0, end), go_back, [count, _ZERO, *carry, *stack])
    return results[2 : 2 + len(carry)]
