import jax.numpy as jnp
import numpy as np
from jax import lax

from pullback.primitives.linalg import fourier, solves
from pullback.primitives.linalg.convolution import Sweep, convolution
from pullback.primitives.spectra import decompositions
from tests.data import CUBE, REAL, Data, data
from tests.primitives.row import Row
from tests.primitives.table.higher_order import in_both

BOTH = ("float64", "complex128")
SQUARE = data(3, 3).map(lambda x: x + 3 * np.eye(3))
DEFINITE = data(3, 3).map(lambda x: x @ x.conj().T + np.eye(3))


def joined(s, *parts):
    return s.numpy.concatenate([x.ravel() for x in parts])


def eigh(s, a):
    values, vectors = s.numpy.linalg.eigh(a)
    return joined(s, values, vectors[0] * vectors[1].conj())


def svd(s, a):
    u, values, vh = s.numpy.linalg.svd(a, full_matrices=False)
    return joined(s, values, u[:, :1] * vh[:1])


def grouped(x, w):
    numbers = ("NWC", "WIO", "NWC")
    y = lax.conv_general_dilated(
        x.reshape(2, 5, 4), w.reshape(3, 2, 6), (2,), [(-1, 3)], (3,), (2,), numbers, 2
    )
    return y.reshape(2, -1, 2, 3)


ROWS = [
    Row(
        solves.triangular_solve,
        lambda a, b: jnp.linalg.solve(jnp.tril(a).mT, b),
        [data(13, 3, 3).map(lambda x: x + 3 * np.eye(3)), data(13, 3, 2)],
        BOTH,
        {"lower": True, "unit": False, "transpose": True},
    ),
    in_both(solves.cholesky, lambda s, a: s.numpy.linalg.cholesky(a), [DEFINITE], BOTH),
    in_both(solves.lu, lambda s, a: s.scipy.linalg.lu_factor(a)[0], [data(4, 3)], BOTH),
    in_both(
        solves.solve, lambda s, a, b: s.numpy.linalg.solve(a, b), [data(3, 3), data(3, 2)], BOTH
    ),
    in_both(solves.qr, lambda s, a: joined(s, *s.numpy.linalg.qr(a)), [data(4, 3)], BOTH),
    Row(
        solves.row_order,
        lambda pivots: lax.linalg.lu_pivots_to_permutation(pivots, 4).astype(int),
        [Data(lambda rng, dtype: rng.integers([0, 1, 2], 4).astype(dtype))],
        ("int32",),
        {"size": 4},
    ),
    in_both(decompositions.eigh, eigh, [DEFINITE], BOTH),
    in_both(
        decompositions.eig, lambda s, a: (s.numpy.linalg.eigvals(a) ** 3).sum(), [SQUARE], BOTH
    ),
    in_both(decompositions.svd, svd, [data(3, 4)], BOTH),
    Row(
        fourier.fft,
        lambda x: jnp.fft.ifft(x, axis=0),
        [CUBE],
        ("complex128",),
        {"axis": 0, "inverse": True},
    ),
    Row(fourier.rfft, lambda x: jnp.fft.rfft(x), [CUBE], REAL, {"axis": 2}),
    Row(
        fourier.irfft,
        lambda x: jnp.fft.irfft(x, 4, 0),
        [CUBE],
        ("complex128",),
        {"axis": 0, "length": 4},
    ),
    Row(
        convolution,
        grouped,
        [data(2, 5, 2, 2), data(3, 2, 2, 3)],
        REAL,
        {"sweeps": (Sweep(-1, 3, 2, 3, 2),), "precision": "highest"},
    ),
]
