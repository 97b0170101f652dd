"""Distributions that are drawn by trial and error. Each entry has a key of its own."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import TypeAlias, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.lazy import jax
from pullback.core.primitive import Primitive, Tangent
from pullback.core.quiet import quiet
from pullback.core.types import ArrayType, DType, Value
from pullback.primitives.elementwise.arithmetic import div, mul, neg, sub
from pullback.primitives.elementwise.base import add
from pullback.primitives.elementwise.logic import bit_or, less, replace, select
from pullback.primitives.elementwise.smooth import exp
from pullback.primitives.random.threefry import WORD, Words, as_bits, scrambled
from pullback.primitives.rules import Primals, Tangents, same_type
from pullback.primitives.special.formulas import NUMPY, XLA, Library
from pullback.primitives.special.gamma import digamma, log_poisson_formula
from pullback.primitives.special.incomplete_gamma import gamma_density, gammainc_in_shape
from pullback.primitives.structural.sums import batch_all

# trial(xp, key, *parameters) -> a candidate, and where it is rejected. A NaN must not be.
Trial: TypeAlias = Callable[..., tuple[Value, Value]]

# From this mean on, Hörmann's bounds for counts hold. Below it, summing the masses is quick.
_LARGE_MEAN = 10
# Beyond this, the mass left over from such a small mean is below rounding.
_MOST_MASSES = 50
# From this shape on, the derivative of a gamma draw is a short series, good to 1e-10.
_HUGE_SHAPE = 1e6


def _uniform(xp: Library, key: Words, dtype: DType) -> Value:
    digits = np.finfo(dtype).nmant
    bits = as_bits(scrambled(xp, key, 0), np.dtype(f"u{dtype.itemsize}"))
    fraction: Value = (bits >> (8 * dtype.itemsize - digits)).astype(dtype) * 2.0**-digits
    return fraction


def _first_accepted(xp: Library, trial: Trial, key: Words, *parameters: Value) -> Value:
    """Repeat a trial, on flat arrays. It may use its key's children, all but the first."""
    if xp is NUMPY:
        result, rejected = trial(xp, key, *parameters)
        if rejected.any():
            following = scrambled(xp, (key[0][rejected], key[1][rejected]), 0)
            remaining = [x[rejected] for x in parameters]
            result[rejected] = _first_accepted(xp, trial, following, *remaining)
        return result

    def step(state: tuple[Words, Value, Value]) -> tuple[Words, Value, Value]:
        key, result, pending = state
        candidate, rejected = trial(xp, key, *parameters)
        return scrambled(xp, key, 0), xp.where(pending, candidate, result), pending & rejected

    start = key, parameters[0], xp.ones(parameters[0].shape, bool)
    return xp.loop(lambda state: state[2], step, start)[1]


def _normal_above(xp: Library, key: Words, bound: Value) -> tuple[Value, Value]:
    u = 2 * _uniform(xp, scrambled(xp, key, 1), bound.dtype) - (1 - np.finfo(bound.dtype).epsneg)
    z = math.sqrt(2) * (xp.erfinv(u) if xp is NUMPY else xp.erf_inv(u))
    return z, z <= bound


def _marsaglia_tsang(xp: Library, key: Words, d: Value) -> tuple[Value, Value]:
    """The logarithm of a gamma variable of shape `d + 1/3`, less that of `d`."""
    width = 3 * xp.sqrt(d)
    z = _first_accepted(xp, _normal_above, scrambled(xp, key, 1), -width)
    excess = z / width
    log_cube = 3 * xp.log1p(excess)
    # This is `z**2 / 2 + d * (1 - cube + log_cube)`, whose terms cancel when d is large.
    series = -(z**4) / (108 * d) * (1 - excess * (4 / 5 - excess * 2 / 3))
    direct = z * z / 2 + d * (log_cube - xp.expm1(log_cube))
    log_u = xp.log(_uniform(xp, scrambled(xp, key, 2), d.dtype))
    return log_cube, log_u >= xp.where(abs(excess) < 0.01, series, direct)


def _log_gamma(xp: Library, key: Words, a: Value) -> Value:
    # A shape below 1 is drawn as a + 1, and scaled by a power of a uniform variable.
    d = xp.where(a < 1, a + 1, a) - 1 / 3
    larger = xp.log(d) + _first_accepted(xp, _marsaglia_tsang, scrambled(xp, key, 0), d)
    result = xp.patch(
        larger, a < 1, lambda: larger + xp.log1p(-_uniform(xp, scrambled(xp, key, 1), a.dtype)) / a
    )
    return xp.where(a < 0, np.nan, result)


def _by_inversion(xp: Library, u: Value, first: Value, ratio: Callable[[Value], Value]) -> Value:
    """The count at which the masses add up to `u`. Mass k is `ratio(k)` times the one before."""

    def step(state: tuple[Value, Value, Value, Value]) -> tuple[Value, Value, Value, Value]:
        k, count, mass, rest = state
        return k + 1, count + ((rest >= mass) & (mass > 0)), mass * ratio(k), rest - mass

    start = xp.ones((), u.dtype), xp.zeros_like(u), first, u
    return xp.loop(lambda s: (s[3] >= s[2]) & (s[0] < _MOST_MASSES), step, start)[1]


def _poisson_trial(xp: Library, key: Words, rate: Value) -> tuple[Value, Value]:
    """Hörmann's transformed rejection (1993), with his constants."""
    u, v = (_uniform(xp, scrambled(xp, key, n), rate.dtype) for n in (1, 2))
    margin, b = 0.5 - abs(u - 0.5), 0.931 + 2.53 * xp.sqrt(rate)
    a = 0.02483 * b - 0.059
    k = xp.floor((2 * a / margin + b) * (u - 0.5) + rate + 0.43)
    height = v * (1.1239 + 1.1328 / (b - 3.4)) / (a / margin**2 + b)
    return k, (k < 0) | (xp.log(height) > log_poisson_formula(xp, k, rate))


def _poisson(xp: Library, key: Words, rate: Value) -> Value:
    large = rate >= _LARGE_MEAN
    first = xp.where(large, np.nan, xp.exp(-rate))
    small = _by_inversion(xp, _uniform(xp, key, rate.dtype), first, lambda k: rate / k)
    count = xp.patch(
        small,
        large,
        lambda: _first_accepted(xp, _poisson_trial, key, xp.where(large, rate, np.nan)),
    )
    return xp.where(rate == np.inf, rate, xp.where(rate >= 0, count, np.nan))


def _binomial_trial(xp: Library, key: Words, n: Value, p: Value) -> tuple[Value, Value]:
    """Hörmann's transformed rejection for `p <= 1/2` (1993), with his constants."""

    def log_mass(k: Value) -> Value:
        # Up to a constant, the masses are those of two Poisson counts that add up to n.
        return xp.add(log_poisson_formula(xp, k, n * p), log_poisson_formula(xp, n - k, n - n * p))

    u, v = (_uniform(xp, scrambled(xp, key, child), n.dtype) for child in (1, 2))
    deviation = xp.sqrt(n * p * (1 - p))
    margin, b = 0.5 - abs(u - 0.5), 1.15 + 2.53 * deviation
    a = 0.0248 * b + 0.01 * p - 0.0873
    k = xp.floor((2 * a / margin + b) * (u - 0.5) + n * p + 0.5)
    height = v * (2.83 + 5.1 / b) * deviation / (a / margin**2 + b)
    return k, (k < 0) | (k > n) | (xp.log(height) > log_mass(k) - log_mass(xp.floor((n + 1) * p)))


def _binomial(xp: Library, key: Words, n: Value, p: Value) -> Value:
    n, rarer = xp.floor(n), xp.minimum(p, 1 - p)
    large = n * rarer >= _LARGE_MEAN
    first, odds = xp.where(large, np.nan, xp.exp(n * xp.log1p(-rarer))), rarer / (1 - rarer)
    small = _by_inversion(xp, _uniform(xp, key, n.dtype), first, lambda k: odds * (n + 1 - k) / k)
    count = xp.patch(
        small,
        large,
        lambda: _first_accepted(xp, _binomial_trial, key, xp.where(large, n, np.nan), rarer),
    )
    return xp.where((n >= 0) & (rarer >= 0), xp.where(p > 0.5, n - count, count), np.nan)


def _sampler(
    name: str,
    formula: Callable[..., Value],
    slope: Callable[[Array, Array], Array] | None = None,
    least: DType | None = None,
) -> Primitive:
    """A primitive of keys and parameters. It computes in the dtype `least`, or a wider one."""

    def abstract(keys: ArrayType, *parameters: ArrayType) -> ArrayType:
        result = same_type(name, parameters)
        if keys != ArrayType((*result.shape, 2), WORD):
            raise ShapeError(f"{name}: needs a key for each entry of {result}, but got {keys}.")
        return result

    def run(xp: Library, keys: Value, *parameters: Value) -> Value:
        like = parameters[0]
        working = np.promote_types(like.dtype, least or np.float32)
        key = keys[..., 0].reshape(-1), keys[..., 1].reshape(-1)
        result = formula(xp, key, *(xp.asarray(x, working).reshape(-1) for x in parameters))
        return result.astype(like.dtype, copy=False).reshape(like.shape)

    def jvp(primals: Primals, tangents: Tangents) -> tuple[Array, Tangent]:
        result, t = primitive(*primals), tangents[1]
        return result, mul(t, slope(primals[1], result)) if slope and t is not None else None

    primitive: Primitive = Primitive(
        name,
        abstract=abstract,
        numpy=quiet(lambda *values: run(NUMPY, *values)),
        xla=lambda *arrays: cast("jax.Array", run(XLA, *arrays)),
        jvp=jvp,
        batch=lambda size, xs, batched: primitive(*batch_all(size, xs, batched)),
    )
    return primitive


def _log_gamma_slope(a: Array, log_x: Array) -> Array:
    """How the logarithm of a draw moves with the shape, if its quantile is to stay the same."""
    x = exp(log_x)
    # Where x is negligible, and may have underflowed, its quantile is `x**a / gamma(a + 1)`.
    tiny, huge = less(log_x, -40), less(_HUGE_SHAPE, a)
    near_zero = div(sub(digamma(add(a, 1)), log_x), a)
    excess = sub(div(x, a), 1)
    series = add(1, mul(excess, sub(mul(excess, sub(1 / 3, mul(excess, 1 / 4))), 1 / 2)))
    nearly_normal = div(add(series, div(1 / 6, a)), a)
    usual = [replace(value, bit_or(tiny, huge), 1) for value in (a, x)]
    implicit = neg(div(gammainc_in_shape(*usual, order=1), mul(usual[1], gamma_density(*usual))))
    return select(tiny, near_zero, select(huge, nearly_normal, implicit))


log_gamma_draw = _sampler("log_gamma_draw", _log_gamma, _log_gamma_slope)
# Counts, as floats. Single precision would run out of whole numbers at 2**24.
poisson_draw = _sampler("poisson_draw", _poisson, least=np.dtype(np.float64))
binomial_draw = _sampler("binomial_draw", _binomial, least=np.dtype(np.float64))
