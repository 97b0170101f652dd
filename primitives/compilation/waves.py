"""float64 `sin` and `cos` as arithmetic that a CPU vectorises. XLA calls the C library per entry.

The angle is `k` quarter turns and a remainder within π/4, on which Taylor's series are short.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from fractions import Fraction
from functools import partial
from typing import cast

import numpy as np

from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Primitive
from pullback.core.program import Equation, Program, Var
from pullback.primitives.elementwise.smooth import cos, sin

# Each takes about as long to compile as it saves on ten million entries.
_FEWEST_EVALUATIONS, _MOST_WAVES = 1 << 16, 8
# On fewer, the test for far angles costs what the vectors save.
_FEWEST_ENTRIES = 1 << 11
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


def _costly_waves(program: Program, steps: int) -> Iterator[Var]:
    """XLA evaluates a wave again for each entry that is broadcast from it, and at each step."""
    spread: dict[Var, int] = {}
    for e in reversed(program.equations):
        for inner in e.subprograms():
            yield from _costly_waves(inner, steps * cast(int, e.params.get("length", 1)))
        if e.primitive.elementwise or e.primitive.moves:
            y = e.outputs[0]
            entries = max(y.size, spread.get(y, 0))
            for x in e.operands:
                if isinstance(x, Var):
                    spread[x] = max(entries, spread.get(x, 0))
            is_wave = e.primitive in (sin, cos) and y.dtype == np.float64
            if is_wave and y.size >= _FEWEST_ENTRIES and entries * steps >= _FEWEST_EVALUATIONS:
                yield y


def with_vector_waves(program: Program) -> Program:
    """The result can only be lowered."""
    costly = list(_costly_waves(program, 1))

    def rewritten(program: Program) -> Program:
        return Program(program.inputs, map(replaced, program.equations), program.outputs)

    def replaced(e: Equation) -> Equation:
        if e.primitive in (sin, cos) and any(e.outputs[0] is y for y in costly):
            return e._replace(primitive=wave, params={"quarters": int(e.primitive is cos)})
        return e.with_subprograms(rewritten)

    return rewritten(program) if 0 < len(costly) <= _MOST_WAVES else program
