"""`jit`: a trace for each signature, and a quick way to call what was compiled from it."""
