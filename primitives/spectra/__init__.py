"""Eigenvalues and singular values, and derivatives through their vectors where values repeat."""
