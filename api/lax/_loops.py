"""Loops that are staged once, whatever their number of steps."""

import operator
from functools import partial
from typing import NamedTuple, SupportsIndex

from pullback._frontend.arrays import describe, promoted
from pullback._frontend.boundary import Function, as_pair, check_callable, named_like, public
from pullback._frontend.known_values import known_value
from pullback._frontend.trees import Flattened, FlatTree, weak_types, with_arrays, with_weak_types
from pullback._transforms.chunks import checked_chunk_size, map_in_chunks
from pullback._transforms.entry import transformed
from pullback._transforms.staging import Traced
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.errors import ShapeError
from pullback.core.options import options
from pullback.core.types import BOOL, ArrayType
from pullback.lax._carry import Carry, stage_body
from pullback.lax._staging import closed, scalar, stage_call
from pullback.lax._unstaged import python_scan
from pullback.primitives.control.scan import run_scan
from pullback.primitives.control.while_loop import while_
from pullback.primitives.structural.sums import batch_all

__all__ = ["fori_loop", "map", "scan", "while_loop"]


class _Counted(NamedTuple):
    """The carry of a `fori_loop`."""

    i: Array
    value: object


def _length(xs: FlatTree, length: SupportsIndex | None, name: str) -> int:
    found = {} if length is None else {operator.index(length): "length"}
    for position, x in enumerate(xs.arrays):
        where = f"xs{tree.leaf_path(xs.structure, position)}"
        if not x.shape:
            raise ShapeError(f"{name}: {where} is a scalar, so it has no rows. Close over it.")
        found.setdefault(x.shape[0], where)
    if len(found) != 1 or min(found) < 0:
        sizes = ", ".join(f"{size} for {where}" for size, where in found.items())
        raise ShapeError(
            f"{name}: needs one number of steps, from the first axis of xs or from length, but "
            f"has {sizes or 'none'}."
        )
    return min(found)


@transformed
def _scan(
    name: str,
    f: Function,
    init: object,
    xs: object,
    length: SupportsIndex | None,
    reverse: bool,
    unroll: int,
) -> tuple[object, object]:
    check_callable(f, name)
    rows = FlatTree.of(xs, f"{name}: xs")
    steps = _length(rows, length, name)
    if operator.index(unroll) < 0:
        raise ValueError(f"{name}: unroll must be a boolean or not negative, but is {unroll}.")
    row = rows.holding([Filled(x.type.with_shape(x.shape[1:]), 0) for x in rows.arrays])

    def step(carry: object, x: object) -> tuple[object, ...]:
        return tuple(as_pair(f(carry, x), f"{name}: the body", "(carry, y), where y may be None"))

    if options.disable_jit and steps:
        return python_scan(step, init, rows, steps, bool(reverse))
    traced, carry = stage_body(
        lambda carry: stage_call(named_like(f, step), (carry, row), name),
        lambda traced: traced.structure.children()[0],
        init,
        name,
    )
    (body,), consts = closed(traced)
    parts = Carry.of(body, consts, carry.arrays)
    results = run_scan(
        parts.loop(body),
        [*parts.operands, *rows.arrays],
        length=steps,
        reverse=bool(reverse),
        unroll=steps if unroll is True else 1 if unroll is False else int(unroll) or steps,
    )
    last, ys = parts.results(results)
    stacked = with_weak_types(ys, traced.weak[len(last) :])
    return carry.holding(last), traced.structure.children()[1].unflatten(stacked)


@public
def scan(
    f: Function,
    init: object,
    xs: object = None,
    length: SupportsIndex | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[object, object]:
    """Run `carry, y = f(carry, x)` for each row of `xs`. Returns the last carry and all the ys.

    Args:
        init: the first carry, a tree whose types `f` must keep.
        length: the number of steps, if `xs` does not show it.
        reverse: start at the last row. The ys still line up with the xs.
        unroll: how many steps XLA joins into one; True for all.

    >>> pb.lax.scan(lambda total, x: (total + x, total), 0.0, pnp.array([1.0, 2.0, 3.0]))
    (Array(6.), Array([0., 1., 3.]))
    """
    return _scan("scan", f, init, xs, length, reverse, unroll)


@transformed
def _while(name: str, cond_fun: Function, body_fun: Function, init: object) -> object:
    def stage(function: Function, carry: object) -> Traced:
        return stage_call(function, [carry], name)

    while options.disable_jit:
        init = with_arrays(init)
        goes_on = known_value(scalar(cond_fun(init), f"{name}: the condition"))
        if goes_on is None:
            # It is staged or batched, so the remaining steps have to be staged too.
            break
        if not goes_on:
            return init
        init = body_fun(init)
    traced, carry = stage_body(partial(stage, body_fun), lambda body: body.structure, init, name)
    condition = stage(cond_fun, carry.value)
    found = condition.program.output_types
    if condition.structure != tree.LEAF or found != [ArrayType((), BOOL)]:
        shown = found[0] if condition.structure == tree.LEAF else tree.describe(condition.structure)
        raise TypeError(
            f"{name}: cond_fun must return a boolean scalar, but returned {shown}. "
            "Compare it with something, and reduce it with .any() or .all()."
        )
    (test, body), consts = closed(condition, traced)
    parts = Carry.of(body, consts, carry.arrays)
    params = {"test": parts.reading(test), **parts.loop(body).params}
    return carry.holding(parts.results(while_.bind(parts.operands, params))[0])


@public
def while_loop(cond_fun: Function, body_fun: Function, init_val: object) -> object:
    """Run `value = body_fun(value)` for as long as `cond_fun(value)` holds.

    It has derivatives in both modes. Reverse mode needs no bound on the steps: it goes back from a
    fixed number of checkpoints, and computes the other states again.

    >>> def last_power(x):
    ...     return pb.lax.while_loop(lambda p: p < 100, lambda p: p * x, 1.0)
    >>> pb.jit(pb.value_and_grad(last_power))(5.0)
    (Array(125.), Array(75.))
    """
    return _while("while_loop", cond_fun, body_fun, init_val)


@public
def fori_loop(
    lower: object,
    upper: object,
    body_fun: Function,
    init_val: object,
    *,
    unroll: int | bool | None = None,
) -> object:
    """Run `value = body_fun(i, value)` for `i` from `lower` up to but not including `upper`.

    It is a `scan` if the bounds are known integers, and a `while_loop` otherwise.

    >>> pb.lax.fori_loop(1, 5, lambda i, product: product * i, 1)
    Array(24)
    """
    check_callable(body_fun, "fori_loop")
    bounds = [scalar(lower, "fori_loop: lower"), scalar(upper, "fori_loop: upper")]
    first, end = promoted(bounds)
    if first.dtype.kind in "bc":
        raise TypeError(f"fori_loop: the bounds must be real numbers, but are {describe(bounds)}.")
    low, high = (known_value(x) if x.dtype.kind in "iu" else None for x in bounds)
    start = _Counted(first._with_weak_type(all(weak_types(bounds))), init_val)

    def step(state: _Counted) -> _Counted:
        return _Counted(state.i + 1, body_fun(*state))

    if low is not None and high is not None:
        steps = max(int(high) - int(low), 0)
        body = named_like(body_fun, lambda state, _: (step(state), None))
        last, _ = _scan(
            "fori_loop", body, start, None, steps, False, 1 if unroll is None else unroll
        )
    elif unroll in (None, False, 1) and unroll is not True:
        last = _while("fori_loop", lambda state: state.i < end, named_like(body_fun, step), start)
    else:
        raise ValueError("fori_loop: unroll needs bounds that are known integers, not traced.")
    assert isinstance(last, _Counted)
    return last.value


@public
def map(f: Function, xs: object, *, batch_size: SupportsIndex | None = None) -> object:
    """`f` applied to each row of `xs` in turn, or to `batch_size` rows at once by `vmap`.

    >>> pb.lax.map(pnp.sum, pnp.ones((3, 2)), batch_size=2)
    Array([2., 2., 2.])
    """
    check_callable(f, "map")
    if batch_size is None:
        return _scan("map", named_like(f, lambda _, x: (None, f(x))), None, xs, None, False, 1)[1]
    rows = FlatTree.of((xs,), "map: xs")
    size = _length(FlatTree.of(xs, "map: xs"), None, "map")
    function = Flattened(f, rows.structure, weak_types(rows.arrays), "map")
    chunk = checked_chunk_size(batch_size or None, "map")
    run = transformed(map_in_chunks)
    return function.result(batch_all(size, *run("map", function, rows.arrays, size, chunk, True)))
