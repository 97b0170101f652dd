"""Time Pullback beside its peers, and print a Markdown table. Name suites to run only those."""

import importlib
import sys

import jax

from benchmarks.harness import HEADER, measure

SUITES = ("eager", "compiled", "loops", "functions", "startup")

# So that JAX computes in float64 too.
jax.config.update("jax_enable_x64", True)

if unknown := set(sys.argv[1:]) - set(SUITES):
    sys.exit(f"No suite is named {sorted(unknown)}. Choose from {SUITES}.")
print(HEADER)
for suite in sys.argv[1:] or SUITES:
    for contest in importlib.import_module(f"benchmarks.{suite}").contests():
        print(measure(contest), flush=True)
