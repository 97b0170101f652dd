"""Passes that improve a program before XLA compiles it."""
