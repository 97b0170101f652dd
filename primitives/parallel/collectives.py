"""Communication between the lanes of a named axis, which are a `vmap`'s or are devices.

Every lane has its own copy of each value, and of each cotangent. So each primitive here is a linear
map on all the lanes together, and its transpose is that map's: the transpose of `psum` is `psum`.
`replication.py` accounts for values of which all lanes share one.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NoReturn, TypeAlias

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import HostArray, zeros
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags
from pullback.core.lazy import jax, lax
from pullback.core.named_axes import Axis, NamedAxes
from pullback.core.primitive import NO_HINTS, AbstractRule, Hints, Primitive, TransposeRule, XlaRule
from pullback.core.types import INDEX, ArrayType
from pullback.interpreters.passes.rewrite import Origins
from pullback.primitives.indexing.gather import gather
from pullback.primitives.rules import Primals
from pullback.primitives.structural.joining import concatenate
from pullback.primitives.structural.layout import iota, move_axis
from pullback.primitives.structural.sums import batch_all, summed

# Pairs of a source lane and its destination.
Routes: TypeAlias = tuple[tuple[int, int], ...]


def _names(axes: NamedAxes) -> tuple[object, ...]:
    return tuple(axis.name for axis in axes)


def _unbound(*operands: object, axes: NamedAxes, **params: object) -> NoReturn:
    raise NameError(
        f"A collective over {_names(axes)} ran outside the vmap or shard_map of that name."
    )


def _collective(
    name: str,
    *,
    abstract: AbstractRule,
    xla: XlaRule,
    transpose: TransposeRule,
    on_lanes: Callable[..., tuple[Array, bool]],
    parts: tuple[int, int] = (0, 0),
    hints: Hints = NO_HINTS,
) -> Primitive:
    """`on_lanes(stacked, axis, **params)` gives the result, and whether that has lanes.

    `parts` says whether the operand, and the result, have a first axis with a part for each lane.
    """

    def across(
        axis: Axis, operands: Primals, batched: Flags, **params: object
    ) -> tuple[list[Array], Flags]:
        result, has_lanes = on_lanes(*batch_all(axis.size, operands, batched), axis, **params)
        return [result], (has_lanes,)

    def batch(size: int, operands: Primals, batched: Flags, **params: object) -> Array:
        return move_axis(primitive(move_axis(operands[0], 0, parts[0]), **params), parts[1], 0)

    primitive: Primitive = Primitive(
        name,
        abstract=abstract,
        numpy=_unbound,
        xla=xla,
        jvp=lambda xs, ts, **params: (primitive(*xs, **params), primitive(*ts, **params)),
        transpose=transpose,
        batch=batch,
        across=across,
        hints=hints,
    )
    return primitive


def _sum_lanes(x: Array, axis: Axis, axes: NamedAxes) -> tuple[Array, bool]:
    return summed_over(summed(x, (0,)), tuple(other for other in axes if other != axis)), False


def _one_exchange(origin: Origins, x: Array, axes: NamedAxes) -> Array | None:
    inner = origin(x)
    earlier = inner.params["axes"] if inner and inner.primitive is psum else None
    if inner and isinstance(earlier, tuple) and set(earlier).isdisjoint(axes):
        return psum(*inner.operands, axes=earlier + axes)
    return None


psum: Primitive = _collective(
    "psum",
    abstract=lambda x, axes: x,
    xla=lambda x, axes: lax.psum(jax.numpy.asarray(x), _names(axes)),
    transpose=lambda ct, x, axes: (psum(ct, axes=axes),),
    on_lanes=_sum_lanes,
    hints=Hints(rewrite=_one_exchange),
)


def summed_over(x: Array, axes: NamedAxes) -> Array:
    return psum(x, axes=axes) if axes else x


def _one_part(x: ArrayType, axes: NamedAxes) -> ArrayType:
    (axis,) = axes
    if x.shape[:1] != (axis.size,):
        raise ShapeError(f"{x} does not have a part for each of the {axis.size} lanes of {axis}.")
    return x.with_shape(x.shape[1:])


# The rest work across one axis. Every lane gets all the lanes' values, stacked.
all_gather: Primitive = _collective(
    "all_gather",
    abstract=lambda x, axes: x.stacked(axes[0].size),
    xla=lambda x, axes: lax.all_gather(x, axes[0].name),
    transpose=lambda ct, x, axes: (psum_scatter(ct, axes=axes),),
    on_lanes=lambda x, axis, axes: (x, False),
    parts=(0, 1),
)

# Lane `i` gets the sum of every lane's part `i`.
psum_scatter: Primitive = _collective(
    "psum_scatter",
    abstract=_one_part,
    xla=lambda x, axes: lax.psum_scatter(x, axes[0].name),
    transpose=lambda ct, x, axes: (all_gather(ct, axes=axes),),
    on_lanes=lambda x, axis, axes: (summed(x, (0,)), True),
    parts=(1, 0),
)

# Lane `i` gets every lane's part `i`, stacked.
all_to_all: Primitive = _collective(
    "all_to_all",
    abstract=lambda x, axes: _one_part(x, axes).stacked(axes[0].size),
    xla=lambda x, axes: lax.all_to_all(x, axes[0].name, 0, 0),
    transpose=lambda ct, x, axes: (all_to_all(ct, axes=axes),),
    on_lanes=lambda x, axis, axes: (move_axis(x, 0, 1), True),
    parts=(1, 1),
)


def _permute_lanes(x: Array, axis: Axis, axes: NamedAxes, routes: Routes) -> tuple[Array, bool]:
    sources = np.full(axis.size, axis.size, INDEX)
    for source, destination in routes:
        sources[destination] = source
    blank = zeros(x.type.with_shape((1, *x.shape[1:])))
    return gather(concatenate(x, blank, axis=0), HostArray(sources)), True


# A lane that no route leads to gets zeros.
ppermute: Primitive = _collective(
    "ppermute",
    abstract=lambda x, axes, routes: x,
    xla=lambda x, axes, routes: lax.ppermute(x, axes[0].name, routes),
    transpose=lambda ct, x, axes, routes: (
        ppermute(ct, axes=axes, routes=tuple((b, a) for a, b in routes)),
    ),
    on_lanes=_permute_lanes,
)

# With no operands, it is never differentiated, and no other `vmap` batches it.
axis_index: Primitive = Primitive(
    "axis_index",
    abstract=lambda axes: ArrayType((), np.dtype(np.int32)),
    numpy=_unbound,
    xla=lambda axes: lax.axis_index(axes[0].name),
    across=lambda axis, operands, batched, axes: (
        [iota(shape=(axis.size,), axis=0, dtype=np.dtype(np.int32))],
        (True,),
    ),
)

COMMUNICATING = frozenset({psum, all_gather, psum_scatter, all_to_all, ppermute})
