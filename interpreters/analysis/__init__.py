"""Running a program to learn about it: its sparsity, the origin of a NaN, the path taken."""
