"""Custom rules that close over tracers.

A rule runs long after the call that it belongs to was staged. So the tracers that it can reach
become operands of that call, and stand for those operands when the rule is staged in its turn.
"""

import gc
from collections.abc import Callable, Iterable, Sequence
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import cast

from pullback.core.array import Array
from pullback.core.flags import cut, present
from pullback.core.primitive import Tangent
from pullback.core.program import Program
from pullback.core.trace import Trace, Tracer, active, escaped, running_traces
from pullback.interpreters.evaluate import evaluate
from pullback.interpreters.stage import stage
from pullback.primitives.rules import Dense, Tangents

# The search does not enter these, and enters a function only by its closure and defaults.
_OPAQUE = (Array, Program, Trace, ModuleType, type, CodeType, FrameType, FunctionType)


def is_running(tracer: Tracer) -> bool:
    return tracer.owner in active.revived or tracer.owner in running_traces()


def reachable_tracers(*roots: object) -> list[Tracer]:
    """The usable tracers in these objects, their closures and their attributes, but not globals."""
    found: dict[int, object] = {}
    level: Iterable[object] = roots
    while new := {id(x): x for x in filter(gc.is_tracked, level) if id(x) not in found}:
        found |= new
        # `isinstance` would ask each object for its `__class__`, which can run a proxy's code.
        functions = [x for x in new.values() if type(x) is FunctionType]
        level = [
            *gc.get_referents(*[x for x in new.values() if not issubclass(type(x), _OPAQUE)]),
            *(
                part
                for f in functions
                for part in (f.__closure__, f.__defaults__, f.__kwdefaults__)
            ),
        ]
    tracers = [cast(Tracer, x) for x in found.values() if issubclass(type(x), Tracer)]
    return list(filter(is_running, tracers))


def closure_error(name: str) -> TypeError:
    return TypeError(
        f"{name} closes over a value that is being differentiated, for which its rule gives no "
        "derivative. Pass that value as an argument, or apply lax.stop_gradient to it beforehand."
    )


def taking_captured(
    rule: Callable[..., Tangents], captured: Sequence[Array], in_function: int, name: str
) -> Callable[..., Tangents]:
    """A JVP rule with `captured` as its first operands. The function reads the first few."""
    positions = {x._identity(): position for position, x in enumerate(captured)}
    traces = frozenset(x.owner for x in captured if isinstance(x, Tracer))

    def run(*arguments: Tangent) -> Tangents:
        count = len(captured)
        values, primals, changes, tangents = cut(
            arguments, count, len(arguments) // 2 - count, count
        )
        if any(change is not None for change in changes[:in_function]):
            raise closure_error(name)
        dense, outer = Dense(rule, primals + tangents), active.revived
        try:
            active.revived = outer | traces
            program, found = stage(dense, [x.type for x in dense.arrays], name)
        finally:
            active.revived = outer
        operands = []
        for x in found:
            assert isinstance(x, Tracer)
            if (position := positions.get(x._identity())) is None:
                raise escaped(x)
            if changes[position] is not None:
                raise closure_error(name)
            operands.append(values[position])
        return dense.results(evaluate(program, *present(operands)[1], *dense.arrays))

    return run if captured else rule
