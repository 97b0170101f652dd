"""The transformations as users call them: `grad` and its family, `vmap`, custom rules and `jit`."""
