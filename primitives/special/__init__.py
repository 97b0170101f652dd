"""Special functions: SciPy's kernels on NumPy, and formulas of our own where XLA has none."""
