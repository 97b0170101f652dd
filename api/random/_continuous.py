"""Distributions that are smooth functions of uniform numbers, and so of their parameters."""

import math

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike
from pullback._frontend.axes import Ints
from pullback._frontend.boundary import public
from pullback.core.array import Array
from pullback.core.types import DType, Shape, float_info, real_dtype
from pullback.primitives.elementwise.casts import cast, make_complex, widened
from pullback.primitives.special.error_functions import rough_erfinv
from pullback.random._keys import Key, split
from pullback.random._sampling import between, fractions, is_fine, sampler
from pullback.scipy import special

_ROOT_TWO = math.sqrt(2)


def _signed(key: Array, shape: Shape, dtype: DType) -> Array:
    """Numbers strictly between -1 and 1."""
    return between(key, shape, dtype, float(float_info(dtype).epsneg) - 1)


def _positive(key: Array, shape: Shape, dtype: DType) -> Array:
    """Numbers strictly between 0 and 1."""
    return pnp.maximum(fractions(key, shape, dtype), float(float_info(dtype).tiny))


@sampler()
def _uniform(key: Array, shape: Shape, dtype: DType, *bounds: Array) -> Array:
    u = fractions(key, shape, dtype)
    if not bounds:
        return u
    low, high = bounds
    return u * pnp.where(high < low, 0, high - low) + low


@public
def uniform(
    key: Key,
    shape: Ints = (),
    dtype: DTypeLike | None = None,
    minval: ArrayLike = 0.0,
    maxval: ArrayLike = 1.0,
) -> Array:
    """Numbers spread evenly from `minval` up to `maxval`.

    >>> pb.random.uniform(pb.random.key(0), (2,), minval=-1)
    Array([-0.16308578, -0.56740909])
    """
    standard = type(minval) is type(maxval) is float and (minval, maxval) == (0, 1)
    return _uniform(key, shape, dtype, *(() if standard else (minval, maxval)))


@sampler("fc")
def _normal(key: Array, shape: Shape, dtype: DType) -> Array:
    if dtype.kind == "c":
        parts = (normal(half, shape, real_dtype(dtype)) / _ROOT_TWO for half in split(key))
        return make_complex(*parts)
    return _ROOT_TWO * rough_erfinv(_signed(key, shape, dtype))


@public
def normal(key: Key, shape: Ints = (), dtype: DTypeLike | None = None) -> Array:
    """Normal numbers, real or complex, of mean 0 and variance 1.

    >>> pb.random.normal(pb.random.key(0), (2,))
    Array([-0.20584214, -0.78476578])
    """
    return _normal(key, shape, dtype)


def _normal_quantile(log_p: Array) -> Array:
    """`ndtri(exp(log_p))`, also where the probability underflows."""
    far = log_p < 0.9 * math.log(float_info(log_p.dtype).tiny)
    square = twice = -2 * pnp.where(far, log_p, -100)
    for _ in range(4):
        v = 1 / square
        series = v * (v * (3 - v * (15 - 105 * v)) - 1)
        square = twice - pnp.log(math.tau * square) + 2 * pnp.log1p(series)
    return pnp.where(far, -pnp.sqrt(square), special.ndtri(pnp.exp(log_p)))


def _in_either_tail(u: Array, lower: Array, upper: Array) -> Array:
    # Probabilities close to 1 have no digits to spare, so the right tail is reflected.
    sign = pnp.where(lower > -upper, -1, pnp.ones_like(lower))
    masses = pnp.log1p(-u) + special.log_ndtr(sign * lower)
    return sign * _normal_quantile(
        pnp.logaddexp(masses, pnp.log(u) + special.log_ndtr(sign * upper))
    )


@sampler()
def _truncated_normal(
    key: Array, shape: Shape, dtype: DType, lower: Array, upper: Array, *, central: bool
) -> Array:
    u, a, b = widened(_positive(key, shape, dtype)), widened(lower), widened(upper)
    if central:
        a, b = special.erf(a / _ROOT_TWO), special.erf(b / _ROOT_TWO)
        x = _ROOT_TWO * rough_erfinv(u * (b - a) + a)
    else:
        x = _in_either_tail(u, a, b)
    # Rounding may reach a bound, which is excluded.
    x = cast(x, dtype)
    least, most = pnp.nextafter(lower, math.inf), pnp.nextafter(upper, -math.inf)
    return pnp.where(x < least, least, pnp.where(x > most, most, x))


@public
def truncated_normal(
    key: Key,
    lower: ArrayLike,
    upper: ArrayLike,
    shape: Ints | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Standard normal numbers, given that they lie between `lower` and `upper`, however far out."""
    central = (
        isinstance(lower, int | float) and isinstance(upper, int | float) and -4 < lower < 0 < upper
    )
    return _truncated_normal(key, shape, dtype, lower, upper, central=bool(central))


@sampler("fc")
def _lognormal(key: Array, shape: Shape, dtype: DType, sigma: Array) -> Array:
    return pnp.exp(sigma * normal(key, shape, dtype))


@public
def lognormal(
    key: Key,
    sigma: ArrayLike = 1.0,
    shape: Ints | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Numbers whose logarithm is normal, with standard deviation `sigma`."""
    return _lognormal(key, shape, dtype, sigma)


@sampler()
def _exponential(key: Array, shape: Shape, dtype: DType) -> Array:
    return -pnp.log1p(-fractions(key, shape, dtype))


@public
def exponential(key: Key, shape: Ints = (), dtype: DTypeLike | None = None) -> Array:
    """Positive numbers with density `exp(-x)`."""
    return _exponential(key, shape, dtype)


@sampler()
def _gumbel(key: Array, shape: Shape, dtype: DType, *, fine: bool) -> Array:
    if not fine:
        return -pnp.log(-pnp.log(_positive(key, shape, dtype)))
    (u, more), info = fractions(key, (2, *shape), dtype), float_info(dtype)
    # From 1/2 on there is no room for more digits, and the sum could round to 1.
    u = u + pnp.where(u < 0.5, float(info.eps) * more + float(info.tiny), 0)
    return -pnp.log(-pnp.log1p(-u))


@public
def gumbel(
    key: Key, shape: Ints = (), dtype: DTypeLike | None = None, mode: str | None = None
) -> Array:
    """Numbers with density `exp(-x - exp(-x))`. The mode "high" reaches twice as far right."""
    return _gumbel(key, shape, dtype, fine=is_fine(mode, "gumbel"))


@sampler()
def _laplace(key: Array, shape: Shape, dtype: DType) -> Array:
    u = _signed(key, shape, dtype)
    return pnp.copysign(pnp.log1p(-abs(u)), -u)


@public
def laplace(key: Key, shape: Ints = (), dtype: DTypeLike | None = None) -> Array:
    """Numbers with density `exp(-abs(x)) / 2`."""
    return _laplace(key, shape, dtype)


@sampler()
def _logistic(key: Array, shape: Shape, dtype: DType) -> Array:
    return special.logit(_positive(key, shape, dtype))


@public
def logistic(key: Key, shape: Ints = (), dtype: DTypeLike | None = None) -> Array:
    """Numbers whose distribution function is the sigmoid."""
    return _logistic(key, shape, dtype)


@sampler()
def _cauchy(key: Array, shape: Shape, dtype: DType) -> Array:
    return pnp.tan(math.pi * (between(key, shape, dtype, float(float_info(dtype).eps)) - 0.5))


@public
def cauchy(key: Key, shape: Ints = (), dtype: DTypeLike | None = None) -> Array:
    """Numbers with density `1 / (pi * (1 + x**2))`."""
    return _cauchy(key, shape, dtype)


@sampler()
def _pareto(key: Array, shape: Shape, dtype: DType, b: Array) -> Array:
    return pnp.exp(exponential(key, shape, dtype) / b)


@public
def pareto(
    key: Key, b: ArrayLike, shape: Ints | None = None, dtype: DTypeLike | None = None
) -> Array:
    """Numbers from 1 up, with density `b / x**(b + 1)`."""
    return _pareto(key, shape, dtype, b)


@sampler()
def _rayleigh(key: Array, shape: Shape, dtype: DType, scale: Array) -> Array:
    return scale * pnp.sqrt(-2 * pnp.log(_positive(key, shape, dtype)))


@public
def rayleigh(
    key: Key, scale: ArrayLike, shape: Ints | None = None, dtype: DTypeLike | None = None
) -> Array:
    """The length of a pair of normal numbers with standard deviation `scale`."""
    return _rayleigh(key, shape, dtype, scale)


@sampler()
def _maxwell(key: Array, shape: Shape, dtype: DType) -> Array:
    return pnp.sqrt(pnp.sum(normal(key, (*shape, 3), dtype) ** 2, -1))


@public
def maxwell(key: Key, shape: Ints = (), dtype: DTypeLike | None = None) -> Array:
    """The length of three standard normal numbers."""
    return _maxwell(key, shape, dtype)


@sampler()
def _weibull_min(key: Array, shape: Shape, dtype: DType, scale: Array, power: Array) -> Array:
    return scale * exponential(key, shape, dtype) ** (1 / power)


@public
def weibull_min(
    key: Key,
    scale: ArrayLike,
    concentration: ArrayLike,
    shape: Ints = (),
    dtype: DTypeLike | None = None,
) -> Array:
    """Numbers that exceed `x` with probability `exp(-(x / scale)**concentration)`."""
    return _weibull_min(key, shape, dtype, scale, concentration)


@sampler()
def _triangular(
    key: Array, shape: Shape, dtype: DType, left: Array, mode: Array, right: Array
) -> Array:
    u, width = _positive(key, shape, dtype), right - left
    rising = u * width < mode - left
    offset = pnp.sqrt(width * pnp.where(rising, u * (mode - left), (1 - u) * (right - mode)))
    return pnp.where(rising, left + offset, right - offset)


@public
def triangular(
    key: Key,
    left: ArrayLike,
    mode: ArrayLike,
    right: ArrayLike,
    shape: Ints | None = None,
    dtype: DTypeLike | None = None,
) -> Array:
    """Numbers whose density rises in a line from `left` to `mode`, and falls to `right`."""
    return _triangular(key, shape, dtype, left, mode, right)


@sampler()
def _wald(key: Array, shape: Shape, dtype: DType, mean: Array) -> Array:
    for_size, for_side = split(key)
    half = mean * normal(for_size, shape, dtype) ** 2 / 2
    # The two candidates are `mean` over and times this. Their usual formula cancels.
    factor = 1 + half + pnp.sqrt(half) * pnp.sqrt(half + 2)
    smaller = fractions(for_side, shape, dtype) * (1 + factor) <= factor
    return pnp.where(smaller, mean / factor, mean * factor)


@public
def wald(
    key: Key, mean: ArrayLike, shape: Ints | None = None, dtype: DTypeLike | None = None
) -> Array:
    """Inverse Gaussian numbers with this mean, and shape 1."""
    return _wald(key, shape, dtype, mean)
