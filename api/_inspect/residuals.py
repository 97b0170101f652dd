"""What reverse mode keeps in memory between its forward and its backward pass."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from pullback._frontend.arrays import as_array
from pullback._frontend.boundary import (
    Function,
    call_with,
    check_callable,
    name_of,
    require_top_level,
)
from pullback._frontend.placeholders import ShapeDtypeStruct, placeholders
from pullback._frontend.reports import Report
from pullback._frontend.stand_ins import as_given, kind_of
from pullback._frontend.trees import argument_path, flatten_arrays
from pullback._transforms.entry import transformed
from pullback.core import program as ir
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.flags import pick
from pullback.core.primitive import Primitive
from pullback.core.program import Atom, Equation, Var
from pullback.core.source import Source
from pullback.core.trace import Params, under
from pullback.core.types import ArrayType, DType, Shape, is_inexact
from pullback.interpreters.analysis.probe import Probe
from pullback.interpreters.autodiff.jvp import jvp_program
from pullback.interpreters.autodiff.partial_eval import split_program
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.passes.simplify import simplify
from pullback.interpreters.stage import Stager
from pullback.primitives.control.checkpoint import checkpoint
from pullback.primitives.elementwise.casts import named
from pullback.primitives.structural.layout import permute, reshape

_MOST_ROWS = 40


class Residual(NamedTuple):
    """One array that is kept. `origin` is the operation that made it, or which argument it is."""

    shape: Shape
    dtype: DType
    nbytes: int
    source: Source | None
    origin: str


class Residuals(Report, list[Residual]):
    """A list of residuals, with their `total` in bytes."""

    @property
    def total(self) -> int:
        return sum(residual.nbytes for residual in self)

    def _table(self) -> tuple[str, Sequence[Sequence[str]], Sequence[str]]:
        largest = set(sorted(range(len(self)), key=lambda n: -self[n].nbytes)[:_MOST_ROWS])
        rows = [
            (
                str(ArrayType(r.shape, r.dtype)),
                f"{r.nbytes:,}",
                r.origin,
                f"{r.source}  {r.source.code}" if r.source else "",
            )
            for r in map(self.__getitem__, sorted(largest))
        ]
        caption = f"{len(self):,} residual{'s' * (len(self) != 1)}, {self.total:,} bytes in total"
        caption += f"; the {_MOST_ROWS} largest are" * (len(self) > _MOST_ROWS)
        return caption, rows, ("type", "bytes", "origin", "line") if rows else ()


def _origin(equation: Equation) -> str:
    source = equation.source
    if source and source.phase != "forward":
        return f"derivative of {source.operation}"
    return equation.primitive.name


class _Opening(Stager):
    """Stages a checkpoint's own equations, which say where a value that it keeps comes from."""

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        if primitive is checkpoint and isinstance(program := params["program"], ir.Program):
            return under(self, evaluate, program, *operands)
        return super().process(primitive, operands, params)


def _opened(program: ir.Program) -> ir.Program:
    stager = _Opening("saved_residuals")
    inputs = list(map(stager.new, program.input_types))
    return stager.finish(inputs, stager.run(evaluate, program, *inputs))[0]


def _kept(program: ir.Program, locate: Callable[[int], str]) -> Iterator[Residual]:
    nonzero = tuple(is_inexact(var.dtype) for var in program.inputs)
    joint, _ = jvp_program(program, nonzero, forward=False)
    known, unknown, _, needed = split_program(
        joint, (False,) * len(nonzero) + (True,) * sum(nonzero)
    )
    count = len(unknown.inputs) - sum(needed)
    given = [*known.outputs[len(known.outputs) - count :], *pick(known.inputs, needed)]
    readers = {id(x): e.source for e in reversed(unknown.equations) for x in e.operands}
    early = simplify(_opened(ir.Program(known.inputs, known.equations, given)))
    makers = {id(var): equation for equation in early.equations for var in equation.outputs}
    kept: dict[int, tuple[Atom, Source | None]] = {}
    for atom, var in zip(early.outputs, unknown.inputs):
        # A reshaped array is the same memory.
        while (e := makers.get(id(atom))) and e.primitive in (reshape, permute, named):
            atom = e.operands[0]
        kept.setdefault(id(atom), (atom, readers.get(id(var))))
    for equation in unknown.equations:
        for atom in equation.operands:
            if not isinstance(atom, Var):
                kept.setdefault(id(atom), (atom, equation.source))
    origins = {id(var): locate(position) for position, var in enumerate(early.inputs)}
    for key, (atom, source) in kept.items():
        if type(atom) is not Filled:
            maker = makers.get(key)
            origin = _origin(maker) if maker else origins.get(key, "constant")
            nbytes = atom.size * atom.dtype.itemsize
            yield Residual(*atom.type, nbytes, maker.source if maker else source, origin)


@transformed
def saved_residuals(fun: Function, /, *args: object, **kwargs: object) -> Residuals:
    """The arrays that `vjp(fun, *args)` keeps for its backward pass, as a list with a `total`.

    Each has a `shape`, `dtype`, `nbytes`, `origin` and `source` line. Every argument that is not an
    integer counts as differentiated, so close over data. Arguments may be `ShapeDtypeStruct`s.

    >>> kept = pb.saved_residuals(lambda x: pnp.exp(x + 1).sum(), pnp.ones(100))
    >>> [residual.origin for residual in kept], kept.total
    (['exp'], 800)
    """
    check_callable(fun, "saved_residuals")
    require_top_level("saved_residuals")
    leaves, structure = tree.flatten((args, kwargs))
    kinds = (Array, np.ndarray, np.inexact, float, complex, ShapeDtypeStruct)
    positions = [n for n, leaf in enumerate(leaves) if isinstance(leaf, kinds)]
    probe, inputs = Probe(f"saved_residuals of {name_of(fun)}"), []
    for position in positions:
        is_known = not isinstance(leaves[position], ShapeDtypeStruct)
        leaf = leaves[position] if is_known else placeholders([leaves[position]])[0]
        x = as_array(leaf, f"saved_residuals: {argument_path(structure, position)}")
        inputs.append(probe.at(x, is_known))
        leaves[position] = as_given(inputs[-1], x.weak_type, kind_of(leaves[position]))
    arguments, what = structure.unflatten(leaves), "saved_residuals: the result"
    results, _ = probe.run(lambda: flatten_arrays(call_with(fun, arguments), what))
    program, _ = probe.finish(inputs, results)
    return Residuals(_kept(program, lambda n: argument_path(structure, positions[n])))
