"""Finding the places in a program at which its result may jump, or have a kink."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeAlias

import pullback.numpy as pnp
from pullback._frontend.ravel import raveled
from pullback.core.array import Array
from pullback.core.program import Atom, Equation, Program, Var
from pullback.primitives.control.cond import cond
from pullback.primitives.rules import Primals


class Switch(NamedTuple):
    """`side` changes whenever `level`, which is smooth, passes a constant."""

    level: Array
    side: Array
    is_kink: bool = False


_Rule: TypeAlias = Callable[..., Switch]


def _of_difference(y: Array, a: Array, b: Array) -> Switch:
    return Switch(a - b, y)


def _of_first(y: Array, a: Array, *_: Array) -> Switch:
    return Switch(a, y)


def _of_sign(x: Array) -> Switch:
    return Switch(x, pnp.sign(x))


def _of_contest(y: Array, a: Array, b: Array) -> Switch:
    return _of_sign(a - b)


def _of_remainder(y: Array, a: Array, b: Array) -> Switch:
    return Switch(a / b, pnp.floor((a - y) / b + 0.5))


def _of_search(place: Array, table: Array, queries: Array) -> Switch:
    """The level is the distance from the nearest entry."""
    if not table.size:
        return Switch(queries, place)
    rows = place.reshape(*table.shape[:-1], -1)
    below, above = (
        queries - pnp.take_along_axis(table, index, -1).reshape(queries.shape)
        for index in (pnp.maximum(rows - 1, 0), pnp.minimum(rows, table.shape[-1] - 1))
    )
    return Switch(pnp.where(abs(below) < abs(above), below, above), place)


# Each takes a primitive's result and then its operands.
_JUMPS: dict[str, _Rule] = {
    **dict.fromkeys(["less", "less_equal"], _of_difference),
    **dict.fromkeys(["sign", "sign_bit", "floor", "ceil", "round", "trunc"], _of_first),
    "search": _of_search,
    "heaviside": lambda y, a, b: _of_sign(a),
    "copysign": lambda y, a, b: _of_sign(b),
    "floor_divide": lambda y, a, b: Switch(a / b, y),
    **dict.fromkeys(["remainder", "fmod"], _of_remainder),
}
_KINKS: dict[str, _Rule] = {
    "abs": lambda y, a: _of_sign(a),
    "maximum": _of_contest,
    "minimum": _of_contest,
    "fmax": _of_contest,
    "fmin": _of_contest,
}


def _own(equation: Equation, operands: Primals, y: Array, kinks: bool) -> Switch | None:
    name = equation.primitive.name
    if not operands or operands[0].dtype.kind != "f":
        return None
    if name == "convert" and y.dtype.kind in "iu":
        return Switch(operands[0], y)
    rule = _JUMPS.get(name) or (_KINKS.get(name) if kinks else None)
    return rule(y, *operands)._replace(is_kink=name in _KINKS) if rule else None


def switches(program: Program, inputs: Primals, kinks: bool) -> Iterator[Switch]:
    """Those of every branch and call, in order. It does not look inside loops."""
    values: dict[Var, Array] = dict(zip(program.inputs, inputs))

    def read(atom: Atom) -> Array:
        return values[atom] if isinstance(atom, Var) else atom

    for equation in program.equations:
        operands = list(map(read, equation.operands))
        passed = operands[equation.primitive is cond :]
        for inner in equation.subprograms():
            if inner.input_types == [x.type for x in passed]:
                yield from switches(inner, passed, kinks)
        results = equation.primitive.bind(operands, equation.params)
        values.update(zip(equation.outputs, results))
        if results and (switch := _own(equation, operands, results[0], kinks)):
            yield switch


def levels_of(found: Iterable[Switch], like: Array) -> Array:
    """All their entries in one vector, of the dtype of `like`."""
    return raveled([s.level.astype(like.dtype) for s in found])


def sides_of(found: Iterable[Switch], like: Array) -> Array:
    """The side of each entry of `levels_of`."""
    return raveled([pnp.broadcast_to(s.side, s.level.shape).astype(like.dtype) for s in found])


def differ(sides: Array, others: Array) -> Array:
    """Unlike `!=`, it takes NaN for no change."""
    return abs(sides - others) > 0
