"""Running sums, products and extremes, and the recurrence that differentiates the products."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import cast as cast_type

import numpy as np

from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import FUSIBLE, Masking, Primitive, Tangent
from pullback.core.program import Atom
from pullback.core.trace import Params
from pullback.core.types import BOOL, Value
from pullback.interpreters.autodiff.cotangents import SCALED, Cotangent, Masked
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.autodiff.mask_trace import Entries, value_of
from pullback.interpreters.autodiff.masks import SUMS, pass_to_rule
from pullback.primitives.accumulation import widening
from pullback.primitives.algebra import apply_mask
from pullback.primitives.elementwise.arithmetic import div, mul
from pullback.primitives.elementwise.base import add, total
from pullback.primitives.elementwise.casts import cast, widened
from pullback.primitives.elementwise.kinks import attains
from pullback.primitives.elementwise.logic import keep
from pullback.primitives.elementwise.pinning import pinned
from pullback.primitives.rules import Primals, Tangents, known, same_type
from pullback.primitives.sparsity_rules import running
from pullback.primitives.structural.joining import shifted
from pullback.primitives.structural.linear import Linear
from pullback.primitives.structural.sums import batch_all
from pullback.primitives.xla_cpu import xla_running


def _accumulating(ufunc: np.ufunc) -> Callable[..., Value]:
    def accumulate(x: Value, axis: int, reverse: bool) -> Value:
        if reverse:
            return np.flip(ufunc.accumulate(np.flip(x, axis), axis, x.dtype), axis)
        return ufunc.accumulate(x, axis, x.dtype)

    return accumulate


def _batching(primitive: Callable[[], Primitive]) -> Callable[..., Array]:
    def batch(size: int, operands: Primals, batched: Flags, axis: int, reverse: bool) -> Array:
        return primitive()(*batch_all(size, operands, batched), axis=axis + 1, reverse=reverse)

    return batch


def previous(x: Array, axis: int, reverse: bool, first: int) -> Array:
    """The entry that comes before each one in the running order."""
    return shifted(x, axis, -1 if reverse else 1, first)


def _xla_cumsum(x: jax.Array, axis: int, reverse: bool) -> jax.Array:
    if x.dtype == BOOL:
        return lax.cummax(x.astype(np.uint8), axis, reverse).astype(BOOL)
    return xla_running(lax.cumsum, lax.add, x, axis, reverse)


cumsum: Linear = Linear(
    "cumsum",
    abstract=lambda x, axis, reverse: x,
    numpy=widening(_accumulating(np.add)),
    xla=widening(_xla_cumsum),
    transpose=lambda ct, x, axis, reverse: (cumsum(ct, axis=axis, reverse=not reverse),),
    batch=_batching(lambda: cumsum),
    masking=SUMS,
    sparsity=running,
)


def _cumprod_jvp(
    primals: Primals, tangents: Sequence[Array], axis: int, reverse: bool
) -> tuple[Array, Tangent]:
    # The product rule, one step at a time. Dividing by x instead would fail at zeros.
    (x,), (t,) = primals, tangents
    y = cumprod(x, axis=axis, reverse=reverse)
    return y, recurrence(x, mul(t, previous(y, axis, reverse, 1)), axis=axis, reverse=reverse)


cumprod: Primitive = Primitive(
    "cumprod",
    abstract=lambda x, axis, reverse: x,
    numpy=widening(_accumulating(np.multiply)),
    xla=widening(lambda x, axis, reverse: xla_running(lax.cumprod, lax.mul, x, axis, reverse)),
    jvp=_cumprod_jvp,
    batch=_batching(lambda: cumprod),
    hints=FUSIBLE,
)


def _before_times_after(x: Array, axis: int) -> Array:
    before, after = (
        cumprod(previous(x, axis, reverse, 1), axis=axis, reverse=reverse)
        for reverse in (False, True)
    )
    return mul(before, after)


def _numpy_others(x: Value, axis: int) -> Value:
    x = x.swapaxes(axis, -1)
    result = np.ones_like(x)
    np.multiply.accumulate(x[..., :-1], -1, out=result[..., 1:])
    result[..., :-1] *= np.multiply.accumulate(x[..., :0:-1], -1, x.dtype)[..., ::-1]
    return result.swapaxes(axis, -1)


def _xla_others(x: jax.Array, axis: int) -> jax.Array:
    """By halves, which XLA runs quicker than running products at nearly every shape."""
    length = x.shape[axis]
    if length < 2:
        return lax.full_like(x, 1)
    padding = [(0, length % 2 * (other == axis), 0) for other in range(x.ndim)]
    first, second = jnp.split(lax.pad(x, np.ones((), x.dtype), padding), 2, axis)
    outside = _xla_others(first * second, axis)
    both = lax.concatenate([outside * second, outside * first], axis)
    return lax.slice_in_dim(both, 0, length, axis=axis)


def _others_jvp(primals: Primals, tangents: Tangents, axis: int) -> tuple[Array, Tangent]:
    rule = JvpTrace("jvp").differentiate
    (y,), (t,) = rule(lambda x: [_before_times_after(x, axis)], primals, tangents)
    return y, t


# For each entry, the product of the rest along an axis. It never divides, so zeros are exact.
product_of_others: Primitive = Primitive(
    "product_of_others",
    abstract=lambda x, axis: x,
    numpy=widening(_numpy_others),
    xla=widening(_xla_others),
    jvp=_others_jvp,
    batch=lambda size, xs, batched, axis: product_of_others(xs[0], axis=axis + 1),
    hints=FUSIBLE,
)


def _running_extreme(name: str, ufunc: np.ufunc) -> Primitive:
    def jvp(
        primals: Primals, tangents: Sequence[Array], axis: int, reverse: bool
    ) -> tuple[Array, Tangent]:
        """The mean of the tangents of the entries that tie for first place so far."""
        contenders, t = pinned(primals[0]), widened(tangents[0])
        y = primitive(contenders, axis=axis, reverse=reverse)
        winners = attains(contenders, y)
        sums = [keep(winners, t), cast(winners, t.dtype)]
        # Sum over each stretch where y is constant, by doubling. `recurrence` would multiply the
        # earlier stretches by zero, rather than discard them.
        for doublings in range(max(y.shape[axis] - 1, 0).bit_length()):
            steps = (-1 if reverse else 1) << doublings
            level = attains(shifted(y, axis, steps, 0), y)
            sums = [add(x, keep(level, shifted(x, axis, steps, 0))) for x in sums]
        return y, cast(div(*sums), y.dtype)

    def xla(x: jax.Array, axis: int, reverse: bool) -> jax.Array:
        numbers = x.astype(np.uint8) if x.dtype == BOOL else x
        result: jax.Array = getattr(lax, name)(numbers, axis, reverse).astype(x.dtype)
        return result

    primitive: Primitive = Primitive(
        name,
        abstract=lambda x, axis, reverse: x,
        numpy=_accumulating(ufunc),
        xla=xla,
        jvp=jvp,
        batch=_batching(lambda: primitive),
    )
    return primitive


cummax = _running_extreme("cummax", np.maximum)
cummin = _running_extreme("cummin", np.minimum)


def _solve_recurrence(a: Value, b: Value) -> Value:
    """Along the first axis: solve for the odd positions, by joining pairs, then for the even."""
    y = np.array(b)
    if len(b) > 1:
        y[1::2] = _solve_recurrence(a[1::2] * a[:-1:2], a[1::2] * b[:-1:2] + b[1::2])
        y[2::2] += a[2::2] * y[1:-1:2]
    return y


def _numpy_recurrence(a: Value, b: Value, axis: int, reverse: bool) -> Value:
    order = slice(None, None, -1 if reverse else 1)
    y = _solve_recurrence(a.swapaxes(0, axis)[order], b.swapaxes(0, axis)[order])
    return y[order].swapaxes(0, axis)


def _xla_recurrence(a: jax.Array, b: jax.Array, axis: int, reverse: bool) -> jax.Array:
    def join(first: Sequence[jax.Array], second: Sequence[jax.Array]) -> Sequence[jax.Array]:
        return first[0] * second[0], first[1] * second[0] + second[1]

    y: jax.Array = lax.associative_scan(join, (a, b), reverse, axis)[1]
    return y


def _recurrence_jvp(
    primals: Primals, tangents: Tangents, axis: int, reverse: bool
) -> tuple[Array, Tangent]:
    (a, b), (a_tangent, b_tangent) = primals, tangents
    y = recurrence(a, b, axis=axis, reverse=reverse)
    through_a = None if a_tangent is None else mul(a_tangent, previous(y, axis, reverse, 0))
    forcing = total([through_a, b_tangent])
    assert forcing is not None
    return y, recurrence(a, forcing, axis=axis, reverse=reverse)


def _recurrence_transpose(
    ct: Array | Masked, a: Atom, b: Atom, axis: int, reverse: bool
) -> list[Cotangent]:
    def pulled_back(factors: Array) -> Array:
        following = previous(factors, axis, not reverse, 0)
        return recurrence(following, apply_mask(ct), axis=axis, reverse=not reverse)

    if not isinstance(ct, Masked):
        return [None, pulled_back(known("recurrence", a))]
    # Factors beyond the last result that is kept take no part.
    live = cumsum(ct.mask, axis=axis, reverse=not reverse)
    return [None, Masked(pulled_back(keep(live, known("recurrence", a))), live, clean=True)]


def _recurrence_forward(
    _: Primitive, operands: Sequence[Entries], linear: Flags, params: Params
) -> Entries:
    a, b = value_of(operands[0]), operands[1]
    if not isinstance(b, Masked):
        return recurrence(a, b, **params)
    # Factors up to the first term that is kept take no part.
    live = cumsum(b.mask, **params)
    used = previous(live, cast_type(int, params["axis"]), bool(params["reverse"]), 0)
    return Masked(recurrence(keep(used, a), b.value, **params), live, clean=True)


# y[i] = a[i] * y[i - 1] + b[i], starting from y[0] = b[0]. Its derivatives are recurrences too.
recurrence: Primitive = Primitive(
    "recurrence",
    abstract=lambda a, b, axis, reverse: same_type("recurrence", [a, b]),
    numpy=widening(_numpy_recurrence),
    xla=widening(_xla_recurrence),
    jvp=_recurrence_jvp,
    transpose=_recurrence_transpose,
    batch=_batching(lambda: recurrence),
    masking=Masking(pass_to_rule, lambda operands: SCALED, _recurrence_forward),
    sparsity=lambda a, b, axis, reverse: running(b, axis, reverse),
)
