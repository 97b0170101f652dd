"""Primitives that take or give positions: gathers, scatters, sorting and searching."""
