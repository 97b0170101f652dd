"""Masks going forwards. A tracer holds a value that is zero off its mask, if it has one.

Where `select` chooses a constant, a tangent is zero for certain, and must stay zero even if the
next derivative is infinite, as in `sqrt(maximum(x, 0))`. A backward rule that a user wrote runs on
a masked cotangent in the same way.
"""

from collections.abc import Sequence

from pullback.core.array import Array
from pullback.core.cotangent import Masked
from pullback.core.primitive import Primitive
from pullback.core.trace import Params, Trace, Tracer
from pullback.core.types import Value


class Sparse(Tracer):
    __slots__ = ("entries",)

    def __init__(self, trace: Trace, entries: Array | Masked) -> None:
        self.owner = trace
        self.entries = entries
        self.type = _value(entries).type
        self.weak_type = False

    def _twin(self) -> Array:
        return Sparse(self.owner, self.entries)

    def _peek(self, use: str) -> Value:
        return _value(self.entries)._peek(use)

    def _export(self, use: str) -> Value:
        return _value(self.entries)._export(use)


def _value(entries: Array | Masked) -> Array:
    return entries.value if isinstance(entries, Masked) else entries


class MaskTrace(Trace):
    __slots__ = ()

    def entries(self, x: Array) -> Array | Masked:
        return x.entries if type(x) is Sparse and x.owner is self else x

    def process(
        self, primitive: Primitive, operands: Sequence[Array], params: Params
    ) -> list[Array]:
        entries = [self.entries(x) for x in operands]
        results = primitive.bind(list(map(_value, entries)), params)
        followed = [own is not x for own, x in zip(entries, operands)]
        if not (any(followed) and primitive.masking and primitive.masking.forward):
            return results
        return [
            Sparse(
                self, primitive.masking.forward(primitive, results[0], entries, followed, params)
            )
        ]
