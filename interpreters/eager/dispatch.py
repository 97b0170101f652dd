"""How an un-jitted array function runs: by a cached kernel if it can, and by primitives if not."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Protocol, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.options import options
from pullback.core.source import hide_our_frames
from pullback.core.trace import active
from pullback.interpreters.backends.code import Code
from pullback.interpreters.eager.kernel import Kernel

# Making a kernel costs as much as this many calls without one, so no sequence of calls takes more
# than twice its best time. A call counts once more for each so many entries of its result.
PATIENCE = 8
_ENTRIES_PER_CALL = 10_000
_MOST_OPERANDS = 32

kernels: Cache[object, Kernel] = Cache(4096)
_sightings: Cache[object, int] = Cache(4096)


class Definition(Protocol):
    """An array function, for operands as the user gave them and `static` keywords."""

    def by_primitives(self, operands: Sequence[object], static: Mapping[str, object]) -> Array: ...

    def kernel(self, operands: Sequence[object], static: Mapping[str, object]) -> Kernel: ...


def _signature(x: object) -> object:
    """What a kernel must know about an operand that is not an `Array`; None if none can take it."""
    cls = type(x)
    if cls is float:
        return cls
    if type(x) is np.ndarray:
        return (x.shape, x.dtype) if x.dtype.isnative else None
    if type(x) is int:
        return cls if -(2**31) < x < 2**31 else None
    return cls if cls is bool or cls is complex or isinstance(x, np.generic) else None


def _without_kernel(
    definition: Definition,
    key: tuple[object, ...],
    operands: Sequence[object],
    static: Mapping[str, object],
) -> Array:
    result = definition.by_primitives(operands, static)
    suits = None not in key and len(operands) <= _MOST_OPERANDS and not active.trace.observed
    if suits and key not in kernels:
        sightings = _sightings.get(key, 0) + 1 + result.size // _ENTRIES_PER_CALL
        if _sightings.store(key, sightings) >= PATIENCE:
            kernels.store(key, definition.kernel(operands, static))
    return result


_SIGNATURE = "{0}._signature if isinstance({0}, Array) else signature({0})"
_DISPATCH = """\
key = (definition, options.default_float, {signatures})
kernel = kernels.get(key)
if kernel is not None and (result := kernel({operands})) is not None:
    return result
try:
    return without_kernel(key, ({operands},), {static})
except Exception as error:
    hide_our_frames(error)
    raise"""


def dispatcher(definition: Definition, *names: str) -> Callable[..., Array]:
    """The function that users call: of operands with these names, or else of any, and keywords.

    It is generated because a loop over the operands would add a third to the cost of `x + y`.
    """
    code = Code(
        Array=Array,
        definition=definition,
        hide_our_frames=hide_our_frames,
        kernels=kernels,
        options=options,
        signature=_signature,
        without_kernel=partial(_without_kernel, definition),
    )
    if names:
        parameters, operands, static = [*names, "/"], ", ".join(names), "{}"
        signatures = ", ".join(map(_SIGNATURE.format, names))
    else:
        parameters, operands, static = ["*operands", "**static"], "*operands", "static"
        signatures = f"tuple(static.values()), *[{_SIGNATURE.format('x')} for x in operands]"
    source = _DISPATCH.format(signatures=signatures, operands=operands, static=static)
    code.lines = source.splitlines()
    return cast(Callable[..., Array], code.define(parameters))
