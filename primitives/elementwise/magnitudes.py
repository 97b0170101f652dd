"""Differentiating the square of a magnitude, which is smooth at zero though the magnitude is not.

The slope of `abs(x)` at 0 is 0 by convention, so the chain rule would give `abs(x) ** 2` a second
derivative of 0 there. So the result of `abs`, `hypot` or `norm` is followed while it is only moved
or scaled. If it is then squared, the square is made from the magnitude's own operands instead.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.primitive import Follower, Primitive
from pullback.core.trace import Params, under
from pullback.core.types import ArrayType
from pullback.interpreters.autodiff.jvp import Dual, JvpTrace
from pullback.primitives.elementwise.arithmetic import div, mul, neg
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import convert, imag, real
from pullback.primitives.elementwise.logic import bit_and, equal, select
from pullback.primitives.elementwise.powers import integer_power, power, raised, square
from pullback.primitives.rules import Primals

# A magnitude is followed through this many steps at most, since each keeps its operands alive.
_MOST_STEPS = 6


class _Step(NamedTuple):
    """An application that moved or scaled a magnitude. None stands for that among its operands."""

    primitive: Primitive
    operands: tuple[Array | None, ...]
    params: Params

    def moves_as(self, other: _Step) -> bool:
        same = all(x is y for x, y in zip(self.operands, other.operands))
        return same and (self.primitive, self.params) == (other.primitive, other.params)


class _Magnitude(NamedTuple):
    """A value that `steps` made from a magnitude, whose square is `inner(operands, operands)`."""

    lineage: int
    type: ArrayType
    inner: Callable[..., Array]
    operands: Primals
    params: Params
    steps: tuple[_Step, ...] = ()

    def stepped(self, x: Array) -> Array:
        """What the steps make of `x` in the magnitude's place."""
        for primitive, operands, params in self.steps:
            x = primitive(*(x if y is None else y for y in operands), **params)
        return x

    def matches(self, other: _Magnitude) -> bool:
        """Whether the two differ only in how they were scaled."""
        own, theirs = ([s for s in m.steps if s.primitive.moves] for m in (self, other))
        is_alike = self.lineage == other.lineage and len(own) == len(theirs)
        return is_alike and all(map(_Step.moves_as, own, theirs))


def real_product(x: Array, y: Array) -> Array:
    """The real part of `conj(x) * y`."""
    if x.dtype.kind != "c":
        return square(x) if x is y else mul(x, y)
    return add(mul(real(x), real(y)), mul(imag(x), imag(y)))


def _product(x: Array, y: Array, a: _Magnitude, b: _Magnitude, usual: Array) -> Array:
    """`x * y`, for two magnitudes that match."""
    squared = a.inner(a.operands, b.operands, **a.params)
    if not (a.steps or b.steps) and a is b:
        return squared
    # Scaling after squaring could overflow, so this serves only where it is needed.
    smooth = mul(a.stepped(squared), b.stepped(Filled(b.type, 1)))
    return select(bit_and(equal(x, 0), equal(y, 0)), smooth, usual)


def _smoothly(
    primitive: Primitive,
    operands: Primals,
    params: Params,
    notes: Sequence[_Magnitude | None],
    usual: Array,
) -> Array | None:
    """The application's result by smooth steps, or None if it does not square a magnitude."""
    x, y, a, b = operands[0], operands[-1], notes[0], notes[-1]
    if a is None:
        return None
    if primitive is square:
        return _product(x, x, a, a, usual)
    if primitive is power or primitive is integer_power:
        n = params.get("n", y.scalar.item() if type(y) is Filled else None)
        if n is None:
            return select(bit_and(equal(x, 0), equal(y, 2)), square(x), usual)
        if isinstance(n, int | float) and n > 0 and n % 2 == 0:
            return select(equal(x, 0), raised(square(x), int(n) // 2), usual)
    elif b is not None and a.matches(b):
        if primitive is mul:
            return _product(x, y, a, b, usual)
        if primitive.hints.contracts and len(operands) == 2:
            left, right = str(params["subscripts"]).partition("->")[0].split(",")
            return primitive(mul(x, y), Filled(x.type, 1), **params) if left == right else None
    return None


def _follow(
    trace: JvpTrace, primitive: Primitive, operands: Primals, params: Params, results: list[Array]
) -> list[Array]:
    found = [trace.note(x, _follow) for x in operands]
    notes = [note if isinstance(note, _Magnitude) else None for note in found]
    if primitive.multiple or not any(notes):
        return results
    (result,) = results
    smooth = under(trace, _smoothly, primitive, operands, params, notes, result)
    if smooth is not None:
        return [smooth]
    place = len(notes) - 1 if primitive is mul and notes[-1] else 0
    note = notes[place]
    is_linear = primitive.moves or primitive in (mul, div, neg, convert)
    if note is None or not is_linear or len(note.steps) == _MOST_STEPS:
        return results
    others = tuple(None if n == place else x._kept() for n, x in enumerate(operands))
    steps = (*note.steps, _Step(primitive, others, params))
    return [trace.noted(result, _follow, note._replace(steps=steps))]


def magnitude(inner: Callable[..., Array]) -> Follower:
    """The follower of a primitive whose square is `inner(operands, operands, **params)`."""

    def start(
        trace: JvpTrace, primitive: Primitive, operands: Primals, params: Params, ys: list[Array]
    ) -> list[Array]:
        # The un-jitted tape's own tracers need no note: they take only a first derivative.
        if primitive.follower is not start or type(root := ys[0]) is not Dual:
            return ys
        if _follow not in trace.followers:
            trace.followers += (_follow,)
        note = _Magnitude(root.lineage, root.type, inner, [x._kept() for x in operands], params)
        return [trace.noted(root, _follow, note)]

    return start
