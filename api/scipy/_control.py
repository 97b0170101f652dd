"""Loops, branches and derivatives for the solvers' own code, whose states keep their types."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from typing import TypeVar, cast

import numpy as np

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import as_array
from pullback._frontend.config import config
from pullback._frontend.known_values import known_value
from pullback._frontend.ravel import raveled
from pullback._frontend.trees import FlatTree
from pullback.core.array import Array
from pullback.core.concrete import Filled, HostArray
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags, merge, omit, pick, present
from pullback.core.program import Program
from pullback.core.trace import FlatFunction, Tracer, active, under
from pullback.core.types import ArrayType, DType
from pullback.interpreters.autodiff.jvp import JvpTrace
from pullback.interpreters.autodiff.linearize import Linearization
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.interpreters.batch import BatchTrace
from pullback.primitives.algebra import ALGEBRA
from pullback.primitives.compilation.call import call_program
from pullback.primitives.control import differential
from pullback.primitives.control.callbacks import require
from pullback.primitives.control.cond import if_else
from pullback.primitives.control.while_loop import run_while
from pullback.primitives.elementwise.casts import cast as cast_to
from pullback.primitives.elementwise.casts import make_complex, stop_gradient
from pullback.primitives.elementwise.logic import select
from pullback.primitives.rules import Primals, Tangents, instantiate
from pullback.primitives.structural.sums import batch_all, stretched

S = TypeVar("S")
ArrayFunction = Callable[..., Array]


def arrays_of(state: object) -> list[Array]:
    return FlatTree.of(state, "a solver's state").arrays


def like(state: S, arrays: Sequence[Array]) -> S:
    """A tree of the same structure, with these arrays."""
    return cast(S, FlatTree.of(state, "a solver's state").with_leaves(arrays))


def loop(goes_on: Callable[[S], Array], step: Callable[[S], S], state: S) -> S:
    results = run_while(
        lambda *arrays: goes_on(like(state, arrays)),
        lambda *arrays: arrays_of(step(like(state, arrays))),
        arrays_of(state),
    )
    return like(state, results)


def only_if(flag: Array, change: Callable[[], S], state: S) -> S:
    """`change()` if the flag is set, and otherwise the state, without computing the change."""
    return like(state, if_else(flag, lambda: arrays_of(change()), lambda: arrays_of(state)))


def choose(flag: Array, first: S, second: S) -> S:
    pairs = zip(arrays_of(first), arrays_of(second))
    return like(first, [select(stretched(flag, x.shape), x, y) for x, y in pairs])


def mapped(function: ArrayFunction, *arrays: Array) -> Array:
    """The function of each row of the arrays."""
    size = len(arrays[0])
    trace = BatchTrace("vmap", size)
    return batch_all(size, *trace.map(lambda *xs: [function(*xs)], arrays, [True] * len(arrays)))[0]


def pushed(function: ArrayFunction, primals: Primals, tangents: Tangents) -> tuple[Array, Array]:
    """The function's result and its tangent."""
    trace = JvpTrace("jvp")
    (result,), (change,) = trace.differentiate(lambda *xs: [function(*xs)], primals, tangents)
    return result, instantiate(change, result)


def jacobian_of(function: ArrayFunction, x: Array) -> Array:
    """The Jacobian of a function from a vector to a vector."""
    return mapped(lambda v: pushed(function, [x], [v])[1], pnp.eye(x.size, dtype=x.dtype)).T


def pulled_in(function: ArrayFunction, xs: Primals, wanted: Flags, cotangent: Array) -> list[Array]:
    """The cotangents of the function's `wanted` arguments."""
    chosen, others = pick(xs, wanted), omit(xs, wanted)
    linear = Linearization(
        ALGEBRA, lambda *xs: [function(*merge(wanted, xs, others))], chosen, "vjp"
    )
    return list(map(instantiate, linear.pull_back([cotangent]), chosen))


def unit_directions(
    xs: Primals, directions: Sequence[Tangents]
) -> tuple[list[Flags], list[Array], Array]:
    """Directions scaled to about the size of `xs` or to 1, so that a tolerance suits them.

    Each has flags over the arrays that stand before its own parts. It returns those, all the
    arrays, and the factor that a derivative in these directions lacks.
    """
    slots, arrays, factor = [], list(xs), pnp.ones_like(xs[0])
    for direction in directions:
        nonzero, parts = present([*direction, *[None] * (len(arrays) - len(xs))])
        sizes = [abs(dx) / pnp.maximum(abs(x), 1) for x, dx in zip(pick(xs, nonzero), parts)]
        unit = unit_of(sizes, factor)
        slots.append(nonzero)
        arrays += [(dx / unit).astype(dx.dtype) for dx in parts]
        factor = factor * unit
    return slots, arrays, factor


def as_real_vector(arrays: Primals, dtype: DType) -> Array:
    """All their entries. A complex array gives its real parts, and then its imaginary ones."""
    parts = [pnp.stack([x.real, x.imag]) if x.dtype.kind == "c" else x for x in arrays]
    return raveled([part.astype(dtype) for part in parts])


def from_real_vector(vector: Array, likes: Sequence[Array]) -> list[Array]:
    """Undo `as_real_vector` along the last axis."""
    ends = np.cumsum([x.size * (2 if x.dtype.kind == "c" else 1) for x in likes])
    parts = pnp.split(vector, ends[:-1], axis=-1) if likes[1:] else [vector]
    joined = [
        make_complex(*pnp.split(part, 2, axis=-1)) if x.dtype.kind == "c" else part
        for part, x in zip(parts, likes)
    ]
    return [part.reshape(vector.shape[:-1] + x.shape) for part, x in zip(joined, likes)]


def frozen(arrays: Primals) -> list[Array]:
    return [stop_gradient(x) if isinstance(x, Tracer) else x for x in arrays]


def known_arrays(arrays: Primals) -> list[Array] | None:
    """The arrays' values, unless one is staged or batched."""
    values = [known_value(x) for x in arrays]
    found: list[Array] = [HostArray(value) for value in values if value is not None]
    return found if len(found) == len(values) else None


def plain(count: Array) -> Array | int:
    """A Python integer, if the value is known."""
    value = known_value(count)
    return count if value is None or value.ndim else int(value)


def unit_of(sizes: list[Array], like: Array) -> Array:
    """A power of two near the largest size, which scales a linear problem without rounding."""
    size = reduce(pnp.maximum, [pnp.max(x, initial=0).astype(like.dtype) for x in sizes], 0 * like)
    return pnp.where((size > 0) & (size < math.inf), pnp.exp2(pnp.floor(pnp.log2(size))), 1)


def real_array(value: object, what: str, ndim: int | None = None) -> Array:
    """An argument in the default float dtype, in which SciPy's solvers work."""
    x = as_array(value, what)._kept()
    if x.dtype.kind == "c":
        raise TypeError(f"{what} must be real, but is {x.type}.")
    if ndim not in (None, x.ndim):
        raise ShapeError(f"{what} must be {'a vector' if ndim else 'a number'}, but is {x.type}.")
    # A constant stays one while staging, so that it can be checked.
    trace = active.trace if isinstance(x, Tracer) else EVALUATOR
    return under(trace, cast_to, x, dtypes.default("f"))._with_weak_type(False)


def check(holds: Array, message: str) -> None:
    """Raise if it is known to be false. Traced values that are wrong must give NaN instead."""
    if (value := known_value(holds)) is not None and not value.all():
        raise ValueError(message)


def or_fail(holds: Array, x: Array, error: type[Exception], message: str) -> Array:
    """`x` if all is well. If not, it raises, or is NaN with its derivatives where it cannot."""
    return nan_unless(require(holds, error=error, message=message), x)


def nan_unless(valid: Array, x: Array) -> Array:
    """It multiplies, because choosing NaN would leave a derivative of zero."""
    ones = x.type.with_shape(valid.shape)
    return x * select(valid, Filled(ones, 1), Filled(ones, math.nan))


class Solver(differential.Solver):
    def stage(self, function: FlatFunction, types: Sequence[ArrayType]) -> Program:
        # A program may be staged long after its call, and must not narrow that call's arrays.
        with config(default_float="float64"):
            return super().stage(function, types)

    def run(self, key: object, function: FlatFunction, arrays: Primals) -> list[Array]:
        """A function of the solver's, without derivatives. Un-jitted, it runs as NumPy code."""
        program = self.program(key, function, [x.type for x in arrays])
        return call_program(program, frozen(arrays), "numpy")
