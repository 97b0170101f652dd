"""Special functions: SciPy's own on NumPy, and formulas of our own where XLA has none."""
