"""Running one of several programs, chosen by an index that is in range."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import TypeAlias

from pullback.core.array import Array
from pullback.core.concrete import Concrete, Filled, zeros
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags, cut, either, merge, omit, pick, present, spread
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Control, Hints, Primitive, Tangent
from pullback.core.program import Atom, Equation, Program, Var
from pullback.core.trace import FlatFunction
from pullback.core.types import INDEX, ArrayType, Value
from pullback.interpreters.autodiff.cotangents import Cotangent, needs_mask
from pullback.interpreters.autodiff.jvp import jvp_program
from pullback.interpreters.autodiff.mask_trace import Mark, MaskTrace, joined, masked_program
from pullback.interpreters.autodiff.masks import by_rule
from pullback.interpreters.autodiff.packing import Forms, common_form, pack, unpack
from pullback.interpreters.autodiff.partial_eval import Recorder, Split, split_program
from pullback.interpreters.autodiff.transpose import roles_of, transpose_program
from pullback.interpreters.backends.numpy_code import compile_numpy
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import prune_program, pruned_equation
from pullback.interpreters.passes.rewire import share_captured
from pullback.interpreters.stage import stage, stage_closed
from pullback.primitives.algebra import ALGEBRA, to_form
from pullback.primitives.control.batching import batch_program
from pullback.primitives.control.lanes import choose_lanes, masks_suffice, on_active_lanes
from pullback.primitives.control.loop import ignoring
from pullback.primitives.control.magnitudes import follow_across
from pullback.primitives.control.sparsity import through_branches
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.logic import equal
from pullback.primitives.rules import Primals, Tangents, known
from pullback.primitives.structural.sums import summed

Branches: TypeAlias = tuple[Program, ...]


def if_else(flag: Array, if_true: FlatFunction, if_false: FlatFunction) -> list[Array]:
    """A branch between two functions of no arguments."""
    branches, operands = share_captured(stage(f, [], "cond") for f in (if_false, if_true))
    return cond.bind([cast(flag, INDEX), *operands], {"branches": tuple(branches)})


def _abstract(index: ArrayType, *types: ArrayType, branches: Branches) -> list[ArrayType]:
    results = branches[0].output_types
    if index != ArrayType((), INDEX) or any(
        (branch.input_types, branch.output_types) != (list(types), results) for branch in branches
    ):
        raise ShapeError(f"cond: the operands {[index, *types]} do not fit every branch.")
    return results


def _numpy(index: Value, *values: Value, branches: Branches) -> list[Value]:
    return compile_numpy(branches[index])(*values)


def _xla(index: jax.Array, *arrays: jax.Array, branches: Branches) -> list[jax.Array]:
    results: list[jax.Array] = lax.switch(index, [partial(lower, b) for b in branches], *arrays)
    return results


def _jvp(
    primals: Primals, tangents: Tangents, branches: Branches
) -> tuple[list[Array], list[Tangent]]:
    nonzero, arrays = present(tangents[1:])
    wanted = either(*(jvp_program(branch, nonzero)[1] for branch in branches))
    joint = tuple(jvp_program(branch, nonzero, wanted)[0] for branch in branches)
    results, result_tangents = cut(cond.bind([*primals, *arrays], {"branches": joint}), len(wanted))
    return results, spread(wanted, result_tangents)


def _slots(types: Sequence[ArrayType]) -> list[tuple[ArrayType, object]]:
    """A name for each residual. Only one branch runs, so they can share those of one type."""
    seen: Counter[ArrayType] = Counter()
    slots: list[tuple[ArrayType, object]] = []
    for type in types:
        # An empty one costs nothing, and may be the witness of how a value varies over devices.
        slots.append((type, seen[type] if type.size else object()))
        seen[type] += 1
    return slots


def _with_common_residuals(splits: Sequence[Split], types: Sequence[ArrayType]) -> list[Branches]:
    """Both parts of every branch, with the same residuals, and taking the same needed inputs."""
    count = splits[0].unknown_outputs.count(False)
    own_slots = [_slots(split.known.output_types[count:]) for split in splits]
    slots = list(dict.fromkeys(slot for own in own_slots for slot in own))
    needed = either(*(split.needed for split in splits))
    early, late = [], []
    for (first, second, _, own_needed), own in zip(splits, own_slots):
        made = dict(zip(own, first.outputs[count:]))
        residuals = [made.get(slot, zeros(slot[0])) for slot in slots]
        early.append(Program(first.inputs, first.equations, [*first.outputs[:count], *residuals]))
        taken = dict(zip(own, second.inputs))
        inputs = merge(own_needed, second.inputs[len(own) :], omit(types, own_needed))
        late.append(ignoring(second, [taken.get(s, s[0]) for s in slots] + pick(inputs, needed)))
    return [tuple(early), tuple(late)]


def _split(
    recorder: Recorder, operands: Primals, unknown: Flags, branches: Branches
) -> list[Array]:
    """Two conds on the same index: the first gives the residuals that the second reads."""
    if unknown[0]:
        return recorder.record(cond, operands, {"branches": branches})
    (index, *operands), unknown = operands, unknown[1:]
    wanted = either(*(split_program(branch, unknown).unknown_outputs for branch in branches))
    splits = [split_program(branch, unknown, wanted) for branch in branches]
    early, late = _with_common_residuals(splits, branches[0].input_types)
    results, residuals = splits[0].separate(
        cond.bind([index, *omit(operands, unknown)], {"branches": early})
    )
    needed = pick(operands, either(*(split.needed for split in splits)))
    return merge(
        wanted, recorder.record(cond, [index, *residuals, *needed], {"branches": late}), results
    )


def _transpose(
    cotangents: Sequence[Cotangent], index: Atom, *operands: Atom, branches: Branches
) -> list[Cotangent]:
    given, arrays = pack(cotangents)
    transposed = [
        transpose_program(branch, ALGEBRA, roles_of(operands), given) for branch in branches
    ]
    found = zip(*(forms for _, forms in transposed))
    forms = tuple(map(common_form, found, map(needs_mask, operands)))

    def in_common(program: Program, own: Forms) -> Program:
        def run(*inputs: Array) -> list[Array]:
            results = unpack(own, evaluate(program, *inputs))
            return pack(map(to_form, results, forms, [x.type for x in operands]))[1]

        return program if own == forms else stage_closed(run, program.input_types)

    fixed = [known("cond", index), *(x for x in operands if not isinstance(x, Var))]
    results = cond.bind(
        fixed + arrays, {"branches": tuple(in_common(*pair) for pair in transposed)}
    )
    return [None, *unpack(forms, results)]


def _follow(trace: MaskTrace, index: Array, *operands: Array, branches: Branches) -> list[Array]:
    marks = tuple(map(trace.mark, operands))

    def common(found: Sequence[Mark | None]) -> Mark | None:
        # Where one branch gives a tangent and another a constant, the constant's zero is masked.
        return joined(*found, Mark(None in found, False)) if any(found) else None

    wanted = tuple(map(common, zip(*(masked_program(branch, marks)[1] for branch in branches))))
    masked = tuple(masked_program(branch, marks, wanted)[0] for branch in branches)
    results = cond.bind([index, *trace.pack(operands, marks)], {"branches": masked})
    return trace.unpack(wanted, results)


def _common_results(branches: Branches) -> list[int | Concrete | None]:
    """For each result that is the same in every branch: its input's position, or its value."""

    def sources(branch: Program) -> list[int | Concrete | None]:
        positions = {id(var): position for position, var in enumerate(branch.inputs)}
        return [x if isinstance(x, Concrete) else positions.get(id(x)) for x in branch.outputs]

    def key(source: int | Concrete | None) -> object:
        if isinstance(source, Concrete):
            return (source.scalar if isinstance(source, Filled) else source.value).tobytes()
        return source

    results = zip(*map(sources, branches))
    return [found[0] if len(set(map(key, found))) == 1 else None for found in results]


def _batch(
    size: int, operands: Primals, batched: Flags, branches: Branches
) -> tuple[list[Array], Flags]:
    """If the lanes share the index, each branch is batched, and still only one runs.

    If they do not, every branch runs on all the lanes, and each lane selects its own branch's
    results. In `cond(x > 0, sqrt, neg, x)`, `sqrt` then gives NaN in the lanes that did not choose
    it, which the selection's mask keeps out of the derivative. A branch for which a mask is not
    enough runs only if some lane chose it, and its idle lanes borrow such a lane's operands.
    """
    if not batched[0]:
        wanted = either(*(batch_program(branch, size, batched[1:])[1] for branch in branches))
        mapped = tuple(batch_program(branch, size, batched[1:], wanted)[0] for branch in branches)
        return cond.bind(operands, {"branches": mapped}), wanted
    blank = [zeros(type.stacked(size)) for type in branches[0].output_types]
    results = blank
    for number, branch in enumerate(branches if size else ()):
        active = equal(operands[0], number)
        run = partial(on_active_lanes, branch, active, operands[1:], batched[1:])
        found = run() if masks_suffice(branch) else if_else(summed(active, (0,)), run, blank.copy)
        results = choose_lanes(active, found, results) if number else found
    # A result that no branch changes need not be batched. If it is a loop's counter, that matters.
    flags = [True] * len(results)
    for position, source in enumerate(_common_results(branches)):
        if isinstance(source, int):
            results[position], flags[position] = operands[1 + source], batched[1 + source]
        elif source is not None:
            results[position], flags[position] = source, False
    return results, tuple(flags)


def _prune(equation: Equation, used: list[bool]) -> Equation:
    branches, flags = list(equation.subprograms()), tuple(used)
    taken = either(*(prune_program(branch, flags)[1] for branch in branches))
    pruned = tuple(prune_program(branch, flags, taken)[0] for branch in branches)
    return pruned_equation(equation, (True, *taken), flags, branches=pruned)


cond: Primitive = Primitive(
    "cond",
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
    control=Control(
        unfold=lambda step, index, *operands, branches: evaluate(branches[index], *operands),
        split=_split,
    ),
    sparsity=through_branches,
    hints=Hints(prune=_prune, fusible=True),
)
