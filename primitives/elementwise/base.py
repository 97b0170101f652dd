"""`Elementwise`, and `add`, which its JVP rule needs to sum the operands' shares."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import TypeAlias, TypedDict, Unpack

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.flags import Flags
from pullback.core.lazy import jax, lax
from pullback.core.primitive import (
    Follower,
    Hints,
    JvpRule,
    Masking,
    NumpyRule,
    Primitive,
    RewriteRule,
    SparsityRule,
    Tangent,
    TransposeRule,
    XlaRule,
    missing,
)
from pullback.core.types import BOOL, ArrayType, DType, Scalar, is_inexact, kind
from pullback.interpreters.autodiff.cotangents import Masked
from pullback.interpreters.autodiff.mask_trace import MaskTrace, MaskTracer
from pullback.interpreters.autodiff.masks import keeping
from pullback.primitives.rules import NUMBERS, Primals, Tangents, same_type
from pullback.primitives.structural.sums import batch_all

# partial(tangent, *operands, result): one operand's share of the result's tangent
Partial: TypeAlias = Callable[..., Tangent] | None


class _Flags(TypedDict, total=False):
    may_raise: bool
    moves: bool
    view: bool
    inserts_constants: bool
    pole: bool
    follower: Follower


class Elementwise(Primitive):
    """A primitive that works entry by entry, on operands of one type.

    `partials` holds a rule for each operand, or is empty if there is no derivative. `kinds` are the
    dtypes it takes, `dtype` gives the result's from the operands', and `operator` is its Python
    spelling, which is much quicker than a ufunc on scalars. The rest are as for any primitive.
    """

    def __init__(
        self,
        name: str,
        *,
        numpy: NumpyRule,
        xla: XlaRule,
        partials: Sequence[Partial] = (),
        kinds: str = "b" + NUMBERS,
        dtype: Callable[..., DType] | None = None,
        operator: str | None = None,
        transpose: TransposeRule = missing,
        masking: Masking | None = None,
        sparsity: SparsityRule | None = None,
        rewrite: RewriteRule | None = None,
        **flags: Unpack[_Flags],
    ) -> None:
        self.partials, self.kinds, self.dtype, self.operator = partials, kinds, dtype, operator
        super().__init__(
            name,
            abstract=self._abstract,
            numpy=numpy,
            xla=xla,
            jvp=self._jvp,
            transpose=transpose,
            batch=self._batch,
            masking=masking,
            sparsity=sparsity,
            elementwise=True,
            hints=Hints(self._inline, rewrite, fusible=True),
            **flags,
        )

    def __call__(self, *operands: Array | Scalar, **params: object) -> Array:
        """Apply the primitive. A Python number takes the type of the other operand."""
        like = operands[0] if isinstance(operands[0], Array) else operands[1]
        assert isinstance(like, Array)
        arrays = [x if isinstance(x, Array) else Filled(like.type, x) for x in operands]
        return self.bind(arrays, params)[0]

    def _abstract(self, *types: ArrayType, **params: object) -> ArrayType:
        result = same_type(self.name, types)
        if kind(result.dtype) not in self.kinds:
            raise TypeError(f"{self.name}: does not take {result.dtype.name} operands.")
        return result.with_dtype(self.dtype(result.dtype, **params)) if self.dtype else result

    def _jvp(self, primals: Primals, tangents: Tangents, **params: object) -> tuple[Array, Tangent]:
        result = self.bind(primals, params)[0]
        tangent = None
        for share, t in zip(self.partials, tangents):
            if t is not None and share is not None:
                term = share(t, *primals, result, **params)
                if term is not None:
                    tangent = term if tangent is None else add(tangent, term)
        return result, steep(tangent) if self.pole and tangent is not None else tangent

    def _batch(self, size: int, operands: Primals, batched: Flags, **params: object) -> Array:
        return self.bind(batch_all(size, operands, batched), params)[0]

    def _inline(self, *types: ArrayType, **params: object) -> str | None:
        # Operators on integer scalars warn of overflow, where the ufuncs wrap.
        return self.operator if is_inexact(types[0].dtype) else None


KEEPS = keeping(lambda x, y: add(x, y))


def xla_add(x: jax.Array, y: jax.Array) -> jax.Array:
    return lax.bitwise_or(x, y) if x.dtype == BOOL else lax.add(x, y)


add: Elementwise = Elementwise(
    "add",
    numpy=np.add,
    operator="{} + {}",
    xla=xla_add,
    partials=[lambda t, x, y, z: t, lambda t, x, y, z: t],
    transpose=lambda ct, x, y: (ct, ct),
    masking=KEEPS,
)


def total(terms: Sequence[Tangent]) -> Tangent:
    nonzero = [term for term in terms if term is not None]
    return reduce(add, nonzero) if nonzero else None


def product_rule(primitive: Callable[[], Primitive]) -> JvpRule:
    """The JVP rule of a primitive that is linear in each of its two operands."""

    def jvp(primals: Primals, tangents: Tangents, **params: object) -> tuple[Array, Tangent]:
        (x, y), apply = primals, partial(primitive(), **params)
        pairs = [(tangents[0], y), (x, tangents[1])]
        # The result comes first, as what follows it is attributed to the derivative.
        return apply(x, y), total(
            [apply(a, b) for a, b in pairs if a is not None and b is not None]
        )

    return jvp


def passing_through(name: str, xla: XlaRule, rewrite: RewriteRule) -> Elementwise:
    """A primitive that returns its operand, and whose derivative passes straight through."""
    return Elementwise(
        name,
        numpy=lambda x, **params: x,
        xla=xla,
        partials=[lambda t, x, y, **params: t],
        transpose=lambda ct, x, **params: (ct,),
        masking=KEEPS,
        rewrite=rewrite,
        moves=True,
        view=True,
    )


def _follow_steep(trace: MaskTrace, t: Array) -> list[Array]:
    # An outer trace that follows this tangent must learn of the pole too.
    if isinstance(value := trace.value(t), MaskTracer):
        entries = trace.entries(t)
        marked = (
            entries._replace(value=steep(value)) if isinstance(entries, Masked) else steep(value)
        )
        return [MaskTracer(trace, marked, steep=True)]
    return [MaskTracer(trace, trace.entries(t), steep=True)]


# A tangent, marked as having come through a pole. `poles.py` has what reads the mark.
steep: Elementwise = Elementwise(
    "steep",
    numpy=lambda t: t,
    operator="{}",
    xla=lambda t: t,
    partials=[lambda t, x, y: t],
    transpose=lambda ct, t: (ct,),
    masking=KEEPS._replace(follow=_follow_steep),
    rewrite=lambda origin, t: t,
    moves=True,
    view=True,
    pole=True,
)
