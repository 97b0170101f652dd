"""Softmax and its relatives, and encoding labels."""

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints
from pullback._frontend.boundary import composite, public
from pullback.core.array import Array
from pullback.core.types import is_inexact
from pullback.primitives.elementwise import smooth
from pullback.primitives.elementwise.casts import cast, widened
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
    terms = as_array(x, "logmeanexp")
    total = logsumexp(widened(terms), axis, keepdims=keepdims, where=where)
    count = pnp.sum(pnp.ones_like(terms, total.dtype), axis, keepdims=keepdims, where=where)
    return cast(total - pnp.log(count), dtypes.quotient(terms.dtype))


@composite
def standardize(
    x: ArrayLike,
    axis: Ints | None = -1,
    mean: ArrayLike | None = None,
    variance: ArrayLike | None = None,
    epsilon: ArrayLike = 1e-5,
    where: ArrayLike | None = None,
    algorithm: str = "fast",
) -> Array:
    """`(x - mean) / sqrt(variance + epsilon)`, by default with those of `x` along `axis`.

    Half precision is worked in float32. Either `algorithm` takes two passes, which do not cancel.
    """
    if algorithm not in ("fast", "stable"):
        raise ValueError(f"standardize: algorithm must be 'fast' or 'stable', not {algorithm!r}.")
    given = [as_array(y, "standardize") for y in (x, mean, variance, epsilon) if y is not None]
    wide = widened(given[0])
    mean = pnp.mean(wide, axis, keepdims=True, where=where) if mean is None else mean
    variance = pnp.var(wide, axis, keepdims=True, where=where) if variance is None else variance
    spread = pnp.add(widened(as_array(variance, "standardize")), epsilon)
    result = pnp.subtract(wide, mean) * smooth.rsqrt(spread)
    dtype = pnp.result_type(*given)
    return cast(result, dtype) if dtype.itemsize == 2 and is_inexact(dtype) else result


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
