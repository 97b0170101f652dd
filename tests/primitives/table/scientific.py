"""The primitives behind SciPy's solvers and rarer functions.

Those without a peer have their derivatives checked in `tests/api/scipy/`.
"""

import numpy as np

import pullback as pb
from pullback.primitives.control import differential, host_bessel, small_inverse, sparse_solve
from pullback.primitives.linalg.feedback import feedback
from pullback.primitives.special import error_functions, incomplete_beta, integrals, zeta
from tests.data import X, data, positive
from tests.primitives.row import Row

DOUBLE, P = ("float64",), positive(2)
UNIT = P.map(lambda x: 1 / x)
SYSTEM = sparse_solve.SparseSystem(np.array([0, 1, 1]), np.array([0, 0, 1]), 2, None)


class Squaring(differential.Solver):
    def forward(self, xs, directions):
        return 2 * xs[0] * directions[0][0]


def slope_of_square(x):
    return pb.jvp(lambda x: Squaring("square").differentiable(x * x, [x]), (x,), (x,))[1]


ROWS = [
    Row(differential.differential, None, [X], DOUBLE, function=slope_of_square),
    Row(small_inverse.small_inverse, None, [data(3, 3)], ("complex128",)),
    Row(
        sparse_solve.sparse_solve,
        None,
        [positive(3), X],
        ("complex128",),
        {"system": SYSTEM, "transpose": True},
    ),
    Row(feedback, None, [data(2), data(2, 4)], ("complex128",), {"reverse": True}),
    Row(host_bessel.bessel, None, [P, P], ("float32",), {"kind": "yv"}),
    Row(error_functions.erfcinv, None, [UNIT], DOUBLE),
    Row(integrals.expi, None, [P], DOUBLE),
    Row(integrals.elliptic, None, [UNIT], DOUBLE, {"second": True, "order": 2}),
    Row(zeta.zeta, None, [P, P], DOUBLE, {"order": 1}),
    Row(incomplete_beta.betainc, None, [P, P, UNIT], DOUBLE, {"orders": (1, 0), "upper": True}),
]
