"""Collectives, and the primitive that runs one program on every device of a mesh."""
