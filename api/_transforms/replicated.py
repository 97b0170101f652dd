"""Reverse mode inside a `shard_map`, where a replicated value has one cotangent for all devices."""

from collections.abc import Sequence

from pullback.core.array import Array
from pullback.core.primitive import Tangent
from pullback.core.trace import FlatFunction
from pullback.interpreters.autodiff.cotangents import Algebra, Cotangent
from pullback.interpreters.autodiff.linearize import Linearization
from pullback.primitives.parallel.replication import checked_axes, collected, shared


class MeshLinearization(Linearization):
    """For use wherever a named axis is in scope. `primitives/parallel/replication.py` explains."""

    def __init__(
        self, algebra: Algebra, function: FlatFunction, primals: Sequence[Array], name: str
    ) -> None:
        super().__init__(algebra, function, primals, name)
        self._primals = primals

    def pull_back(self, cotangents: Sequence[Cotangent], last_use: bool = False) -> list[Tangent]:
        if not checked_axes():
            return super().pull_back(cotangents, last_use)
        plain = [None if ct is None else self._algebra.apply_mask(ct) for ct in cotangents]
        results = super().pull_back(list(map(shared, plain, self.outputs)), last_use)
        return list(map(collected, results, self._primals))
