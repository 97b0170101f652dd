"""What one running call of a functionalized function remembers."""

import math
from contextvars import ContextVar

import numpy as np

import pullback
import pullback.numpy as pnp
from pullback._frontend.arrays import as_array
from pullback._frontend.stand_ins import marked
from pullback.core.array import Array
from pullback.core.errors import ConcretizationTypeError
from pullback.core.options import options
from pullback.core.source import user_line
from pullback.core.trace import active, running_traces
from pullback.core.types import Value, is_inexact
from pullback.interpreters.stage import Stager

# With their gradient, so many take most of a minute to trace and to roll back into loops.
_MOST_EQUATIONS = 150_000


def _unless_invalid(result: Value, valid: Value) -> Value:
    if not np.all(valid):
        raise IndexError(
            "functionalize: an index was out of range, or a selection was empty. Call the function "
            "without jit to see where."
        )
    return result


class Scope:
    """`valid` is false where the direct call would have raised, if only compiled code can tell."""

    __slots__ = ("_stager", "alive", "refusal", "trace", "valid")

    def __init__(self) -> None:
        self.trace = active.trace
        self.alive = True
        # An error about a traced value that the user's code caught. Its result would be wrong.
        self.refusal: BaseException | None = None
        self.valid: Array | None = None
        stager = next((t for t in running_traces() if isinstance(t, Stager)), None)
        self._stager = (
            stager if stager and options.limit_unrolling and stager.limit == math.inf else None
        )
        if self._stager:
            self._stager.limit = len(self._stager.equations) + _MOST_EQUATIONS

    def end(self) -> None:
        self.alive = False
        if self._stager:
            self._stager.limit = math.inf

    def checked(self, result: object) -> object:
        """A result that is NaN if the call was not valid. For integers, computing it raises."""
        if self.valid is None:
            return result
        x = as_array(result, "functionalize")
        if is_inexact(x.dtype):
            # A product, so that the derivative is NaN too. It would spoil a complex infinity.
            factor = pnp.where(self.valid, 1, math.nan).astype(x.real.dtype)
            if x.dtype.kind == "c":
                return marked(pullback.lax.complex(x.real * factor, x.imag * factor))
            return marked((x * factor)._with_weak_type(x.weak_type))
        passed = pullback.pure_callback(
            _unless_invalid, x, x, self.valid, vmap_method="broadcast_all"
        )
        return marked(as_array(passed, "functionalize")._with_weak_type(x.weak_type))


# A context variable needs no restoring, and other threads do not see it.
running: ContextVar[Scope | None] = ContextVar("functionalize", default=None)


def require(flags: Array) -> None:
    """The direct call would raise here, unless all of these are true."""
    scope = running.get()
    if scope is None or scope.trace is not active.trace:
        raise ConcretizationTypeError(
            f"{user_line()} indexes an array of a functionalized function with a value that "
            f"{active.trace.name} traces. Pass the array as an argument of the inner function."
        )
    valid = pnp.all(flags)
    scope.valid = valid if scope.valid is None else pnp.logical_and(scope.valid, valid)


def in_range(index: Array, length: int) -> Array:
    """A traced index, counted from the start. It is required to be in range, and made to be."""
    if not length and index.size:
        raise IndexError("An index is out of bounds for an axis with size 0.")
    wide = as_array(index, "index").astype(int)
    wide = pnp.where(wide < 0, wide + length, wide) if index.dtype.kind == "i" else wide
    inside = pnp.logical_and(wide >= 0, wide < length)
    require(inside)
    return pnp.where(inside, wide, 0)
