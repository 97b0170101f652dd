"""Dividing residuals by their known errors."""

import operator
from collections.abc import Callable

import numpy as np
import scipy.linalg
import scipy.sparse
import scipy.sparse.linalg

from pullback._frontend.arrays import as_array
from pullback._frontend.boundary import Function, check_callable, named_like
from pullback._frontend.ravel import raveled
from pullback._frontend.trees import flatten_arrays
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.types import Value


def _inverses(sigma: object, shape: tuple[int, ...]) -> Value:
    bars = np.array(sigma, float)
    if not (bars > 0).all():
        raise ValueError("least_squares: sigma must be positive.")
    try:
        return np.broadcast_to(1 / bars, shape).ravel()
    except ValueError:
        raise ShapeError(
            f"least_squares: sigma has shape {bars.shape}, but its residuals have {shape}."
        ) from None


def _whitening(covariance: Value) -> Value:
    try:
        factor = scipy.linalg.cholesky(covariance, lower=True)
    except np.linalg.LinAlgError:
        raise ValueError("least_squares: sigma must be positive definite.") from None
    return scipy.linalg.solve_triangular(factor, np.eye(len(factor)), lower=True)


class Weights:
    """A factor for each residual, or a matrix. Which it is shows once the residuals are seen."""

    def __init__(self, sigma: object) -> None:
        self.sigma = sigma
        self.factors: Value | None = None

    def _factors_for(self, result: object) -> Value:
        arrays, structure = flatten_arrays(result, "least_squares: the result")
        if isinstance(result, list | tuple) and not any(x.shape for x in arrays):
            arrays, structure = [raveled(arrays)], tree.LEAF
        if structure == tree.LEAF:
            sigma, (residuals,) = np.asarray(self.sigma, float), arrays
            if residuals.ndim == 1 and sigma.shape == residuals.shape * 2:
                return _whitening(sigma)
            return _inverses(sigma, residuals.shape)
        if isinstance(self.sigma, int | float):
            parts: list[object] = [self.sigma] * len(arrays)
        else:
            parts = tree.match(
                structure, self.sigma, "least_squares: sigma must be like the result"
            )
        return np.concatenate([_inverses(part, x.shape) for part, x in zip(parts, arrays)])

    def applied_to(self, function: Function) -> Function:
        check_callable(function, "least_squares")

        def weighted(*args: object, **kwargs: object) -> Array:
            result = function(*args, **kwargs)
            if self.factors is None:
                self.factors = self._factors_for(result)
            residuals = raveled(flatten_arrays(result, "least_squares: the result")[0])
            factors = as_array(self.factors, "least_squares: sigma")
            return factors * residuals if factors.ndim == 1 else factors @ residuals

        return named_like(function, weighted)

    def applied_to_rows(self, jacobian: Function) -> Callable[[Value], object]:
        """For the user's own Jacobian. SciPy evaluates the residuals before it."""

        def weighted(x: Value) -> object:
            assert self.factors is not None
            matrix = (
                self.factors if self.factors.ndim == 2 else scipy.sparse.diags_array(self.factors)
            )
            rows = jacobian(x)
            if isinstance(rows, scipy.sparse.linalg.LinearOperator):
                return scipy.sparse.linalg.aslinearoperator(matrix) @ rows
            is_sparse = scipy.sparse.issparse(rows)
            return operator.matmul(matrix, rows if is_sparse else np.atleast_2d(np.asarray(rows)))

        return weighted
