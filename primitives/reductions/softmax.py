"""Softmax, its logarithm and logsumexp, of real numbers over sorted axes that are not empty."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import FUSIBLE, NumpyRule, Primitive, Tangent, XlaRule
from pullback.core.quiet import quiet
from pullback.core.types import Axes, Value
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.arithmetic import mul, sub
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.logic import keep, less, not_equal
from pullback.primitives.elementwise.pinning import pinned, xla_pinned
from pullback.primitives.elementwise.poles import fade, faded, is_live
from pullback.primitives.elementwise.smooth import exp
from pullback.primitives.rules import Primals
from pullback.primitives.structural.layout import after_batch
from pullback.primitives.structural.sums import reduced_type, summed, unreduced


def _primitive(
    name: str,
    numpy: NumpyRule,
    xla: XlaRule,
    tangent: Callable[[Array, Array, Array, Axes], Array],
    reduces: bool = False,
) -> Primitive:
    def jvp(primals: Primals, tangents: Sequence[Array], axes: Axes) -> tuple[Array, Tangent]:
        result = primitive(primals[0], axes=axes)
        return result, tangent(tangents[0], primals[0], result, axes)

    primitive: Primitive = Primitive(
        name,
        abstract=reduced_type if reduces else lambda x, axes: x,
        numpy=quiet(widening(numpy)),
        # Unpinned, the largest entry less the maximum is a rounding error, which may be huge.
        xla=widening(lambda x, axes: xla(xla_pinned(x), axes)),
        jvp=jvp,
        batch=lambda size, xs, batched, axes: primitive(xs[0], axes=after_batch(axes)),
        hints=FUSIBLE,
    )
    return primitive


def _everywhere(x: Array, axes: Axes) -> Array:
    return unreduced(summed(x, axes), x.shape, axes)


def _centred(t: Array, p: Array, axes: Axes) -> Array:
    """A tangent less its mean under the probabilities `p`.

    Where one probability is close to 1, its entry would be `t - p * t`, which cancels. So that
    entry's tangent is first taken from all of them, which changes nothing else. It multiplies by
    zeros and ones, since selecting would leave a mask that every product upstream must carry.
    """
    dominant = cast(pinned(less(0.75, p)), t.dtype)
    t = mul(sub(1, dominant), sub(t, _everywhere(mul(dominant, t), axes)))
    return sub(t, _everywhere(mul(p, t), axes))


def _numpy_softmax(x: Value, axes: Axes) -> Value:
    weights: Value = x - np.maximum.reduce(x, axes, keepdims=True)
    np.exp(weights, out=weights)
    weights /= np.add.reduce(weights, axes, keepdims=True)
    return weights


def _xla_below_largest(x: jax.Array, axes: Axes) -> jax.Array:
    # This maximum may pass over a NaN, which then reaches the result through the sum.
    return lax.sub(x, jnp.max(x, axes, keepdims=True))


def _xla_softmax(x: jax.Array, axes: Axes) -> jax.Array:
    weights = lax.exp(_xla_below_largest(x, axes))
    return weights / jnp.sum(weights, axes, keepdims=True)


softmax = _primitive(
    "softmax", _numpy_softmax, _xla_softmax, lambda t, x, y, axes: mul(y, _centred(t, y, axes))
)


def _numpy_log_softmax(x: Value, axes: Axes) -> Value:
    shifted: Value = x - np.maximum.reduce(x, axes, keepdims=True)
    shifted -= np.log(np.add.reduce(np.exp(shifted), axes, keepdims=True))
    return shifted


def _xla_log_softmax(x: jax.Array, axes: Axes) -> jax.Array:
    shifted = _xla_below_largest(x, axes)
    return shifted - lax.log(jnp.sum(lax.exp(shifted), axes, keepdims=True))


log_softmax = _primitive(
    "log_softmax",
    _numpy_log_softmax,
    _xla_log_softmax,
    lambda t, x, y, axes: _centred(t, exp(y), axes),
)


def _numpy_logsumexp(x: Value, axes: Axes) -> Value:
    largest = np.maximum.reduce(x, axes, keepdims=True)
    # The largest terms are counted apart, so that the 1 does not round the others away.
    winners = x == largest
    others = np.exp(x - largest)
    others[winners] = 0
    rest = np.add.reduce(others, axes) + (np.add.reduce(winners, axes, x.dtype) - 1)
    result: Value = np.log1p(rest) + largest.squeeze(axes)
    return result


def _xla_logsumexp(x: jax.Array, axes: Axes) -> jax.Array:
    largest = jnp.max(x, axes, keepdims=True)
    # An infinite term is exactly as large as itself. A NaN reaches the result through the sum.
    shifted = jnp.where(x == largest, 0, x - largest)
    weights = lax.exp(shifted)
    if x.dtype.itemsize > 4:
        ties = jnp.sum(shifted == 0, axes, x.dtype) - 1
        logarithm = lax.log1p(jnp.sum(jnp.where(shifted == 0, 0, weights), axes) + ties)
    else:
        logarithm = lax.log(jnp.sum(weights, axes))
    return logarithm + largest.squeeze(axes)


def _logsumexp_tangent(t: Array, x: Array, y: Array, axes: Axes) -> Array:
    # A term of -inf fades, here and in the derivative of the weights. If all do, none has weight.
    some = unreduced(not_equal(y, -math.inf), x.shape, axes)
    return summed(mul(fade(is_live(x), t), keep(some, softmax(faded(x), axes=axes))), axes)


logsumexp = _primitive(
    "logsumexp", _numpy_logsumexp, _xla_logsumexp, _logsumexp_tangent, reduces=True
)
