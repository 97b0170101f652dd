"""A loop of a known, positive length, which reads a row of its xs and writes one of its ys."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TypeAlias, TypedDict, Unpack, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags, cut, merge, omit, pick, present
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Control, Hints, Iterate, Primitive, Tangent
from pullback.core.program import Atom, Equation, Program
from pullback.core.trace import FlatFunction, Params
from pullback.core.types import ArrayType, Value
from pullback.interpreters.autodiff.cotangents import Cotangent, Masked
from pullback.interpreters.autodiff.mask_trace import MaskTrace
from pullback.interpreters.autodiff.masks import by_rule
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
from pullback.primitives.control.magnitudes import follow_across
from pullback.primitives.control.masked_loop import MaskedLoop
from pullback.primitives.control.scan_products import move_products
from pullback.primitives.control.sparsity import through_scan
from pullback.primitives.rules import Primals, Tangents
from pullback.primitives.structural.joining import stack
from pullback.primitives.structural.layout import move_axis
from pullback.primitives.structural.slicing import row

_Buffers: TypeAlias = list["jax.Array"]


class Order(TypedDict):
    length: int
    reverse: bool
    unroll: int


def _parts(params: Params) -> tuple[Loop, Order]:
    return Loop.of(params), cast(Order, {name: params[name] for name in Order.__annotations__})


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


def _abstract(*types: ArrayType, **params: object) -> list[ArrayType]:
    loop, order = _parts(params)
    fixed, carry, rows = loop.inputs(loop.body.input_types)
    new_carry, ys = cut(loop.body.output_types, loop.carries)
    expected = fixed + carry + [x.stacked(order["length"]) for x in rows]
    if list(types) != expected or new_carry != carry:
        raise ShapeError(f"scan: the operands {list(types)} do not fit a body for {expected}.")
    return carry + [y.stacked(order["length"]) for y in ys]


def _numpy(*values: Value, **params: object) -> list[Value]:
    (body, consts, carries), order = _parts(params)
    step = compile_numpy(body)
    fixed, carry, xs = cut(values, consts, carries)
    ys = [np.empty(*y.stacked(order["length"])) for y in body.output_types[carries:]]
    for number in range(order["length"])[:: -1 if order["reverse"] else 1]:
        results = step(*fixed, *carry, *[x[number] for x in xs])
        carry = results[:carries]
        for y, value in zip(ys, results[carries:]):
            y[number] = value
    return carry + ys


def _xla(*arrays: jax.Array, **params: object) -> list[jax.Array]:
    loop, order = _parts(params)
    fixed, start, xs = loop.inputs(arrays)

    def step(carry: _Buffers, rows: _Buffers) -> tuple[_Buffers, _Buffers]:
        results = lower(loop.body, *fixed, *carry, *rows)
        return results[: loop.carries], results[loop.carries :]

    carry, ys = lax.scan(step, start, xs, **order)
    return [*carry, *ys]


def _jvp(
    primals: Primals, tangents: Tangents, **params: object
) -> tuple[list[Array], list[Tangent]]:
    derivative = Derivative.of(Loop.of(params), present(tangents)[0])
    operands = derivative.operands(primals, tangents)
    return derivative.results(scan.bind(operands, params | derivative.loop.params))


def _run_known(
    loop: Loop, operands: Primals, residuals: int, order: Order
) -> tuple[list[Array], list[Array], Flags]:
    """Run a loop whose last ys are residuals: its results, those, and which are stacked.

    Only what the loop computes anew at each step becomes a y. A residual that depends on the consts
    alone is computed once, before the loop. One that is a row of the xs, or is a y already, has its
    stack there.
    """
    consts, carry, xs = loop.inputs(operands)
    before, body = hoist(loop.body, loop.consts)
    consts = evaluate(before, *consts)
    const_vars, _, x_vars = cut(body.inputs, len(consts), loop.carries)
    # From here on, `values` has the array that stands outside the loop for a variable of its body.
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


def _split(recorder: Recorder, operands: Primals, unknown: Flags, **params: object) -> list[Array]:
    """Two scans: one of what is known, which runs now, and one of the rest, which is recorded.

    Under `grad`, the body `c = sin(c) * w` has become `c, dc = sin(c) * w, dc * cos(c) * w`, with
    `dc` unknown. The first scan carries `c`, and stacks `cos(c)` as a new y. The second carries
    `dc`, reads that stack as an x, and takes `w` as a const.
    """
    loop, order = _parts(params)
    # A carry that starts as known becomes unknown if any step mixes something unknown into it.
    unknown = loop.unknown(unknown)
    split = split_program(loop.body, unknown, loop.carried(unknown))

    # The known inputs that the unknown part reads are residuals like any other.
    forwarded = pick(split.known.inputs, omit(split.needed, unknown))
    early = Program(split.known.inputs, split.known.equations, [*split.known.outputs, *forwarded])
    known, residuals, stacked = _run_known(
        loop.taking(early, [not flag for flag in unknown]),
        omit(operands, unknown),
        len(split.unknown.inputs) - sum(unknown),
        order,
    )

    # Put the second body's inputs in a loop's order. The residuals that are the same at every step
    # go before the unknown consts, and the stacked ones after the unknown xs.
    computed, needed = cut(split.unknown.inputs, len(split.unknown.inputs) - sum(split.needed))
    linear = pick(unknown, split.needed)
    residual_vars = computed + omit(needed, linear)
    inputs = [*omit(residual_vars, stacked), *pick(needed, linear), *pick(residual_vars, stacked)]
    arrays = [*omit(residuals, stacked), *pick(operands, unknown), *pick(residuals, stacked)]
    late = loop.taking(Program(inputs, split.unknown.equations, split.unknown.outputs), unknown)
    late = late._replace(consts=stacked.count(False) + late.consts)
    return merge(split.unknown_outputs, recorder.record(scan, arrays, params | late.params), known)


def _transpose(cotangents: Sequence[Cotangent], *xs: Atom, **params: object) -> list[Cotangent]:
    loop, order = _parts(params)
    adjoint = Adjoint.of(loop, xs, cotangents)
    order["reverse"] = not order["reverse"]
    results = adjoint.cotangents(run_scan(adjoint.loop, adjoint.operands, **order))
    # A total starts out masked everywhere. If steps add plain terms to it, it ends with no mask,
    # as a scan has at least one step.
    return [
        result.value if isinstance(result, Masked) and form is Form.PLAIN else result
        for result, form in zip(results, adjoint.step_forms)
    ]


def _follow(trace: MaskTrace, *operands: Array, **params: object) -> list[Array]:
    loop, marks, marks_out = MaskedLoop.over(Loop.of(params), trace, operands)
    return trace.unpack(marks_out, scan.bind(trace.pack(operands, marks), params | loop.params))


def _batch(size: int, xs: Primals, batched: Flags, **params: object) -> tuple[list[Array], Flags]:
    loop, wanted, batched_out = Loop.of(params).batched(size, batched)

    def rows_first(arrays: Primals, flags: Flags, start: int) -> list[Array]:
        """Swap the axis of lanes with that of steps, from the array at `start` on."""
        return [
            move_axis(x, 0, 1) if flag and position >= start else x
            for position, (x, flag) in enumerate(zip(arrays, flags))
        ]

    operands = rows_first(batched_as(size, xs, batched, wanted), wanted, loop.consts + loop.carries)
    results = scan.bind(operands, params | loop.params)
    return rows_first(results, batched_out, loop.carries), batched_out


def _prune(equation: Equation, used: list[bool]) -> Equation:
    loop, taken, kept = Loop.of(equation.params).pruned(used)
    return pruned_equation(equation, taken, kept, **loop.params)


def _unfold(iterate: Iterate, *operands: Array, **params: object) -> list[Array]:
    loop, order = _parts(params)
    fixed, carry, xs = loop.inputs(operands)
    direction, rows = slice(None, None, -1 if order["reverse"] else 1), []
    for number in range(order["length"])[direction]:
        results = iterate(number, loop.body, *fixed, *carry, *(row(x, number) for x in xs))
        carry, ys = cut(results, loop.carries)
        rows.append(ys)
    return carry + list(map(stack, zip(*rows[direction])))


def _rewrite(origin: Origins, *operands: Array, **params: object) -> list[Array] | None:
    if not switches.move_products:
        return None
    loop, order = _parts(params)
    return move_products(partial(run_scan, **order), loop, operands, order["length"])


scan: Primitive = Primitive(
    "scan",
    abstract=_abstract,
    numpy=_numpy,
    xla=_xla,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    masking=by_rule(_follow),
    multiple=True,
    view=True,
    follower=follow_across,
    control=Control(unfold=_unfold, split=_split),
    sparsity=through_scan,
    hints=Hints(rewrite=_rewrite, prune=_prune, fusible=True),
)
