"""Moving matrix products out of a scan, where many small ones become one large one.

A product that no carry feeds goes before the loop. One that feeds no carry, or is only added to a
running total as a weight's gradient is, goes after it.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TypeAlias

from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.flags import cut, merge, omit, pick
from pullback.core.program import Atom, Equation, Program, Var
from pullback.core.types import accumulation_dtype
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.dead_code import live_equations
from pullback.interpreters.passes.rewire import free_variables
from pullback.primitives.control.batching import batch_program
from pullback.primitives.control.loop import Loop
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast, convert
from pullback.primitives.linalg.dot import dot, masked_dot, summed_products
from pullback.primitives.rules import Primals

# With fewer multiplications in a step's product, the loop is as quick left as it is.
_LEAST_WORK = 2048
_FEWEST_STEPS = 4
_PRODUCTS = dot, masked_dot
# A move may stack as many bytes as the loop already does, or as this.
_FREE_BYTES = 1 << 22

RunLoop: TypeAlias = Callable[[Loop, Primals], list[Array]]


def _is_large_product(equation: Equation) -> bool:
    if equation.primitive not in _PRODUCTS:
        return False
    # Each label's length is a factor of two or three of the sizes.
    sizes = [atom.size for atom in (*equation.operands[:2], *equation.outputs)]
    return math.prod(sizes) >= _LEAST_WORK**2


def _variables(atoms: Iterable[Atom]) -> list[Var]:
    return [atom for atom in atoms if isinstance(atom, Var)]


def _downstream(body: Program, seeds: Iterable[Var]) -> set[Var]:
    reached = set(seeds)
    for equation in body.equations:
        if not reached.isdisjoint(_variables(equation.operands)):
            reached.update(equation.outputs)
    return reached


def _can_move(
    loop: Loop, length: int, stacked: Iterable[Var], moved: Sequence[Equation] = ()
) -> bool:
    """Whether the memory allows it, and the equations are plain ones that batch without loss."""

    def size(atoms: Iterable[Atom]) -> int:
        return length * sum(atom.size * atom.dtype.itemsize for atom in atoms)

    already = [*loop.inputs(loop.body.inputs)[2], *loop.body.outputs[loop.carries :]]
    largest = max([size(stacked), *(size(e.outputs) for e in moved if not e.primitive.view)])
    plain = not any(e.primitive.control or e.primitive.may_raise for e in moved)
    return plain and largest <= max(size(already), _FREE_BYTES)


def _on_every_row(program: Program, length: int, consts: Primals, xs: Primals) -> list[Array]:
    batched = (False,) * len(consts) + (True,) * len(xs)
    mapped, _ = batch_program(program, length, batched, (True,) * len(program.outputs))
    return evaluate(mapped, *consts, *xs)


def _move_before(run: RunLoop, loop: Loop, operands: Primals, length: int) -> list[Array] | None:
    body, (const_vars, carry_vars, x_vars) = loop.body, loop.inputs(loop.body.inputs)
    sequential = _downstream(body, carry_vars)
    products = [e for e in body.equations if _is_large_product(e)]
    moved = [e.outputs[0] for e in products if e.outputs[0] not in sequential]
    equations = live_equations(body.equations, moved)
    if not (moved and loop.carries and _can_move(loop, length, moved, equations)):
        return None
    consts, _, xs = loop.inputs(operands)
    before = Program(const_vars + x_vars, equations, moved)
    kept = [e for e in body.equations if not (e.primitive in _PRODUCTS and e.outputs[0] in moved)]
    rest = Program([*body.inputs, *moved], live_equations(kept, body.outputs), body.outputs)
    return run(loop._replace(body=rest), [*operands, *_on_every_row(before, length, consts, xs)])


def _with_rows(
    run: RunLoop, loop: Loop, operands: Primals, body: Program, wanted: Sequence[Var]
) -> tuple[list[Array], list[Array]]:
    """The results of a loop of another body, and the rows of some of its variables."""
    known = dict(zip(loop.inputs(body.inputs)[2], loop.inputs(operands)[2]))
    outputs = [*body.outputs, *(var for var in dict.fromkeys(wanted) if var not in known)]
    extended = Program(body.inputs, live_equations(body.equations, outputs), outputs)
    results, rows = cut(run(loop._replace(body=extended), operands), len(body.outputs))
    known.update(zip(_variables(outputs[len(body.outputs) :]), rows))
    return results, [known[var] for var in wanted]


def _widens_product(equation: Equation, made: Mapping[Var, Equation]) -> bool:
    """Whether it takes a half-precision product to the dtype of a total."""
    if equation.primitive is not convert:
        return False
    (x,), (y,) = equation.operands, equation.outputs
    is_product = isinstance(x, Var) and x in made and made[x].primitive in _PRODUCTS
    return is_product and y.dtype == accumulation_dtype(x.dtype)


def _move_totals(run: RunLoop, loop: Loop, operands: Primals, length: int) -> list[Array] | None:
    body, (const_vars, carry_vars, x_vars) = loop.body, loop.inputs(loop.body.inputs)
    readers = Counter(_variables([*(x for e in body.equations for x in e.operands), *body.outputs]))
    made = {e.outputs[0]: e for e in body.equations if e.outputs and readers[e.outputs[0]] == 1}

    def terms(atom: Atom) -> list[Atom]:
        found: list[Atom] = []
        pending = [atom]
        while pending:
            term = pending.pop()
            if isinstance(term, Var) and term in made and made[term].primitive is add:
                pending += made[term].operands
            elif isinstance(term, Var) and term in made and _widens_product(made[term], made):
                found += made[term].operands
            else:
                found.append(term)
        return found

    moved: list[tuple[int, Equation]] = []
    for position, (var, total) in enumerate(zip(carry_vars, body.outputs)):
        if readers[var] == 1 and var in (parts := _variables(terms(total))):
            moved += [
                (position, made[term])
                for term in parts
                if term in made
                and _is_large_product(made[term])
                and all(isinstance(x, Var) and x not in const_vars for x in made[term].operands)
            ]
    factors = _variables(x for _, equation in moved for x in equation.operands)
    if not (moved and _can_move(loop, length, set(factors) - set(x_vars))):
        return None
    zeroed = {equation.outputs[0]: zeros(equation.outputs[0].type) for _, equation in moved}
    rest = Program(body.inputs, _without_terms(body.equations, zeroed), body.outputs)
    results, rows = _with_rows(run, loop, operands, rest, factors)
    for (position, equation), (x, y, *masks) in zip(
        moved, cut(rows, *(len(equation.operands) for _, equation in moved))
    ):
        total = results[position]
        x, y = cast(x, total.dtype), cast(y, total.dtype)
        term = summed_products(equation.primitive, x, y, *masks, **equation.params)
        results[position] = add(total, term)
    return results


def _without_terms(equations: Iterable[Equation], zeroed: Mapping[Var, Array]) -> list[Equation]:
    def read(atom: Atom) -> Atom:
        return zeroed.get(atom, atom) if isinstance(atom, Var) else atom

    return [e._replace(operands=tuple(map(read, e.operands))) for e in equations]


def _move_after(run: RunLoop, loop: Loop, operands: Primals, length: int) -> list[Array] | None:
    body, (const_vars, _, x_vars) = loop.body, loop.inputs(loop.body.inputs)
    carry, ys = cut(body.outputs, loop.carries)
    needed = {var for e in live_equations(body.equations, carry) for var in e.outputs}
    products = [e.outputs[0] for e in body.equations if _is_large_product(e)]
    late = _downstream(body, set(products) - needed)
    flags = [isinstance(y, Var) and y in late for y in ys]
    equations = [e for e in body.equations if not late.isdisjoint(e.outputs)]
    wanted = [var for var in free_variables(equations, []) if var not in const_vars]
    if not (any(flags) and carry and _can_move(loop, length, set(wanted) - set(x_vars), equations)):
        return None
    rest = Program(body.inputs, body.equations, carry + omit(ys, flags))
    results, rows = _with_rows(run, loop, operands, rest, wanted)
    after = Program(const_vars + wanted, equations, pick(ys, flags))
    moved = _on_every_row(after, length, operands[: loop.consts], rows)
    return results[: loop.carries] + merge(flags, moved, results[loop.carries :])


def move_products(run: RunLoop, loop: Loop, operands: Primals, length: int) -> list[Array] | None:
    """The scan's results after one move, or None if there is none to make.

    A loop that carries nothing is left alone: it was written in place of `vmap` to save memory.
    """
    has_products = any(map(_is_large_product, loop.body.equations))
    if has_products and length >= _FEWEST_STEPS and not loop.body.has_effects:
        for move in (_move_before, _move_totals, _move_after):
            if (results := move(run, loop, operands, length)) is not None:
                return results
    return None
