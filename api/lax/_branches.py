"""Choosing one of several functions by the value of an array."""

from collections.abc import Sequence

from pullback._frontend.boundary import Function, public
from pullback._frontend.known_values import known_value
from pullback._frontend.trees import FlatTree, with_arrays, with_weak_types
from pullback._transforms.entry import transformed
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.options import options
from pullback.core.types import BOOL, INDEX
from pullback.interpreters.evaluate import evaluate
from pullback.lax._staging import (
    as_index,
    closed,
    common_type,
    integer,
    scalar,
    stage_call,
    stand_ins,
    with_dtypes,
)
from pullback.primitives.control.cond import cond as choose
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.kinks import maximum, minimum

__all__ = ["cond", "switch"]

_ABSENT = object()


@transformed
def _branch(
    name: str, index: Array | int, functions: dict[str, Function], operands: Sequence[object]
) -> object:
    """Every function is staged even if the index is known, so that `jit` changes no type."""
    given = FlatTree.of(tuple(operands), f"{name}: operand ")
    if options.disable_jit and isinstance(index, int):
        return with_arrays(list(functions.values())[index](*map(with_arrays, operands)))
    traced = [stage_call(f, operands, name) for f in functions.values()]
    labels, structure = list(functions), traced[0].structure
    for label, other in zip(labels, traced):
        if other.structure != structure:
            complaint = f"{name}: {label} must return the same structure as {labels[0]}"
            raise tree.mismatch(structure, other.structure, complaint)
    dtypes = []
    for position, results in enumerate(zip(*map(stand_ins, traced))):
        if (type := common_type(results)) is None:
            found = " and ".join(f"{x.type} from {label}" for x, label in zip(results, labels))
            raise ShapeError(
                f"{name}: result{tree.leaf_path(structure, position)} must have one type, but is "
                f"{found}. Make them agree with .astype, .reshape or pnp.zeros_like."
            )
        dtypes.append(type.dtype)
    programs, consts = closed(*(with_dtypes(one, dtypes) for one in traced))
    if isinstance(index, int):
        outputs = evaluate(programs[index], *consts, *given.arrays)
    else:
        outputs = choose.bind([index, *consts, *given.arrays], {"branches": tuple(programs)})
    weak = map(all, zip(*(one.weak for one in traced)))
    return structure.unflatten(with_weak_types(outputs, weak))


@public
def cond(
    pred: object,
    true_fun: Function,
    false_fun: Function,
    *operands: object,
    operand: object = _ABSENT,
) -> object:
    """`true_fun(*operands) if pred else false_fun(*operands)`, for a `pred` that may be traced.

    Both functions must return the same types. Only the one that is chosen runs, except under
    `vmap`; even there, the other cannot make a derivative NaN.

    >>> slope = pb.grad(lambda x: pb.lax.cond(x > 0, pnp.sqrt, pnp.negative, x))
    >>> pb.vmap(slope)(pnp.array([4.0, -4.0]))
    Array([ 0.25, -1.  ])
    """
    flag = scalar(pred, "cond: pred")
    value = known_value(flag)
    index = cast(cast(flag, BOOL), INDEX) if value is None else int(bool(value))
    functions = {"false_fun": false_fun, "true_fun": true_fun}
    return _branch("cond", index, functions, _operands(operands, operand, "cond"))


@public
def switch(
    index: object, branches: Sequence[Function], *operands: object, operand: object = _ABSENT
) -> object:
    """`branches[index](*operands)`, like `cond`. An index out of range picks the nearest branch.

    >>> pb.lax.switch(7, [pnp.negative, pnp.square], 3.0)
    Array(9.)
    """
    functions = {f"branch {number}": function for number, function in enumerate(branches)}
    if not functions:
        raise ValueError("switch: there are no branches. Pass at least one function.")
    number, last = integer(index, "switch: index"), len(functions) - 1
    value = known_value(number)
    chosen = (
        minimum(maximum(as_index(number), 0), last)
        if value is None
        else min(max(int(value), 0), last)
    )
    return _branch("switch", chosen, functions, _operands(operands, operand, "switch"))


def _operands(operands: Sequence[object], operand: object, name: str) -> Sequence[object]:
    if operand is not _ABSENT and operands:
        raise TypeError(f"{name}: pass operands by position or one as operand=, but not both.")
    return operands if operand is _ABSENT else [operand]
