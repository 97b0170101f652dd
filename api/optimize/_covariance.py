"""The covariance of a least-squares fit's parameters, from its Jacobian `J`."""

from __future__ import annotations

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from scipy.optimize import OptimizeResult

from pullback.core.quiet import quiet
from pullback.core.types import Value

_COLUMNS_AT_ONCE = 64
# Well above the rounding of J'J, for columns of length 1.
_RIDGE = 1e-13


def _dense_inverse(jacobian: Value, whole: bool) -> tuple[Value, Value, int]:
    """The inverse of J'J or its diagonal, which parameters are undetermined, and the rank."""
    rows, columns = jacobian.shape
    _, sizes, directions = np.linalg.svd(jacobian, full_matrices=rows < columns)
    rank = int((sizes > np.finfo(float).eps * max(rows, columns) * sizes[0]).sum())
    root = directions[:rank] / sizes[:rank, None]
    inverse = root.T @ root if whole else (root**2).sum(0)
    return inverse, np.asarray((abs(directions[rank:]) > 1e-8).any(0)), rank


def _sparse_inverse(
    jacobian: scipy.sparse.csr_array[np.float64, tuple[int, int]], whole: bool
) -> tuple[Value, Value, int]:
    """The same from `N = ridge * inverse(J'J + ridge)`, which exists whatever the rank.

    An eigenvalue of `N` is near 1 for a direction that the data do not determine, and otherwise
    tiny. So its trace counts those directions, and squaring it keeps only their part of a diagonal.
    """
    size = jacobian.shape[1]
    ridged = jacobian.T @ jacobian + _RIDGE * scipy.sparse.eye_array(size)
    factors = scipy.sparse.linalg.splu(ridged.tocsc())
    once, twice = np.empty(size), np.empty(size)
    blocks = []
    for start in range(0, size, _COLUMNS_AT_ONCE):
        block = _RIDGE * factors.solve(np.eye(size, min(_COLUMNS_AT_ONCE, size - start), -start))
        span = slice(start, start + _COLUMNS_AT_ONCE)
        once[span], twice[span] = block.diagonal(-start), (block**2).sum(0)
        if whole:
            blocks.append(block + _RIDGE * factors.solve(block))
    # Adding the square takes out the ridge's bias, to first order.
    inverse = (np.hstack(blocks) if whole else once + twice) / _RIDGE
    return inverse, twice > 0.1 * once, size - round(float(once.sum()))


@quiet
def covariance(result: OptimizeResult, absolute: bool, whole: bool) -> Value:
    """The `whole` matrix or its diagonal, infinite for a parameter that is not determined.

    The residuals' variance is 1 if it is `absolute`, and is otherwise estimated from their size.
    """
    jacobian = result["jac"]
    size = jacobian.shape[1]
    if isinstance(jacobian, scipy.sparse.linalg.LinearOperator):
        jacobian = jacobian @ np.eye(size)
    is_sparse = scipy.sparse.issparse(jacobian)
    jacobian = scipy.sparse.csr_array(jacobian) if is_sparse else np.asarray(jacobian)
    squares = jacobian * jacobian
    lengths = np.sqrt(np.ones(squares.shape[0]) @ squares)
    shape = (size, size) if whole else (size,)
    if not np.isfinite(lengths).all():
        return np.full(shape, np.inf)
    lengths[lengths == 0] = 1
    inverse, unknown, rank = (_sparse_inverse if is_sparse else _dense_inverse)(
        jacobian / lengths, whole
    )
    # A row that is masked to zero says nothing about the noise.
    observations = np.count_nonzero((result["fun"] != 0) | (squares @ np.ones(size) != 0))
    if not absolute and observations <= rank:
        return np.full(shape, np.inf)
    noise = 1 if absolute else 2 * result["cost"] / (observations - rank)
    found = inverse * noise / lengths / (lengths[:, None] if whole else lengths)
    return np.where(np.isnan(found) | unknown | (whole and unknown[:, None]), np.inf, found)
