"""Saying why `jit` traces a function again, for the option `log_compiles`."""

import inspect
import logging
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pullback._frontend.boundary import Function
from pullback._frontend.static import Static
from pullback._frontend.trees import argument_path
from pullback.core import tree
from pullback.core.cache import Cache, exact_key
from pullback.core.tree import PyTreeDef
from pullback.core.types import ArrayType
from pullback.interpreters.passes.switches import KEYED

_logger = logging.getLogger("pullback")
_UNSEEN = "a tree's static data changed, or an argument that it may update became NumPy's or ours"
_seen: Cache[object, bool] = Cache(1024)


class Signature(NamedTuple):
    """What a traced function is specialised to. Each leaf has a type, which may be weak."""

    options: tuple[object, ...]
    static: Static
    structure: PyTreeDef
    leaves: Sequence[tuple[ArrayType, bool]]


def _differences(old: Signature, new: Signature) -> Iterator[str]:
    for name, before, now in zip(KEYED, old.options, new.options):
        if before != now:
            yield f"the option {name} changed from {before!r} to {now!r}"
    for place in old.static | new.static:
        before, now = (signature.static.get(place, "not static") for signature in (old, new))
        if exact_key(before) != exact_key(now):
            yield f"static argument {place!r} changed from {before!r} to {now!r}"
    shapes = [tree.describe(signature.structure) for signature in (old, new)]
    if shapes[0] != shapes[1] or old.structure != new.structure:
        yield f"the tree of (args, kwargs) changed from {shapes[0]} to {shapes[1]}"
        return
    for position, pair in enumerate(zip(old.leaves, new.leaves)):
        before, now = (f"{type}" + " (a Python scalar)" * weak for type, weak in pair)
        if before != now:
            yield f"{argument_path(new.structure, position)} changed from {before} to {now}"


def log_compile(
    name: str, function: Function, new: Signature, earlier: Sequence[Signature]
) -> None:
    inner = inspect.unwrap(getattr(function, "func", function))
    code = getattr(inner, "__code__", type(inner))
    if earlier:
        nearest = min((list(_differences(old, new)) for old in reversed(earlier)), key=len)
        reason = "again, because " + ("; ".join(nearest[:5]) or _UNSEEN)
    elif code in _seen:
        reason = (
            "again, because it is a new function object or newly jitted, or closes over a traced "
            "value. Jit it once, and pass what changes as arguments"
        )
    else:
        reason = "for the first time"
    _seen.store(code, True)
    _logger.warning("Compiling %s %s.", name, reason)
