"""Rewriting operations of which some operands are constants."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Concrete, Filled
from pullback.core.primitive import Primitive
from pullback.core.quiet import quietly
from pullback.core.trace import Params, under
from pullback.core.types import ArrayType
from pullback.interpreters.backends.evaluator import EVALUATOR
from pullback.interpreters.passes.rewrite import Origins
from pullback.primitives.compilation.origins import constant_of
from pullback.primitives.elementwise.arithmetic import mul, neg
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.elementwise.logic import bit_and, keep, not_equal, select
from pullback.primitives.elementwise.pinning import pinned
from pullback.primitives.elementwise.powers import square

_LARGEST_FOLDED = 1 << 12
# Each squaring doubles the relative error, so these bits cost about a hundred ulp, and eight.
_EXPONENT_BITS = {np.dtype(np.float64): 7, np.dtype(np.float32): 3}


def folded(
    _: Origins, primitive: Primitive, operands: Sequence[Array], params: Params
) -> Array | None:
    """The result, if it is plain from the operands that are constants."""
    if primitive.multiple or primitive.control or not operands:
        return None
    first = operands[0]
    if primitive.moves and type(first) is Filled and not primitive.inserts_constants:
        result = primitive.abstract(*[x.type for x in operands], **params)
        assert isinstance(result, ArrayType)
        return Filled(result, first.scalar)
    if primitive is select:
        a, b = operands[1:]
        if type(first) is Filled:
            return a if first.scalar else b
        if type(a) is Filled and type(b) is Filled and a.scalar.tobytes() == b.scalar.tobytes():
            return a
    if primitive is neg and type(first) is Filled:
        return Filled(first.type, quietly(np.negative, first.scalar))
    # Only integers, as XLA may round a float otherwise than NumPy.
    if all(isinstance(x, Concrete) and x.dtype.kind in "biu" for x in operands):
        result = primitive.abstract(*[x.type for x in operands], **params)
        assert isinstance(result, ArrayType)
        is_small = max(result.size, *(x.size for x in operands)) <= _LARGEST_FOLDED
        if is_small and result.dtype.kind in "biu" and not primitive.may_raise:
            return quietly(under, EVALUATOR, primitive.bind, operands, params)[0]
    return None


def power_by_squaring(origin: Origins, x: Array, y: Array) -> Array | None:
    """A rule for `power`, for constant exponents that are small whole numbers."""
    values, most = constant_of(origin, y), _EXPONENT_BITS.get(x.dtype)
    if values is None or most is None or values.size < 2 or type(y) is Filled:
        return None
    if not np.all((values >= 0) & (values < 2**most) & (values == np.round(values))):
        return None
    exponents = cast(y, np.dtype(np.int32))
    product: Array = Filled(x.type, 1)
    for bit in range(int(values.max()).bit_length()):
        product = mul(product, keep(not_equal(bit_and(exponents, 1 << bit), 0), x, 1))
        x = square(x)
    # XLA would otherwise store each factor for a library that sums the product.
    return pinned(product)
