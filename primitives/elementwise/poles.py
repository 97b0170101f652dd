"""Discarding a term of -inf from a sum of exponentials, unless it may have come from `log(0)`.

In `logsumexp(where(seen, x, -inf) / temperature)`, a term of -inf stays -inf as the parameters
move. Its weight is 0 and its tangent may be infinite, so it has to be discarded, not multiplied.

In `logsumexp(log(weights))`, a term is -inf only while its weight is exactly 0. There the product
of 0 and infinity stands for a finite slope, and discarding it would give a wrong number.

So a primitive that has a `pole` marks its tangent as `steep`, and so is whatever is made from that.
A steep tangent is not discarded. If it is finite, its weight of 0 removes it; if not, it gives NaN.
"""

from __future__ import annotations

import math
from typing import cast

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.primitive import FUSIBLE, Hints, Masking, Primitive
from pullback.core.program import Atom
from pullback.core.trace import under
from pullback.core.types import BOOL
from pullback.interpreters.autodiff.cotangents import STEEP, Cotangent, Masked, needs_mask
from pullback.interpreters.autodiff.mask_trace import MaskTrace, MaskTracer
from pullback.interpreters.autodiff.masks import pass_to_rule
from pullback.interpreters.autodiff.partial_eval import Unknown
from pullback.primitives.elementwise.logic import keep, not_equal, select
from pullback.primitives.rules import Primals, Tangents, known
from pullback.primitives.structural.sums import batch_all


def _transpose(ct: Array | Masked, live: Atom, t: Atom) -> list[Cotangent]:
    if needs_mask(t) == STEEP:
        return [None, ct]
    return [None, cast(Cotangent, select.transpose(ct, known("fade", live), t, None)[1])]


def _follow(trace: MaskTrace, live: Array, t: Array) -> list[Array]:
    mark = trace.mark(t)
    return [t if mark and mark.steep else under(trace, keep, live, t)]


# Its second operand. As a tangent, that is discarded where it is not `live`, unless it is steep.
fade: Primitive = Primitive(
    "fade",
    abstract=lambda live, x: x,
    numpy=lambda live, x: x,
    xla=lambda live, x: x,
    jvp=lambda xs, ts: (xs[1], fade(xs[0], ts[1])),
    transpose=_transpose,
    batch=lambda size, operands, batched: fade(*batch_all(size, operands, batched)),
    masking=Masking(pass_to_rule, follow=_follow),
    sparsity=lambda live, x: x,
    view=True,
    inserts_constants=True,
    hints=Hints(rewrite=lambda origin, live, x: x, fusible=True),
)


def faded(x: Array) -> Array:
    """`x`, whose tangent fades where it is -inf."""
    return fade(not_equal(x, -math.inf), x)


def _is_live_jvp(primals: Primals, tangents: Tangents) -> tuple[Array, None]:
    (x,), (t,) = primals, tangents
    if isinstance(t, MaskTracer):
        may_be_steep = t.steep
    else:
        may_be_steep = not isinstance(t, Unknown) or t._variable.needs_mask == STEEP
    return Filled(x.type.with_dtype(BOOL), True) if may_be_steep else is_live(x), None


# Whether a term is above -inf, for a JVP rule to fade its tangent by. If an outer derivative of the
# term may be steep, every term counts as live, or the mask would discard that derivative too.
is_live: Primitive = Primitive(
    "is_live",
    abstract=lambda x: x.with_dtype(BOOL),
    numpy=lambda x: x != -math.inf,
    xla=lambda x: x != -math.inf,
    jvp=_is_live_jvp,
    batch=lambda size, xs, batched: is_live(xs[0]),
    elementwise=True,
    inserts_constants=True,
    hints=FUSIBLE,
)
