"""Starting Python and importing Pullback, beside importing NumPy."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.harness import Contest


def import_in_new_process(module: str) -> None:
    # Isolated, so that no setting keeps Python from using its compiled files.
    subprocess.run([sys.executable, "-I", "-c", f"import {module}"], check=True)


def contests() -> Iterator[Contest]:
    ours, peer = (partial(import_in_new_process, module) for module in ("pullback", "numpy"))
    yield Contest("`import pullback`, in a new process", ours, "`import numpy`", peer, 1.5)
