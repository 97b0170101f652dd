import numpy as np
import scipy.linalg

from tests.api.row import Row
from tests.data import CUBE, INEXACT, REAL, data

SQUARE = data(4, 4).map(lambda x: x + 3 * np.eye(4))
STACK, TALL, WIDE = data(2, 3, 3), data(2, 5, 3), data(3, 4)
DEFINITE = data(2, 3, 3).map(lambda x: x @ x.conj().mT + np.eye(3))
LOWER = SQUARE.map(np.tril)


def linalg(name, *args, **kwargs):
    return Row(f"numpy.linalg.{name}", *args, **kwargs).on(("complex128", "float64", "float32"))


def scipy_linalg(name, *args, **kwargs):
    return Row(f"scipy.linalg.{name}", *args, **kwargs).on(("complex128", "float64"))


def fft(name, *args, **kwargs):
    return Row(f"numpy.fft.{name}", *args, **kwargs).on(
        REAL if name[0] == "r" or name == "ihfft" else INEXACT
    )


def sizes(xp, result):
    """Vectors are unique only up to a phase."""
    return [abs(x) for x in result]


def spectrum(xp, result):
    values, vectors = result
    weights = xp.exp(values)
    return weights.sum(-1), (vectors * weights[..., None, :]) @ vectors.mT.conj()


def cho_solve(pair, b):
    return scipy.linalg.cho_solve(pair, b)


def funm(a, f):
    return scipy.linalg.expm((a + a.mT.conj()) / 2)


ROWS = [
    linalg("cholesky", DEFINITE),
    linalg("cholesky", DEFINITE, upper=True).on(REAL),
    linalg("solve", STACK, data(3)),
    linalg("solve", SQUARE, data(2, 4, 3)).on(("float64", "int32")),
    linalg("inv", STACK),
    *[linalg("det", data(2, n, n)) for n in (2, 3, 5)],
    linalg("slogdet", STACK),
    linalg("qr", TALL),
    linalg("qr", WIDE, "complete").by_differences(),
    linalg("eigh", DEFINITE).then(sizes),
    linalg("eigvalsh", DEFINITE),
    linalg("eig", STACK).like_jax().then(spectrum).by_differences(),
    linalg("eigvals", STACK).like_jax().then(lambda xp, values: xp.exp(values).sum(-1)),
    linalg("svd", TALL, full_matrices=False).then(sizes),
    linalg("svd", WIDE).then(lambda xp, r: r[0] @ r[2][:3]).by_differences(),
    linalg("svdvals", WIDE),
    linalg("pinv", TALL),
    linalg("pinv", WIDE).on(REAL),
    linalg("lstsq", data(5, 3), data(5)).like_jax().then(lambda xp, r: (r[0], r[1], r[3])),
    linalg("norm", CUBE),
    *[linalg("norm", CUBE, order, 1, True).on(REAL) for order in (0, 1, 3, -1, np.inf, -np.inf)],
    *[linalg("norm", CUBE, order, (2, 0)).on(REAL) for order in ("nuc", 1, -2, np.inf)],
    linalg("vector_norm", CUBE, axis=(0, 2), ord=1.5),
    linalg("matrix_norm", CUBE, keepdims=True),
    linalg("cond", STACK),
    linalg("cond", SQUARE, 1).on(REAL),
    linalg("matrix_rank", TALL.map(lambda x: x * [1, 0, 1])),
    *[linalg("matrix_power", STACK, n).on(("float64",)) for n in (0, 5, -2)],
    linalg("multi_dot", [data(3), WIDE, SQUARE]),
    linalg("tensorinv", SQUARE.map(lambda x: x.reshape(2, 2, 4))),
    linalg("tensorsolve", SQUARE.map(lambda x: x.reshape(4, 2, 2)), data(4)),
    linalg("cross", STACK, data(3)),
    linalg("outer", data(2), data(3)),
    linalg("diagonal", CUBE, offset=1),
    linalg("trace", CUBE),
    scipy_linalg("solve_triangular", SQUARE, data(4, 2), "C", True, True),
    scipy_linalg("solve_triangular", SQUARE, data(4)),
    scipy_linalg("cholesky", DEFINITE, True).by_differences(),
    scipy_linalg("cho_factor", DEFINITE.map(lambda x: x[0]))
    .then(lambda xp, r: xp.triu(r[0]))
    .by_differences(),
    scipy_linalg("cho_solve", (LOWER, True), data(4)).like(cho_solve),
    scipy_linalg("lu_factor", data(4, 4)),
    *[
        scipy_linalg("lu_solve", (SQUARE, np.array([2, 3, 2, 3], np.int32)), data(4), n)
        for n in (0, 2)
    ],
    scipy_linalg("lu", data(5, 3)).then(lambda xp, r: r[1:]),
    scipy_linalg("lu", WIDE, True),
    scipy_linalg("solve", SQUARE, data(4)),
    scipy_linalg("inv", SQUARE),
    scipy_linalg("det", SQUARE),
    scipy_linalg("eigh", DEFINITE, eigvals_only=True),
    scipy_linalg("eigvalsh", SQUARE, lower=False).by_differences(),
    scipy_linalg("eig", SQUARE).then(spectrum).by_differences(),
    scipy_linalg("eigvals", SQUARE).then(lambda xp, values: xp.exp(values).sum()).by_differences(),
    scipy_linalg("norm", WIDE, 3, 1).by_differences(),
    scipy_linalg("expm", STACK.map(lambda x: x * [[[0.1]], [[5]]])).by_differences(),
    scipy_linalg("polar", data(5, 3)).by_differences(),
    scipy_linalg("polar", WIDE, "left").by_differences(),
    scipy_linalg("funm_hermitian", STACK, np.exp).like(funm).by_differences(),
    scipy_linalg("block_diag", WIDE, data(2), data()),
    scipy_linalg("toeplitz", data(3), data(4)),
    *[fft(name, CUBE, 5, 0, "ortho") for name in ("fft", "rfft", "irfft", "hfft", "ihfft")],
    *[fft(name, CUBE, norm="forward") for name in ("ifft", "rfft", "irfft")],
    *[fft(name, CUBE) for name in ("fft2", "ifft2", "rfft2", "irfft2", "fftshift", "ifftshift")],
    *[fft(name, CUBE, (3, 4), (2, 0)) for name in ("fftn", "ifftn", "rfftn", "irfftn")],
    *[Row(f"numpy.fft.{name}", 5, data()) for name in ("fftfreq", "rfftfreq")],
]
