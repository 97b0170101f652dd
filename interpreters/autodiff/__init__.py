"""Differentiation: the JVP, partial evaluation, transposition, and the masks that they carry."""
