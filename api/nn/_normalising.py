"""Softmax and its relatives, and encoding labels."""

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._arrays import ArrayLike, as_array
from pullback._axes import Ints
from pullback._boundary import public
from pullback._plain import composite
from pullback.core.array import Array
from pullback.primitives import smooth
from pullback.scipy._log_space import logsumexp, normalised


@public
def softmax(x: ArrayLike, axis: Ints | None = -1, where: ArrayLike | None = None) -> Array:
    """`exp(x)`, scaled to sum to 1 along `axis` over the entries that `where` selects."""
    return normalised("softmax", x, axis, where)


@public
def log_softmax(x: ArrayLike, axis: Ints | None = -1, where: ArrayLike | None = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that would round to 0.

    >>> pb.nn.log_softmax(pnp.array([0.0, 1000.0]))
    Array([-1000.,     0.])
    """
    return normalised("log_softmax", x, axis, where)


@composite
def logmeanexp(
    x: ArrayLike, axis: Ints | None = None, where: ArrayLike | None = None, keepdims: bool = False
) -> Array:
    """`log(mean(exp(x)))`, without overflow."""
    total = logsumexp(x, axis, keepdims=keepdims, where=where)
    return total - pnp.log(
        pnp.sum(pnp.ones_like(x, total.dtype), axis, keepdims=keepdims, where=where)
    )


@composite
def standardize(
    x: ArrayLike,
    axis: Ints | None = -1,
    mean: ArrayLike | None = None,
    variance: ArrayLike | None = None,
    epsilon: ArrayLike = 1e-5,
    where: ArrayLike | None = None,
) -> Array:
    """`(x - mean) / sqrt(variance + epsilon)`, by default with those of `x` along `axis`."""
    mean = pnp.mean(x, axis, keepdims=True, where=where) if mean is None else mean
    variance = pnp.var(x, axis, keepdims=True, where=where) if variance is None else variance
    return pnp.subtract(x, mean) * smooth.rsqrt(pnp.add(variance, epsilon))


@public
def one_hot(
    x: ArrayLike, num_classes: int, *, dtype: DTypeLike | None = None, axis: int = -1
) -> Array:
    """Labels as vectors with a single 1, along a new axis. A label out of range gives zeros.

    >>> pb.nn.one_hot([2, 0], 3).tolist()
    [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    matches = as_array(x, "one_hot")[..., None] == pnp.arange(num_classes)
    return pnp.moveaxis(pnp.astype(matches, dtype), -1, axis)


@composite
def dot_product_attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    bias: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    *,
    scale: float | None = None,
    is_causal: bool = False,
) -> Array:
    """Attention over arrays of shape (..., position, head, feature). Heads may share keys."""
    q, k, v = (as_array(x, "dot_product_attention") for x in (query, key, value))
    k, v = (pnp.repeat(x, q.shape[-2] // x.shape[-2], -2) for x in (k, v))
    scores = pnp.einsum("...thf,...shf->...hts", q, k) * (
        q.shape[-1] ** -0.5 if scale is None else scale
    )
    if is_causal:
        earlier = pnp.tri(q.shape[-3], k.shape[-3], dtype=bool)
        mask = earlier if mask is None else earlier & mask
    weights = softmax(scores if bias is None else scores + bias, where=mask)
    return pnp.einsum("...hts,...shf->...thf", weights, v)
