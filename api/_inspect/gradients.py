"""The gradients of a graph: a `Program` with gradient equations added."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from pullback._frontend.arrays import as_array
from pullback._inspect.programs import Program
from pullback._transforms.entry import transformed
from pullback._transforms.staging import Traced
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import Concrete, Filled, HostArray
from pullback.core.errors import ShapeError
from pullback.core.program import Atom, Var
from pullback.core.trace import Tracer
from pullback.core.types import is_inexact
from pullback.interpreters.autodiff.extend_graph import with_gradients
from pullback.primitives.algebra import ALGEBRA


def _listed(given: object) -> list[object]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _checked(own: set[int], given: Iterable[object], role: str) -> list[Atom]:
    atoms = []
    for position, atom in enumerate(given):
        where = f"gradients: {role}[{position}]"
        if not isinstance(atom, Var | Array) or (isinstance(atom, Array) and id(atom) not in own):
            raise TypeError(
                f"{where} must be a variable from program.inputs, program.outputs or "
                f"program.var(name), but is a {type(atom).__name__}."
            )
        if id(atom) not in own:
            raise ValueError(f"{where} is a variable of another program. Take it from this one.")
        if not is_inexact(atom.dtype):
            raise TypeError(
                f"{where} is {atom.type}, but integers have no derivative. Leave it out of {role}."
            )
        atoms.append(atom)
    return atoms


def _seed(own: set[int], given: object, y: Atom, position: int) -> Atom:
    where = f"gradients: grad_ys[{position}]"
    if given is None:
        return Filled(y.type, 1)
    if isinstance(given, Var) and id(given) not in own:
        raise ValueError(f"{where} is a variable of another program. Take it from this one.")
    seed = given if isinstance(given, Var) else as_array(given, where)._kept()
    if isinstance(seed, Tracer):
        raise TypeError(
            f"{where} is traced. Make it an input of the program, and pass that variable."
        )
    if isinstance(seed, Concrete) and (seed.dtype.kind != "c" or y.dtype.kind == "c"):
        seed = HostArray(np.array(seed.value, y.dtype))
    if seed.type != y.type:
        raise ShapeError(f"{where} is {seed.type}, but its y is {y.type}. Give it that type.")
    return seed


def _depth(given: object) -> float:
    """How deeply numbers are nested in lists, which tells an array from a list of one array."""
    if isinstance(given, list | tuple) and given:
        return 1 + _depth(given[0])
    return 0 if isinstance(given, int | float | complex) else math.inf


def _seeds(own: set[int], grad_ys: object, ys: Sequence[Atom]) -> list[Atom]:
    given: list[object] = [None] * len(ys) if grad_ys is None else _listed(grad_ys)
    if len(ys) == 1 and _depth(grad_ys) == ys[0].ndim:
        given = [grad_ys]
    if len(given) != len(ys):
        raise ValueError(
            f"gradients: there are {len(ys)} ys, but {len(given)} grad_ys. Give one each."
        )
    return [_seed(own, seed, y, position) for position, (seed, y) in enumerate(zip(given, ys))]


@transformed
def gradients(
    program: Program, ys: object = None, xs: object = None, grad_ys: object = None
) -> Program:
    """The program with gradient equations added. Calling it gives a list: a gradient for each x.

    It takes the same arguments and has all the variables of the original, which is unchanged.

    Args:
        ys: a variable or a list of them, whose gradients add up. By default, all the outputs.
        xs: likewise; by default, all the inputs that are not integers. They may be intermediate
            values, labelled with `debug.name`. One that no y depends on gets zeros.
        grad_ys: for each y, an array or a variable that weighs its entries. By default, ones.

    >>> program = pb.make_program(lambda x: pb.debug.name(x * x, "h") * 3)(2.0)
    >>> pb.gradients(program, xs=[program.var("h"), *program.inputs])(2.0)
    [Array(3.), Array(12.)]
    """
    if not isinstance(program, Program):
        raise TypeError(
            f"gradients: expected a Program, but got a {type(program).__name__}. Make one with "
            "make_program(f)(*args), or use grad(f)."
        )
    assigned = (var for equation in program.equations for var in equation.outputs)
    own = set(map(id, [*program.inputs, *assigned, *program.outputs]))
    arguments = program.inputs[len(program._traced.captured) :]
    inexact = [var for var in arguments if is_inexact(var.dtype)]
    targets = _checked(own, program.outputs if ys is None else _listed(ys), "ys")
    sources = _checked(own, inexact if xs is None else _listed(xs), "xs")
    variables = [x for x in sources if isinstance(x, Var)]
    if len(variables) < len(sources):
        raise TypeError("gradients: one of xs is an output that is a constant, not a variable.")
    extended = with_gradients(ALGEBRA, program, targets, variables, _seeds(own, grad_ys, targets))
    structure, weak = tree.flatten(variables)[1], (False,) * len(variables)
    return Program(Traced(extended, program._traced.captured, structure, weak), program._arguments)
