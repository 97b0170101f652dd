"""A loop of a known, positive length, which reads a row of its xs and writes one of its ys."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TypedDict, Unpack

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags, cut, merge, omit, pick, present
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Control, Hints, Iterate, Primitive, Tangent
from pullback.core.program import Atom, Equation, Program
from pullback.core.trace import FlatFunction
from pullback.core.types import ArrayType, Value
from pullback.interpreters.autodiff.cotangents import Cotangent, Masked
from pullback.interpreters.autodiff.masks import BY_RULE
from pullback.interpreters.autodiff.packing import Form
from pullback.interpreters.autodiff.partial_eval import Recorder, split_program
from pullback.interpreters.backends.numpy_code import compile_numpy
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import pruned_equation
from pullback.interpreters.passes.rewire import hoist, share_captured
from pullback.interpreters.passes.rewrite import Origins
from pullback.interpreters.passes.switches import switches
from pullback.interpreters.stage import stage
from pullback.primitives.control.batching import batched_as
from pullback.primitives.control.loop import Adjoint, Derivative, Loop
from pullback.primitives.control.scan_products import move_products
from pullback.primitives.control.sparsity import through_scan
from pullback.primitives.rules import Primals, Tangents
from pullback.primitives.structural.joining import stack
from pullback.primitives.structural.layout import move_axis
from pullback.primitives.structural.slicing import row


class Order(TypedDict):
    length: int
    reverse: bool
    unroll: int


def run_scan(loop: Loop, operands: Primals, **order: Unpack[Order]) -> list[Array]:
    """Bind a scan, after the work that is the same at every step."""
    consts, carry, xs = loop.inputs(operands)
    if not order["length"]:
        return carry + [zeros(type.stacked(0)) for type in loop.body.output_types[loop.carries :]]
    before, body = hoist(loop.body, loop.consts)
    consts = evaluate(before, *consts)
    return scan.bind(consts + carry + xs, {**Loop(body, len(consts), len(carry)).params, **order})


def scan_function(
    step: FlatFunction, carry: Primals, xs: Primals, length: int, reverse: bool
) -> list[Array]:
    """A scan of a function of the carry and the rows, which may close over arrays."""
    types = [x.type for x in carry] + [x.type.with_shape(x.shape[1:]) for x in xs]
    (body,), consts = share_captured([stage(step, types, "scan")])
    loop = Loop(body, len(consts), len(carry))
    return run_scan(loop, [*consts, *carry, *xs], length=length, reverse=reverse, unroll=1)


def lane_by_lane(
    function: FlatFunction, size: int, operands: Primals, batched: Sequence[bool]
) -> list[Array]:
    """A function's results for each lane of the batched operands, one lane after the other."""
    shared, lanes = omit(operands, batched), pick(operands, batched)
    return scan_function(
        lambda *lane: function(*merge(batched, lane, shared)), [], lanes, size, reverse=False
    )


def _abstract(
    *types: ArrayType, body: Program, consts: int, carries: int, **order: Unpack[Order]
) -> list[ArrayType]:
    fixed, carry, rows = cut(body.input_types, consts, carries)
    expected = fixed + carry + [x.stacked(order["length"]) for x in rows]
    if list(types) != expected or body.output_types[:carries] != carry:
        raise ShapeError(f"scan: the operands {list(types)} do not fit a body for {expected}.")
    return carry + [y.stacked(order["length"]) for y in body.output_types[carries:]]


def _numpy(
    *values: Value, body: Program, consts: int, carries: int, **order: Unpack[Order]
) -> list[Value]:
    step = compile_numpy(body)
    fixed, carry, xs = cut(values, consts, carries)
    ys = [np.empty(*y.stacked(order["length"])) for y in body.output_types[carries:]]
    for number in range(order["length"])[:: -1 if order["reverse"] else 1]:
        results = step(*fixed, *carry, *[x[number] for x in xs])
        carry = results[:carries]
        for y, value in zip(ys, results[carries:]):
            y[number] = value
    return carry + ys


def _xla(
    *arrays: jax.Array, body: Program, consts: int, carries: int, **order: Unpack[Order]
) -> list[jax.Array]:
    fixed, start, xs = cut(arrays, consts, carries)

    def step(
        carry: list[jax.Array], rows: list[jax.Array]
    ) -> tuple[list[jax.Array], list[jax.Array]]:
        results = lower(body, *fixed, *carry, *rows)
        return results[:carries], results[carries:]

    carry, ys = lax.scan(step, start, xs, **order)
    return [*carry, *ys]


def _jvp(
    primals: Primals,
    tangents: Tangents,
    body: Program,
    consts: int,
    carries: int,
    **order: Unpack[Order],
) -> tuple[list[Array], list[Tangent]]:
    derivative = Derivative.of(Loop(body, consts, carries), present(tangents)[0])
    operands = derivative.operands(primals, tangents)
    return derivative.results(scan.bind(operands, {**derivative.loop.params, **order}))


def _run_known(
    loop: Loop, operands: Primals, residuals: int, order: Order
) -> tuple[list[Array], list[Array], Flags]:
    """Run a loop whose last ys are residuals: its results, those, and which are stacked.

    A residual is not stacked if it is the same at every step, and never stacked a second time.
    """
    consts, carry, xs = loop.inputs(operands)
    before, body = hoist(loop.body, loop.consts)
    consts = evaluate(before, *consts)
    const_vars, _, x_vars = cut(body.inputs, len(consts), loop.carries)
    values = dict(zip(map(id, const_vars + x_vars), consts + xs))
    count = len(body.outputs) - residuals
    outputs, wanted = cut(body.outputs, count)
    stored = {id(atom) for atom in outputs[loop.carries :]} | set(values)
    outputs += {id(atom): atom for atom in wanted if id(atom) not in stored}.values()
    program = Program(body.inputs, body.equations, outputs)
    params = {**Loop(program, len(consts), loop.carries).params, **order}
    results = scan.bind(consts + carry + xs, params)
    values = dict(zip(map(id, outputs[loop.carries :]), results[loop.carries :])) | values
    invariant = set(map(id, const_vars))
    stacked = tuple(id(atom) not in invariant for atom in wanted)
    return results[:count], [values[id(atom)] for atom in wanted], stacked


def _split(
    recorder: Recorder,
    operands: Primals,
    unknown: Flags,
    body: Program,
    consts: int,
    carries: int,
    **order: Unpack[Order],
) -> list[Array]:
    loop = Loop(body, consts, carries)
    unknown = loop.unknown(unknown)
    split = split_program(body, unknown, loop.carried(unknown))
    # The known inputs that the unknown part reads are residuals like any other.
    forwarded = pick(split.known.inputs, omit(split.needed, unknown))
    early = Program(split.known.inputs, split.known.equations, [*split.known.outputs, *forwarded])
    known, residuals, stacked = _run_known(
        loop.taking(early, [not flag for flag in unknown]),
        omit(operands, unknown),
        len(split.unknown.inputs) - sum(unknown),
        order,
    )
    computed, needed = cut(split.unknown.inputs, len(split.unknown.inputs) - sum(split.needed))
    linear = pick(unknown, split.needed)
    residual_vars = computed + omit(needed, linear)
    late = Program(
        [*omit(residual_vars, stacked), *pick(needed, linear), *pick(residual_vars, stacked)],
        split.unknown.equations,
        split.unknown.outputs,
    )
    _, linear_consts, linear_carries = loop.taking(late, unknown)
    results = recorder.record(
        scan,
        [*omit(residuals, stacked), *pick(operands, unknown), *pick(residuals, stacked)],
        {**Loop(late, stacked.count(False) + linear_consts, linear_carries).params, **order},
    )
    return merge(split.unknown_outputs, results, known)


def _transpose(
    cotangents: Sequence[Cotangent],
    *operands: Atom,
    body: Program,
    consts: int,
    carries: int,
    **order: Unpack[Order],
) -> list[Cotangent]:
    adjoint = Adjoint.of(Loop(body, consts, carries), operands, cotangents)
    order["reverse"] = not order["reverse"]
    results = adjoint.cotangents(run_scan(adjoint.loop, adjoint.operands, **order))
    # There is a step, so a mask that only the first needed is gone by the end.
    return [
        result.value if isinstance(result, Masked) and form is Form.PLAIN else result
        for result, form in zip(results, adjoint.step_forms)
    ]


def _batch(
    size: int,
    operands: Primals,
    batched: Flags,
    body: Program,
    consts: int,
    carries: int,
    **order: Unpack[Order],
) -> tuple[list[Array], Flags]:
    loop, wanted, batched_out = Loop(body, consts, carries).batched(size, batched)

    def rows_first(arrays: Primals, flags: Flags, start: int) -> list[Array]:
        return [
            move_axis(x, 0, 1) if flag and position >= start else x
            for position, (x, flag) in enumerate(zip(arrays, flags))
        ]

    operands = rows_first(batched_as(size, operands, batched, wanted), wanted, consts + carries)
    results = scan.bind(operands, {**loop.params, **order})
    return rows_first(results, batched_out, carries), batched_out


def loop_of(equation: Equation) -> Loop:
    body, consts, carries = (equation.params[name] for name in Loop._fields)
    assert isinstance(body, Program)
    assert isinstance(consts, int)
    assert isinstance(carries, int)
    return Loop(body, consts, carries)


def _prune(equation: Equation, used: list[bool]) -> Equation:
    loop, taken, kept = loop_of(equation).pruned(used)
    return pruned_equation(equation, taken, kept, **loop.params)


def _unfold(
    iterate: Iterate,
    *operands: Array,
    body: Program,
    consts: int,
    carries: int,
    **order: Unpack[Order],
) -> list[Array]:
    fixed, carry, xs = cut(operands, consts, carries)
    direction, rows = slice(None, None, -1 if order["reverse"] else 1), []
    for number in range(order["length"])[direction]:
        carry, ys = cut(
            iterate(number, body, *fixed, *carry, *(row(x, number) for x in xs)), carries
        )
        rows.append(ys)
    return carry + list(map(stack, zip(*rows[direction])))


def _rewrite(
    origin: Origins,
    *operands: Array,
    body: Program,
    consts: int,
    carries: int,
    **order: Unpack[Order],
) -> list[Array] | None:
    if not switches.move_products:
        return None
    loop = Loop(body, consts, carries)
    return move_products(partial(run_scan, **order), loop, operands, order["length"])


scan: Primitive = Primitive(
    "scan",
    abstract=_abstract,
    numpy=_numpy,
    xla=_xla,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    masking=BY_RULE,
    multiple=True,
    view=True,
    control=Control(unfold=_unfold, split=_split),
    sparsity=through_scan,
    hints=Hints(rewrite=_rewrite, prune=_prune, fusible=True),
)
