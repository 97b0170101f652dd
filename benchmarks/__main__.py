"""Measure Pullback beside its peers, and print Markdown tables."""

import argparse
import importlib
from pathlib import Path

import jax

from benchmarks.report import draw, print_table

SUITES = ("gradbench", "eager", "compiled", "loops", "writing", "masking", "functions", "startup")
# These take minutes and gigabytes, so they run only if they are named.
ALL = (*SUITES, "sparse", "poisson")

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("suites", nargs="*", default=SUITES, help=f"any of {', '.join(ALL)}")
parser.add_argument("--chart", type=Path, help="draw the tables that have a mean in this file")
arguments = parser.parse_args()
if unknown := set(arguments.suites) - set(ALL):
    parser.error(f"no suite is named {sorted(unknown)}")

# So that JAX computes in float64 too.
jax.config.update("jax_enable_x64", True)

charted = {}
for suite in arguments.suites:
    for table in importlib.import_module(f"benchmarks.{suite}").tables():
        results = print_table(table)
        if table.mean:
            charted[table.title] = results
if arguments.chart:
    draw(charted, arguments.chart)
