"""The rules of a primitive that computes one `program`: each binds it again, on a derived one."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from pullback.core.array import Array
from pullback.core.flags import Flags, cut, present, spread
from pullback.core.primitive import Control, Hints, Primitive, Tangent, XlaRule
from pullback.core.program import Atom, Program, Var
from pullback.core.trace import Params
from pullback.interpreters.autodiff.cotangents import Cotangent
from pullback.interpreters.autodiff.jvp import jvp_program
from pullback.interpreters.autodiff.mask_trace import MaskTrace, masked_program
from pullback.interpreters.autodiff.masks import by_rule
from pullback.interpreters.autodiff.packing import pack, unpack
from pullback.interpreters.autodiff.transpose import roles_of, transpose_program
from pullback.interpreters.backends.numpy_code import compile_numpy
from pullback.primitives.algebra import ALGEBRA
from pullback.primitives.control.batching import batch_program
from pullback.primitives.control.magnitudes import follow_across
from pullback.primitives.rules import Primals, Tangents
from pullback.primitives.sparsity_rules import through


def calling(
    name: str,
    apply: Callable[..., list[Array]],
    *,
    xla: XlaRule,
    control: Control,
    hints: Hints,
    execute: Callable[..., list[Array]] | None = None,
    when_transposed: Params | None = None,
) -> Primitive:
    """`apply(program, operands, **options)` binds it. A transpose may change some options."""

    def jvp(
        primals: Primals, tangents: Tangents, program: Program, **options: object
    ) -> tuple[list[Array], list[Tangent]]:
        nonzero, arrays = present(tangents)
        joint, nonzero_out = jvp_program(program, nonzero)
        results, rest = cut(apply(joint, [*primals, *arrays], **options), len(nonzero_out))
        return results, spread(nonzero_out, rest)

    def transpose(
        cotangents: Sequence[Cotangent], *operands: Atom, program: Program, **options: object
    ) -> list[Cotangent]:
        forms, arrays = pack(cotangents)
        transposed, input_forms = transpose_program(program, ALGEBRA, roles_of(operands), forms)
        known = [x for x in operands if not isinstance(x, Var)]
        options.update(when_transposed or {})
        return unpack(input_forms, apply(transposed, known + arrays, **options))

    def follow(
        trace: MaskTrace, *operands: Array, program: Program, **options: object
    ) -> list[Array]:
        marks = tuple(map(trace.mark, operands))
        masked, found = masked_program(program, marks)
        return trace.unpack(found, apply(masked, trace.pack(operands, marks), **options))

    def batch(
        size: int, operands: Primals, batched: Flags, program: Program, **options: object
    ) -> tuple[list[Array], Flags]:
        mapped, batched_out = batch_program(program, size, batched)
        return apply(mapped, operands, **options), batched_out

    return Primitive(
        name,
        abstract=lambda *types, program, **options: program.output_types,
        numpy=lambda *values, program, **options: compile_numpy(program)(*values),
        xla=xla,
        jvp=jvp,
        transpose=transpose,
        batch=batch,
        masking=by_rule(follow),
        sparsity=through("program"),
        execute=execute,
        follower=follow_across,
        control=control,
        multiple=True,
        view=True,
        hints=hints,
    )
