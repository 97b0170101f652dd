"""Traces, which give primitives their meaning, and tracers, the values that they follow.

Each thread has one current trace. It handles a primitive by running a rule under its parent, and
treats the tracers of any other trace as constants.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, ParamSpec, TypeVar

from pullback.core import errors
from pullback.core.array import Array
from pullback.core.concrete import Concrete
from pullback.core.options import options
from pullback.core.types import Value

if TYPE_CHECKING:
    from pullback.core.named_axes import Axis, NamedAxes
    from pullback.core.primitive import Primitive
    from pullback.core.source import Deriving, Source

P = ParamSpec("P")
R = TypeVar("R")
Params = Mapping[str, object]
FlatFunction = Callable[..., Sequence[Array]]


class Trace:
    """One running transformation. `name` is how errors refer to it."""

    __slots__ = ("alive", "name", "observed", "parent", "staging")
    parent: Trace
    # Whether this trace or an ancestor is building a program, so that nothing is evaluated.
    staging: bool
    # Whether something wants to see each primitive and its source, so that no shortcut may run.
    observed: bool

    def __init__(self, name: str, parent: Trace | None = None) -> None:
        self.name = name
        self.parent = parent or active.trace
        self.staging = self.parent.staging
        self.observed = self.parent.observed or options.debug_nans
        self.alive = True

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        """Apply a primitive. The parent is the current trace during this call."""
        raise NotImplementedError

    def run(self, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
        """Call a function under this trace, which then ends."""
        previous = active.trace
        try:
            active.trace = self
            return function(*args, **kwargs)
        finally:
            active.trace = previous
            self.alive = False


class Active(threading.local):
    """What this thread is doing. The class attribute `trace` is the evaluator."""

    trace: Trace
    # While an equation is replayed or transposed, the user's line that first made it.
    source: Source | Deriving | None = None
    # Finished traces whose tracers a custom rule closes over, while that rule is being staged.
    revived: frozenset[Trace] = frozenset()
    # The names of the enclosing `named_scope`s.
    scope = ""
    # The named axes of the enclosing `vmap`s and `shard_map`s, from the outermost.
    axes: NamedAxes = ()
    # While a batch rule runs for a `vmap` that has a named axis, that axis.
    batch_axis: Axis | None = None


active = Active()


def under(trace: Trace, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call a function under another trace, which goes on afterwards."""
    previous = active.trace
    try:
        active.trace = trace
        return function(*args, **kwargs)
    finally:
        active.trace = previous


def across(axes: NamedAxes, function: Callable[P, R], /, *args: P.args, **kwargs: P.kwargs) -> R:
    """Call a function, in which collectives may name these axes too."""
    outer = active.axes
    try:
        active.axes = outer + axes
        return function(*args, **kwargs)
    finally:
        active.axes = outer


_CONVERSION_ERRORS = {
    "bool()": errors.TracerBoolConversionError,
    "index()": errors.TracerIntegerConversionError,
    "np.asarray()": errors.TracerArrayConversionError,
}
NUMPY_REWRITES = (
    "Wrap the function in pullback.functionalize, which runs such code as it is. Or write "
    "np.stack([a, b]) or pnp.array([a, b]) for np.array([a, b]); pnp.asarray(x) for "
    "np.asarray(x); a @ x for a.dot(x); pnp.asarray(a)[i] for a[i]; "
    "a = pnp.asarray(a).at[i].set(x) for a[i] = x; pullback.sparse.matmul(a, x) for a sparse "
    "a @ x; and pullback.scipy for scipy."
)


class Tracer(Array):
    """Stands for an array while a transformation runs."""

    __slots__ = ("owner",)
    owner: Trace
    # Makes `series * tracer` our operation rather than pandas's.
    __pandas_priority__ = 5000

    def _refusal(self, use: str) -> str:
        """Why `use` cannot have this tracer's value, and what to write instead."""
        raise NotImplementedError

    def _refuse(self, use: str) -> TypeError:
        if not is_usable(self):
            return escaped(self)
        message = f"{use} was applied to a {self.type} value that {self._refusal(use)}"
        if use == "np.asarray()":
            message += f"\n{NUMPY_REWRITES}"
        return _CONVERSION_ERRORS.get(use, errors.ConcretizationTypeError)(message)

    def _peek(self, use: str) -> Value:
        raise self._refuse(use)

    def _export(self, use: str) -> Value:
        raise self._refuse(use)

    def __reduce__(self) -> tuple[object, ...]:
        raise self._refuse("pickle")

    def __repr__(self) -> str:
        try:
            return f"Traced({self._peek('repr()')}, {self.type})"
        except (errors.ConcretizationTypeError, errors.UnexpectedTracerError):
            return f"Traced({self.type})"

    def __format__(self, spec: str) -> str:
        try:
            return format(self._peek("format()")[()], spec)
        except (errors.ConcretizationTypeError, errors.UnexpectedTracerError):
            return repr(self)


def is_usable(tracer: Tracer) -> bool:
    return tracer.owner.alive or tracer.owner in active.revived


def running_traces() -> Iterator[Trace]:
    """The current trace and its ancestors, without the evaluator."""
    trace = active.trace
    while trace.parent is not trace:
        yield trace
        trace = trace.parent


def escaped(tracer: Tracer) -> errors.UnexpectedTracerError:
    """The error for a tracer that is used where its trace is not running."""
    where = "in another thread or outside it" if tracer.owner.alive else "after it had finished"
    error = errors.UnexpectedTracerError(
        f"A {tracer.type} tracer escaped from {tracer.owner.name}, and was used {where}. "
        "Return the value from the function (see has_aux) instead of storing it in a list, "
        "an attribute or a global."
    )
    error._tracer = tracer
    return error


def concrete(x: Array) -> Concrete:
    """An array that has reached the root, where any tracer is one that escaped."""
    if isinstance(x, Concrete):
        return x
    assert isinstance(x, Tracer)
    raise escaped(x)
