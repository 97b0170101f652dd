"""What transposition works with: linear variables, and cotangents that carry a mask.

Transposing `select(p, a, b)` gives `a` the cotangent `select(p, ct, 0)`. If the derivative of `a`
is infinite where it was discarded, multiplying by that zero gives NaN. So the mask travels with
the cotangent, and is applied after the multiplication.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from pullback.core.array import Array
from pullback.core.primitive import Primitive
from pullback.core.program import Atom, Var
from pullback.core.trace import Params
from pullback.core.types import ArrayType


class LinearVar(Var):
    """A variable that the function being transposed is linear in.

    It is `fragile` if a mask on its cotangent could reach a factor that may not be finite.
    No mask is built for any other variable.
    """

    __slots__ = ("fragile",)

    def __init__(self, type: ArrayType, fragile: bool = False) -> None:
        self.type = type
        self.fragile = fragile


class Masked(NamedTuple):
    """The cotangent `select(mask, value, 0)`. If `clean`, `value` is already zero off the mask."""

    value: Array
    mask: Array
    clean: bool = False


# None is zero.
Cotangent: TypeAlias = Array | Masked | None


class Masking(NamedTuple):
    """How masks cross one kind of primitive.

    `transpose(primitive, cotangent, operands, params)` runs the primitive's transpose rule on a
    cotangent that may be masked. `scales(operands)` says whether that may multiply by a value
    that is not finite. `forward(primitive, result, operands, linear, params)` masks a result, given
    operands that are zero off their masks, and which of them it is linear in.
    """

    transpose: Callable[[Primitive, Array | Masked, Sequence[Atom], Params], Sequence[Cotangent]]
    scales: Callable[[Sequence[Atom]], bool] = lambda operands: False
    forward: Callable[..., Array | Masked] | None = None
