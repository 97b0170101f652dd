"""Scaled dot-product attention, and the masks that say which keys a query sees."""

from collections.abc import Iterator
from functools import reduce

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, promoted
from pullback._frontend.axes import Ints, as_ints
from pullback._frontend.boundary import composite
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.primitives.elementwise.casts import cast, stop_gradient, widened
from pullback.scipy._log_space import logsumexp, normalised

_NAME = "dot_product_attention"


def _check_shapes(q: Array, k: Array, v: Array) -> None:
    if (
        min(q.ndim, k.ndim, v.ndim) < 3
        or (q.shape[-1], v.shape[-3]) != (k.shape[-1], k.shape[-3])
        or any(not x.shape[-2] or q.shape[-2] % x.shape[-2] for x in (k, v))
    ):
        raise ShapeError(
            f"{_NAME}: query, key and value must have shapes (..., T, N, H), (..., S, K, H) and "
            f"(..., S, K, F), where K divides N, but are {q.type}, {k.type} and {v.type}."
        )


def _visible(
    q: Array,
    k: Array,
    is_causal: bool,
    window: Ints | None,
    lengths: tuple[ArrayLike | None, ArrayLike | None],
) -> Iterator[Array]:
    """A mask for each restriction, which broadcasts to (..., head, query, key)."""
    queries, keys = pnp.arange(q.shape[-3])[:, None], pnp.arange(k.shape[-3])
    if is_causal:
        yield keys <= queries
    if window is not None:
        sides = as_ints(window)
        before, after = sides * 2 if len(sides) == 1 else sides
        yield (queries - before <= keys) & (keys <= queries + after)
    for positions, length in zip((queries, keys), lengths):
        if length is not None:
            yield positions < pnp.reshape(length, (*q.shape[:-3], 1, 1, 1))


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
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    local_window_size: Ints | None = None,
    implementation: str | None = None,
    return_residual: bool = False,
) -> Array | tuple[Array, Array]:
    """Attention over arrays of shape (..., position, head, feature). Heads may share keys.

    A query sees the keys that `mask`, `is_causal`, the sequences' lengths and the window (so many
    positions before and after) all allow. One that sees none gives zeros. Half precision is worked
    in float32. `return_residual` adds the scores' logsumexp, which has no gradient.

    >>> ones, values = pnp.ones((3, 1, 1)), pnp.array([2.0, 4.0, 9.0]).reshape(3, 1, 1)
    >>> pb.nn.dot_product_attention(ones, ones, values, is_causal=True).ravel()
    Array([2., 3., 5.])
    """
    if implementation not in (None, "xla"):
        raise NotImplementedError(f"{_NAME}: implementation={implementation!r} is not supported.")
    operands = promoted([as_array(x, _NAME) for x in (query, key, value)], dtypes.quotient)
    q, k, v = map(widened, operands)
    _check_shapes(q, k, v)
    k, v = (pnp.repeat(x, q.shape[-2] // x.shape[-2], -2) for x in (k, v))
    scores = pnp.einsum("...thf,...shf->...hts", q, k)
    scores = scores * (q.shape[-1] ** -0.5 if scale is None else scale)
    scores = scores if bias is None else scores + bias
    lengths = query_seq_lengths, key_value_seq_lengths
    masks = [] if mask is None else [as_array(mask, _NAME)]
    masks += _visible(q, k, is_causal, local_window_size, lengths)
    seen = reduce(pnp.bitwise_and, masks) if masks else None
    weights = normalised("softmax", scores, -1, seen)
    if seen is not None and (mask is not None or key_value_seq_lengths is not None):
        # Padding may hold anything, and a weight of 0 would not remove a NaN.
        used = pnp.atleast_2d(seen).any(-2)
        v = pnp.where(pnp.swapaxes(pnp.atleast_2d(used), -1, -2)[..., None], v, 0)
    result = cast(pnp.einsum("...hts,...shf->...thf", weights, v), operands[0].dtype)
    if not return_residual:
        return result
    residual = logsumexp(stop_gradient(scores), -1, where=seen)
    return result, cast(pnp.swapaxes(residual, -1, -2), result.dtype)
