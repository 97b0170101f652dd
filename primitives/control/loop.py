"""What every loop shares: the layout of its body, and what each transformation makes of that."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeVar

from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.flags import Flags, cut, either, fixpoint, pick, present, spread
from pullback.core.primitive import Tangent
from pullback.core.program import Atom, Program, Var, memoised
from pullback.core.trace import Params
from pullback.core.types import ArrayType, accumulation_dtype
from pullback.interpreters.autodiff.cotangents import Cotangent
from pullback.interpreters.autodiff.jvp import jvp_program
from pullback.interpreters.autodiff.packing import (
    Form,
    Forms,
    common_form,
    pack,
    packed_types,
    unpack,
)
from pullback.interpreters.autodiff.partial_eval import split_program
from pullback.interpreters.autodiff.transpose import (
    Role,
    Roles,
    outputs_needing_masks,
    roles_of,
    transpose_program,
)
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import prune_program
from pullback.interpreters.passes.structure import interned
from pullback.interpreters.stage import stage_closed
from pullback.primitives.algebra import ALGEBRA, add_cotangents, to_form
from pullback.primitives.control.batching import batch_program
from pullback.primitives.control.widening import with_wide_results
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.rules import Primals, Tangents

T = TypeVar("T")


class Loop(NamedTuple):
    """A body from `(*consts, *carry, *xs)` to `(*carry, *ys)`, and the first two counts."""

    body: Program
    consts: int
    carries: int

    @classmethod
    def of(cls, params: Params) -> Loop:
        return cls._make(params[name] for name in cls._fields)

    @property
    def params(self) -> dict[str, object]:
        return self._replace(body=interned(self.body))._asdict()

    def inputs(self, items: Sequence[T]) -> list[list[T]]:
        """Something for each input, as consts, carry and xs."""
        return cut(items, self.consts, self.carries)

    def carried(self, flags: Flags) -> Flags:
        """Flags for the outputs, from the inputs': the carry's own, and none for the ys."""
        carry = flags[self.consts : self.consts + self.carries]
        return carry + (False,) * (len(self.body.outputs) - self.carries)

    def settled(self, flags: Sequence[bool], reached: Callable[[Flags], Flags]) -> Flags:
        """The inputs' flags at any step, given which outputs the flagged inputs have `reached`."""

        def grow(flags: Flags) -> Flags:
            consts, carry, xs = self.inputs(flags)
            return (*consts, *either(carry, reached(flags)), *xs)

        return fixpoint(grow, tuple(flags))

    def unknown(self, unknown: Sequence[bool]) -> Flags:
        return self.settled(unknown, lambda flags: split_program(self.body, flags).unknown_outputs)

    def taking(self, body: Program, taken: Sequence[bool]) -> Loop:
        """The loop of another body, which has the `taken` inputs of this one."""
        consts, carry, _ = self.inputs(taken)
        return Loop(body, sum(consts), sum(carry))

    def pruned(self, used: Sequence[bool], keep: Flags | None = None) -> tuple[Loop, Flags, Flags]:
        """The loop that the `used` outputs need, and which inputs and outputs it has."""
        keep = keep or (False,) * len(self.body.inputs)

        def grow(used: Flags) -> Flags:
            read = either(prune_program(self.body, used)[1], keep)
            return either(used, self.carried(read))

        used = fixpoint(grow, tuple(used))
        consts, _, xs = self.inputs(keep)
        body, taken = prune_program(self.body, used, (*consts, *used[: self.carries], *xs))
        return self.taking(body, taken), taken, used

    def batched(self, size: int, batched: Sequence[bool]) -> tuple[Loop, Flags, Flags]:
        """The loop over lanes, and which of its inputs and outputs are batched."""
        flags = self.settled(batched, lambda flags: batch_program(self.body, size, flags)[1])
        body, batched_out = batch_program(self.body, size, flags, self.carried(flags))
        return self._replace(body=body), flags, batched_out


def _interleaved(primals: Sequence[T], tangents: Sequence[T | None], *counts: int) -> list[T]:
    groups = zip(cut(primals, *counts), cut(tangents, *counts))
    return [x for first, second in groups for x in first + present(second)[1]]


class Derivative(NamedTuple):
    """A loop's JVP, in which each group of inputs and outputs is followed by its tangents."""

    original: Loop
    loop: Loop
    nonzero: Flags
    nonzero_out: Flags

    @classmethod
    def of(cls, loop: Loop, nonzero: Sequence[bool]) -> Derivative:
        body, consts, carries = loop
        flags = loop.settled(nonzero, lambda flags: jvp_program(body, flags)[1])
        program, nonzero_out = jvp_program(body, flags, loop.carried(flags))
        primals, tangents = cut(program.inputs, len(body.inputs))
        results, result_tangents = cut(program.outputs, len(body.outputs))
        arranged = Program(
            _interleaved(primals, spread(flags, tangents), consts, carries),
            program.equations,
            _interleaved(results, spread(nonzero_out, result_tangents), carries),
        )
        const_tangents, carry_tangents, _ = map(sum, loop.inputs(flags))
        joint = Loop(arranged, consts + const_tangents, carries + carry_tangents)
        return cls(loop, joint, flags, nonzero_out)

    def arranged(self, primals: Sequence[T], tangents: Sequence[T]) -> list[T]:
        """Something for each input, from the same for the original's and the nonzero tangents."""
        _, consts, carries = self.original
        return _interleaved(primals, spread(self.nonzero, tangents), consts, carries)

    def operands(self, primals: Primals, tangents: Tangents) -> list[Array]:
        pairs = pick(zip(primals, tangents), self.nonzero)
        return self.arranged(primals, [zeros(x.type) if t is None else t for x, t in pairs])

    def results(self, values: Primals) -> tuple[list[Array], list[Tangent]]:
        carries = self.original.carries
        carry, carry_tangents, ys, y_tangents = cut(
            values, carries, self.loop.carries - carries, len(self.nonzero_out) - carries
        )
        return carry + ys, spread(self.nonzero_out, carry_tangents + y_tangents)


class Adjoint(NamedTuple):
    """The transpose of a loop whose whole carry is linear, to be run in the opposite order.

    Its consts are the known ones. It carries a sum for each linear const, and then the carry's
    cotangents. Its xs are the known ones and the cotangents of the ys. Cotangents are packed:
    `forms` says how, for each input of the original, and `step_forms` what one step gives.
    """

    loop: Loop
    operands: list[Array]
    forms: Forms
    step_forms: Forms
    types: list[ArrayType]

    @classmethod
    def of(cls, loop: Loop, operands: Sequence[Atom], cotangents: Sequence[Cotangent]) -> Adjoint:
        body, consts, carries = loop
        roles = _roles(loop, operands)
        adjoint, forms, step_forms = _adjoint(*loop, roles, pack(cotangents)[0])
        start = [None] * consts + list(cotangents[:carries])
        known = [x if isinstance(x, Array) else None for x in operands]
        known_consts, _, known_xs = (present(group)[1] for group in loop.inputs(known))
        packed = pack(map(to_form, start, forms, _cotangent_types(loop)))[1]
        arrays = [*known_consts, *packed, *known_xs, *pack(cotangents[carries:])[1]]
        return cls(adjoint, arrays, forms, step_forms, body.input_types)

    def cotangents(self, results: Primals) -> list[Cotangent]:
        """The cotangents of the original's operands, from this loop's results."""
        dtypes = (type.dtype for type in packed_types(self.forms, self.types))
        return unpack(self.forms, map(cast, results, dtypes))


def _cotangent_types(loop: Loop) -> list[ArrayType]:
    """The types of a body's inputs, with the consts as their cotangents are accumulated."""
    consts, rest = cut(loop.body.input_types, loop.consts)
    return [type.with_dtype(accumulation_dtype(type.dtype)) for type in consts] + rest


def _roles(loop: Loop, operands: Sequence[Atom]) -> Roles:
    """A carry is linear even if it starts from a known zero, and a step may make it need a mask."""

    def grow(roles: Roles) -> Roles:
        consts, carry, xs = loop.inputs(roles)
        found = map(Role, outputs_needing_masks(loop.body, roles))
        return (*consts, *map(max, carry, found), *xs)

    consts, carry, xs = loop.inputs(roles_of(operands))
    return fixpoint(grow, (*consts, *(max(role, Role.LINEAR) for role in carry), *xs))


@memoised
def _adjoint(
    body: Program, consts: int, carries: int, roles: Roles, given: Forms
) -> tuple[Loop, Forms, Forms]:
    """The loop of `Adjoint`, with its `forms` and `step_forms`."""
    loop, y_forms = Loop(body, consts, carries), given[carries:]
    masked = [role > Role.LINEAR for role in loop.inputs(roles)[1]]

    def grow(forms: Forms) -> Forms:
        found = loop.inputs(transpose_program(body, ALGEBRA, roles, forms + y_forms)[1])[1]
        return tuple(map(common_form, zip(forms, found), masked))

    # The carry needs one form for every step: a zero may become plain, or gain a mask, on the way.
    carry_forms = fixpoint(grow, given[:carries])
    transposed, step_forms = transpose_program(body, ALGEBRA, roles, carry_forms + y_forms)
    const_forms, _, x_forms = loop.inputs(step_forms)
    # A sum of masked terms has had their masks applied.
    sum_forms = tuple(Form.CLEAN if form is Form.MASKED else form for form in const_forms)
    forms, types = (*sum_forms, *carry_forms, *x_forms), _cotangent_types(loop)
    const_results = list(packed_types(tuple(const_forms), types))
    transposed = with_wide_results(transposed, len(const_results))

    known: list[ArrayType | None] = [
        var.type if role is Role.KNOWN else None for var, role in zip(body.inputs, roles)
    ]
    known_consts, _, known_xs = (present(group)[1] for group in loop.inputs(known))
    groups = [
        known_consts,
        list(packed_types(sum_forms, types)),
        list(packed_types(carry_forms, body.output_types)),
        known_xs,
        list(packed_types(y_forms, body.output_types[carries:])),
    ]

    def step(*arrays: Array) -> list[Array]:
        fixed, sums, carry, xs, ys = cut(arrays, *map(len, groups[:-1]))
        results = unpack(step_forms, evaluate(transposed, *fixed, *xs, *carry, *ys))
        for position, total in enumerate(unpack(sum_forms, sums)):
            term = results[position]
            if total is not None and term is not None:
                results[position] = add_cotangents(total, term)
        return pack(map(to_form, results, forms, types))[1]

    program = stage_closed(step, [type for group in groups for type in group])
    return Loop(program, len(known_consts), len(groups[1]) + len(groups[2])), forms, step_forms


def ignoring(program: Program, inputs: Sequence[Var | ArrayType]) -> Program:
    """The program with these inputs: its own variables, and types for new ones that it ignores."""
    variables = [x if isinstance(x, Var) else Var(x) for x in inputs]
    return Program(variables, program.equations, program.outputs)
