"""Comparisons, bitwise operations, and choosing between two arrays."""

from __future__ import annotations

from functools import partial

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.lazy import jnp, lax
from pullback.core.primitive import (
    Hints,
    Masking,
    NumpyRule,
    Primitive,
    RewriteRule,
    Tangent,
    TransposeRule,
    XlaRule,
)
from pullback.core.program import Atom, Var
from pullback.core.types import BOOL, ArrayType, Scalar, Value
from pullback.interpreters.analysis.reach import Reach, moved_together
from pullback.interpreters.autodiff.cotangents import (
    MULTIPLIED,
    Cotangent,
    Masked,
    needs_mask,
    with_mask,
)
from pullback.interpreters.autodiff.masks import moved_forward, pass_to_rule
from pullback.primitives.elementwise.base import Elementwise
from pullback.primitives.rules import REALS, Primals, Tangents, instantiate, known, same_type
from pullback.primitives.structural.sums import batch_all

_WORTH_MASKING_BITS = 8192


def _test(
    name: str, numpy: NumpyRule, xla: XlaRule, operator: str | None = None, kinds: str = "buifc"
) -> Elementwise:
    return Elementwise(
        name, numpy=numpy, xla=xla, operator=operator, kinds=kinds, dtype=lambda dtype: BOOL
    )


equal = _test("equal", np.equal, lambda x, y: lax.eq(x, y), "{} == {}")
not_equal = _test("not_equal", np.not_equal, lambda x, y: lax.ne(x, y), "{} != {}")
less = _test("less", np.less, lambda x, y: lax.lt(x, y), "{} < {}", REALS)
less_equal = _test("less_equal", np.less_equal, lambda x, y: lax.le(x, y), "{} <= {}", REALS)
is_finite = _test("is_finite", np.isfinite, lambda x: jnp.isfinite(x))
is_inf = _test("is_inf", np.isinf, lambda x: jnp.isinf(x))

bit_and = Elementwise(
    "and", numpy=np.bitwise_and, xla=lambda x, y: lax.bitwise_and(x, y), kinds="bui"
)
bit_or = Elementwise("or", numpy=np.bitwise_or, xla=lambda x, y: lax.bitwise_or(x, y), kinds="bui")
bit_xor = Elementwise(
    "xor", numpy=np.bitwise_xor, xla=lambda x, y: lax.bitwise_xor(x, y), kinds="bui"
)
bit_not = Elementwise("not", numpy=np.invert, xla=lambda x: lax.bitwise_not(x), kinds="bui")


def is_nan(x: Array) -> Array:
    return not_equal(x, x)


def _select_abstract(condition: ArrayType, x: ArrayType, y: ArrayType) -> ArrayType:
    same_type("select", [condition, x.with_dtype(BOOL)])
    return same_type("select", [x, y])


def _select_transpose(ct: Array | Masked, condition: Atom, x: Atom, y: Atom) -> list[Cotangent]:
    """Each side gets the whole cotangent, masked to where that side was chosen."""
    chosen = known("select", condition)

    def share(mask: Array) -> Cotangent:
        if isinstance(ct, Masked):
            return Masked(ct.value, bit_and(ct.mask, mask))
        return with_mask(ct, mask)

    return [
        None,
        share(chosen) if isinstance(x, Var) else None,
        share(bit_not(chosen)) if isinstance(y, Var) else None,
    ]


def _numpy_select(condition: Value, x: Value, y: Value) -> Value:
    """`np.where` branches on each entry, which is slow if the condition is hard to predict."""
    if condition.size < _WORTH_MASKING_BITS or x.itemsize > 8 or x.dtype == BOOL:
        return np.where(condition, x, y)
    bits = f"i{x.itemsize}"
    a, b = x.view(bits), y.view(bits)
    result = np.empty(np.broadcast_shapes(condition.shape, x.shape, y.shape), bits)
    if not b.shape and not b:
        np.multiply(condition, a, out=result)
        return result.view(x.dtype)
    np.bitwise_xor(a, b, out=result)
    result *= condition
    result ^= b
    return result.view(x.dtype)


def _inline_select(condition: ArrayType, x: ArrayType, y: ArrayType) -> str | None:
    return "np.where({}, {}, {})" if condition.size < _WORTH_MASKING_BITS else None


def _select_sparsity(condition: Reach, x: Reach, y: Reach) -> Reach:
    chosen = condition.value()
    return x | y if chosen is None else moved_together(partial(_numpy_select, chosen), [x, y])


def _selection(
    name: str, transpose: TransposeRule, rewrite: RewriteRule | None = None
) -> Primitive:
    def jvp(primals: Primals, tangents: Tangents) -> tuple[Array, Tangent]:
        condition, x, y = primals
        tangent = primitive(condition, instantiate(tangents[1], x), instantiate(tangents[2], y))
        return primitive(*primals), tangent

    primitive: Primitive = Primitive(
        name,
        abstract=_select_abstract,
        numpy=_numpy_select,
        xla=lambda condition, x, y: lax.select(condition, x, y),
        jvp=jvp,
        transpose=transpose,
        batch=lambda size, operands, batched: primitive(*batch_all(size, operands, batched)),
        masking=Masking(pass_to_rule, forward=moved_forward),
        sparsity=_select_sparsity,
        elementwise=True,
        inserts_constants=True,
        hints=Hints(_inline_select, rewrite, fusible=True),
    )
    return primitive


select = _selection("select", _select_transpose)


def _contest_transpose(ct: Array | Masked, condition: Atom, *sides: Atom) -> list[Cotangent]:
    shares = _select_transpose(ct, condition, *sides)
    if isinstance(ct, Masked):
        return shares
    return [
        keep(share.mask, ct) if isinstance(share, Masked) and needs_mask(x) <= MULTIPLIED else share
        for share, x in zip(shares, (condition, *sides))
    ]


# A `select` in which a NaN always wins, as in `relu` and pooling. If only products made a loser,
# their factors hold no NaN, or it would have won. So it starts no mask for them to carry, which
# would slow every network, and could help only where a factor is infinite.
contest = _selection("contest", _contest_transpose, lambda origin, *operands: select(*operands))


def replace(x: Array, condition: Array, number: Scalar) -> Array:
    """`x`, with `number` where the condition holds."""
    return select(condition, Filled(x.type, number), x)


def keep(mask: Array, x: Array, otherwise: Scalar = 0) -> Array:
    """`x` where the mask is true, and `otherwise` elsewhere."""
    return select(mask, x, Filled(x.type, otherwise))
