"""Explaining a NaN or a stray index, for `explain_nan`, `verify` and the option `debug_nans`."""
