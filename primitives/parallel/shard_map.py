"""One program, which every device of a mesh runs on its own blocks of the operands.

Each rule binds it again, on a derived program. In the transpose, the cotangent of a replicated
output is divided among its copies, and those of a replicated input's copies are summed.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from pullback.core.array import Array
from pullback.core.concrete import Concrete, DeviceArray
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags, cut, merge, omit, pick, present, spread
from pullback.core.lazy import jax
from pullback.core.named_axes import NamedAxes
from pullback.core.primitive import Control, Hints, Primitive, Tangent
from pullback.core.program import Atom, Equation, Program, Var, memoised
from pullback.core.trace import across
from pullback.core.types import BOOL, ArrayType
from pullback.interpreters.analysis.sparsity import follow
from pullback.interpreters.autodiff.cotangents import Cotangent, Masked
from pullback.interpreters.autodiff.jvp import jvp_program
from pullback.interpreters.autodiff.mask_trace import MaskTrace, masked_program
from pullback.interpreters.autodiff.masks import by_rule
from pullback.interpreters.autodiff.packing import Forms, pack, packed_types, unpack
from pullback.interpreters.autodiff.partial_eval import Recorder, split_program
from pullback.interpreters.autodiff.transpose import Roles, roles_of, transpose_program
from pullback.interpreters.backends.numpy_code import compile_numpy
from pullback.interpreters.backends.xla import lower, put
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import prune_program, pruned_equation
from pullback.interpreters.stage import stage_closed
from pullback.primitives.algebra import ALGEBRA, apply_mask
from pullback.primitives.compilation.pipeline import compile_xla
from pullback.primitives.control.batching import batch_program
from pullback.primitives.elementwise.arithmetic import div
from pullback.primitives.parallel.blocks import Split, by_lanes, lanes_of, mesh_axes, whole_type
from pullback.primitives.parallel.collectives import summed_over
from pullback.primitives.parallel.variance import resolved
from pullback.primitives.rules import Primals, Tangents
from pullback.primitives.structural.layout import reshaped

Splits: TypeAlias = tuple[Split, ...]


class Layout(NamedTuple):
    """The `axes` of a mesh that a program is mapped over, and how its arrays are split."""

    mesh: jax.sharding.Mesh
    axes: NamedAxes
    inputs: Splits
    outputs: Splits

    def having(self, inputs: Iterable[Split], outputs: Iterable[Split]) -> Layout:
        return self._replace(inputs=tuple(inputs), outputs=tuple(outputs))

    def copies(self, split: Split) -> NamedAxes:
        """The axes along which an array is replicated."""
        return tuple(axis for axis in self.axes if axis not in mesh_axes(split))

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, map(spec_of, x))) for x in self[2:])
        return f"({inputs}) -> ({outputs})"


def spec_of(split: Split) -> jax.sharding.PartitionSpec:
    names = [tuple(axis.name for axis in axes) or None for axes in split]
    return jax.sharding.PartitionSpec(*names)


class Checked(NamedTuple):
    """A program with nothing left to settle, and the axes along which each output may vary."""

    program: Program
    varying: list[NamedAxes]
    deadlocks: NamedAxes


def checked(program: Program, axes: NamedAxes, inputs: Sequence[Split]) -> Checked:
    varying: list[NamedAxes] = [()] * len(program.outputs)
    deadlocks: NamedAxes = ()
    for axis in axes:
        flags = (True,) * len(varying)
        if axis.checked:
            given = tuple(axis in mesh_axes(split) for split in inputs)
            program, flags, _, may_deadlock = resolved(program, axis, given)
            deadlocks += (axis,) * may_deadlock
        varying = [found + (axis,) * flag for found, flag in zip(varying, flags)]
    return Checked(program, varying, deadlocks)


def _bind(program: Program, operands: Primals, layout: Layout) -> list[Array]:
    program = checked(program, layout.axes, layout.inputs).program
    return shard_map.bind(operands, {"program": program, "layout": layout})


def _abstract(*types: ArrayType, program: Program, layout: Layout) -> list[ArrayType]:
    if list(types) != list(map(whole_type, program.input_types, layout.inputs)):
        raise ShapeError(f"shard_map: the operands {list(types)} do not fit {layout}.")
    return list(map(whole_type, program.output_types, layout.outputs))


def _by_lanes(*operands: Array, program: Program, layout: Layout) -> list[Array]:
    return by_lanes(program, operands, *layout[1:])


@memoised
def _staged(program: Program, layout: Layout, on_devices: bool) -> Program:
    params = {"program": program, "layout": layout}
    types = map(whole_type, program.input_types, layout.inputs)
    if on_devices:
        return stage_closed(lambda *operands: shard_map.bind(operands, params), types)
    return stage_closed(partial(_by_lanes, program=program, layout=layout), types)


def _xla(*arrays: jax.Array, program: Program, layout: Layout) -> list[jax.Array]:
    is_nested = jax.sharding.get_abstract_mesh().manual_axes
    mapped = jax.shard_map(
        partial(lower, program),
        mesh=None if is_nested else layout.mesh,
        in_specs=tuple(map(spec_of, layout.inputs)),
        out_specs=list(map(spec_of, layout.outputs)),
        axis_names={axis.name for axis in layout.axes},
        check_vma=False,
    )
    return list(mapped(*arrays))


def _execute(*operands: Concrete, program: Program, layout: Layout) -> list[Array]:
    placed = [
        x
        if isinstance(x, DeviceArray) and getattr(x.buffer.sharding, "mesh", None) == layout.mesh
        else put(x, jax.sharding.NamedSharding(layout.mesh, spec_of(split)))
        for x, split in zip(operands, layout.inputs)
    ]
    return compile_xla(_staged(program, layout, True))(placed)


def _jvp(
    primals: Primals, tangents: Tangents, program: Program, layout: Layout
) -> tuple[list[Array], list[Tangent]]:
    nonzero, arrays = present(tangents)
    # Users' rules run now, and may name the axes.
    joint, nonzero_out = across(layout.axes, jvp_program, program, nonzero)
    _, _, inputs, outputs = layout
    layout = layout.having(
        [*inputs, *pick(inputs, nonzero)], [*outputs, *pick(outputs, nonzero_out)]
    )
    results, rest = cut(_bind(joint, [*primals, *arrays], layout), len(outputs))
    return results, spread(nonzero_out, rest)


@memoised
def _with_stacked_residuals(program: Program, unknown: Flags) -> tuple[Program, Program]:
    """Both parts. A residual has a new first axis, along which the devices' are joined."""
    known, late, unknown_outputs, needed = split_program(program, unknown)
    count, types = unknown_outputs.count(False), late.input_types
    residuals = len(types) - sum(needed)

    def first(*inputs: Array) -> list[Array]:
        results, saved = cut(evaluate(known, *inputs), count)
        return results + [reshaped(x, (1, *x.shape)) for x in saved]

    def second(*inputs: Array) -> list[Array]:
        return evaluate(late, *(reshaped(x, type.shape) for x, type in zip(inputs, types)))

    stacked = [type.stacked(1) for type in types[:residuals]] + types[residuals:]
    return stage_closed(first, known.input_types), stage_closed(second, stacked)


def _split(
    recorder: Recorder, operands: Primals, unknown: Flags, program: Program, layout: Layout
) -> list[Array]:
    split = split_program(program, unknown)
    first, second = _with_stacked_residuals(program, unknown)
    inputs, outputs = omit(layout.inputs, unknown), omit(layout.outputs, split.unknown_outputs)
    varying = checked(first, layout.axes, inputs).varying
    saved = [(axes, *[()] * (y.ndim - 1)) for y, axes in zip(first.outputs, varying)][
        len(outputs) :
    ]
    known, residuals = split.separate(
        _bind(first, omit(operands, unknown), layout.having(inputs, outputs + saved))
    )
    late_layout = layout.having(
        saved + pick(layout.inputs, split.needed), pick(layout.outputs, split.unknown_outputs)
    )
    params = {"program": second, "layout": late_layout}
    late = recorder.record(shard_map, residuals + pick(operands, split.needed), params)
    return merge(split.unknown_outputs, late, known)


def _divided(cotangent: Cotangent, axes: NamedAxes) -> Cotangent:
    if cotangent is None or not axes:
        return cotangent
    if isinstance(cotangent, Masked):
        return cotangent._replace(value=div(cotangent.value, lanes_of(axes)))
    return div(cotangent, lanes_of(axes))


def _summed(cotangent: Cotangent, axes: NamedAxes) -> Cotangent:
    """The masks are applied first, since joining them would take more communication."""
    return summed_over(apply_mask(cotangent), axes) if axes and cotangent is not None else cotangent


def _packed(forms: Forms, splits: Splits) -> list[Split]:
    """A mask is split as its value is."""
    blank = ArrayType((), BOOL)
    return [x for form, x in zip(forms, splits) for _ in packed_types((form,), [blank])]


@memoised
def _transposed(
    program: Program, layout: Layout, roles: Roles, given: Forms
) -> tuple[Program, Forms]:
    transposed, found = transpose_program(program, ALGEBRA, roles, given)
    count, forms = len(transposed.inputs) - len(_packed(given, layout.outputs)), found

    def run(*arrays: Array) -> list[Array]:
        nonlocal forms
        known, packed = cut(arrays, count)
        shares = map(_divided, unpack(given, packed), map(layout.copies, layout.outputs))
        results = unpack(found, evaluate(transposed, *known, *pack(shares)[1]))
        forms, sums = pack(map(_summed, results, map(layout.copies, layout.inputs)))
        return sums

    return stage_closed(run, transposed.input_types), forms


def _transpose(
    cotangents: Sequence[Cotangent], *operands: Atom, program: Program, layout: Layout
) -> list[Cotangent]:
    given, arrays = pack(cotangents)
    transposed, forms = _transposed(program, layout, roles_of(operands), given)
    known = [x for x in operands if not isinstance(x, Var)]
    inputs = omit(layout.inputs, (isinstance(x, Var) for x in operands))
    backward = layout.having(inputs + _packed(given, layout.outputs), _packed(forms, layout.inputs))
    return unpack(forms, _bind(transposed, known + arrays, backward))


def _follow(trace: MaskTrace, *operands: Array, program: Program, layout: Layout) -> list[Array]:
    marks = tuple(map(trace.mark, operands))
    masked, found = masked_program(program, marks)
    inputs, outputs = (
        [split for split, mark in zip(*pair) for _ in range(2 if mark and mark.masked else 1)]
        for pair in ((layout.inputs, marks), (layout.outputs, found))
    )
    packed = trace.pack(operands, marks)
    return trace.unpack(found, _bind(masked, packed, layout.having(inputs, outputs)))


def _batch(
    size: int, operands: Primals, batched: Flags, program: Program, layout: Layout
) -> tuple[list[Array], Flags]:
    mapped, batched_out = batch_program(program, size, batched)
    inputs, outputs = (
        [((),) * flag + split for split, flag in zip(*pair)]
        for pair in ((layout.inputs, batched), (layout.outputs, batched_out))
    )
    return _bind(mapped, operands, layout.having(inputs, outputs)), batched_out


def _prune(equation: Equation, used: list[bool]) -> Equation:
    program, taken = prune_program(next(equation.subprograms()), tuple(used))
    layout = equation.params["layout"]
    assert isinstance(layout, Layout)
    layout = layout.having(pick(layout.inputs, taken), pick(layout.outputs, used))
    return pruned_equation(equation, taken, tuple(used), program=program, layout=layout)


shard_map: Primitive = Primitive(
    "shard_map",
    abstract=_abstract,
    numpy=lambda *values, program, layout: compile_numpy(_staged(program, layout, False))(*values),
    xla=_xla,
    execute=_execute,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    masking=by_rule(_follow),
    control=Control(lambda iterate, *operands, **params: _by_lanes(*operands, **params), _split),
    sparsity=lambda *xs, program, layout: follow(_staged(program, layout, False), *xs),
    hints=Hints(prune=_prune),
    multiple=True,
    view=True,
)
