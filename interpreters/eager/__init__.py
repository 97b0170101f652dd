"""The un-jitted fast path: dispatch to cached kernels, and the tape that they write to."""
