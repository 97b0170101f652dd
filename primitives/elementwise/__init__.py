"""Primitives that work entry by entry."""
