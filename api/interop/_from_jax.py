"""JAX's functions as a primitive of ours. This is the one place where jax differentiates for us."""

from __future__ import annotations

import contextlib
import typing
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias

import jax
import jax.extend.core
import numpy as np

from pullback._frontend.arrays import as_array
from pullback._frontend.boundary import Function, call_with, check_callable, name_of, public
from pullback._frontend.trees import FlatTree, with_weak_types
from pullback._transforms.entry import transformed
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.cache import Cache
from pullback.core.concrete import Concrete, HostArray, zeros
from pullback.core.flags import Flags, cut, merge, omit, pick, present, spread
from pullback.core.options import options
from pullback.core.primitive import Primitive, Tangent
from pullback.core.program import Atom, Var
from pullback.core.trace import concrete
from pullback.core.types import ArrayType, Value, is_inexact
from pullback.interpreters.backends.xla import argument, wrapper_for
from pullback.optimize._training import Optimizer
from pullback.primitives.rules import Primals, Tangents

JaxFunction: TypeAlias = Callable[..., Sequence[jax.Array]]


@dataclass(eq=False)
class Foreign:
    """A JAX function of arrays, and its results' types.

    If it is the tangent part of another's JVP, `derives` is that one, with its nonzero tangents.
    """

    name: str
    function: JaxFunction
    types: list[ArrayType]
    derives: tuple[Foreign, Flags] | None = None
    _derived: Cache[object, Foreign] = field(default_factory=lambda: Cache(64))

    def __repr__(self) -> str:
        return self.name

    def derived(self, key: object, make: Callable[[], Foreign]) -> Foreign:
        """Kept, so that what has been compiled for it is found again."""
        return self._derived.get(key) or self._derived.store(key, make())

    def restricted(self, operands: Sequence[jax.Array], varied: Flags) -> JaxFunction:
        """From the `varied` operands to the inexact results."""
        inexact, fixed = [is_inexact(type.dtype) for type in self.types], omit(operands, varied)
        return lambda *xs: pick(self.function(*merge(varied, xs, fixed)), inexact)

    @cached_property
    def compiled(self) -> JaxFunction:
        return jax.jit(self.function)


def _jvp(
    primals: Primals, tangents: Tangents, function: Foreign
) -> tuple[list[Array], list[Tangent]]:
    nonzero, arrays = present(tangents)
    inexact = [is_inexact(type.dtype) for type in function.types]

    def push_forward(*operands: jax.Array) -> Sequence[jax.Array]:
        xs, ts = cut(operands, len(nonzero))
        results: Sequence[jax.Array] = jax.jvp(
            function.restricted(xs, nonzero), pick(xs, nonzero), ts
        )[1]
        return results

    linear = function.derived(
        ("jvp", nonzero),
        lambda: Foreign(
            f"jvp of {function}", push_forward, pick(function.types, inexact), (function, nonzero)
        ),
    )
    results = foreign.bind(primals, {"function": function})
    return results, spread(inexact, foreign.bind([*primals, *arrays], {"function": linear}))


def _transpose(cotangents: Tangents, *operands: Atom, function: Foreign) -> list[Tangent]:
    linear = tuple(isinstance(x, Var) for x in operands)
    types, count = [x.type for x in pick(operands, linear)], linear.count(False)

    def pull_back(*arrays: jax.Array) -> Sequence[jax.Array]:
        fixed, given = cut(arrays, count)
        point = merge(linear, [jax.numpy.zeros(*type) for type in types], fixed)
        source, varied = function, linear
        if function.derives and linear == (False,) * len(function.derives[1]) + (True,) * sum(
            function.derives[1]
        ):
            # The original's own VJP, since a `jax.custom_vjp` has no JVP to transpose.
            (source, varied), point = function.derives, fixed
        results: Sequence[jax.Array] = jax.vjp(
            source.restricted(point, varied), *pick(point, varied)
        )[1](given)
        return results

    transposed = function.derived(
        ("vjp", linear), lambda: Foreign(f"transpose of {function}", pull_back, types)
    )
    given = [
        zeros(t) if ct is None else ct
        for ct, t in zip(cotangents, function.types)
        if is_inexact(t.dtype)
    ]
    known = [x for x in operands if not isinstance(x, Var)]
    return spread(linear, foreign.bind(known + given, {"function": transposed}))


def _batch(
    size: int, operands: Primals, batched: Flags, function: Foreign
) -> tuple[list[Array], Flags]:
    def make() -> Foreign:
        mapped = jax.vmap(function.function, [0 if flag else None for flag in batched])
        return Foreign(
            f"vmap of {function}", mapped, [type.stacked(size) for type in function.types]
        )

    results = foreign.bind(operands, {"function": function.derived(("vmap", size, batched), make)})
    return results, (True,) * len(results)


def _execute(*operands: Concrete, function: Foreign) -> list[Array]:
    with jax.enable_x64(True):
        buffers = function.compiled(*map(argument, operands))
    return [wrapper_for(buffer)(buffer, type) for buffer, type in zip(buffers, function.types)]


def _numpy(*values: Value, function: Foreign) -> list[Value]:
    return [concrete(y).value for y in _execute(*map(HostArray, values), function=function)]


foreign: Primitive = Primitive(
    "from_jax",
    abstract=lambda *types, function: function.types,
    numpy=_numpy,
    xla=lambda *arrays, function: list(function.function(*arrays)),
    execute=_execute,
    jvp=_jvp,
    transpose=_transpose,
    batch=_batch,
    multiple=True,
    may_raise=True,
)


class _Traced(NamedTuple):
    function: Foreign
    result: FlatTree
    weak: list[bool]


def _share_node(
    cls: type, flatten: Callable[..., object], unflatten: Callable[..., object]
) -> None:
    """JAX's code must see into the classes that were registered with us, as Optax does."""

    def children_and_data(node: object) -> tuple[Sequence[object], object]:
        return typing.cast(tuple[Sequence[object], object], flatten(node))[:2]

    # It raises if JAX knows the class already.
    with contextlib.suppress(ValueError):
        jax.tree_util.register_pytree_node(cls, children_and_data, unflatten)


def _traced(fun: Function, skeleton: FlatTree, arrays: Sequence[Array]) -> _Traced:
    for cls in tree.classes_in(skeleton.structure) & tree.registered.keys():
        _share_node(cls, *tree.registered[cls])
    results = []

    def flat(*tracers: jax.Array) -> list[object]:
        shell, leaves = FlatTree.skeleton(call_with(fun, skeleton.with_leaves(tracers)))
        results.append(shell)
        return leaves

    with jax.enable_x64(options.default_float == "float64"):
        examples = [jax.ShapeDtypeStruct(*x.type, weak_type=x.weak_type) for x in arrays]
        jaxpr = jax.make_jaxpr(flat)(*examples)
    types = [ArrayType(tuple(y.shape), np.dtype(y.dtype)) for y in jaxpr.out_avals]
    function = Foreign(name_of(fun), jax.extend.core.jaxpr_as_fun(jaxpr), types)
    return _Traced(function, results[0], [y.weak_type for y in jaxpr.out_avals])


@public
def from_jax(fun: Function) -> Function:
    """A JAX function as a Pullback one, for every transformation. Its derivatives are JAX's.

    It is traced once for each signature, in Pullback's precision; Python integers and other
    non-arrays are static. Pass what it differentiates as arguments, not in a closure.

    >>> import jax.numpy as jnp
    >>> pb.grad(pb.interop.from_jax(jnp.tanh))(0.0)
    Array(1.)
    """
    check_callable(fun, "from_jax")
    memory: Cache[object, _Traced] = Cache(128)

    def in_pullback(*args: object, **kwargs: object) -> object:
        skeleton, leaves = FlatTree.skeleton((args, kwargs))
        arrays = [as_array(leaf, "from_jax")._kept() for leaf in leaves]
        key = (
            options.default_float,
            skeleton.key("from_jax"),
            *((x.type, x.weak_type) for x in arrays),
        )
        function, result, weak = memory.get(key) or memory.store(
            key, _traced(fun, skeleton, arrays)
        )
        return result.with_leaves(
            with_weak_types(foreign.bind(arrays, {"function": function}), weak)
        )

    return transformed(in_pullback, like=fun)


class _Optax(Protocol):
    @property
    def init(self) -> Function: ...
    @property
    def update(self) -> Function: ...


@public
def from_optax(optimizer: _Optax) -> Optimizer:
    """An Optax optimiser whose `init` and `update` take our arrays, in float64 and under `jit`.

    >>> import optax
    >>> optimizer = pb.interop.from_optax(optax.sgd(0.5))
    >>> optimizer.update(pnp.ones(2), optimizer.init(pnp.zeros(2)))[0]
    Array([-0.5, -0.5])
    """
    if not (hasattr(optimizer, "init") and hasattr(optimizer, "update")):
        raise TypeError(
            "from_optax: expected an optimiser with init and update, such as optax.adam(1e-3)."
        )
    return Optimizer(
        from_jax(optimizer.init),
        typing.cast(Callable[..., tuple[object, object]], from_jax(optimizer.update)),
    )
