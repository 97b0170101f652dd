"""Starting Python and importing Pullback, beside importing NumPy."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Contest, Table


def import_in_new_process(module: str) -> None:
    # Isolated, so that no setting keeps Python from using its compiled files.
    subprocess.run([sys.executable, "-I", "-c", f"import {module}"], check=True)


def tables() -> Iterator[Table]:
    ours, peer = (partial(import_in_new_process, module) for module in ("pullback", "numpy"))
    contest = Contest("`import pullback`, in a new process", ours, {"`import numpy`": peer})
    yield Table("Starting", [contest])
