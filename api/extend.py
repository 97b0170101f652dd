"""Primitives of your own."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np

from pullback._frontend.arrays import as_array
from pullback._frontend.boundary import Function, as_pair
from pullback._frontend.placeholders import ShapeDtypeStruct, placeholders
from pullback._frontend.trees import flatten_arrays
from pullback._transforms.callbacks import checked_values
from pullback._transforms.differentiable import instantiated, rule_tangents
from pullback._transforms.entry import transformed
from pullback.core import primitive as core
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.concrete import zeros
from pullback.core.errors import ShapeError, UnhashableError
from pullback.core.flags import Flags
from pullback.core.lazy import jax, jnp
from pullback.core.primitive import Tangent
from pullback.core.program import Atom, Var
from pullback.core.trace import Params
from pullback.core.tree import PyTreeDef
from pullback.core.types import ArrayType, Value
from pullback.interpreters.autodiff.cotangents import Cotangent
from pullback.primitives.algebra import apply_mask
from pullback.primitives.control.callbacks import Host, call_host
from pullback.primitives.control.scan import lane_by_lane
from pullback.primitives.elementwise.base import steep
from pullback.primitives.rules import Primals, Tangents
from pullback.primitives.structural.sums import batch_all

__all__ = ["Primitive"]

_Typed: TypeAlias = "Atom | ArrayType | Value | jax.Array"


class Primitive:
    """An operation with its own rules. Call it with arrays by position and hashable keywords.

    Every rule gets those keywords too. A result is one array, or a tuple of them.

    Args:
        abstract: from a `ShapeDtypeStruct` for each operand, the same for the result.
        numpy: the result, from NumPy arrays.
        jvp: `(primals, tangents) -> (result, tangent)`, by Pullback's functions and linear in the
            tangents. Both modes of differentiation follow from it.
        transpose: for a primitive that a JVP rule applies to tangents, `(cotangent, *operands)`
            to a tuple with a cotangent or None for each operand. An operand in which it is linear
            comes as a `ShapeDtypeStruct`.
        batch: the result for operands that all have a new first axis, which it has too. By
            default, `vmap` loops over the lanes.
        xla: the result, from jax arrays by `jax.lax` or `jax.numpy`. By default, compiled code
            calls `numpy` on the host.

    >>> cube = pb.extend.Primitive(
    ...     "cube",
    ...     abstract=lambda x: x,
    ...     numpy=lambda x: x**3,
    ...     jvp=lambda xs, ts: (cube(xs[0]), 3 * xs[0] ** 2 * ts[0]),
    ... )
    >>> pb.jit(pb.vmap(pb.grad(cube)))(pnp.array([1.0, 2.0]))
    Array([ 3., 12.])
    """

    def __init__(
        self,
        name: str,
        *,
        abstract: Function,
        numpy: Function,
        jvp: Function | None = None,
        transpose: Function | None = None,
        batch: Function | None = None,
        xla: Function | None = None,
    ) -> None:
        self.name = name
        self._abstract, self._numpy = abstract, numpy
        self._primitive = core.Primitive(
            name,
            abstract=lambda *types, **params: self._declared(types, params)[0],
            numpy=self._on_host,
            xla=partial(self._lower, xla),
            jvp=partial(self._jvp, jvp) if jvp else core.missing,
            transpose=partial(self._transpose, transpose) if transpose else core.missing,
            batch=partial(self._batch, batch),
            multiple=True,
            may_raise=True,
        )

    @transformed
    def __call__(self, *operands: object, **params: object) -> object:
        arrays = [as_array(x, self.name)._kept() for x in operands]
        for key, value in params.items():
            if not isinstance(value, Hashable):
                raise UnhashableError(
                    f"{self.name}: the keyword {key} must be hashable. Pass arrays by position."
                )
        _, structure = self._declared(arrays, params)
        return structure.unflatten(self._primitive.bind(arrays, params))

    def __repr__(self) -> str:
        return f"Primitive({self.name!r})"

    def _declared(
        self, operands: Sequence[_Typed], params: Params
    ) -> tuple[list[ArrayType], PyTreeDef]:
        result = self._abstract(*(ShapeDtypeStruct(x.shape, x.dtype) for x in operands), **params)
        likes, structure = flatten_arrays(placeholders([result])[0], f"{self.name}: abstract")
        return [x.type for x in likes], structure

    def _results(self, result: object, types: Sequence[ArrayType], rule: str) -> list[Array]:
        arrays, _ = flatten_arrays(result, f"{self.name}: the {rule} rule's result")
        self._check([x.type for x in arrays], types, rule)
        return arrays

    def _check(self, found: Sequence[ArrayType], types: Sequence[ArrayType], rule: str) -> None:
        if found != types:
            raise ShapeError(f"{self.name}: the {rule} rule gave {found}, but must give {types}.")

    def _on_host(self, *values: Value, **params: object) -> list[Value]:
        types, structure = self._declared(values, params)
        result = self._numpy(*map(np.array, values), **params)
        return checked_values(result, structure, types, f"{self.name}: the numpy rule")

    def _lower(
        self, rule: Function | None, *arrays: jax.Array, **params: object
    ) -> list[jax.Array]:
        types, _ = self._declared(arrays, params)
        if rule is None:
            host = Host(self.name, lambda types, *values: self._on_host(*values, **params))
            return call_host(*arrays, host=host, types=types)
        results: list[jax.Array] = jax.tree.leaves(rule(*map(jnp.asarray, arrays), **params))
        self._check([ArrayType(y.shape, y.dtype) for y in results], types, "xla")
        return results

    def _jvp(
        self, rule: Function, primals: Primals, tangents: Tangents, **params: object
    ) -> tuple[list[Array], list[Tangent]]:
        types, structure = self._declared(primals, params)
        what = f"{self.name}: the jvp rule"
        returned = rule(tuple(primals), tuple(instantiated(tangents, primals)), **params)
        result, tangent = as_pair(returned, what, "(result, tangent)")
        outputs = self._results(result, types, "jvp")
        tangents = rule_tangents(tangent, structure, outputs, f"{what}: tangent")
        # It may be a logarithm, for all that is known of it.
        return outputs, [None if t is None else steep(t) for t in tangents]

    def _transpose(
        self, rule: Function, cotangents: Sequence[Cotangent], *operands: Atom, **params: object
    ) -> Sequence[Cotangent]:
        types, structure = self._declared(operands, params)
        given = [
            zeros(type) if ct is None else apply_mask(ct) for ct, type in zip(cotangents, types)
        ]
        shown = [ShapeDtypeStruct(*x.type) if isinstance(x, Var) else x for x in operands]
        likes = [zeros(x.type) for x in operands]
        results = rule(structure.unflatten(given), *shown, **params)
        what = f"{self.name}: the transpose rule: cotangent"
        return rule_tangents(results, tree.flatten(tuple(likes))[1], likes, what)

    def _batch(
        self, rule: Function | None, size: int, operands: Primals, batched: Flags, **params: object
    ) -> tuple[list[Array], Flags]:
        if rule is None:
            bind = self._primitive.bind
            results = lane_by_lane(lambda *xs: bind(xs, params), size, operands, batched)
        else:
            arrays = batch_all(size, operands, batched)
            types, _ = self._declared([x.type.with_shape(x.shape[1:]) for x in arrays], params)
            stacked = [type.stacked(size) for type in types]
            results = self._results(rule(*arrays, **params), stacked, "batch")
        return results, (True,) * len(results)
