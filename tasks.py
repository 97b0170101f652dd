"""Run a project task, after setting up `.venv` for it.

python3 tasks.py demo|test|lint|benchmark|docs
"""

import hashlib
import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")


def run(program: str, *arguments: str, **environment: str) -> None:
    status = subprocess.call([BIN / program, *arguments], cwd=ROOT, env=os.environ | environment)
    if status:
        sys.exit(status)


def install(extra: str) -> None:
    """Install the project with one of its extras, unless that is done and nothing has changed."""
    stamp = VENV / f"{extra}-{hashlib.sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()}"
    if stamp.exists():
        return
    print(f"Installing Pullback and its {extra} dependencies in {VENV}", flush=True)
    if not (BIN / "pip").exists():
        venv.create(VENV, with_pip=True)
    run("python", "-m", "pip", "install", "-q", "--disable-pip-version-check", "-e", f".[{extra}]")
    stamp.touch()


def link_package() -> Path:
    """A folder of links in which `pullback` has its installed layout, for tools that read files."""
    package = ROOT / "build" / "links" / "pullback"
    shutil.rmtree(package, ignore_errors=True)
    package.mkdir(parents=True)
    for path in [
        *(ROOT / "api").iterdir(),
        ROOT / "core",
        ROOT / "interpreters",
        ROOT / "primitives",
    ]:
        (package / path.name).symlink_to(path)
    return package.parent


def demo(*arguments: str) -> None:
    install("examples")
    run("python", "examples/digits.py", *arguments)


def test(*arguments: str) -> None:
    install("test")
    run("python", "-m", "pytest", "-q", "-n", "auto", "--maxprocesses", "4", *arguments)


def lint() -> None:
    install("lint")
    links = str(link_package())
    run("ruff", "check")
    run("ruff", "format", "--check")
    run("mypy", "-p", "pullback", MYPYPATH=links)
    run("lint-imports", "--no-cache", PYTHONPATH=links)


def docs() -> None:
    install("test")
    run("python", "docs/generate.py")


def benchmark(*arguments: str) -> None:
    install("benchmarks")
    run("python", "-m", "benchmarks", *arguments)


if __name__ == "__main__":
    tasks = {"demo": demo, "test": test, "lint": lint, "benchmark": benchmark, "docs": docs}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](*sys.argv[2:])
