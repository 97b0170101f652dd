"""Primitives that combine the entries along axes, other than by a plain sum."""
