"""Sparse matrices whose values may be traced, as in `scipy.sparse`. Their patterns are fixed."""

from pullback.scipy.sparse import linalg
from pullback.scipy.sparse._construction import diags, diags_array, kron
from pullback.scipy.sparse._matrix import (
    coo_array,
    coo_matrix,
    csc_array,
    csc_matrix,
    csr_array,
    csr_matrix,
    issparse,
)

__all__ = [
    "coo_array", "coo_matrix", "csc_array", "csc_matrix", "csr_array", "csr_matrix", "diags",
    "diags_array", "issparse", "kron", "linalg",
]  # fmt: skip
