"""Functions written with `import numpy as np`, unchanged."""

import math

import numpy as np
import pytest
import scipy.optimize
import scipy.special

import pullback as pb
from tests.support import assert_close, difference, draw, generator, pairing

RNG = generator("plain")
X, TABLE = draw(RNG, (3, 3)), draw(RNG, (4, 3))
PROGRAMS = {
    "operators": lambda x: (TABLE @ x - TABLE * x[0]) / np.float32(2) ** x[1, 1],
    "methods": lambda x: (
        x.T.reshape(-1).cumsum().clip(-1, 1).var() + x.trace() + x.std(0).dot(x[1])
    ),
    "reduce": lambda x: np.add.reduce(x) * np.maximum.reduce(x, 1) + np.hypot.reduce(x, axis=None),
    "accumulate": lambda x: np.logaddexp.accumulate(x) + np.subtract.accumulate(x, 1),
    "outer": lambda x: np.subtract.outer(x[0], TABLE),
    "keywords": lambda x: np.clip(x, a_min=0, a_max=None) + np.zeros_like(x, subok=False),
    "dtype": lambda x: np.multiply(x, 2, dtype=complex),
    "one triangle": lambda x: np.linalg.cholesky(x / 9 + np.eye(3)) @ np.linalg.eigvalsh(x, "U"),
    "least squares": lambda x: np.linalg.lstsq(TABLE @ x, TABLE[:, 0] ** 2, rcond=None)[:2],
    "square least squares": lambda x: np.linalg.lstsq(x, x[0] ** 2)[:2],
    "pinv": lambda x: np.linalg.pinv(x * [1, 1, 1e-3], rcond=1e-2),
    "fft": lambda x: np.fft.irfft(np.fft.rfft(x) ** 2),
    "special": lambda x: (
        scipy.special.gammaln(x**2) * scipy.special.erf(x) + scipy.special.expit(x)
    ),
    "joined": lambda x: np.concatenate([TABLE, np.stack([x[0], np.ones(3)])], out=None),
    "statistics": lambda x: np.percentile(x, 30) + np.nanmean(np.where(X > 0, np.nan, x)),
}


@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_numpy_code_keeps_its_value_and_gets_a_derivative(mode, program):
    expected, direction = program(X), draw(RNG, X.shape)
    value, tangent = mode(lambda x: pb.jvp(program, (x,), (direction,)))(X)
    assert_close(value, expected)
    assert_close(tangent, difference(program, [X], [direction]), tol=1e-6)
    gradient = mode(lambda x: pb.vjp(program, x)[1](value)[0])(X)
    assert pairing(gradient, direction) == pytest.approx(pairing(value, tangent))
    assert_close(pb.vmap(program)(X[None]), pb.tree.map(lambda y: np.asarray(y)[None], expected))


def assign(x):
    result = np.zeros(3)
    result[0] = x[0]


def accumulate(x):
    result = np.zeros(3)
    result += x


@pytest.mark.parametrize(
    ("idiom", "rewrite"),
    [
        (lambda x: np.array([x[0], x[1]]), "np.stack"),
        (lambda x: np.sum([x[0], x[1]]), "np.stack"),
        (np.asarray, "pnp.asarray"),
        (assign, r"\.at\[i\]\.set"),
        (accumulate, r"a = a \+ x"),
        (lambda x: np.add.at(np.zeros(3), [0], x[0]), r"\.at\[i\]\.add"),
        (lambda x: np.put(x, 0, 1.0), "in place"),
        (lambda x: np.sin(x, out=np.zeros(3)), "out="),
        (TABLE.dot, "a @ x"),
        (lambda x: TABLE[np.argmax(x)], r"pnp.asarray\(a\)\[i\]"),
        (lambda x: math.sin(x[0]), "Keep it as an array"),
        (np.array2string, "np.array2string"),
        (scipy.special.airy, "scipy.special.airy"),
    ],
)
def test_what_cannot_be_traced_names_its_rewrite(idiom, rewrite):
    with pytest.raises(TypeError, match=rewrite):
        pb.jit(pb.grad(idiom))(X[0])


@pytest.mark.parametrize("method", ["BFGS", "L-BFGS-B", "SLSQP", "Newton-CG", "trust-exact"])
@pytest.mark.parametrize("compile", [lambda f: f, pb.jit])
def test_scipy_takes_our_derivatives_as_they_are(method, compile):
    def f(x):
        return np.sum(np.cosh(x - TABLE[0]))

    options = {"hess": compile(pb.hessian(f))} if method in ("Newton-CG", "trust-exact") else {}
    result = scipy.optimize.minimize(
        f, np.zeros(3), jac=compile(pb.grad(f)), method=method, **options
    )
    assert_close(result.x, TABLE[0], tol=1e-3)


def test_shapes_may_depend_on_values_without_jit():
    def f(x):
        return np.sum(x[x > 0] ** 2) + np.sum(np.unique(x)) + x[np.nonzero(x < 0)][0]

    assert pb.grad(f)(np.array([2.0, -1.0, 2.0])).tolist() == [5, 2, 4]
