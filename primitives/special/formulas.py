"""Making a primitive from a formula that is written once, for NumPy and for XLA."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeVar, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, jnp, lax, scipy_special
from pullback.core.quiet import quiet
from pullback.core.types import Value
from pullback.primitives.elementwise.arithmetic import mul
from pullback.primitives.elementwise.base import Elementwise, Partial

State = TypeVar("State")
# formula(xp, *operands, **params), where `xp` is a `Library`
Formula = Callable[..., Value]


class Library:
    """The functions that a formula may call: NumPy's, and special ones under XLA's names."""

    def __getattr__(self, name: str) -> Callable[..., Value]:
        function = getattr(np, name, None) or getattr(
            scipy_special, "gammaln" if name == "lgamma" else name
        )
        return cast(Callable[..., Value], function)

    def patch(self, usual: Value, rare: Value, formula: Callable[[], Value]) -> Value:
        """`usual`, but `formula()` where `rare` holds. It is only computed if that is anywhere."""
        return np.where(rare, formula(), usual) if rare.any() else usual

    def loop(
        self, unfinished: Callable[[State], Value], step: Callable[[State], State], state: State
    ) -> State:
        """Take steps until no entry is unfinished."""
        while unfinished(state).any():
            state = step(state)
        return state


class _Xla(Library):
    def __getattr__(self, name: str) -> Callable[..., Value]:
        return cast(Callable[..., Value], getattr(jnp, name, None) or getattr(lax, name))

    def patch(self, usual: Value, rare: Value, formula: Callable[[], Value]) -> Value:
        patched: Value = lax.cond(
            rare.any(), lambda: jnp.where(rare, formula(), usual), lambda: usual
        )
        return patched

    def loop(
        self, unfinished: Callable[[State], Value], step: Callable[[State], State], state: State
    ) -> State:
        return lax.while_loop(lambda state: unfinished(state).any(), step, state)


NUMPY, XLA = Library(), _Xla()


def special(
    name: str,
    formula: Formula,
    *partials: Partial,
    scipy: Callable[..., Value] | None = None,
    pole: bool = True,
) -> Elementwise:
    """A function of real numbers. NumPy runs SciPy's if there is one, and else `formula`."""

    @quiet
    def numpy(*values: Value, **params: int) -> Value:
        dtype = values[0].dtype
        if dtype.itemsize < (4 if scipy else 8):
            values = tuple(x.astype(np.float64) for x in values)
        result = scipy(*values, **params) if scipy else formula(NUMPY, *values, **params)
        return result.astype(dtype, copy=False)

    def xla(*arrays: jax.Array, **params: int) -> jax.Array:
        dtype = arrays[0].dtype
        wide = [jnp.asarray(x, np.float32 if dtype.itemsize < 4 else dtype) for x in arrays]
        return jnp.asarray(formula(XLA, *wide, **params), dtype)

    return Elementwise(name, numpy=numpy, xla=xla, partials=partials, kinds="f", pole=pole)


def from_scipy(name: str) -> Callable[..., Value]:
    """A ufunc of `scipy.special`, which is imported at the first call."""
    return lambda *values: getattr(scipy_special, name)(*values)


def slope(derivative: Callable[..., Array]) -> Partial:
    """The rule that multiplies a tangent by `derivative(*operands, result, **params)`."""
    return lambda t, *arrays, **params: mul(t, derivative(*arrays, **params))


def polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """By Horner's rule. There are two coefficients or more, and the constant comes first."""
    result: Value = x * coefficients[-1] + coefficients[-2]
    for coefficient in coefficients[-3::-1]:
        result = result * x + coefficient
    return result


def epsilon(x: Value) -> float:
    return float(np.finfo(x.dtype).eps)
