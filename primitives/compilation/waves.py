"""float64 `sin` and `cos` as arithmetic that a CPU vectorises. XLA calls the C library per entry.

The angle is `k` quarter turns and a remainder within π/4, on which Taylor's series are short.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import partial

import numpy as np

from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Primitive
from pullback.core.program import Equation, Program
from pullback.primitives.elementwise.smooth import cos, sin

# Each takes about as long to compile as it saves on ten million entries.
_FEWEST_ENTRIES, _MOST_WAVES = 1 << 16, 8
# Up to here `k` has 20 bits, so its product with 33 bits of π/2 is exact.
_LARGEST_ANGLE = 2.0**20
_PI = "3.14159265358979323846264338327950288419716939937510582097494459"


def _quarter_turn() -> Iterator[float]:
    """π/2 as three parts of 33 bits, and the rest."""
    rest = Fraction(_PI) / 2
    for bits in (32, 65, 98):
        part = Fraction(math.floor(rest * 2**bits), 2**bits)
        yield float(part)
        rest -= part
    yield float(rest)


def _series(square: jax.Array, powers: Iterable[int]) -> jax.Array:
    """The terms of these descending powers, over the lowest of them."""
    first, second, *rest = ((-1) ** (n // 2) / math.factorial(n) for n in powers)
    total: jax.Array = first * square + second
    for term in rest:
        total = total * square + term
    return total


def _sine(x: jax.Array, quarters: int) -> jax.Array:
    """The sine of `x` and so many more quarter turns, to within 2 ulp."""
    k = jnp.round(x * (2 / math.pi))
    first, second, third, rest = _quarter_turn()
    angle, lost = x - k * first, -k * rest
    for part in (k * second, k * third):
        before, angle = angle, angle - part
        lost += (before - angle) - part
    square = angle * angle
    sine = angle + (angle * square * _series(square, range(17, 2, -2)) + lost)
    cosine = 1 + (square * _series(square, range(18, 1, -2)) - angle * lost)
    quadrant = k.astype(np.int32) + quarters
    size = jnp.where(quadrant & 1, cosine, sine)
    result = jnp.where(quadrant & 2, -size, size)
    # The sums would lose the sign of a zero.
    return result if quarters else jnp.where(x == 0, x, result)


def _xla(x: jax.Array, quarters: int) -> jax.Array:
    is_far = jnp.any(abs(x) > _LARGEST_ANGLE)
    library = lax.cos if quarters else lax.sin
    result: jax.Array = lax.cond(is_far, library, partial(_sine, quarters=quarters), x)
    return result


# It appears only when a program is about to be lowered, so it needs no other rule.
wave = Primitive("wave", xla=_xla)


def _is_large_wave(equation: Equation) -> bool:
    if equation.primitive not in (sin, cos):
        return False
    return equation.outputs[0].dtype == np.float64 and equation.outputs[0].size >= _FEWEST_ENTRIES


def _count(program: Program) -> int:
    return sum(_is_large_wave(e) + sum(map(_count, e.subprograms())) for e in program.equations)


def with_vector_waves(program: Program) -> Program:
    """The result can only be lowered."""

    def replaced(e: Equation) -> Equation:
        if _is_large_wave(e):
            return e._replace(primitive=wave, params={"quarters": int(e.primitive is cos)})
        return e.with_subprograms(with_vector_waves)

    if not 0 < _count(program) <= _MOST_WAVES:
        return program
    return Program(program.inputs, map(replaced, program.equations), program.outputs)
