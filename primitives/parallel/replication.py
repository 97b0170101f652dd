"""Reverse mode for values that are replicated along a mesh axis: one value, and many copies.

Transposition gives each copy a cotangent of its own, and the value's cotangent is their sum. So
wherever a cotangent passes between users' code and ours, it is converted: `shared` divides it among
the copies, and `collected` adds theirs up. In between, loops and branches need no special rules.

Whether a value is replicated is known only once the whole body of a `shard_map` has been staged.
Until then a `settle` stands for the conversion, and `variance.py` replaces it.
"""

from __future__ import annotations

from typing import NoReturn

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import lax
from pullback.core.named_axes import NamedAxes
from pullback.core.primitive import Hints, Primitive, Tangent
from pullback.core.program import Atom, Var
from pullback.core.trace import Tracer, active
from pullback.core.types import BOOL, ArrayType
from pullback.primitives.elementwise.base import KEEPS
from pullback.primitives.rules import Primals, Tangents, without_derivative
from pullback.primitives.structural.sums import batch_all

_NOTHING = ArrayType((0,), BOOL)


def checked_axes() -> NamedAxes:
    return tuple(axis for axis in active.axes if axis.checked)


# Its operand, which counts as `varying` along the axes, or else as replicated along them.
pcast: Primitive = Primitive(
    "pcast",
    abstract=lambda x, axes, varying: x,
    numpy=lambda x, axes, varying: x,
    xla=lambda x, axes, varying: x,
    jvp=lambda xs, ts, **params: (pcast(*xs, **params), pcast(*ts, **params)),
    transpose=lambda ct, x, axes, varying: (ct,),
    batch=lambda size, xs, batched, **params: pcast(*xs, **params),
    masking=KEEPS,
    sparsity=lambda x, axes, varying: x,
    view=True,
    hints=Hints(rewrite=lambda origin, x, axes, varying: x),
)

# An empty array that varies along the axes that any operand does. It keeps no operand in memory.
witness: Primitive = Primitive(
    "witness",
    abstract=lambda *types: _NOTHING,
    numpy=lambda *values: np.zeros(*_NOTHING),
    xla=lambda *arrays: lax.full(_NOTHING.shape, False),
    jvp=without_derivative(lambda: witness),
    batch=lambda size, operands, batched: ([witness(*operands)], (False,)),
)


def _unsettled(*operands: object, **params: object) -> NoReturn:
    raise NameError("A derivative that began inside a shard_map was used outside it.")


def _jvp(primals: Primals, tangents: Tangents, **params: object) -> tuple[Array, Tangent]:
    tangent = tangents[0]
    assert tangent is not None
    return settle(*primals, **params), settle(tangent, primals[1], **params)


def _transpose(ct: Array, x: Atom, like: Atom, how: str, **params: object) -> list[Tangent]:
    if how == "vary":
        return [ct, None]
    if isinstance(like, Var):
        raise TypeError(
            "a backward pass inside shard_map cannot be transposed, unless check_vma=False."
        )
    return [settle(ct, like, how=how, **params), None]


# Where its second operand is replicated along `axis`, the first is summed over that axis
# ("collect") or divided by its size ("share"). Elsewhere it only comes to vary, as for "vary".
settle: Primitive = Primitive(
    "settle",
    abstract=lambda x, like, axis, how: x,
    numpy=_unsettled,
    xla=_unsettled,
    jvp=_jvp,
    transpose=_transpose,
    batch=lambda size, xs, batched, **params: settle(
        *batch_all(size, xs[:1], batched), xs[1], **params
    ),
)


def _settled(x: Array, like: Array, how: str) -> Array:
    for axis in checked_axes():
        x = settle(x, like, axis=axis, how=how)
    return x


def collected(cotangent: Tangent, primal: Array) -> Tangent:
    """A value's cotangent, from those of its copies. `primal` may be that value's `witness`."""
    return None if cotangent is None else _settled(cotangent, primal, "collect")


def shared(cotangent: Tangent, primal: Array) -> Tangent:
    """The cotangents of a value's copies, from its own. One that varies is theirs already."""
    return None if cotangent is None else _settled(cotangent, witness(primal, cotangent), "share")


def varying_like(x: Array, like: Array) -> Array:
    """`x`, which as a function of the shape of `like` counts as varying wherever that does."""
    if not (isinstance(like, Tracer) and checked_axes()):
        return x
    return _settled(x, witness(like), "vary")._with_weak_type(x.weak_type)
