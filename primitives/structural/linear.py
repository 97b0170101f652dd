"""`Linear`, the kind of primitive that is its own JVP."""

from __future__ import annotations

from pullback.core.array import Array
from pullback.core.concrete import Filled
from pullback.core.primitive import (
    FUSIBLE,
    AbstractRule,
    BatchRule,
    Hints,
    Masking,
    NumpyRule,
    Primitive,
    SparsityRule,
    Tangent,
    TransposeRule,
    XlaRule,
)
from pullback.core.types import ArrayType
from pullback.primitives.rules import Primals, Tangents, instantiate
from pullback.primitives.sparsity_rules import placing


class Linear(Primitive):
    """A primitive that is linear in its first `count` operands together (by default, in all).

    Any further operands are integers, such as indices. One that `moves` entries is a `view` unless
    it `copies`, has its sparsity rule from `numpy`, and keeps a `Filled` array filled.
    """

    def __init__(
        self,
        name: str,
        *,
        abstract: AbstractRule,
        numpy: NumpyRule,
        xla: XlaRule,
        transpose: TransposeRule,
        batch: BatchRule,
        masking: Masking | None,
        sparsity: SparsityRule | None = None,
        count: int | None = None,
        moves: bool = False,
        copies: bool = False,
        inserts_constants: bool = False,
        hints: Hints = FUSIBLE,
    ) -> None:
        self.count = count
        super().__init__(
            name,
            abstract=abstract,
            numpy=numpy,
            xla=xla,
            jvp=self._jvp,
            transpose=transpose,
            batch=batch,
            masking=masking,
            sparsity=sparsity or (placing(numpy) if moves else None),
            moves=moves,
            view=moves and not copies,
            inserts_constants=inserts_constants,
            hints=hints,
        )

    def __call__(self, *operands: Array, **params: object) -> Array:
        first = operands[0]
        if self.moves and type(first) is Filled and not self.inserts_constants:
            result = self.abstract(*[x.type for x in operands], **params)
            assert isinstance(result, ArrayType)
            return Filled(result, first.scalar)
        return self.bind(operands, params)[0]

    def _jvp(self, primals: Primals, tangents: Tangents, **params: object) -> tuple[Array, Tangent]:
        linear = list(map(instantiate, tangents[: self.count], primals))
        return self(*primals, **params), self(*linear, *primals[len(linear) :], **params)
