"""Truth values, integers and counts."""

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, broadcast_to, common_shape
from pullback._frontend.axes import Ints, as_shape
from pullback._frontend.boundary import public
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.errors import ShapeError
from pullback.core.quiet import quietly
from pullback.core.types import ArrayType, DType, Shape, float_info, is_inexact, kind
from pullback.primitives.elementwise.arithmetic import mul, remainder, sub
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.casts import cast, widened
from pullback.primitives.elementwise.kinks import maximum, minimum
from pullback.primitives.elementwise.logic import equal, is_nan, replace, select
from pullback.primitives.random.rejection import binomial_draw, poisson_draw
from pullback.primitives.structural.sums import stretched
from pullback.random._keys import Key, check_key, fold_in, raw, split, unsigned
from pullback.random._sampling import chosen_dtype, fractions, is_fine, sampler

_DOUBLE = np.dtype(np.float64)


@operation
def _bernoulli(key: Array, p: Array, /, *, shape: Shape | None, fine: bool) -> Array:
    check_key(key, "bernoulli")
    if kind(p.dtype) != "f":
        raise TypeError(f"bernoulli: the probability must be a float, but is {p.type}.")
    p = p if shape is None else broadcast_to(p, shape, "bernoulli")
    if not fine:
        return fractions(key, p.shape, p.dtype) < p
    u, more = fractions(key, (2, *p.shape), p.dtype)
    return float(float_info(p.dtype).eps) * more < p - u


@public
def bernoulli(key: Key, p: ArrayLike = 0.5, shape: Ints | None = None, mode: str = "low") -> Array:
    """Booleans that are true with probability `p`. The mode "high" resolves a much smaller `p`."""
    shape = None if shape is None else as_shape(shape, "bernoulli")
    return _bernoulli(raw(key), p, shape=shape, fine=is_fine(mode, "bernoulli"))


@sampler("ifc")
def _rademacher(key: Array, shape: Shape, dtype: DType) -> Array:
    return pnp.where(bernoulli(key, 0.5, shape), 1, -1)


@public
def rademacher(key: Key, shape: Ints = (), dtype: DTypeLike | None = None) -> Array:
    """-1 or 1, with equal probability."""
    return _rademacher(key, shape, dtype)


def _limited(bound: ArrayLike, less: int, dtype: DType) -> Array:
    """`bound - less`, or the nearest number that the dtype has."""
    least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
    if isinstance(bound, int | np.integer):
        return Filled(ArrayType((), dtype), min(max(int(bound) - less, least), most))
    x = as_array(bound, "randint")
    x = x if x.dtype.kind in "iu" else cast(x, dtypes.default("i"))
    own = np.iinfo(x.dtype)
    x = minimum(maximum(x, max(least, own.min) + less), min(most + less, own.max))
    return cast(sub(x, less), dtype)


@operation
def _randint(key: Array, first: Array, last: Array, /, *, shape: Shape) -> Array:
    check_key(key, "randint")
    for bound in (first, last):
        broadcast_to(bound, shape, "randint")
    bounds_shape = common_shape([first.shape, last.shape], "randint")
    first, last = stretched(first, bounds_shape), stretched(last, bounds_shape)
    word = np.dtype(f"u{max(first.itemsize, 4)}")
    span = add(sub(cast(maximum(first, last), word), cast(first, word)), 1)
    # The span of a dtype's whole range wraps around to 0.
    whole = equal(span, 0)
    span = replace(span, whole, 1)
    # The remainder of a number of two words, since that of one favours small results.
    root = remainder(1 << 4 * word.itemsize, span)
    weight = remainder(mul(root, root), span)
    whole, span, weight = (stretched(x, shape) for x in (whole, span, weight))
    high, low = (unsigned(half, shape, word.itemsize) for half in split(key))
    offset = remainder(add(mul(remainder(high, span), weight), remainder(low, span)), span)
    return add(stretched(first, shape), cast(select(whole, low, offset), first.dtype))


@public
def randint(
    key: Key,
    shape: Ints,
    minval: ArrayLike,
    maxval: ArrayLike,
    dtype: DTypeLike | None = None,
) -> Array:
    """Integers from `minval` up to, but not including, `maxval`.

    >>> pb.random.randint(pb.random.key(0), (5,), 1, 7)
    Array([4, 6, 6, 6, 4])
    """
    chosen = chosen_dtype(dtype, "iu", "randint")
    first, last = _limited(minval, 0, chosen), _limited(maxval, 1, chosen)
    return _randint(raw(key), first, last, shape=as_shape(shape, "randint"))


def _as_count(x: Array, dtype: DType) -> Array:
    """In an integer dtype, a count that is too large is the largest integer, and NaN is -1."""
    if is_inexact(dtype):
        return cast(x, dtype)
    return replace(cast(x, dtype), is_nan(x), np.iinfo(dtype).max if dtype.kind == "u" else -1)


@sampler("iu")
def _geometric(key: Array, shape: Shape, dtype: DType, p: Array) -> Array:
    p = widened(cast(p, dtypes.quotient(p.dtype)))
    u = fractions(key, shape, p.dtype)
    failures = pnp.floor(pnp.log(pnp.where(u == 0, 1, u)) / pnp.log1p(-p))
    return _as_count(pnp.where(p < 0, np.nan, failures + 1), dtype)


@public
def geometric(
    key: Key, p: ArrayLike, shape: Ints | None = None, dtype: DTypeLike | None = None
) -> Array:
    """How many trials it takes to succeed once, if each succeeds with probability `p`."""
    return _geometric(key, shape, dtype, p)


def _doubles(x: Array, shape: Shape) -> Array:
    return stretched(cast(x, _DOUBLE), shape)


@sampler("iuf")
def _poisson(key: Array, shape: Shape, dtype: DType, rate: Array) -> Array:
    return _as_count(poisson_draw(split(key, shape), _doubles(rate, shape)), dtype)


@public
def poisson(
    key: Key, lam: ArrayLike, shape: Ints | None = None, dtype: DTypeLike | None = None
) -> Array:
    """Counts of independent events, with mean `lam`. A mean that is negative or NaN gives -1."""
    return _poisson(key, shape, dtype, lam)


@operation
def _binomial(key: Array, n: Array, p: Array, /, *, shape: Shape | None, dtype: DType) -> Array:
    check_key(key, "binomial")
    shape = common_shape([n.shape, p.shape], "binomial") if shape is None else shape
    parameters = [_doubles(broadcast_to(x, shape, "binomial"), shape) for x in (n, p)]
    return cast(binomial_draw(split(key, shape), *parameters), dtype)


@public
def binomial(
    key: Key,
    n: ArrayLike,
    p: ArrayLike,
    shape: Ints | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """How many of `n` trials succeed, if each does with probability `p`. The counts are floats."""
    shape = None if shape is None else as_shape(shape, "binomial")
    return _binomial(raw(key), n, p, shape=shape, dtype=chosen_dtype(dtype, "f", "binomial"))


def _shared_out(key: Array, n: Array, weights: Array) -> Array:
    """Share `n` among pairs of categories, and then within each pair."""
    length = weights.shape[-1]
    if length == 1:
        return n[..., None]
    padded = pnp.pad(weights, [(0, 0)] * n.ndim + [(0, length % 2)])
    firsts, pairs = padded[..., ::2], padded[..., ::2] + padded[..., 1::2]
    totals = _shared_out(key, n, pairs)
    chance = pnp.where(pairs == 0, 0, firsts / pairs)
    counts = binomial(fold_in(key, length), totals, chance, dtype=n.dtype)
    return pnp.stack([counts, totals - counts], -1).reshape(padded.shape)[..., :length]


@public
def multinomial(
    key: Key,
    n: ArrayLike,
    p: ArrayLike,
    *,
    shape: Ints | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """How many of `n` trials fall in each category, whose probabilities lie along `p`'s last axis.

    `shape` is the result's, with that axis.
    """
    n, p = as_array(n, "multinomial"), as_array(p, "multinomial")
    if not p.ndim or not p.shape[-1]:
        raise ShapeError(f"multinomial: p needs an axis of categories, but is {p.type}.")
    if shape is None:
        shape = common_shape([(*n.shape, 1), p.shape], "multinomial")
    shape, working = as_shape(shape, "multinomial"), dtypes.default("f")
    trials = broadcast_to(cast(n, working), shape[:-1], "multinomial")
    weights = broadcast_to(quietly(cast, p, working), shape, "multinomial")
    counts = quietly(_shared_out, as_array(raw(key), "multinomial"), trials, weights)
    return pnp.astype(counts, dtypes.quotient(p.dtype) if dtype is None else dtype)
