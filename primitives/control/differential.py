"""Derivatives that an adaptive solver computes by solving a problem of their own.

Differentiating a solver's steps is not enough, as those were chosen for the value alone: at rest, a
state needs almost no steps, whatever its derivatives do. So the k-th derivative of the solution,
`D[v1, ..., vk]`, is one primitive, which is linear in each direction. Given a cotangent `c`, it is
instead the gradient of `c . D[v1, ..., vk]`. A JVP adds a direction, and a transpose swaps the
result with a direction or with the cotangent, so these two forms serve every order and mode.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypedDict, Unpack

from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.concrete import zeros
from pullback.core.flags import Flags, cut, pick, present, spread
from pullback.core.lazy import jax
from pullback.core.primitive import Control, Hints, Primitive, Tangent
from pullback.core.program import Atom, Program, Var
from pullback.core.trace import FlatFunction, Tracer
from pullback.core.types import ArrayType, Shape, Value
from pullback.interpreters.autodiff.cotangents import Cotangent
from pullback.interpreters.backends.numpy_code import compile_numpy
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import remove_dead_code
from pullback.interpreters.stage import stage_closed
from pullback.primitives.algebra import apply_mask
from pullback.primitives.control.batching import batch_program
from pullback.primitives.control.custom import Rule, custom_jvp
from pullback.primitives.elementwise.base import total
from pullback.primitives.rules import Primals, Tangents, known
from pullback.primitives.structural.sums import batch_all


def with_tangent(
    name: str, value: Array, xs: Primals, tangent: Callable[[Array, Primals, Tangents], Tangent]
) -> Array:
    """`value`, which was found without derivatives, with `tangent(value, xs, dxs)` as its own."""
    if not any(isinstance(x, Tracer) for x in xs):
        return value

    def rule(*arguments: Tangent) -> Tangents:
        given, changes = cut(arguments, 1 + len(xs))
        primals = present(given)[1]
        (result,) = custom_jvp.bind(primals, params)
        moves = any(change is not None for change in changes[1:])
        return [result, tangent(result, primals[1:], changes[1:]) if moves else None]

    inputs = [Var(x.type) for x in (value, *xs)]
    params = {"function": Program(inputs, [], inputs[:1]), "rule": Rule(name, rule)}
    return custom_jvp.bind([value, *xs], params)[0]


class Solver:
    """The two forms of the derivatives of one array, the solution, in a list of arrays `xs`."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._programs: Cache[object, Program] = Cache(32)

    def __repr__(self) -> str:
        return self.name

    def forward(self, xs: Primals, directions: Sequence[Tangents]) -> Array:
        raise NotImplementedError

    def backward(
        self, xs: Primals, directions: Sequence[Tangents], cotangent: Array, wanted: Flags
    ) -> list[Array]:
        """The gradient in each of the `wanted` entries of `xs`."""
        raise NotImplementedError

    def stage(self, function: FlatFunction, types: Sequence[ArrayType]) -> Program:
        return remove_dead_code(stage_closed(function, types))

    def program(self, key: object, function: FlatFunction, types: Sequence[ArrayType]) -> Program:
        """The function's program, which is staged once for each key."""
        key = key, *types
        return self._programs.get(key) or self._programs.store(key, self.stage(function, types))

    def differentiable(self, solution: Array, xs: Primals) -> Array:
        def tangent(solution: Array, xs: Primals, changes: Tangents) -> Tangent:
            form = _Form(self, len(xs), (), None, solution.type, ())
            return form.bind(xs, [changes], None)[0]

        return with_tangent(self.name, solution, xs, tangent)


class _Params(TypedDict):
    solver: Solver
    size: int
    directions: tuple[Flags, ...]
    wanted: Flags | None
    solution: ArrayType
    lanes: Shape


class _Form(NamedTuple):
    """Its operands are `size` xs, each direction's nonzero parts, and with `wanted` a cotangent.

    Every operand and result has the batch axes `lanes`.
    """

    solver: Solver
    size: int
    directions: tuple[Flags, ...]
    wanted: Flags | None
    solution: ArrayType
    lanes: Shape

    def parts(self, operands: Tangents) -> tuple[list[Tangent], list[Tangents], Tangent]:
        xs, *directions, rest = cut(operands, self.size, *map(sum, self.directions))
        return xs, list(map(spread, self.directions, directions)), rest[0] if rest else None

    def bind(self, xs: Tangents, directions: Sequence[Tangents], cotangent: Tangent) -> list[Array]:
        flags = tuple(present(direction)[0] for direction in directions)
        operands = present([*xs, *(part for d in directions for part in d), cotangent])[1]
        return differential.bind(operands, self._replace(directions=flags)._asdict())

    def solve(self, *operands: Array) -> list[Array]:
        xs, directions, cotangent = self.parts(operands)
        if self.wanted is None or cotangent is None:
            return [self.solver.forward(present(xs)[1], directions)]
        return self.solver.backward(present(xs)[1], directions, cotangent, self.wanted)

    def program(self, operands: Sequence[Array | Value | jax.Array]) -> Program:
        types = [ArrayType(x.shape[len(self.lanes) :], x.dtype) for x in operands]
        program = self.solver.program((self.directions, self.wanted), self.solve, types)
        for size in reversed(self.lanes):
            inputs, outputs = (True,) * len(program.inputs), (True,) * len(program.outputs)
            program, _ = batch_program(program, size, inputs, outputs)
        return program


def _abstract(*types: ArrayType, **params: Unpack[_Params]) -> list[ArrayType]:
    form = _Form(**params)
    if form.wanted is None:
        return [form.solution.with_shape(form.lanes + form.solution.shape)]
    return pick(types, form.wanted)


def _jvp(
    primals: Primals, tangents: Tangents, **params: Unpack[_Params]
) -> tuple[list[Array], list[Tangent]]:
    form = _Form(**params)
    xs, directions, cotangent = form.parts(primals)
    dxs, changes, cotangent_change = form.parts(tangents)
    variants = [[*directions, dxs]]
    variants += [
        [*directions[:n], change, *directions[n + 1 :]] for n, change in enumerate(changes)
    ]
    terms = [form.bind(xs, ds, cotangent) for ds in variants if all(any(present(d)[0]) for d in ds)]
    if cotangent_change is not None:
        terms.append(form.bind(xs, directions, cotangent_change))
    return differential.bind(primals, params), [total(parts) for parts in zip(*terms)]


def _transpose(
    cotangents: Sequence[Cotangent], *operands: Atom, **params: Unpack[_Params]
) -> list[Tangent]:
    form = _Form(**params)
    given = [None if ct is None else apply_mask(ct) for ct in cotangents]
    xs = [known(form.solver.name, x) for x in operands[: form.size]]
    _, directions, cotangent = form.parts([x if isinstance(x, Array) else None for x in operands])
    linear = [zeros(x.type) if isinstance(x, Var) else None for x in operands]
    _, unknown, _ = form.parts(linear)
    if form.wanted is None:
        cotangent = given[0]
    else:
        directions.append(spread(form.wanted, given))
    slot = next((n for n, direction in enumerate(unknown) if any(present(direction)[0])), None)
    if slot is not None:
        del directions[slot]
    wanted = None if slot is None else present(unknown[slot])[0]
    results = form._replace(wanted=wanted).bind(xs, directions, cotangent)
    return spread(present(linear)[0], results)


def _batch(
    size: int, operands: Primals, batched: Flags, /, **params: Unpack[_Params]
) -> tuple[list[Array], Flags]:
    lanes = {**params, "lanes": (size, *params["lanes"])}
    results = differential.bind(batch_all(size, operands, batched), lanes)
    return results, (True,) * len(results)


def _expand(_: object, /, *operands: Array, **params: Unpack[_Params]) -> list[Array]:
    return evaluate(_Form(**params).program(operands), *operands)


differential: Primitive = Primitive(
    "differential",
    abstract=_abstract,
    numpy=lambda *values, **params: compile_numpy(_Form(**params).program(values))(*values),
    xla=lambda *arrays, **params: lower(_Form(**params).program(arrays), *arrays),
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    multiple=True,
    view=True,
    control=Control(unfold=_expand),
    hints=Hints(rewrite=_expand),
)
