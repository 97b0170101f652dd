"""Passes, each from a program to another that computes the same."""
