"""Linear algebra on the last two axes.

A singular or invalid matrix gives values that are not finite.
"""

from numpy.linalg import LinAlgError

from pullback.numpy.linalg._determinants import det, slogdet
from pullback.numpy.linalg._factors import cholesky, eig, eigh, eigvals, eigvalsh, qr, svd, svdvals
from pullback.numpy.linalg._norms import cond, matrix_norm, matrix_rank, norm, vector_norm
from pullback.numpy.linalg._products import (
    cross,
    diagonal,
    matmul,
    matrix_power,
    matrix_transpose,
    multi_dot,
    outer,
    tensordot,
    trace,
    vecdot,
)
from pullback.numpy.linalg._solving import inv, lstsq, pinv, solve, tensorinv, tensorsolve

__all__ = [
    "LinAlgError", "cholesky", "cond", "cross", "det", "diagonal", "eig", "eigh", "eigvals",
    "eigvalsh", "inv", "lstsq", "matmul", "matrix_norm", "matrix_power", "matrix_rank",
    "matrix_transpose", "multi_dot", "norm", "outer", "pinv", "qr", "slogdet", "solve", "svd",
    "svdvals", "tensordot", "tensorinv", "tensorsolve", "trace", "vecdot", "vector_norm",
]  # fmt: skip
