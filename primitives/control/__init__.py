"""The primitives that hold programs: branches, loops, checkpoints and custom rules."""
