"""Write the pages of the manual that come from the code: the functions and the reference.

It also writes the end of the page for JAX users, which lists what is missing.
"""

import inspect
import pkgutil
import re
import textwrap
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from types import ModuleType

import jax

import pullback as pb

FOLDER = Path(__file__).parent
FOR_JAX = FOLDER / "jax.md"
MISSING = "## Not there\n"
# Our module of this name has another job than JAX's.
UNRELATED = {"extend"}
NOTICE = "`python3 tasks.py docs` generates this page"
# These follow NumPy, SciPy or JAX, so their names are enough.
LISTED = [
    "numpy", "numpy.linalg", "numpy.fft", "scipy.special", "scipy.linalg", "scipy.stats",
    "scipy.integrate", "scipy.sparse", "scipy.sparse.linalg", "scipy.optimize", "scipy.interpolate",
    "scipy.ndimage", "scipy.signal", "scipy.fft", "lax", "lax.linalg", "nn", "nn.initializers",
    "random", "ops", "image", "dtypes", "tree", "tree_util",
]  # fmt: skip
DESCRIBED = [
    "",
    "checkpoint_policies",
    "debug",
    "sparse",
    "optimize",
    "interop",
    "sharding",
    "extend",
    "errors",
]
DESCRIBED_IN_LAX = ["_branches", "_loops", "_associative", "_implicit", "_collectives", "_sharding"]


def module(name: str) -> ModuleType:
    return import_module(f"pullback.{name}".rstrip("."))


def functions(owner: ModuleType) -> Iterator[tuple[str, object]]:
    for name in owner.__all__:
        member = getattr(owner, name)
        if inspect.isfunction(member) and member.__globals__["__name__"].startswith("pullback"):
            yield name, member


def names(owner: ModuleType) -> str:
    text = ", ".join(f"`{name}`" for name in sorted(owner.__all__, key=str.lower))
    return f"## `{owner.__name__}`\n\n{textwrap.fill(text, 100)}\n"


def signature(member: object) -> str:
    if not callable(member) or (
        isinstance(member, type) and issubclass(member, Exception | pb.Array)
    ):
        return ""
    found = inspect.signature(member)
    bare = [p.replace(annotation=p.empty) for p in found.parameters.values()]
    return re.sub("<object .*?>", "...", str(inspect.Signature(bare)))


def entry(name: str, member: object, level: str = "###") -> Iterator[str]:
    prose, prompt, example = (inspect.getdoc(member) or "").partition(">>>")
    prose = re.sub(r"^    ([\w, ]+): ", r"- `\1`: ", prose.replace("Args:\n", ""), flags=re.M)
    yield f"{level} `{name}{signature(member)}`\n\n{re.sub('(?m)^ {8}', '  ', prose).strip()}\n"
    if example:
        yield f"```pycon\n{prompt}{example}\n```\n"
    if isinstance(member, type) and member is not pb.Array:
        for method, function in vars(member).items():
            if not method.startswith("_") and inspect.isfunction(function) and function.__doc__:
                yield from entry(f"{name}.{method}", function, "####")


def reference() -> Iterator[str]:
    yield f"# Reference\n\n{NOTICE}. The array functions are [listed apart](functions.md).\n"
    sections = {module(name): module(name).__all__ for name in DESCRIBED}
    sections[pb.lax] = [name for part in DESCRIBED_IN_LAX for name in module(f"lax.{part}").__all__]
    for owner, chosen in sections.items():
        yield f"## `{owner.__name__}`\n"
        for name in chosen:
            member = getattr(owner, name)
            if getattr(member, "__module__", "").startswith("pullback"):
                own = getattr(member, "__name__", name)
                yield from (
                    entry(name, member)
                    if own == name
                    else [f"### `{name}`\n\nAnother name for `{own}`.\n"]
                )


def is_public(name: str) -> bool:
    # A name that ends in `_p` is one of JAX's primitives.
    return not (name.startswith("_") or name.endswith("_p") or name == "annotations")


def lacking(theirs: ModuleType, ours: ModuleType) -> Iterator[tuple[str, list[str]]]:
    """The names and the submodules that we lack, for this module and each submodule we have."""
    found = pkgutil.iter_modules(getattr(theirs, "__path__", []))
    modules = {module.name for module in found if is_public(module.name)}
    members = {x for x in dir(theirs) if is_public(x) and not inspect.ismodule(getattr(theirs, x))}
    own = set(ours.__all__) - UNRELATED
    if absent := (members | modules) - own:
        yield theirs.__name__, sorted(absent, key=lambda name: (name.lower(), name))
    for name in sorted(modules & own):
        if hasattr(getattr(ours, name), "__all__"):
            yield from lacking(import_module(f"{theirs.__name__}.{name}"), getattr(ours, name))


def missing() -> str:
    rows = [
        textwrap.fill(f"- **{module}**: {', '.join(names)}", 100, subsequent_indent="  ")
        for module, names in lacking(jax, pb)
    ]
    introduction = (
        f"`python3 tasks.py docs` generates this list, from a comparison with jax "
        f"{jax.__version__}. Asking for one of these names raises an error, which gives the "
        "equivalent if there is one. `pb.interop.from_jax` can wrap any that is a function of "
        "arrays."
    )
    return "\n".join([MISSING, textwrap.fill(introduction, 100), "", *rows, ""])


def pages() -> dict[Path, str]:
    heading = f"# Functions\n\n{NOTICE}. `help` describes each function.\n"
    return {
        FOLDER / "functions.md": "\n".join([heading, *(names(module(name)) for name in LISTED)]),
        FOLDER / "reference.md": "\n".join(reference()),
        FOR_JAX: FOR_JAX.read_text().partition(MISSING)[0] + missing(),
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
