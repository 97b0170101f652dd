"""Running primitives and programs: on NumPy, as generated code, and on XLA."""
