"""SciPy's solvers, signals and rarer functions. `tests/api/scipy/` has their references."""

import numpy as np

import pullback as pb
from tests.api.row import Row
from tests.data import P, X, data, positive

V, NUMBER, UNIT = data(3), positive(), P.map(lambda x: 1 / x)
MATRIX = np.array([[2.0, 1], [1, 3]])
SHAPES = {
    "bernoulli": [0.3], "beta": [2.0, 3.0], "binom": [5, 0.3], "cauchy": [], "chi2": [3.0],
    "expon": [], "gamma": [2.0], "laplace": [], "logistic": [], "lognorm": [0.5],
    "nbinom": [2.5, 0.3], "poisson": [2.0], "t": [3.0], "truncnorm": [-1.0, 2.0], "uniform": [],
}  # fmt: skip


def scipy(name, *args, **kwargs):
    return Row(f"scipy.{name}", *args, **kwargs).without_reference().slow()


def dense(xp, matrix):
    return matrix.toarray()


def first(xp, result):
    return result[0]


ROWS = [
    scipy("integrate.solve_ivp", lambda t, y: -y, (0, 1), NUMBER, t_eval=[1]).then(
        lambda xp, r: r.y
    ),
    scipy("integrate.odeint", lambda y, t: -y, 1.0, [0, 1]),
    scipy("integrate.quad", lambda x: x, 0, 1).then(first),
    *[scipy(f"integrate.{name}", X) for name in ("simpson", "trapezoid", "cumulative_trapezoid")],
    scipy("optimize.brentq", lambda x: x - 1, 0, 2),
    scipy("optimize.fsolve", lambda x: x - 1, 0),
    *[scipy(f"sparse.{name}", NUMBER).then(dense) for name in ("diags", "diags_array")],
    scipy("sparse.kron", MATRIX, MATRIX).then(dense),
    scipy("sparse.issparse", MATRIX),
    scipy("sparse.linalg.spsolve", MATRIX, MATRIX),
    *[scipy(f"sparse.linalg.{name}", MATRIX, MATRIX[0]).then(first) for name in ("cg", "gmres")],
    scipy("ndimage.map_coordinates", X, data(2, 4), order=1),
    *[scipy(f"signal.{name}", X, MATRIX) for name in ("convolve", "convolve2d", "correlate")],
    scipy("signal.fftconvolve", V, V),
    scipy("signal.lfilter", [1, 2], [1, 0.5], X),
    *[scipy(f"fft.{name}", X) for name in pb.scipy.fft.__all__ if not name.endswith("freq")],
    scipy("linalg.solve_banded", (0, 1), MATRIX, MATRIX),
    scipy("linalg.sqrtm", MATRIX),
    scipy("linalg.qr", MATRIX),
    scipy("linalg.svd", X, compute_uv=False),
    *[scipy(f"special.{name}", UNIT) for name in ("erfcinv", "ellipk", "ellipe", "exp1", "expi")],
    *[scipy(f"special.{name}", 1.5, P) for name in ("jv", "yv", "iv", "kv", "zeta")],
    *[scipy(f"special.{name}", 2.0, 3.0, UNIT) for name in ("betainc", "betaincc")],
    *[
        scipy(f"stats.{family}.{name}", UNIT, *shapes)
        for family, shapes in SHAPES.items()
        for name in getattr(pb.scipy.stats, family).__all__
        if family in ("lognorm", "nbinom", "truncnorm") or not name.endswith(("pdf", "pmf"))
    ],
]
