from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.scipy import special as peer

import pullback.numpy as pnp
from pullback.primitives.reductions import softmax
from pullback.primitives.special import bessel, entropy, error_functions, gamma, incomplete_gamma
from tests.data import CUBE, REAL, P, X
from tests.primitives.row import Row

UNIT = X.map(lambda x: 1 / (1 + np.exp(-x)))
# The table of public functions has these in single precision too.
DOUBLE = ("float64",)


def derivative(function, order=1):
    for _ in range(order):
        function = jax.grad(function)
    return jnp.vectorize(function)


def bessel_j(order):
    """Bessel's integral."""
    angles = np.pi * (np.arange(32) + 0.5) / 32
    return lambda x: jnp.mean(jnp.cos(order * angles - x[..., None] * np.sin(angles)), -1)


def gammainc(a, x):
    """The power series, since JAX's own function has only one derivative in `a`."""
    k = np.arange(60)
    return jnp.sum(jnp.exp((a + k) * jnp.log(x) - x - lax.lgamma(a + k + 1)))


def like_jax(primitive, *operands):
    return Row(primitive, getattr(peer, primitive.name), operands, DOUBLE)


ROWS = [
    *[like_jax(f, X) for f in (error_functions.erf, error_functions.erfc, error_functions.ndtr)],
    *[like_jax(f, X) for f in (error_functions.log_ndtr, bessel.i0e, bessel.i1e, gamma.gammasgn)],
    *[like_jax(f, UNIT) for f in (error_functions.erfinv, error_functions.ndtri, entropy.logit)],
    *[like_jax(f, P) for f in (gamma.gamma, gamma.gammaln, gamma.digamma, entropy.entr)],
    *[like_jax(f, P, P) for f in (entropy.xlogy, entropy.xlog1py, gamma.beta, gamma.betaln)],
    *[like_jax(f, P, P) for f in (entropy.rel_entr, entropy.kl_div)],
    *[like_jax(f, P, P) for f in (incomplete_gamma.gammainc, incomplete_gamma.gammaincc)],
    Row(error_functions.rough_erfinv, peer.erfinv, [UNIT], REAL),
    Row(error_functions.erfcx, lambda x: jnp.exp(x * x) * peer.erfc(x), [X], DOUBLE),
    Row(
        error_functions.erfcx_ratio,
        derivative(lambda x: x * x + jnp.log(peer.erfc(x))),
        [P],
        DOUBLE,
        {"order": 1},
    ),
    Row(
        gamma.polygamma,
        lambda x: peer.polygamma(2, x),
        [P],
        DOUBLE,
        function=lambda x: gamma.polygamma(2, pnp.asarray(x)),
    ),
    Row(
        gamma.polygamma_step,
        lambda x, h: peer.digamma(x + h) - peer.digamma(x),
        [P, P],
        REAL,
        {"order": 0},
    ),
    Row(
        incomplete_gamma.gamma_density,
        lambda a, x: x ** (a - 1) * jnp.exp(-x) / peer.gamma(a),
        [P, P],
        REAL,
    ),
    Row(incomplete_gamma.gammainc_in_shape, derivative(gammainc), [P, P], DOUBLE, {"order": 1}),
    Row(entropy.log_ratio, lambda x, y: jnp.log(x / y), [P, P], REAL),
    Row(entropy.softplus, jax.nn.softplus, [X], REAL),
    Row(entropy.log_expit, jax.nn.log_sigmoid, [X], DOUBLE),
    Row(bessel.bessel_j, bessel_j(2), [X], DOUBLE, {"order": 2}),
    Row(bessel.bessel_i, lambda x: peer.i0(x) - 2 * peer.i1(x) / x, [P], DOUBLE, {"order": 2}),
    Row(bessel.i0e_derivative, derivative(peer.i0e), [P], REAL, {"order": 1}),
    *[
        Row(f, partial(getattr(jax.nn, f.name), axis=(0, 2)), [CUBE], REAL, {"axes": (0, 2)})
        for f in (softmax.softmax, softmax.log_softmax, softmax.logsumexp)
    ],
]
