"""Reading and adding at positions that arrays of indices give: each is the other's transpose.

`k` index arrays of one shape `s` address the first `k` axes, so the entries that are read or
written have shape `s + x.shape[k:]`. A gather's indices are in range. A scatter's may not be,
unless it is `in_range`, and then the update is dropped; a negative index is out of range.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import reduce

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled, zeros
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Hints, Primitive, Tangent
from pullback.core.program import Atom, Var
from pullback.core.types import BOOL, INDEX, ArrayType, Scalar, Value
from pullback.interpreters.analysis.reach import Reach
from pullback.interpreters.autodiff.masks import DROPS, PICKS
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.logic import bit_and, keep, less, less_equal
from pullback.primitives.rules import Primals, known, same_type
from pullback.primitives.sparsity_rules import known_indices
from pullback.primitives.structural.layout import iota, move_axis, reshaped
from pullback.primitives.structural.linear import Linear
from pullback.primitives.structural.sums import batch_all, stretched

_WORTH_FLATTENING = 512


def _gather_abstract(x: ArrayType, *indices: ArrayType) -> ArrayType:
    index = same_type("gather", indices)
    if index.dtype != INDEX or len(indices) > x.ndim:
        raise ShapeError(f"gather: {x} cannot take {len(indices)} indices of type {index}.")
    return x.with_shape(index.shape + x.shape[len(indices) :])


def _numpy_gather(x: Value, *indices: Value) -> Value:
    # `take` is quicker than indexing, but would first copy an array that is not contiguous.
    if len(indices) == 1 and x.flags.c_contiguous:
        return x.take(indices[0], 0)
    entries: Value = x[indices]
    return entries if indices[0].ndim else entries.copy()


def _xla_gather(x: jax.Array, *indices: jax.Array) -> jax.Array:
    count, rank = len(indices), indices[0].ndim
    if not x.size:
        return lax.full(indices[0].shape + x.shape[count:], 0, x.dtype)
    axes = tuple(range(count))
    numbers = lax.GatherDimensionNumbers(tuple(range(rank, rank + x.ndim - count)), axes, axes)
    sizes = (1,) * count + x.shape[count:]
    return lax.gather(x, jnp.stack(indices, -1), numbers, sizes, mode="promise_in_bounds")


def _gather_transpose(ct: Array, x: Atom, *indices: Atom) -> list[Tangent]:
    positions = [known("gather", index) for index in indices]
    blank = zeros(ct.type.with_shape(x.shape))
    return [scatter_add(blank, ct, *positions, in_range=True), *[None] * len(indices)]


def _with_lane_index(size: int, indices: Primals, batched: Flags) -> list[Array]:
    """Batched indices into a batched array: each lane addresses its own part."""
    arrays = batch_all(size, indices, batched)
    return [iota(shape=arrays[0].shape, axis=0, dtype=INDEX), *arrays]


def _gather_batch(size: int, operands: Primals, batched: Flags) -> Array:
    x, *indices = operands
    if not batched[0]:
        return gather(x, *batch_all(size, indices, batched[1:]))
    if any(batched[1:]):
        return gather(x, *_with_lane_index(size, indices, batched[1:]))
    return move_axis(gather(move_axis(x, 0, len(indices)), *indices), indices[0].ndim, 0)


def _gather_sparsity(x: Reach, *indices: Reach) -> Reach:
    positions, unknown = known_indices(indices)
    return x.merged(unknown).moved(lambda rows: rows[tuple(positions)])


gather: Linear = Linear(
    "gather",
    abstract=_gather_abstract,
    numpy=_numpy_gather,
    xla=_xla_gather,
    transpose=_gather_transpose,
    batch=_gather_batch,
    masking=PICKS,
    count=1,
    moves=True,
    copies=True,
    sparsity=_gather_sparsity,
)


def lane_indices(positions: Array, axis: int) -> list[Array]:
    """Indices for every axis: `positions` for one, and each entry's own place for the others."""
    return [
        positions if other == axis else iota(shape=positions.shape, axis=other, dtype=INDEX)
        for other in range(positions.ndim)
    ]


def gather_along(x: Array, positions: Array, axis: int) -> Array:
    """`take_along_axis`, for positions that are in range and do not broadcast."""
    return gather(x, *lane_indices(positions, axis))


def for_entries(flags: Array, entries: Array) -> Array:
    """A flag for each position, stretched over the entries at that position."""
    padded = flags.shape + (1,) * (entries.ndim - flags.ndim)
    return stretched(reshaped(flags, padded), entries.shape)


def is_in_range(x: Array, indices: Primals) -> Array:
    checks = (bit_and(less_equal(0, i), less(i, n)) for i, n in zip(indices, x.shape))
    return reduce(bit_and, checks)


def read(x: Array, indices: Primals, in_range: bool, otherwise: Scalar = 0) -> Array:
    """A gather that gives `otherwise` for an index that is out of range."""
    if in_range:
        return gather(x, *indices)
    if 0 in x.shape[: len(indices)]:
        return Filled(_gather_abstract(x.type, *(index.type for index in indices)), otherwise)
    valid = is_in_range(x, indices)
    entries = gather(x, *(keep(valid, index) for index in indices))
    return keep(for_entries(valid, entries), entries, otherwise)


def scatter_abstract(
    x: ArrayType, updates: ArrayType, *indices: ArrayType, **params: bool
) -> ArrayType:
    same_type("scatter", [updates, _gather_abstract(x, *indices)])
    return x


def numpy_scatter(write: Callable[..., object]) -> Callable[..., Value]:
    """The implementation of a scatter that calls `write(array, indices, updates)`."""

    def scatter(x: Value, updates: Value, *indices: Value, in_range: bool, **params: bool) -> Value:
        result = np.array(x, order="C")
        if not in_range:
            # Seen as unsigned, a negative index is too large.
            checks = (index.view(np.uint64) < n for index, n in zip(indices, x.shape))
            if not (valid := reduce(np.logical_and, checks)).all():
                updates, indices = updates[valid], tuple(index[valid] for index in indices)
        write(result, indices, updates)
        return result

    return scatter


def combining_at(ufunc: np.ufunc) -> Callable[[Value, tuple[Value, ...], Value], None]:
    """`ufunc.at` on a flattened array, for which NumPy has a loop that is several times quicker."""

    def write(x: Value, indices: tuple[Value, ...], updates: Value) -> None:
        if x.ndim == 1 or updates.size < _WORTH_FLATTENING:
            return ufunc.at(x, indices, updates)
        width = math.prod(x.shape[len(indices) :])
        rows = np.ravel_multi_index(indices, x.shape[: len(indices)]).reshape(-1, 1)
        return ufunc.at(x.reshape(-1), (rows * width + np.arange(width)).ravel(), updates.ravel())

    return write


def xla_scatter(name: str) -> Callable[..., jax.Array]:
    """The lowering of a scatter to the function of that name in `jax.lax`."""

    def scatter(
        x: jax.Array, updates: jax.Array, *indices: jax.Array, in_range: bool, unique: bool = False
    ) -> jax.Array:
        if not x.size:
            return x
        axes = tuple(range(len(indices)))
        numbers = lax.ScatterDimensionNumbers(
            tuple(range(indices[0].ndim, updates.ndim)), axes, axes
        )
        mode = "promise_in_bounds" if in_range else "drop"
        # XLA does no arithmetic on booleans, for which adding is "or" and multiplying is "and".
        logical = {"scatter_add": "scatter_max", "scatter_mul": "scatter_min"}
        function = getattr(lax, logical.get(name, name) if x.dtype == BOOL else name)
        result: jax.Array = function(x, jnp.stack(indices, -1), updates, numbers, mode=mode)
        return result

    return scatter


def scatter_batch(primitive: Callable[[], Primitive]) -> Callable[..., Array]:
    def batch(size: int, operands: Primals, batched: Flags, **params: bool) -> Array:
        x, updates = batch_all(size, operands[:2], batched[:2])
        indices = operands[2:]
        if any(batched[2:]):
            return primitive()(x, updates, *_with_lane_index(size, indices, batched[2:]), **params)
        x, updates = move_axis(x, 0, len(indices)), move_axis(updates, 0, indices[0].ndim)
        return move_axis(primitive()(x, updates, *indices, **params), len(indices), 0)

    return batch


def _scatter_add_transpose(
    ct: Array, x: Atom, updates: Atom, *indices: Atom, in_range: bool
) -> Sequence[Tangent]:
    positions = [known("scatter_add", index) for index in indices]
    picked = read(ct, positions, in_range) if isinstance(updates, Var) else None
    return [ct if isinstance(x, Var) else None, picked, *[None] * len(indices)]


def scatter_sparsity(x: Reach, updates: Reach, *indices: Reach, **params: bool) -> Reach:
    positions, unknown = known_indices(indices)
    shape = tuple(1 if axis in unknown else length for axis, length in enumerate(x.shape))
    valid = np.all([(i >= 0) & (i < length) for i, length in zip(positions, shape)], 0)
    targets = np.arange(math.prod(shape)).reshape(shape)[tuple(i[valid] for i in positions)]
    sources = np.arange(updates.rows.size).reshape(updates.shape)[valid]
    return x | updates.collected(shape, targets.ravel(), sources.ravel())


scatter_add: Linear = Linear(
    "scatter_add",
    abstract=scatter_abstract,
    numpy=widening(numpy_scatter(combining_at(np.add))),
    xla=widening(xla_scatter("scatter_add")),
    transpose=_scatter_add_transpose,
    batch=scatter_batch(lambda: scatter_add),
    masking=DROPS,
    count=2,
    sparsity=scatter_sparsity,
    inserts_constants=True,
    hints=Hints(
        add_into=lambda *operands, **params: scatter_add(*operands, **params), scatters=True
    ),
)
