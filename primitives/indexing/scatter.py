"""The scatters that set, multiply or keep an extreme. `gather.py` describes their indices."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pullback.core.array import Array
from pullback.core.concrete import Filled, zeros
from pullback.core.primitive import Hints, JvpRule, NumpyRule, Primitive, Tangent, XlaRule
from pullback.core.program import Atom, Var
from pullback.core.types import INDEX, accumulation_dtype
from pullback.interpreters.analysis.reach import Reach, moved_together
from pullback.interpreters.autodiff.masks import DROPS
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.arithmetic import div, mul
from pullback.primitives.elementwise.base import add, total
from pullback.primitives.elementwise.casts import cast, widened
from pullback.primitives.elementwise.kinks import attains
from pullback.primitives.elementwise.logic import equal, keep
from pullback.primitives.elementwise.pinning import pinned
from pullback.primitives.indexing.gather import (
    combining_at,
    for_entries,
    gather,
    is_in_range,
    numpy_scatter,
    read,
    scatter_abstract,
    scatter_add,
    scatter_batch,
    scatter_sparsity,
    xla_scatter,
)
from pullback.primitives.indexing.ordering import argsort
from pullback.primitives.rules import Primals, Tangents, instantiate, known
from pullback.primitives.sparsity_rules import known_indices
from pullback.primitives.structural.joining import shifted
from pullback.primitives.structural.layout import iota, reshaped


def _numbered(like: Array) -> Array:
    return reshaped(iota(shape=(like.size,), axis=0, dtype=INDEX), like.shape)


def _last_writes(x: Array, indices: Primals, in_range: bool) -> list[Array]:
    """The indices, with each that a later one overwrites sent out of range."""
    numbers = _numbered(indices[0])
    unwritten = Filled(numbers.type.with_shape(x.shape[: len(indices)]), -1)
    latest = scatter_max(unwritten, numbers, *indices, in_range=in_range)
    survives = equal(numbers, read(latest, indices, in_range, -1))
    return [keep(survives, indices[0], -1), *indices[1:]]


def _set_jvp(
    primals: Primals, tangents: Tangents, in_range: bool, unique: bool
) -> tuple[Array, Tangent]:
    x, updates, *indices = primals
    if not unique and indices[0].size > 1:
        # A device may keep any of the repeated writes: value and tangent must keep the same one.
        indices, in_range = _last_writes(x, indices, in_range), False
    result = scatter_set(x, updates, *indices, in_range=in_range, unique=True)
    linear = map(instantiate, tangents[:2], primals)
    return result, scatter_set(*linear, *indices, in_range=in_range, unique=True)


def _set_transpose(
    ct: Array, x: Atom, updates: Atom, *indices: Atom, in_range: bool, unique: bool
) -> Sequence[Tangent]:
    positions = [known("scatter_set", index) for index in indices]
    if not unique and positions[0].size > 1:
        positions, in_range = _last_writes(ct, positions, in_range), False
    blank = zeros(ct.type.with_shape(updates.shape))
    return [
        scatter_set(ct, blank, *positions, in_range=in_range, unique=True)
        if isinstance(x, Var)
        else None,
        read(ct, positions, in_range) if isinstance(updates, Var) else None,
        *[None] * len(indices),
    ]


def _set_sparsity(x: Reach, updates: Reach, *indices: Reach, **params: bool) -> Reach:
    positions, unknown = known_indices(indices)
    if unknown:
        return scatter_sparsity(x, updates, *indices)
    write = numpy_scatter(np.ndarray.__setitem__)
    return moved_together(lambda *rows: write(*rows, *positions, **params), [x, updates])


scatter_set: Primitive = Primitive(
    "scatter_set",
    abstract=scatter_abstract,
    numpy=numpy_scatter(np.ndarray.__setitem__),
    xla=xla_scatter("scatter"),
    jvp=_set_jvp,
    transpose=_set_transpose,
    batch=scatter_batch(lambda: scatter_set),
    masking=DROPS,
    sparsity=_set_sparsity,
    inserts_constants=True,
    hints=Hints(scatters=True),
)


def _combining(name: str, numpy: NumpyRule, xla: XlaRule, jvp: JvpRule) -> Primitive:
    primitive: Primitive = Primitive(
        name,
        abstract=scatter_abstract,
        numpy=numpy,
        xla=xla,
        jvp=jvp,
        batch=scatter_batch(lambda: primitive),
        inserts_constants=True,
        hints=Hints(scatters=True),
    )
    return primitive


def _extremum(name: str, ufunc: np.ufunc) -> Primitive:
    def jvp(primals: Primals, tangents: Tangents, in_range: bool) -> tuple[Array, Tangent]:
        """At each position, the mean of the tangents of the entries that tie for first place."""
        x, updates, indices = pinned(primals[0]), pinned(primals[1]), primals[2:]
        result = primitive(x, updates, *indices, in_range=in_range)
        x_wins, updates_win = attains(x, result), attains(updates, read(result, indices, in_range))
        wide = accumulation_dtype(x.dtype)
        count = scatter_add(
            cast(x_wins, wide), cast(updates_win, wide), *indices, in_range=in_range
        )
        x_tangent, updates_tangent = tangents[:2]
        tangent = zeros(count.type) if x_tangent is None else keep(x_wins, widened(x_tangent))
        if updates_tangent is not None:
            winning = keep(updates_win, widened(updates_tangent))
            tangent = scatter_add(tangent, winning, *indices, in_range=in_range)
        return result, cast(div(tangent, count), x.dtype)

    primitive = _combining(name, numpy_scatter(combining_at(ufunc)), xla_scatter(name), jvp)
    return primitive


scatter_max = _extremum("scatter_max", np.maximum)
scatter_min = _extremum("scatter_min", np.minimum)


def _product_of_neighbours(factors: Array, keys: Array, direction: int) -> Array:
    """For each row, the product of the rows on one side of it that have the same sorted key."""

    def neighbour(x: Array, distance: int) -> Array:
        same_key = equal(keys, shifted(keys, 0, direction * distance, -2))
        return keep(for_entries(same_key, x), shifted(x, 0, direction * distance, 1), 1)

    product = neighbour(factors, 1)
    for doublings in range(math.ceil(math.log2(max(keys.size - 1, 1)))):
        product = mul(product, neighbour(product, 1 << doublings))
    return product


def _product_of_others(x: Array, updates: Array, indices: Primals) -> Array:
    """For each update, the product of the others at its position, found without dividing."""
    position = indices[0]
    for index, length in zip(indices[1:], x.shape[1:]):
        position = add(mul(position, length), index)
    keys = reshaped(keep(is_in_range(x, indices), position, -1), (position.size,))
    order = argsort(keys, axis=0)
    keys = gather(keys, order)
    rows = gather(reshaped(updates, keys.shape + x.shape[len(indices) :]), order)
    others = mul(_product_of_neighbours(rows, keys, 1), _product_of_neighbours(rows, keys, -1))
    unsorted = scatter_set(zeros(others.type), others, order, in_range=True, unique=True)
    return reshaped(unsorted, updates.shape)


def _mul_jvp(primals: Primals, tangents: Tangents, in_range: bool) -> tuple[Array, Tangent]:
    (x, updates, *indices), (x_tangent, updates_tangent) = primals, tangents[:2]
    result = scatter_mul(*primals, in_range=in_range)
    terms = []
    if x_tangent is not None:
        factor = scatter_mul(Filled(x.type, 1), updates, *indices, in_range=in_range)
        terms.append(mul(x_tangent, factor))
    if updates_tangent is not None:
        start = widened(read(x, indices, in_range))
        others = mul(start, _product_of_others(x, widened(updates), indices))
        changes = mul(updates_tangent, cast(others, x.dtype))
        terms.append(scatter_add(zeros(x.type), changes, *indices, in_range=in_range))
    return result, total(terms)


scatter_mul: Primitive = _combining(
    "scatter_mul",
    widening(numpy_scatter(combining_at(np.multiply))),
    widening(xla_scatter("scatter_mul")),
    _mul_jvp,
)
