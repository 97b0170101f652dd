"""`lax.linalg`, `image`, and those of `lax`'s spellings that do more than rename."""

import numpy as np

from tests.api.row import Row
from tests.data import CUBE, X, data

SQUARE = data(3, 3)
DEFINITE = SQUARE.map(lambda x: x @ x.T + np.eye(3))
KERNEL = np.arange(12.0).reshape(3, 2, 2)
BAND = data(2, 5)


def linalg(name, *args, **kwargs):
    return Row(f"lax.linalg.{name}", *args, **kwargs)


def sizes(xp, results):
    return [abs(y) for y in results]


def in_any_order(xp, results):
    values, *sides = results
    return [(vectors * xp.exp(values)) @ vectors.mT.conj() for vectors in sides]


ROWS = [
    Row("lax.split", CUBE, (1, 0, 3), 2),
    Row("lax.sort_key_val", X, X),
    Row("lax.optimization_barrier", [X, CUBE]).like(lambda xs: xs).by_differences(),
    Row("lax.conv_with_general_padding", data(1, 2, 4), KERNEL, (1,), [(1, 2)], (2,), (2,)),
    linalg("cholesky", DEFINITE),
    linalg("eig", SQUARE).then(in_any_order).by_differences(),
    linalg("eigh", SQUARE, lower=False).then(sizes),
    linalg("svd", X, full_matrices=False).then(sizes),
    linalg("qr", SQUARE),
    linalg("lu", data(4, 3)),
    linalg("lu_pivots_to_permutation", np.array([2, 2], np.int32), 4),
    linalg("triangular_solve", DEFINITE, X, lower=True, conjugate_a=True).on(("complex128",)),
    linalg("householder_product", data(4, 3), data(2)).by_differences(),
    linalg("symmetric_product", SQUARE, SQUARE, beta=2.0, symmetrize_output=True).by_differences(),
    linalg("tridiagonal_solve", BAND, BAND, BAND, data(2, 5, 2)).by_differences(),
    Row("image.resize", data(7, 3, 2), (3, 5, 2), "cubic"),
    Row(
        "image.scale_and_translate",
        data(2, 5),
        (2, 7),
        (1,),
        data(1).map(np.exp),
        data(1),
        "lanczos3",
    ),
]
# They are made of functions that have rows of their own.
ROWS = [row.slow() for row in ROWS]
