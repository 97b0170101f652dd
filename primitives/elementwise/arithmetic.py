"""Adding, subtracting, multiplying and dividing."""

from __future__ import annotations

from functools import reduce

import numpy as np

from pullback.core.array import Array
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import FUSIBLE, Primitive, Tangent
from pullback.core.program import Atom, Var
from pullback.core.types import BOOL, Value, is_inexact
from pullback.interpreters.analysis.reach import Reach
from pullback.interpreters.autodiff.masks import scaling
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.base import KEEPS, Elementwise, xla_add
from pullback.primitives.elementwise.logic import keep
from pullback.primitives.rules import INEXACT, NUMBERS, Primals, Tangents, known, same_type
from pullback.primitives.structural.sums import batch_all

SCALES = scaling(keep)

neg: Elementwise = Elementwise(
    "neg",
    numpy=np.negative,
    operator="-{}",
    xla=lambda x: lax.neg(x),
    partials=[lambda t, x, y: neg(t)],
    transpose=lambda ct, x: (neg(ct),),
    masking=KEEPS,
    kinds=NUMBERS,
)

sub: Elementwise = Elementwise(
    "sub",
    numpy=np.subtract,
    operator="{} - {}",
    xla=lambda x, y: lax.sub(x, y),
    partials=[lambda t, x, y, z: t, lambda t, x, y, z: neg(t)],
    transpose=lambda ct, x, y: (ct, neg(ct) if isinstance(y, Var) else None),
    masking=KEEPS,
    kinds=NUMBERS,
)


def _mul_transpose(ct: Array, x: Atom, y: Atom) -> tuple[Tangent, Tangent]:
    if isinstance(x, Var):
        return mul(ct, known("mul", y)), None
    return None, mul(x, ct)


def _mul_sparsity(x: Reach, y: Reach) -> Reach:
    """Only a constant's zeros count: a factor among the arguments often changes between calls."""
    a, b = (z.nonzero() if z.constant and not z.constant.watchers else None for z in (x, y))
    return x.kept(b) | y.kept(a)


mul: Elementwise = Elementwise(
    "mul",
    numpy=np.multiply,
    operator="{} * {}",
    xla=lambda x, y: lax.bitwise_and(x, y) if x.dtype == BOOL else lax.mul(x, y),
    partials=[lambda t, x, y, z: mul(t, y), lambda t, x, y, z: mul(x, t)],
    transpose=_mul_transpose,
    masking=SCALES,
    sparsity=_mul_sparsity,
)

div: Elementwise = Elementwise(
    "div",
    numpy=np.divide,
    operator="{} / {}",
    xla=lambda x, y: lax.div(x, y),
    partials=[lambda t, x, y, z: div(t, y), lambda t, x, y, z: mul(t, falloff(z, y))],
    transpose=lambda ct, x, y: (div(ct, known("div", y)), None),
    masking=SCALES,
    kinds=INEXACT,
)

# -x / y. Every derivative of a quotient in its divisor is the last one's falloff, so no power of y
# is formed that could overflow.
falloff: Elementwise = Elementwise(
    "falloff",
    numpy=lambda x, y: -(x / y),
    operator="-({} / {})",
    # XLA would rewrite `(a / y) / y` as `a / (y * y)`.
    xla=widening(lambda x, y: lax.mul(x, lax.div(lax.full_like(y, -1), y))),
    partials=[lambda t, x, y, z: neg(div(t, y)), lambda t, x, y, z: mul(t, falloff(z, y))],
    transpose=lambda ct, x, y: (falloff(ct, known("falloff", y)), None),
    masking=SCALES,
    kinds=INEXACT,
)


def _xla_floor_divide(x: jax.Array, y: jax.Array) -> jax.Array:
    """With NumPy's zeros: an integer divided by 0 is 0, and a float's 0 has the quotient's sign."""
    whole = jnp.floor_divide(x, y)
    if is_inexact(x.dtype):
        return jnp.where(whole == 0, jnp.copysign(whole, x / y), whole)
    return jnp.where(y == 0, 0, whole)


def _xla_remainder(x: jax.Array, y: jax.Array) -> jax.Array:
    rest = jnp.remainder(x, y)
    return jnp.copysign(rest, y) if is_inexact(x.dtype) else rest


floor_divide: Elementwise = Elementwise(
    "floor_divide", numpy=np.floor_divide, xla=widening(_xla_floor_divide), kinds="uif"
)

remainder: Elementwise = Elementwise(
    "remainder",
    numpy=np.remainder,
    xla=_xla_remainder,
    partials=[lambda t, x, y, z: t, lambda t, x, y, z: mul(t, neg(floor_divide(x, y)))],
    kinds="uif",
)


def _numpy_add_n(*terms: Value) -> Value:
    result: Value = terms[0] + terms[1]
    for term in terms[2:]:
        result += term
    return result


def _add_n_jvp(primals: Primals, tangents: Tangents) -> tuple[Array, Tangent]:
    nonzero = [t for t in tangents if t is not None]
    return add_n(*primals), add_n(*nonzero) if len(nonzero) > 1 else nonzero[0]


def _xla_add_n(*terms: jax.Array) -> jax.Array:
    # Pairwise: XLA's passes are slow on a chain of thousands of additions.
    while len(terms) > 8:
        terms = tuple(reduce(xla_add, terms[n : n + 8]) for n in range(0, len(terms), 8))
    return reduce(xla_add, terms)


# It takes two operands or more.
add_n: Primitive = Primitive(
    "add_n",
    abstract=lambda *types: same_type("add_n", types),
    numpy=widening(_numpy_add_n),
    xla=widening(_xla_add_n),
    jvp=_add_n_jvp,
    transpose=lambda ct, *terms: [ct] * len(terms),
    batch=lambda size, terms, batched: add_n(*batch_all(size, terms, batched)),
    masking=KEEPS,
    sparsity=lambda *terms: reduce(Reach.__or__, terms),
    hints=FUSIBLE,
)
