"""The gamma distribution, and those made from it. All have derivatives in their parameters."""

import operator

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, as_shape
from pullback._frontend.boundary import public
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import DType, Shape
from pullback.primitives.elementwise.casts import widened
from pullback.primitives.random.rejection import log_gamma_draw
from pullback.primitives.structural.sums import stretched
from pullback.random._continuous import exponential, normal
from pullback.random._discrete import rademacher
from pullback.random._keys import Key, split
from pullback.random._sampling import sampler
from pullback.scipy import special


def _logarithms(key: Array, shape: Shape, a: Array) -> Array:
    """Ratios are formed from these, since draws of a small shape underflow."""
    return log_gamma_draw(split(key, shape), stretched(widened(a), shape))


@sampler()
def _loggamma(key: Array, shape: Shape, dtype: DType, a: Array) -> Array:
    return _logarithms(key, shape, a)


@public
def loggamma(
    key: Key, a: ArrayLike, shape: Ints | None = None, dtype: DTypeLike | None = None
) -> Array:
    """The logarithm of `gamma`'s numbers, which is finite where a small `a` rounds those to 0."""
    return _loggamma(key, shape, dtype, a)


@sampler()
def _gamma(key: Array, shape: Shape, dtype: DType, a: Array) -> Array:
    return pnp.exp(_logarithms(key, shape, a))


@public
def gamma(
    key: Key, a: ArrayLike, shape: Ints | None = None, dtype: DTypeLike | None = None
) -> Array:
    """Positive numbers with density proportional to `x**(a - 1) * exp(-x)`.

    A derivative in `a`, of any order, keeps each number at its quantile. So the derivative of a
    sample's mean estimates that of the distribution's:

    >>> mean = lambda a: pb.random.gamma(pb.random.key(0), a, (10000,)).mean()
    >>> pb.grad(mean)(3.0).round(1)
    Array(1.)
    """
    return _gamma(key, shape, dtype, a)


@sampler()
def _beta(key: Array, shape: Shape, dtype: DType, a: Array, b: Array) -> Array:
    for_a, for_b = split(key)
    return special.expit(_logarithms(for_a, shape, a) - _logarithms(for_b, shape, b))


@public
def beta(
    key: Key,
    a: ArrayLike,
    b: ArrayLike,
    shape: Ints | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Numbers from 0 to 1, with density proportional to `x**(a - 1) * (1 - x)**(b - 1)`."""
    return _beta(key, shape, dtype, a, b)


@sampler()
def _dirichlet(key: Array, shape: Shape, dtype: DType, alpha: Array) -> Array:
    return special.softmax(_logarithms(key, shape, alpha), -1)


@public
def dirichlet(
    key: Key, alpha: ArrayLike, shape: Ints | None = None, dtype: DTypeLike | None = None
) -> Array:
    """Proportions with concentrations `alpha`, along a last axis that `shape` does not count."""
    alpha = as_array(alpha, "dirichlet")
    if not alpha.ndim:
        raise ShapeError("dirichlet: alpha needs an axis of categories, but is a scalar.")
    full = None if shape is None else (*as_shape(shape, "dirichlet"), alpha.shape[-1])
    return _dirichlet(key, full, dtype, alpha)


@sampler()
def _chisquare(key: Array, shape: Shape, dtype: DType, df: Array) -> Array:
    return 2 * pnp.exp(_logarithms(key, shape, df / 2))


@public
def chisquare(
    key: Key, df: ArrayLike, shape: Ints | None = None, dtype: DTypeLike | None = None
) -> Array:
    """Chi-squared numbers with `df` degrees of freedom."""
    return _chisquare(key, shape, dtype, df)


def _log_variance(key: Array, shape: Shape, df: Array) -> Array:
    """The logarithm of a chi-squared number over its degrees of freedom."""
    return _logarithms(key, shape, df / 2) - pnp.log(widened(df) / 2)


@sampler()
def _t(key: Array, shape: Shape, dtype: DType, df: Array) -> Array:
    for_mean, for_variance = split(key)
    return normal(for_mean, shape, dtype) * pnp.exp(-0.5 * _log_variance(for_variance, shape, df))


@public
def t(key: Key, df: ArrayLike, shape: Ints | None = None, dtype: DTypeLike | None = None) -> Array:
    """Student's t, with `df` degrees of freedom."""
    return _t(key, shape, dtype, df)


@sampler()
def _f(key: Array, shape: Shape, dtype: DType, dfnum: Array, dfden: Array) -> Array:
    below, above = split(key)
    return pnp.exp(_log_variance(above, shape, dfnum) - _log_variance(below, shape, dfden))


@public
def f(
    key: Key,
    dfnum: ArrayLike,
    dfden: ArrayLike,
    shape: Ints | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Fisher's F: the ratio of two variances with these degrees of freedom."""
    return _f(key, shape, dtype, dfnum, dfden)


@sampler()
def _generalized_normal(key: Array, shape: Shape, dtype: DType, p: Array) -> Array:
    for_size, for_sign = split(key)
    return rademacher(for_sign, shape, dtype) * pnp.exp(_logarithms(for_size, shape, 1 / p) / p)


@public
def generalized_normal(
    key: Key, p: ArrayLike, shape: Ints = (), dtype: DTypeLike | None = None
) -> Array:
    """Numbers with density proportional to `exp(-abs(x)**p)`."""
    return _generalized_normal(key, shape, dtype, p)


@sampler()
def _ball(key: Array, shape: Shape, dtype: DType, p: Array) -> Array:
    for_direction, for_depth = split(key)
    x = generalized_normal(for_direction, p, shape, dtype)
    slack = exponential(for_depth, (*shape[:-1], 1), dtype)
    return x * (slack + pnp.sum(abs(x) ** p, -1, keepdims=True)) ** (-1 / p)


@public
def ball(
    key: Key, d: int, p: ArrayLike = 2, shape: Ints = (), dtype: DTypeLike | None = None
) -> Array:
    """Points spread evenly through the unit ball of the `p`-norm, along a last axis of `d`."""
    return _ball(key, (*as_shape(shape, "ball"), operator.index(d)), dtype, p)
