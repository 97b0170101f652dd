"""Differentiating the square of a magnitude, which is smooth at zero though the magnitude is not.

The slope of `abs(x)` at 0 is 0 by convention, so the chain rule would give `abs(x) ** 2` a second
derivative of 0 there. So the result of `abs`, `hypot` or `norm` is followed while it is only moved,
scaled or joined with others. If it is then squared, the square is made from the magnitude's own
operands instead. Where those are out of reach, the square's curvature at 0 is made not finite.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.flags import present
from pullback.core.primitive import Primitive, Tangent
from pullback.core.trace import Params, under
from pullback.core.types import is_inexact
from pullback.interpreters.autodiff.jvp import Dual, JvpTrace
from pullback.primitives.elementwise.arithmetic import div, mul, neg
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import convert, imag, real
from pullback.primitives.elementwise.logic import bit_and, contest, equal, is_finite, keep, select
from pullback.primitives.elementwise.powers import integer_power, power, raised, square
from pullback.primitives.rules import Primals
from pullback.primitives.structural.joining import concatenate

# A note keeps operands alive, and they have notes of their own. These bound that.
_MOST_STEPS, _MOST_DEPTH = 8, 3
_SCALINGS = mul, div, neg, convert
# These count as selections. They go by name, as their module imports this one.
_CONTESTS = "minimum", "maximum"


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
    inner: Callable[..., Array]
    operands: Primals
    params: Params
    # The longest chain of notes that it keeps alive.
    depth: int
    steps: tuple[_Step, ...] = ()

    def squared(self, square_of_magnitude: Array) -> Array:
        """The square of what the steps make."""
        x = square_of_magnitude
        for primitive, operands, params in self.steps:
            squares = (
                x if y is None else square(y) if is_inexact(y.dtype) else y for y in operands
            )
            x = x if primitive is neg else primitive(*squares, **params)
        return x

    def stepped(self, x: Array) -> Array:
        """What the steps make of `x` in the magnitude's place."""
        for primitive, operands, params in self.steps:
            x = primitive(*(x if y is None else y for y in operands), **params)
        return x

    def at_tip(self) -> Array:
        """Where the magnitude was zero before it was scaled."""
        moves = tuple(step for step in self.steps if step.primitive.moves)
        squared = self.inner(self.operands, self.operands, **self.params)
        return equal(self._replace(steps=moves).stepped(squared), 0)

    def matches(self, other: _Magnitude) -> bool:
        """Whether the two differ only in how they were scaled."""
        own, theirs = ([s for s in m.steps if s.primitive not in _SCALINGS] for m in (self, other))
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
    common = sum(1 for _ in takewhile(bool, map(operator.is_, a.steps, b.steps)))
    own, other = (m._replace(steps=m.steps[common:]) for m in (a, b))
    if not all(s.primitive.moves or s.primitive in _SCALINGS for s in own.steps + other.steps):
        return usual
    shared = a._replace(steps=a.steps[:common]).squared(squared)
    smooth = mul(own.stepped(shared), other.stepped(Filled(shared.type, 1)))
    is_needed = bit_and(equal(x, 0), equal(y, 0))
    if a.operands is not b.operands:
        # A lineage ignores constants, so the two may differ where only their scales are zero.
        is_needed = bit_and(is_needed, bit_and(a.at_tip(), b.at_tip()))
    return select(bit_and(is_needed, is_finite(smooth)), smooth, usual)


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
    elif b is not None and primitive is mul and _opaque_product in (a.inner, b.inner):
        return add(usual, _curvature_if_both_zero(x, y)) if x.dtype.kind != "c" else None
    return None


def keeps_magnitude(primitive: Primitive) -> bool:
    """Whether it only moves, scales, chooses or joins its operands."""
    others = (*_SCALINGS, select, contest, concatenate)
    return primitive.moves or primitive in others or primitive.name in _CONTESTS


def is_magnitude(trace: JvpTrace, x: Array) -> bool:
    return isinstance(trace.note(x, _follow), _Magnitude)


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
    if primitive.name in _CONTESTS:
        (own, other), note = (operands, notes[0]) if notes[0] else (operands[::-1], notes[1])
        won = equal(trace.unpair(result)[0], trace.unpair(own)[0])
        primitive, operands, notes = select, [won, own, other], [None, note, None]
    if not keeps_magnitude(primitive):
        return results
    place = 0 if primitive is div else max(n for n, note in enumerate(notes) if note)
    note = notes[place]
    if note is None:
        return results
    if len(note.steps) == _MOST_STEPS:
        return [as_opaque_magnitude(trace, result)]
    held, depth = _held(trace, operands, place)
    steps = (*note.steps, _Step(primitive, tuple(held), params))
    return [trace.noted(result, _follow, note._replace(depth=max(depth, note.depth), steps=steps))]


def _held(trace: JvpTrace, operands: Primals, skipped: int | None) -> tuple[list[Tangent], int]:
    """The operands for a note to keep, and its depth. A long chain of notes is cut."""
    held: list[Tangent] = []
    depth = 1
    for place, x in enumerate(operands):
        note = trace.note(x, _follow)
        if place != skipped and isinstance(note, _Magnitude):
            if note.depth < _MOST_DEPTH:
                depth = max(depth, note.depth + 1)
            else:
                x = trace.noted(x._twin(), _follow, None)
        held.append(None if place == skipped else x._kept())
    return held, depth


def _as_magnitude(
    trace: JvpTrace,
    x: Array,
    lineage: int,
    inner: Callable[..., Array],
    operands: Primals,
    params: Params,
) -> Array:
    """A result that has just been made, followed as a magnitude from now on."""
    if _follow not in trace.followers:
        trace.followers += (_follow,)
    held, depth = _held(trace, operands, None)
    return trace.noted(x, _follow, _Magnitude(lineage, inner, present(held)[1], params, depth))


def unknown_curvature(x: Array) -> Array:
    """Zero, with slope 0. Where `x` is zero, its second derivative is not finite."""
    return power(keep(equal(x, 0), x), 1.5)


def _curvature_if_both_zero(x: Array, y: Array) -> Array:
    return keep(equal(y, 0), unknown_curvature(x))


def _opaque_product(xs: Primals, ys: Primals) -> Array:
    return add(mul(xs[0], ys[0]), _curvature_if_both_zero(xs[0], ys[0]))


def as_opaque_magnitude(trace: JvpTrace, x: Array) -> Array:
    """A result that may be a magnitude of operands that are out of reach."""
    if type(x) is not Dual or x.dtype.kind == "c":
        return x
    # Any two of one type may be the same, so they share a lineage.
    return _as_magnitude(trace, x._twin(), hash(x.type), _opaque_product, [x], {})


@dataclass(frozen=True, eq=False)
class MagnitudeOf:
    """The follower of a primitive whose square is `inner(operands, operands, **params)`."""

    inner: Callable[..., Array]

    def __call__(
        self, trace: JvpTrace, primitive: Primitive, xs: Primals, params: Params, ys: list[Array]
    ) -> list[Array]:
        is_own = primitive.follower is self
        # The un-jitted tape's own tracers need no note: they take only a first derivative.
        if not is_own or type(root := ys[0]) is not Dual:
            return ys
        return [_as_magnitude(trace, root, root.lineage, self.inner, xs, params)]
