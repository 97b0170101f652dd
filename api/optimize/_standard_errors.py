"""The standard errors of a least-squares fit, from its Jacobian `J`."""

from __future__ import annotations

import numpy as np
import scipy.sparse
import scipy.sparse.linalg
from scipy.optimize import OptimizeResult

from pullback._frontend.ravel import Layout
from pullback.core.quiet import quiet
from pullback.core.types import Value

_COLUMNS_AT_ONCE = 64
# Well above the rounding of J'J, for columns of length 1.
_RIDGE = 1e-13


def _dense_variances(jacobian: Value) -> tuple[Value, int]:
    """The diagonal of the inverse of J'J, infinite where it is undetermined, and the rank."""
    rows, columns = jacobian.shape
    _, sizes, directions = np.linalg.svd(jacobian, full_matrices=rows < columns)
    rank = int((sizes > np.finfo(float).eps * max(rows, columns) * sizes[0]).sum())
    variances = ((directions[:rank] / sizes[:rank, None]) ** 2).sum(0)
    return np.where((abs(directions[rank:]) > 1e-8).any(0), np.inf, variances), rank


def _sparse_variances(
    jacobian: scipy.sparse.csr_array[np.float64, tuple[int, int]],
) -> tuple[Value, int]:
    """The same from `N = ridge * inverse(J'J + ridge)`, which exists whatever the rank.

    An eigenvalue of `N` is near 1 for a direction that the data do not determine, and otherwise
    tiny. So its trace counts those directions, and squaring it keeps only their part of a diagonal.
    """
    size = jacobian.shape[1]
    ridged = jacobian.T @ jacobian + _RIDGE * scipy.sparse.eye_array(size)
    factors = scipy.sparse.linalg.splu(ridged.tocsc())
    once, twice = np.empty(size), np.empty(size)
    for start in range(0, size, _COLUMNS_AT_ONCE):
        block = _RIDGE * factors.solve(np.eye(size, min(_COLUMNS_AT_ONCE, size - start), -start))
        span = slice(start, start + _COLUMNS_AT_ONCE)
        once[span], twice[span] = block.diagonal(-start), (block**2).sum(0)
    # Adding the square takes out the ridge's bias, to first order.
    variances = np.where(twice > 0.1 * once, np.inf, (once + twice) / _RIDGE)
    return variances, size - round(float(once.sum()))


@quiet
def standard_errors(result: OptimizeResult, layout: Layout) -> object:
    jacobian = result["jac"]
    if isinstance(jacobian, scipy.sparse.linalg.LinearOperator):
        jacobian = jacobian @ np.eye(layout.size)
    is_sparse = scipy.sparse.issparse(jacobian)
    jacobian = scipy.sparse.csr_array(jacobian) if is_sparse else np.asarray(jacobian)
    squares = jacobian * jacobian
    lengths = np.sqrt(np.ones(squares.shape[0]) @ squares)
    if not np.isfinite(lengths).all():
        return layout.as_numpy(np.full(layout.size, np.inf))
    lengths[lengths == 0] = 1
    variances, rank = (_sparse_variances if is_sparse else _dense_variances)(jacobian / lengths)
    # A row that is masked to zero says nothing about the noise.
    observations = np.count_nonzero((result["fun"] != 0) | (squares @ np.ones(layout.size) != 0))
    if observations <= rank:
        return layout.as_numpy(np.full(layout.size, np.inf))
    errors = np.sqrt(variances * 2 * result["cost"] / (observations - rank)) / lengths
    return layout.as_numpy(np.where(np.isnan(errors), np.inf, errors))
