"""Run `python3 tasks.py TASK`. Each task sets up `.venv` for itself.

demo        train a digit classifier
notebooks   open the notebooks
test        run the tests; arguments go to pytest
soak        run the tests with every row in every check and this many seeds (3), on each jax version
lint        run ruff, mypy and import-linter
benchmark   time Pullback beside its peers
docs        write the generated pages of the manual
execute     run the notebooks; --inplace keeps their outputs
package     build the wheel from the sdist, and try it in a clean environment
"""

import hashlib
import os
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent
# Another Python, with its own newest jax, gets an environment of its own this way.
VENV = ROOT / os.environ.get("PULLBACK_VENV", ".venv")
BIN = VENV / ("Scripts" if os.name == "nt" else "bin")
INSTALLED_CHECK = """
import importlib.resources, importlib.util, pkgutil
import pullback as pb

for module in pkgutil.walk_packages(pb.__path__, "pullback."):
    importlib.import_module(module.name)
assert importlib.resources.files("pullback").joinpath("py.typed").is_file()
assert not any(map(importlib.util.find_spec, ["api", "core", "interpreters", "primitives"]))
assert pb.jit(pb.grad(pb.numpy.prod))(pb.numpy.array([3.0, 0.0, 5.0])).tolist() == [0, 15, 0]
print("pullback", pb.__version__, "works from its wheel")
"""


def run(program: str | Path, *arguments: str, **environment: str) -> None:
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


def soak(rounds: str = "3", *arguments: str) -> None:
    install("test")
    run("python", "-m", "pytest", "-q", "-n", "auto", *arguments, PULLBACK_SOAK=rounds)
    # Python 3.11 gets the oldest supported jax, and 3.12 the newest.
    if "PULLBACK_VENV" not in os.environ:
        other = "3.12" if sys.version_info < (3, 12) else "3.11"
        environment = os.environ | {"PULLBACK_VENV": f".venv-{other}"}
        command = [f"python{other}", __file__, "soak", rounds, *arguments]
        sys.exit(subprocess.call(command, env=environment))


def notebooks(*arguments: str) -> None:
    install("notebooks")
    run("jupyter", "lab", "notebooks", *arguments, PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}")


def execute(*arguments: str) -> None:
    install("notebooks")
    paths = sorted(map(str, ROOT.glob("notebooks/*.ipynb")))
    run("jupyter", "execute", *arguments, *paths, PATH=f"{BIN}{os.pathsep}{os.environ['PATH']}")


def package() -> None:
    install("package")
    shutil.rmtree(ROOT / "dist", ignore_errors=True)
    run("python", "-m", "build", "--quiet")
    with tempfile.TemporaryDirectory() as folder:
        venv.create(folder, with_pip=True)
        python = Path(folder, BIN.name, "python")
        run(python, "-m", "pip", "install", "-q", *map(str, ROOT.glob("dist/*.whl")))
        subprocess.run([python, "-I", "-c", INSTALLED_CHECK], cwd=folder, check=True)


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
    every = demo, notebooks, test, soak, lint, benchmark, docs, execute, package
    tasks = {task.__name__: task for task in every}
    if len(sys.argv) < 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    tasks[sys.argv[1]](*sys.argv[2:])
