"""Loops whose number of steps is found by running them.

Reverse mode has nowhere to stack their residuals. It counts the steps instead, and leaves a
`replay`: a loop of that many steps, whose xs are the states that `step` computes once more.
The transpose of a replay is a replay in the other direction.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypedDict, Unpack

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags, cut, merge, omit, pick, present
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Control, Hints, Iterate, Primitive, Tangent
from pullback.core.program import Atom, Equation, Program, Var, memoised
from pullback.core.trace import FlatFunction, under
from pullback.core.types import BOOL, INDEX, ArrayType, Value
from pullback.interpreters.analysis.sparsity import follow
from pullback.interpreters.autodiff.cotangents import Cotangent, Masked, needs_mask
from pullback.interpreters.autodiff.mask_trace import MaskTrace
from pullback.interpreters.autodiff.masks import by_rule
from pullback.interpreters.autodiff.partial_eval import Recorder, split_program
from pullback.interpreters.backends.numpy_code import compile_numpy
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import (
    inputs_read,
    prune_program,
    pruned_equation,
    without_effects,
)
from pullback.interpreters.passes.rewire import share_captured
from pullback.interpreters.stage import stage, stage_closed
from pullback.primitives.control import reversal
from pullback.primitives.control.batching import batch_program, batched_as
from pullback.primitives.control.cond import if_else
from pullback.primitives.control.lanes import choose_lanes, on_active_lanes
from pullback.primitives.control.loop import Adjoint, Derivative, Loop, ignoring
from pullback.primitives.control.magnitudes import follow_across
from pullback.primitives.control.masked_loop import MaskedLoop
from pullback.primitives.control.sparsity import through_while
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.logic import less
from pullback.primitives.reductions.extremes import reduce_max
from pullback.primitives.rules import Primals, Tangents, known
from pullback.primitives.structural.sums import stretched, summed

_ZERO = Filled(ArrayType((), INDEX), 0)


def run_while(test: Callable[..., Array], body: FlatFunction, start: Primals) -> list[Array]:
    """A loop of two functions of the carry, which may close over arrays."""
    types = [x.type for x in start]
    staged = [stage(f, types, "while_loop") for f in (lambda *carry: [test(*carry)], body)]
    (condition, step), consts = share_captured(staged)
    loop = Loop(step, len(consts), len(start))
    return while_.bind([*consts, *start], {"test": condition, **loop.params})


def _abstract(
    *types: ArrayType, test: Program, body: Program, consts: int, carries: int
) -> list[ArrayType]:
    given = list(types)
    expected = [given, [ArrayType((), BOOL)], given, given[consts:]]
    if [test.input_types, test.output_types, body.input_types, body.output_types] != expected:
        raise ShapeError(f"while: the operands {given} do not fit the test and the body.")
    return given[consts:]


def _numpy(*values: Value, test: Program, body: Program, consts: int, carries: int) -> list[Value]:
    goes_on, step = compile_numpy(test), compile_numpy(body)
    fixed, carry = cut(values, consts)
    while goes_on(*fixed, *carry)[0]:
        carry = step(*fixed, *carry)
    return carry


def _xla(
    *arrays: jax.Array, test: Program, body: Program, consts: int, carries: int
) -> list[jax.Array]:
    fixed, start = cut(arrays, consts)
    return lax.while_loop(
        lambda carry: lower(test, *fixed, *carry)[0],
        lambda carry: lower(body, *fixed, *carry),
        start,
    )


def _jvp(
    primals: Primals, tangents: Tangents, test: Program, body: Program, consts: int, carries: int
) -> tuple[list[Array], list[Tangent]]:
    derivative = Derivative.of(Loop(body, consts, carries), present(tangents)[0])
    ignored = [Var(type) for type in pick(test.input_types, derivative.nonzero)]
    params = {"test": ignoring(test, derivative.arranged(test.inputs, ignored))}
    operands = derivative.operands(primals, tangents)
    return derivative.results(while_.bind(operands, params | derivative.loop.params))


def _split(
    recorder: Recorder, operands: Primals, unknown: Flags, test: Program, **params: object
) -> list[Array]:
    """Run the known part of the loop and count its steps, and record a replay of the rest."""
    body, consts, _ = loop = Loop.of(params)
    unknown = loop.unknown(unknown)
    if split_program(test, unknown).unknown_outputs[0]:
        return recorder.record(while_, operands, {"test": test, **loop.params})
    linear = loop.carried(unknown)
    first = split_program(body, unknown, linear).known
    step = Program(first.inputs, first.equations, first.outputs[: linear.count(False)])
    early = loop.taking(step, [not flag for flag in unknown])
    fixed, start, _ = early.inputs(omit(operands, unknown))
    count, *results = run_while(
        lambda _, *state: evaluate(split_program(test, unknown).known, *fixed, *state)[0],
        lambda done, *state: [add(done, 1), *evaluate(step, *fixed, *state)],
        [_ZERO, *start],
    )

    # The replay keeps only the part of the state that the linear part needs.
    late, read = prune_program(without_effects(body), linear, unknown)
    early, taken, _ = early._replace(body=without_effects(step)).pruned(
        early.carried(tuple(omit(read, unknown))), (True,) * len(fixed) + (False,) * len(start)
    )
    kept = taken[len(fixed) :]
    const_vars, carry_vars, _ = loop.inputs(merge(read, late.inputs, omit(body.input_types, read)))
    late = ignoring(
        late, const_vars + pick(carry_vars, linear) + pick(omit(carry_vars, linear), kept)
    )
    ignored = pick(body.input_types[:consts], unknown)
    step_consts = merge(unknown[:consts], ignored, early.body.inputs)
    params = {
        "step": ignoring(early.body, [*step_consts, *early.body.inputs[len(fixed) :]]),
        **Loop(late, consts, sum(linear)).params,
        "reverse": False,
    }
    arrays = [count, *operands[:consts], *pick(operands[consts:], linear), *pick(start, kept)]
    return merge(linear, recorder.record(replay, arrays, params), results)


def _transpose(*args: object, **params: object) -> list[Cotangent]:
    raise TypeError(
        "while_loop: cannot be transposed, as its condition looks at a tangent, so it is not "
        "linear. If it solves a linear system, wrap it in lax.custom_linear_solve."
    )


def _follow(trace: MaskTrace, *operands: Array, test: Program, **params: object) -> list[Array]:
    masked = MaskedLoop.over(Loop.of(params), trace, operands)
    params = {"test": masked.ignoring_masks(test), **masked.loop.params}
    return trace.unpack(masked.marks_out, while_.bind(trace.pack(operands, masked.marks), params))


def _batch(
    size: int, operands: Primals, batched: Flags, test: Program, **params: object
) -> tuple[list[Array], Flags]:
    """If the lanes' tests differ, the loop runs while any is active, and the others stand still."""
    body, consts, carries = Loop.of(params)
    loop, wanted, batched_out = Loop(body, consts, carries).batched(size, batched)
    mapped_test, (differs,) = batch_program(test, size, wanted)
    if not differs:
        operands = batched_as(size, operands, batched, wanted)
        return while_.bind(operands, {"test": mapped_test, **loop.params}), batched_out
    wanted = batched[:consts] + (True,) * carries
    fixed, start = cut(batched_as(size, operands, batched, wanted), consts)
    goes_on = partial(evaluate, batch_program(test, size, wanted, (True,))[0], *fixed)

    def step(active: Array, *carry: Array) -> list[Array]:
        new = choose_lanes(active, on_active_lanes(body, active, [*fixed, *carry], wanted), carry)
        return goes_on(*new) + new

    if size:
        _, *start = run_while(
            lambda active, *_: summed(active, (0,)), step, goes_on(*start) + start
        )
    return start, wanted[consts:]


def _prune(equation: Equation, used: list[bool]) -> Equation:
    test = equation.params["test"]
    assert isinstance(test, Program)
    loop, taken, kept = Loop.of(equation.params).pruned(used, inputs_read(test))
    test, _ = prune_program(test, (True,), taken)
    return pruned_equation(equation, taken, kept, test=test, **loop.params)


def _unfold(
    iterate: Iterate, *operands: Array, test: Program, body: Program, consts: int, carries: int
) -> list[Array]:
    (fixed, carry), number = cut(operands, consts), 0
    while iterate(number, test, *fixed, *carry)[0]:
        carry, number = iterate(number, body, *fixed, *carry), number + 1
    return carry


while_: Primitive = Primitive(
    "while",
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
    sparsity=through_while,
    hints=Hints(prune=_prune, fusible=True),
)


class _Params(TypedDict):
    step: Program
    body: Program
    consts: int
    carries: int
    reverse: bool


class _Replay(NamedTuple):
    """Its operands are `(count, *consts, *carry, *state)`, and its results the last carry.

    `step` takes `(*consts, *state)` to the next state, and `body` takes all but the count to the
    next carry. The body sees the first `count` states, in order or in `reverse`.
    """

    step: Program
    body: Program
    consts: int
    carries: int
    reverse: bool

    @property
    def loop(self) -> Loop:
        return Loop(self.body, self.consts, self.carries)

    @property
    def states(self) -> Loop:
        return Loop(self.step, self.consts, len(self.step.outputs))

    def bind(self, step: Program, loop: Loop, operands: Primals) -> list[Array]:
        return replay.bind(operands, {"step": step, **loop.params, "reverse": self.reverse})

    def expanded(self, count: Array, *operands: Array) -> list[Array]:
        """The same as plain while loops."""
        fixed, carry, state = self.loop.inputs(operands)
        step, body = (partial(evaluate, program, *fixed) for program in (self.step, self.body))
        if self.reverse:
            return reversal.staged(run_while, count, step, body, carry, state)
        results = run_while(
            lambda done, *_: less(done, count),
            lambda done, *both: [add(done, 1), *body(*both), *step(*both[self.carries :])],
            [_ZERO, *carry, *state],
        )
        return results[1 : 1 + self.carries]


@memoised
def _expansion(step: Program, body: Program, consts: int, carries: int, reverse: bool) -> Program:
    expanded = _Replay(step, body, consts, carries, reverse).expanded
    return stage_closed(expanded, [_ZERO.type, *body.input_types])


def _replay_numpy(count: Value, *values: Value, **params: Unpack[_Params]) -> list[Value]:
    this = _Replay(**params)
    if not this.reverse:
        return compile_numpy(_expansion(*this))(count, *values)
    fixed, carry, state = this.loop.inputs(values)
    step, body = (partial(compile_numpy(program), *fixed) for program in (this.step, this.body))
    return reversal.on_values(int(count), step, body, carry, state)


def _replay_jvp(
    primals: Primals, tangents: Tangents, **params: Unpack[_Params]
) -> tuple[list[Array], list[Tangent]]:
    this = _Replay(**params)
    fixed, carry, state = this.loop.inputs(present(tangents[1:])[0])
    states = Derivative.of(this.states, fixed + state)
    derivative = Derivative.of(this.loop, [*fixed, *carry, *states.nonzero_out])
    operands = [primals[0], *derivative.operands(primals[1:], tangents[1:])]
    return derivative.results(this.bind(states.loop.body, derivative.loop, operands))


def _replay_split(
    recorder: Recorder, operands: Primals, unknown: Flags, **params: Unpack[_Params]
) -> list[Array]:
    this = _Replay(**params)
    fixed, carry, state = this.loop.inputs(this.loop.unknown(unknown[1:]))
    if all(carry) and not any([unknown[0], *state, *pick(fixed, inputs_read(this.step))]):
        return recorder.record(replay, operands, params)
    return under(recorder, evaluate, _expansion(*this), *operands)


def _replay_transpose(
    cotangents: Sequence[Cotangent], count: Atom, *operands: Atom, **params: Unpack[_Params]
) -> list[Cotangent]:
    this, steps = _Replay(**params), known("while_loop", count)
    adjoint = Adjoint.of(this.loop, operands, cotangents)
    fixed, _, state = this.loop.inputs([not isinstance(x, Var) for x in operands])
    step, _ = prune_program(this.step, tuple(state), tuple(fixed + state))
    opposite = this._replace(reverse=not this.reverse)
    results = adjoint.cotangents(opposite.bind(step, adjoint.loop, [steps, *adjoint.operands]))
    for position, (x, total) in enumerate(zip(operands[: this.consts], results)):
        # A loop of no steps discards its consts.
        if needs_mask(x) and isinstance(total, Array):
            results[position] = Masked(total, stretched(less(0, steps), x.shape), clean=True)
    return [None, *results]


def _replay_follow(
    trace: MaskTrace, count: Array, *operands: Array, **params: Unpack[_Params]
) -> list[Array]:
    this = _Replay(**params)
    fixed, _, state = this.loop.inputs(list(map(trace.mark, operands)))
    states = MaskedLoop.of(this.states, fixed + state)
    carry = this.loop.inputs(MaskedLoop.over(this.loop, trace, operands).marks)[1]
    loop, marks, marks_out = MaskedLoop.of(this.loop, [*fixed, *carry, *states.marks_out])
    results = this.bind(states.loop.body, loop, [count, *trace.pack(operands, marks)])
    return trace.unpack(marks_out, results)


def _until_own_count(this: _Replay) -> _Replay:
    """A replay that stands still after the count in its first const. Its last state counts."""
    consts = this.consts

    def stopping(program: Program, results: int, counts: bool) -> Program:
        def run(count: Array, *inputs: Array) -> list[Array]:
            *arrays, done = inputs
            new = if_else(
                less(done, count),
                partial(evaluate, program, *arrays),
                lambda: arrays[consts : consts + results],
            )
            return [*new, add(done, 1)] if counts else new

        return stage_closed(run, [_ZERO.type, *program.input_types, _ZERO.type])

    return this._replace(
        step=stopping(this.step, len(this.step.outputs), counts=True),
        body=stopping(this.body, this.carries, counts=False),
        consts=consts + 1,
    )


def _replay_batch(
    size: int, operands: Primals, batched: Flags, **params: Unpack[_Params]
) -> tuple[list[Array], Flags]:
    this, count = _Replay(**params), operands[0]
    if batched[0]:
        # All lanes follow the longest one's schedule, and share its stack of checkpoints.
        this, count = _until_own_count(this), reduce_max(count, axes=(0,)) if size else _ZERO
        operands, batched = [*operands, _ZERO], (*batched, False)
    else:
        operands, batched = operands[1:], batched[1:]
    fixed, carry, state = this.loop.inputs(batched)
    states, _, batched_state = this.states.batched(size, fixed + state)
    loop, wanted, batched_out = this.loop.batched(size, [*fixed, *carry, *batched_state])
    arrays = [count, *batched_as(size, operands, batched, wanted)]
    return this.bind(states.body, loop, arrays), batched_out


def _replay_unfold(
    iterate: Iterate, count: Array, *operands: Array, **params: Unpack[_Params]
) -> list[Array]:
    this = _Replay(**params)
    fixed, carry, *states = this.loop.inputs(operands)
    for number in range(int(count) - 1):
        states.append(iterate(number, this.step, *fixed, *states[-1]))
    for number in range(count)[:: -1 if this.reverse else 1]:
        carry = iterate(number, this.body, *fixed, *carry, *states[number])
    return carry


replay: Primitive = Primitive(
    "replay",
    abstract=lambda *types, body, **params: body.output_types,
    numpy=_replay_numpy,
    xla=lambda *arrays, **params: lower(_expansion(*_Replay(**params)), *arrays),
    jvp=_replay_jvp,
    transpose=_replay_transpose,
    batch=_replay_batch,
    masking=by_rule(_replay_follow),
    multiple=True,
    view=True,
    control=Control(unfold=_replay_unfold, split=_replay_split),
    sparsity=lambda *xs, **params: follow(_expansion(*_Replay(**params)), *xs),
    hints=Hints(rewrite=lambda origin, *operands, **params: _Replay(**params).expanded(*operands)),
)
