"""The sparsity rules of branches and loops."""

from __future__ import annotations

import importlib
import operator
from collections.abc import Sequence
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from pullback.core.flags import Flags, cut, either, fixpoint, merge, omit, pick
from pullback.core.lazy import scipy_sparse
from pullback.core.program import Program
from pullback.core.types import INDEX, Value
from pullback.interpreters.analysis.reach import Reach, moved_together, require_room
from pullback.interpreters.analysis.sparsity import follow
from pullback.primitives.control.batching import batch_program

if TYPE_CHECKING:
    from pullback.interpreters.analysis.reach import Table


def _without_constant(x: Reach) -> Reach:
    return Reach(x.rows, x.table)


def through_branches(index: Reach, *operands: Reach, branches: Sequence[Program]) -> list[Reach]:
    if (chosen := index.value()) is not None:
        return follow(branches[int(chosen)], *operands)
    results = zip(*(follow(branch, *operands) for branch in branches))
    return [_without_constant(reduce(operator.or_, alternatives)) for alternatives in results]


def _is_same(a: Reach, b: Reach) -> bool:
    return a.count() == b.count() == (a | b).count()


def _row(x: Reach, number: int) -> Reach:
    constant = x.constant and x.constant._replace(value=x.constant.value[number])
    return Reach(x.rows[number], x.table, constant)


def through_scan(
    *operands: Reach,
    body: Program,
    consts: int,
    carries: int,
    length: int,
    reverse: bool,
    unroll: int,
) -> list[Reach]:
    """Step by step, so that an index that comes from the counter is known.

    It stops early at a step that changes no pattern and has read no constant that varies.
    """
    fixed, carry, xs = cut(operands, consts, carries)
    if not carries and not any(equation.primitive.control for equation in body.equations):
        flags = (False,) * consts + (True,) * len(xs)
        return follow(batch_program(body, length, flags, (True,) * len(body.outputs))[0], *operands)
    relied: list[None] = []
    watch = frozenset([lambda: relied.append(None)])

    def watched(x: Reach) -> Reach:
        return Reach(
            x.rows,
            x.table,
            x.constant and x.constant._replace(watchers=x.constant.watchers | watch),
        )

    rows: list[list[Reach]] = []
    direction = slice(None, None, -1 if reverse else 1)
    for number in range(length)[direction]:
        relied.clear()
        varying = map(watched, carry + [_row(x, number) for x in xs])
        new, ys = cut(follow(body, *fixed, *varying), carries)
        rows.append(ys)
        settled = not relied and all(x.table is None for x in xs) and all(map(_is_same, carry, new))
        carry = new
        if settled and len(rows) < length:
            carry, rows = list(map(_without_constant, carry)), rows + [ys] * (length - len(rows))
            break
    return carry + [moved_together(lambda *r: np.stack(r), ys) for ys in zip(*rows[direction])]


def _flat(parts: Sequence[Reach]) -> Reach:
    return moved_together(lambda *rows: np.concatenate(rows, None), parts)


def _closure(step: Table) -> tuple[Value, Table]:
    """For a square matrix: the group of each row, and which columns any power links a group to."""
    graphs = importlib.import_module("scipy.sparse.csgraph")
    count, groups = graphs.connected_components(step, connection="strong")
    size = len(groups)
    members = scipy_sparse.csr_array(
        (np.ones(size, bool), (groups, np.arange(size))), (count, size)
    )
    linked = members @ step @ members.T + scipy_sparse.eye_array(count, dtype=bool, format="csr")
    while True:
        require_room(np.minimum(linked @ np.diff(linked.indptr).astype(INDEX), count).sum())
        linked, earlier = (linked @ linked).tocsr(), linked.nnz
        if linked.nnz == earlier:
            return groups, (linked @ members).tocsr()


def _after_any_steps(body: Program, fixed: list[Reach], carry: list[Reach]) -> list[Reach]:
    operands = fixed + list(map(_without_constant, carry))

    def one_step(moving: Flags) -> list[Reach]:
        fresh = Reach.inputs([x.shape for x in pick(operands, moving)])
        inputs = merge(moving, fresh, omit(operands, moving))
        return inputs[: len(fixed)] + follow(body, *inputs)

    def grow(moving: Flags) -> Flags:
        return either(moving, (x.table is not None for x in one_step(moving)))

    moving = fixpoint(grow, tuple(x.table is not None for x in operands))
    if not any(moving):
        return operands[len(fixed) :]
    start = _flat(pick(operands, moving))
    groups, linked = _closure(_flat(pick(one_step(moving), moving)).matrix(start.rows.size))
    reached = start.collected(linked.shape[:1], *linked.nonzero())
    parts = np.split(groups, np.cumsum([x.rows.size for x in pick(operands, moving)]))
    grown = (
        Reach(reached.rows[part].reshape(x.shape), reached.table)
        for part, x in zip(parts, pick(operands, moving))
    )
    return merge(moving, grown, omit(operands, moving))[len(fixed) :]


def through_while(
    *operands: Reach, test: Program, body: Program, consts: int, carries: int
) -> list[Reach]:
    fixed, carry = cut(operands, consts)
    while (goes_on := follow(test, *fixed, *carry)[0].value()) is not None:
        if not goes_on:
            return carry
        carry = follow(body, *fixed, *carry)
    return _after_any_steps(body, fixed, carry)
