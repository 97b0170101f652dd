"""Sparse Jacobians and Hessians, with no pattern from you, and products with sparse matrices."""

from pullback.sparse._derivatives import hessian, hessian_sparsity, jacobian, jacobian_sparsity
from pullback.sparse._matmul import matmul

__all__ = ["hessian", "hessian_sparsity", "jacobian", "jacobian_sparsity", "matmul"]
