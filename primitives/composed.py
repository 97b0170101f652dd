"""Primitives that are defined by others, and exist because NumPy has a quicker way to run them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from pullback.core.array import Array
from pullback.core.flags import Flags
from pullback.core.lazy import jax
from pullback.core.primitive import AbstractRule, Hints, NumpyRule, Primitive, Tangent
from pullback.core.types import ArrayType
from pullback.interpreters.backends.xla import lower
from pullback.interpreters.batch import BatchTrace
from pullback.interpreters.stage import stage_closed
from pullback.primitives.rules import Primals, Tangents, jvp_through
from pullback.primitives.structural.sums import batch_all


def composed(
    name: str, definition: Callable[..., Array], *, abstract: AbstractRule, numpy: NumpyRule
) -> Primitive:
    """A primitive whose other rules all come from `definition`, which `numpy` must agree with."""

    def listed(*operands: Array, **params: object) -> list[Array]:
        return [definition(*operands, **params)]

    def xla(*arrays: jax.Array, **params: object) -> jax.Array:
        types = [ArrayType(x.shape, x.dtype) for x in arrays]
        return lower(stage_closed(partial(listed, **params), types), *arrays)[0]

    def jvp(primals: Primals, tangents: Tangents, **params: object) -> tuple[Array, Tangent]:
        results, result_tangents = jvp_through(listed)(primals, tangents, **params)
        assert isinstance(results, list)
        assert isinstance(result_tangents, list)
        return results[0], result_tangents[0]

    def batch(size: int, operands: Primals, batched: Flags, **params: object) -> Array:
        mapped = BatchTrace("vmap", size).map(partial(listed, **params), operands, batched)
        return batch_all(size, *mapped)[0]

    return Primitive(
        name,
        abstract=abstract,
        numpy=numpy,
        xla=xla,
        jvp=jvp,
        batch=batch,
        hints=Hints(rewrite=lambda origin, *operands, **params: definition(*operands, **params)),
    )
