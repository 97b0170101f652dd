"""Special functions of real numbers, as in `scipy.special`. Integers become floats."""

import math
import operator
from typing import TYPE_CHECKING

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, broadcast_together, promoted
from pullback._frontend.axes import Ints
from pullback._frontend.boundary import composite, public
from pullback._frontend.missing import explaining
from pullback._frontend.operations import binary, operation, unary
from pullback.core.array import Array
from pullback.core.primitive import Primitive
from pullback.core.types import is_inexact
from pullback.primitives.control import host_bessel
from pullback.primitives.elementwise import smooth
from pullback.primitives.elementwise.arithmetic import mul
from pullback.primitives.elementwise.base import Elementwise, add
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.logic import bit_and, equal, keep, less_equal, replace
from pullback.primitives.special import (
    bessel,
    entropy,
    error_functions,
    incomplete_beta,
    incomplete_gamma,
    integrals,
)
from pullback.primitives.special import gamma as gamma_functions
from pullback.primitives.special import zeta as zeta_function
from pullback.scipy._log_space import logsumexp, normalised

__all__ = [
    "beta", "betainc", "betaincc", "betaln", "digamma", "ellipe", "ellipk", "entr", "erf", "erfc",
    "erfcinv", "erfcx", "erfinv", "exp1", "expi", "expit", "factorial", "gamma", "gammainc",
    "gammaincc", "gammaln", "gammasgn", "i0", "i0e", "i1", "i1e", "iv", "j0", "j1", "jv", "kl_div",
    "kv", "log_expit", "log_ndtr", "log_softmax", "logit", "logsumexp", "multigammaln", "ndtr",
    "ndtri", "polygamma", "psi", "rel_entr", "softmax", "xlog1py", "xlogy", "yv", "zeta",
]  # fmt: skip


def _floats(name: str, *operands: Array) -> list[Array]:
    return broadcast_together(promoted(operands, dtypes.quotient), name)


def _nan_unless(valid: Array, x: Array) -> Array:
    return x * pnp.where(valid, pnp.ones((), x.dtype), math.nan)


def _apply(primitive: Primitive, name: str, *operands: Array, **params: object) -> Array:
    arrays = _floats(name, *operands)
    if arrays[0].dtype.kind == "c":
        raise TypeError(f"{name}: takes real numbers, but got {arrays[0].dtype.name}.")
    return primitive(*arrays, **params)


@public
def softmax(x: ArrayLike, axis: Ints | None = None) -> Array:
    """`exp(x)`, scaled to sum to 1 over `axis`, which by default is all axes."""
    return normalised("softmax", x, axis, None)


@public
def log_softmax(x: ArrayLike, axis: Ints | None = None) -> Array:
    """The logarithm of `softmax`, which stays finite where that would round to 0."""
    return normalised("log_softmax", x, axis, None)


@unary
def expit(x: Array, /) -> Array:
    """The logistic function, `1 / (1 + exp(-x))`."""
    return smooth.sigmoid(*_floats("expit", x))


@unary
def log_expit(x: Array, /) -> Array:
    """`log(expit(x))`, accurate in both tails."""
    return _apply(entropy.log_expit, "log_expit", x)


@unary
def logit(x: Array, /) -> Array:
    """`log(x / (1 - x))`, the inverse of `expit`."""
    return _apply(entropy.logit, "logit", x)


def _times_logarithm(
    primitive: Elementwise, logarithm: Elementwise, root: int, x: Array, y: Array
) -> Array:
    """`primitive`, which for complex numbers is `x * logarithm(y)` with its limit at `root`."""
    x, y = _floats(primitive.name, x, y)
    if x.dtype.kind != "c":
        return primitive(x, y)
    return mul(x, logarithm(replace(y, bit_and(equal(x, 0), equal(y, root)), 1)))


@binary
def xlogy(x: Array, y: Array, /) -> Array:
    """`x * log(y)`, and 0 where `x` is 0.

    >>> pb.grad(pb.scipy.special.xlogy, 1)(0.0, 0.0)
    Array(0.)
    """
    return _times_logarithm(entropy.xlogy, smooth.log, 0, x, y)


@binary
def xlog1py(x: Array, y: Array, /) -> Array:
    """`x * log1p(y)`, and 0 where `x` is 0."""
    return _times_logarithm(entropy.xlog1py, smooth.log1p, -1, x, y)


@unary
def entr(x: Array, /) -> Array:
    """`-x * log(x)`: 0 at 0, and `-inf` below."""
    return _apply(entropy.entr, "entr", x)


@binary
def rel_entr(x: Array, y: Array, /) -> Array:
    """`x * log(x / y)`: 0 where `x` is 0, and `inf` where either is negative."""
    return _apply(entropy.rel_entr, "rel_entr", x, y)


@binary
def kl_div(x: Array, y: Array, /) -> Array:
    """`rel_entr(x, y) - x + y`."""
    return _apply(entropy.kl_div, "kl_div", x, y)


@unary
def erf(x: Array, /) -> Array:
    """The error function."""
    return _apply(error_functions.erf, "erf", x)


@unary
def erfc(x: Array, /) -> Array:
    """`1 - erf(x)`, accurate for large `x`."""
    return _apply(error_functions.erfc, "erfc", x)


@unary
def erfcx(x: Array, /) -> Array:
    """`exp(x**2) * erfc(x)`, which does not underflow."""
    return _apply(error_functions.erfcx, "erfcx", x)


@unary
def erfinv(x: Array, /) -> Array:
    """The inverse of `erf`."""
    return _apply(error_functions.erfinv, "erfinv", x)


@unary
def ndtr(x: Array, /) -> Array:
    """The probability that a standard normal variable is below `x`."""
    return _apply(error_functions.ndtr, "ndtr", x)


@unary
def log_ndtr(x: Array, /) -> Array:
    """`log(ndtr(x))`, accurate in both tails, as are its derivatives.

    >>> pb.grad(pb.grad(pb.scipy.special.log_ndtr))(-1e100)
    Array(-1.)
    """
    return _apply(error_functions.log_ndtr, "log_ndtr", x)


@unary
def ndtri(x: Array, /) -> Array:
    """The inverse of `ndtr`."""
    return _apply(error_functions.ndtri, "ndtri", x)


@unary
def gamma(x: Array, /) -> Array:
    """The gamma function, which is `(x - 1)!` at whole numbers."""
    return _apply(gamma_functions.gamma, "gamma", x)


@unary
def gammaln(x: Array, /) -> Array:
    """`log(abs(gamma(x)))`."""
    return _apply(gamma_functions.gammaln, "gammaln", x)


@unary
def gammasgn(x: Array, /) -> Array:
    """The sign of `gamma(x)`."""
    return _apply(gamma_functions.gammasgn, "gammasgn", x)


@public
def factorial(n: ArrayLike, exact: bool = False) -> Array:
    """`gamma(n + 1)`, and 0 for negative `n`."""
    if exact:
        raise NotImplementedError("factorial: `exact` is not supported. Use math.factorial.")
    (x,) = _floats("factorial", as_array(n, "factorial"))
    return replace(gamma(add(x, 1)), x < 0, 0)


@unary
def digamma(x: Array, /) -> Array:
    """The derivative of `gammaln`."""
    return _apply(gamma_functions.digamma, "digamma", x)


@binary
def polygamma(n: Array, x: Array, /) -> Array:
    """The `n`th derivative of `digamma` at `x`, for an integer `n` that is not negative."""
    if is_inexact(n.dtype):
        raise ValueError(f"polygamma: the order `n` must be an integer, but is {n.type}.")
    order = cast(n, dtypes.quotient(x.dtype))
    return _apply(
        gamma_functions.polygamma, "polygamma", keep(less_equal(0, order), order, math.nan), x
    )


@binary
def beta(a: Array, b: Array, /) -> Array:
    """`gamma(a) * gamma(b) / gamma(a + b)`."""
    return _apply(gamma_functions.beta, "beta", a, b)


@binary
def betaln(a: Array, b: Array, /) -> Array:
    """`log(abs(beta(a, b)))`. Its derivatives do not cancel when one argument is far larger."""
    return _apply(gamma_functions.betaln, "betaln", a, b)


@operation
def _multigammaln(a: Array, /, *, d: int) -> Array:
    (a,) = _floats("multigammaln", a)
    result = _apply(gamma_functions.gammaln, "multigammaln", a)
    if d > 1:
        others = gammaln(a[..., None] - (np.arange(1, d) / 2).astype(a.dtype))
        result = add(result, others.sum(-1))
    return add(result, d * (d - 1) / 4 * math.log(math.pi))


@public
def multigammaln(a: ArrayLike, d: int) -> Array:
    """The logarithm of the multivariate gamma function of dimension `d`."""
    if operator.index(d) < 1:
        raise ValueError(f"multigammaln: the dimension must be at least 1, but is {d}.")
    return _multigammaln(a, d=operator.index(d))


@binary
def gammainc(a: Array, x: Array, /) -> Array:
    """The probability that a gamma variable of shape `a` is below `x`.

    It has derivatives of every order in both arguments.
    """
    return _apply(incomplete_gamma.gammainc, "gammainc", a, x)


@binary
def gammaincc(a: Array, x: Array, /) -> Array:
    """`1 - gammainc(a, x)`, accurate for large `x`."""
    return _apply(incomplete_gamma.gammaincc, "gammaincc", a, x)


@unary
def i0(x: Array, /) -> Array:
    """The modified Bessel function of the first kind, of order 0."""
    return _apply(bessel.bessel_i, "i0", x, order=0)


@unary
def i1(x: Array, /) -> Array:
    """The modified Bessel function of the first kind, of order 1."""
    return _apply(bessel.bessel_i, "i1", x, order=1)


@unary
def i0e(x: Array, /) -> Array:
    """`exp(-abs(x)) * i0(x)`, which does not overflow."""
    return _apply(bessel.i0e, "i0e", x)


@unary
def i1e(x: Array, /) -> Array:
    """`exp(-abs(x)) * i1(x)`, which does not overflow."""
    return _apply(bessel.i1e, "i1e", x)


@unary
def j0(x: Array, /) -> Array:
    """The Bessel function of the first kind, of order 0."""
    return _apply(bessel.bessel_j, "j0", x, order=0)


@unary
def j1(x: Array, /) -> Array:
    """The Bessel function of the first kind, of order 1."""
    return _apply(bessel.bessel_j, "j1", x, order=1)


@unary
def erfcinv(y: Array, /) -> Array:
    """The inverse of `erfc`."""
    return _apply(error_functions.erfcinv, "erfcinv", y)


@unary
def expi(x: Array, /) -> Array:
    """The integral of `exp(t) / t` up to `x`."""
    return _apply(integrals.expi, "expi", x)


@unary
def exp1(x: Array, /) -> Array:
    """The integral of `exp(-t) / t` from `x` on, for `x` that is not negative."""
    (x,) = _floats("exp1", x)
    return _nan_unless(x >= 0, -_apply(integrals.expi, "exp1", -x))


@unary
def ellipk(m: Array, /) -> Array:
    """The complete elliptic integral of the first kind, of the parameter `m`."""
    return _apply(integrals.elliptic, "ellipk", m, second=False, order=0)


@unary
def ellipe(m: Array, /) -> Array:
    """The complete elliptic integral of the second kind, of the parameter `m`."""
    return _apply(integrals.elliptic, "ellipe", m, second=True, order=0)


@binary
def jv(v: Array, x: Array, /) -> Array:
    """The Bessel function of the first kind. It has no derivative in its order `v`."""
    return _apply(host_bessel.bessel, "jv", v, x, kind="jv")


@binary
def yv(v: Array, x: Array, /) -> Array:
    """The Bessel function of the second kind. It has no derivative in its order `v`."""
    return _apply(host_bessel.bessel, "yv", v, x, kind="yv")


@binary
def iv(v: Array, x: Array, /) -> Array:
    """The modified Bessel function of the first kind. It has no derivative in its order `v`."""
    return _apply(host_bessel.bessel, "iv", v, x, kind="iv")


@binary
def kv(v: Array, x: Array, /) -> Array:
    """The modified Bessel function of the second kind. It has no derivative in its order `v`."""
    return _apply(host_bessel.bessel, "kv", v, x, kind="kv")


@operation
def _betainc(a: Array, b: Array, x: Array, /, *, name: str) -> Array:
    return _apply(incomplete_beta.betainc, name, a, b, x, orders=(0, 0), upper=name == "betaincc")


@public
def betainc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /) -> Array:
    """The probability that a beta variable of the positive shapes `a` and `b` is below `x`.

    It has derivatives of every order in all three arguments.
    """
    return _betainc(a, b, x, name="betainc")


@public
def betaincc(a: ArrayLike, b: ArrayLike, x: ArrayLike, /) -> Array:
    """`1 - betainc(a, b, x)`, accurate where that is small."""
    return _betainc(a, b, x, name="betaincc")


@binary
def _hurwitz(s: Array, q: Array, /) -> Array:
    return _nan_unless(s >= 1, _apply(zeta_function.zeta, "zeta", s, q, order=0))


@unary
def _riemann(s: Array, /) -> Array:
    (s,) = _floats("zeta", s)
    reflects = s < -0.5
    direct = _apply(
        zeta_function.zeta, "zeta", pnp.where(reflects, 1 - s, s), pnp.ones_like(s), order=0
    )
    # Riemann's functional equation, with a sine that is exactly zero at the even numbers.
    turns = pnp.round(s / 2)
    sine = pnp.sin(math.pi * (s / 2 - turns)) * (1 - 2 * (turns % 2))
    size = 2 * pnp.exp(gammaln(1 - s) + (s - 1) * math.log(math.tau))
    return pnp.where(reflects, size * sine * direct, direct)


@composite
def zeta(x: ArrayLike, q: ArrayLike | None = None) -> Array:
    """The sum of `(q + k) ** -x` over `k` from 0, for `x > 1` and `q > 0`; or else Riemann's.

    It has derivatives of every order in both arguments.
    """
    return _riemann(x) if q is None else _hurwitz(x, q)


psi = digamma


if not TYPE_CHECKING:
    __getattr__ = explaining(__name__)
