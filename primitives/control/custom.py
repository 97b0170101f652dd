"""Functions that bring their own derivative.

A rule usually calls its own function, so it is held as a callable, and run when it is needed.
A custom VJP is a custom JVP whose tangent is a `custom_linear`, given by its transpose alone.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from pullback.core.array import Array
from pullback.core.concrete import Concrete, zeros
from pullback.core.flags import Flags, cut, pick, present
from pullback.core.lazy import jax
from pullback.core.primitive import Control, Hints, Primitive, Tangent
from pullback.core.program import Atom, Equation, Program
from pullback.core.trace import active, under
from pullback.core.types import ArrayType, Value, is_inexact
from pullback.interpreters.autodiff.cotangents import Cotangent, Masked
from pullback.interpreters.autodiff.mask_trace import MaskTrace, MaskTracer
from pullback.interpreters.autodiff.masks import by_rule
from pullback.interpreters.autodiff.packing import Form
from pullback.interpreters.autodiff.partial_eval import Recorder
from pullback.interpreters.autodiff.transpose import Cotangents
from pullback.interpreters.backends.numpy_code import compile_numpy
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.batch import BatchTrace
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import live_equations, without_effects
from pullback.interpreters.stage import stage_closed
from pullback.primitives.algebra import ALGEBRA, to_form
from pullback.primitives.control.batching import batch_program
from pullback.primitives.elementwise.arithmetic import add_n, sub
from pullback.primitives.elementwise.base import add, steep
from pullback.primitives.elementwise.logic import contest, select
from pullback.primitives.rules import (
    Dense,
    Primals,
    Tangents,
    control_through,
    inlined,
    instantiate,
    jvp_through,
    known,
)
from pullback.primitives.sparsity_rules import through
from pullback.primitives.structural.linear import Linear
from pullback.primitives.structural.sums import batch_all, summed


@dataclass(frozen=True, eq=False)
class Rule:
    """Python code from arrays to arrays, any of which may be None for a zero."""

    name: str
    run: Callable[..., Tangents]
    # What has been staged from it. A rule belongs to one call, so this has one entry at most.
    programs: dict[object, Program] = field(default_factory=dict)

    def __repr__(self) -> str:
        return self.name

    def batched(self, size: int, batched: Flags) -> Rule:
        """The rule over lanes. All its results are batched."""
        axis = active.batch_axis

        def run(*arguments: Tangent) -> Tangents:
            dense = Dense(self.run, arguments)
            results = BatchTrace("vmap", size, axis).map(
                dense, dense.arrays, pick(batched, dense.given)
            )
            return dense.results(batch_all(size, *results))

        return Rule(self.name, run)


def _call_function(*operands: Array, function: Program | Rule, rule: Rule) -> list[Array]:
    if isinstance(function, Program):
        return evaluate(function, *operands)
    return [x for x in function.run(*operands) if x is not None]


def _jvp(
    primals: Primals, tangents: Tangents, function: Program | Rule, rule: Rule
) -> tuple[list[Array], list[Tangent]]:
    values = rule.run(*primals, *tangents)
    results, result_tangents = cut(values, len(values) // 2)
    # The function may be a logarithm, for all that is known of it.
    marked = [None if t is None else steep(t) for t in result_tangents]
    return [x for x in results if x is not None], marked


def _batch(
    size: int, operands: Primals, batched: Flags, function: Program | Rule, rule: Rule
) -> tuple[list[Array], Flags]:
    if isinstance(function, Program):
        function, _ = batch_program(function, size, batched, (True,) * len(function.outputs))
    else:
        function = function.batched(size, batched)
    params = {"function": function, "rule": rule.batched(size, batched * 2)}
    results = custom_jvp.bind(operands, params)
    return results, (True,) * len(results)


# The rule takes primals and then tangents, and returns the same. Unless something is being staged,
# the function may stay Python code too, which can then look at values.
custom_jvp: Primitive = Primitive(
    "custom_jvp",
    abstract=lambda *types, function, rule: function.output_types,
    numpy=lambda *values, function, rule: compile_numpy(function)(*values),
    xla=lambda *arrays, function, rule: lower(function, *arrays),
    execute=_call_function,
    jvp=_jvp,
    control=control_through(_call_function),
    batch=_batch,
    multiple=True,
    view=True,
    sparsity=through("function"),
    hints=Hints(rewrite=inlined("function")),
)


def _offsets(equations: Sequence[Equation]) -> Iterator[Array]:
    """The known values that are added to linear ones, or that stand beside them."""
    for primitive, operands, *_ in equations:
        if isinstance(primitive, Linear):
            operands = operands[: primitive.count]
        elif primitive not in (add, add_n, sub, select, contest):
            continue
        yield from (x for x in operands if isinstance(x, Array) and is_inexact(x.dtype))


def _push_forward(
    *operands: Array, backward: Rule, residuals: int, types: tuple[ArrayType, ...]
) -> list[Array]:
    """The transpose of the backward rule."""
    saved, tangents = cut(operands, residuals)
    recorder = Recorder(f"forward mode through {backward}")
    cotangents = [recorder.new(type) for type in types]
    totals = Cotangents(ALGEBRA)
    try:
        results = recorder.run(backward.run, *saved, *cotangents)
        variables = [recorder.variable(x) for x in results]
        equations = live_equations(recorder.equations, [var for var in variables if var])
        constants = [x for x, var in zip(results, variables) if x is not None and var is None]
        for offset in (*constants, *_offsets(equations)):
            if not isinstance(offset, Concrete) or offset.value.any():
                raise TypeError("it has a term that does not depend on the cotangent.")
        for var, tangent in zip(variables, tangents):
            totals.add(var, tangent)
        totals.sweep(reversed(equations))
    except (TypeError, NotImplementedError) as error:
        raise TypeError(
            f"custom_vjp: forward mode transposes the backward rule {backward}, so that must be "
            "linear in its cotangent and traceable, and it is not. Use reverse mode, or write a "
            f"custom_jvp. The cause: {error}"
        ) from None
    return [instantiate(totals.take_array(x._variable), x) for x in cotangents]


def _forward_program(
    operands: Sequence[Value | jax.Array | Array],
    backward: Rule,
    residuals: int,
    types: tuple[ArrayType, ...],
) -> Program:
    given = tuple(ArrayType(x.shape, x.dtype) for x in operands)
    if given not in backward.programs:
        forward = partial(_push_forward, backward=backward, residuals=residuals, types=types)
        backward.programs[given] = without_effects(stage_closed(forward, given))
    return backward.programs[given]


def _linear_transpose(
    cotangents: Sequence[Cotangent],
    *operands: Atom,
    backward: Rule,
    residuals: int,
    types: tuple[ArrayType, ...],
) -> list[Cotangent]:
    saved = [known("custom_vjp", x) for x in operands[:residuals]]
    if not any(isinstance(ct, Masked) for ct in cotangents):
        given = [zeros(type) if ct is None else ct for ct, type in zip(cotangents, types)]
        return [*[None] * residuals, *backward.run(*saved, *given)]
    trace = MaskTrace(backward.name)
    cleaned = map(to_form, cotangents, [Form.CLEAN] * len(types), types)
    results = trace.run(
        backward.run, *saved, *(MaskTracer(trace, ct) for ct in present(cleaned)[1])
    )
    return [*[None] * residuals, *(None if x is None else trace.entries(x) for x in results)]


def _linear_follow(
    trace: MaskTrace,
    *operands: Array,
    backward: Rule,
    residuals: int,
    types: tuple[ArrayType, ...],
) -> list[Array]:
    """It stays whole unless a mask must cross it, as a rule that clips has only a transpose."""
    params = {"backward": backward, "residuals": residuals, "types": types}
    if any(isinstance(trace.entries(x), Masked) for x in operands):
        forward = partial(_push_forward, backward=backward, residuals=residuals, types=types)
        return under(trace, forward, *operands)
    results = custom_linear.bind(list(map(trace.value, operands)), params)
    return [MaskTracer(trace, y) for y in results]


def _linear_batch(
    size: int,
    operands: Primals,
    batched: Flags,
    backward: Rule,
    residuals: int,
    types: tuple[ArrayType, ...],
) -> tuple[list[Array], Flags]:
    every = (True,) * len(types)
    mapped = backward.batched(size, batched[:residuals] + every)

    def run(*arrays: Array) -> Tangents:
        results = zip(mapped.run(*arrays), batched[residuals:])
        return [ct if flag or ct is None else summed(ct, (0,)) for ct, flag in results]

    stacked = tuple(type.stacked(size) for type in types)
    params = {"backward": Rule(backward.name, run), "residuals": residuals, "types": stacked}
    return custom_linear.bind(operands, params), every


# From residuals and tangents to tangents of these `types`. `backward` takes the residuals and the
# results' cotangents.
custom_linear: Primitive = Primitive(
    "custom_linear",
    abstract=lambda *operands, backward, residuals, types: list(types),
    numpy=lambda *values, **params: compile_numpy(_forward_program(values, **params))(*values),
    xla=lambda *arrays, **params: lower(_forward_program(arrays, **params), *arrays),
    execute=_push_forward,
    jvp=jvp_through(_push_forward),
    transpose=_linear_transpose,
    batch=_linear_batch,
    masking=by_rule(_linear_follow),
    multiple=True,
    view=True,
    control=Control(unfold=lambda step, *operands, **params: _push_forward(*operands, **params)),
    hints=Hints(
        rewrite=lambda origin, *xs, **params: evaluate(_forward_program(xs, **params), *xs)
    ),
)
