"""The product of two arrays, described by subscripts as in `einsum`.

Every label stands in at least two of the three terms, and at most once in each. So a transpose
only swaps an operand's term with the result's, and batching adds a label.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache, partial, reduce
from itertools import count
from typing import NamedTuple

import numpy as np

from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags, present
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Hints, Primitive, Tangent
from pullback.core.program import Atom, Var
from pullback.core.types import ArrayType, Axes, Value, accumulation_dtype
from pullback.interpreters.analysis.reach import Reach, require_room
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.base import product_rule
from pullback.primitives.elementwise.logic import bit_and
from pullback.primitives.linalg.masked import Masks, Twin, by_twin, without_terms
from pullback.primitives.rules import Primals, known
from pullback.primitives.structural.layout import permuted, reshaped
from pullback.primitives.structural.sums import stretched, summed


def fresh_label(used: str) -> str:
    return next(c for c in map(chr, count(ord("a"))) if c.isalpha() and c not in used)


def _terms(subscripts: str) -> list[str]:
    return subscripts.replace("->", ",").split(",")


class _Plan(NamedTuple):
    """The product as a batched matrix product, whose axes are then put in `order`."""

    swap: bool
    batch: tuple[Axes, Axes]
    contracted: tuple[Axes, Axes]
    free: tuple[Axes, Axes]
    order: Axes


@lru_cache(maxsize=1024)
def _plan(subscripts: str) -> _Plan:
    x, y, result = _terms(subscripts)
    # The operand whose free axes come first goes on the left, which usually saves a transpose.
    first_free = next((label for label in result if label not in x or label not in y), None)
    swap = first_free is not None and first_free in y and any(label not in y for label in x)
    if swap:
        x, y = y, x
    batch = [label for label in result if label in x and label in y]
    contracted = [label for label in x if label not in result]
    x_free, y_free = ([c for c in term if c not in other] for term, other in ((x, y), (y, x)))

    def axes(x_labels: list[str], y_labels: list[str]) -> tuple[Axes, Axes]:
        return tuple(map(x.index, x_labels)), tuple(map(y.index, y_labels))

    order = tuple(map((batch + x_free + y_free).index, result))
    return _Plan(
        swap, axes(batch, batch), axes(contracted, contracted), axes(x_free, y_free), order
    )


def _abstract(x: ArrayType, y: ArrayType, subscripts: str, precision: str) -> ArrayType:
    x_term, y_term, result = _terms(subscripts)
    lengths = dict(zip(x_term + y_term, x.shape + y.shape))
    if x.dtype != y.dtype or (x.shape, y.shape) != tuple(
        tuple(lengths.get(label) for label in term) for term in (x_term, y_term)
    ):
        raise ShapeError(f"dot: {x} and {y} do not fit {subscripts!r}.")
    return x.with_shape(tuple(lengths[label] for label in result))


def _numpy(x: Value, y: Value, subscripts: str, precision: str) -> Value:
    swap, batch, contracted, free, order = _plan(subscripts)
    if swap:
        x, y = y, x
    lanes, rows, inner = ([x.shape[axis] for axis in axes[0]] for axes in (batch, free, contracted))
    columns = [y.shape[axis] for axis in free[1]]
    size = math.prod(inner)
    left = x.transpose(batch[0] + free[0] + contracted[0]).reshape(*lanes, math.prod(rows), size)
    right = y.transpose(batch[1] + contracted[1] + free[1]).reshape(
        *lanes, size, math.prod(columns)
    )
    product: Value = left * right if size == 1 else np.matmul(left, right)
    return product.astype(x.dtype, copy=False).reshape(lanes + rows + columns).transpose(order)


def _inline(x: ArrayType, y: ArrayType, subscripts: str, precision: str) -> str | None:
    swap, batch, contracted, free, _ = _plan(subscripts)
    if batch[0] or len(free[0]) > 1 or len(free[1]) > 1 or x.dtype.char not in "fdFD":
        return None
    left, right = ("{1}", "{0}") if swap else ("{0}", "{1}")
    if not contracted[0] and free[0] and free[1]:
        return f"{left}[:, None] * {right}"
    if len(contracted[0]) != 1:
        return None
    return f"{left}{'.T' * (free[0] == (1,))}.dot({right}{'.T' * (free[1] == (0,))})"


def _xla(x: jax.Array, y: jax.Array, subscripts: str, precision: str) -> jax.Array:
    swap, batch, contracted, _, order = _plan(subscripts)
    if swap:
        x, y = y, x
    product = lax.dot_general(
        x, y, (contracted, batch), lax.Precision[precision.upper()], accumulation_dtype(x.dtype)
    )
    return lax.transpose(product.astype(x.dtype), order)


def _transpose(ct: Array, x: Atom, y: Atom, subscripts: str, precision: str) -> list[Tangent]:
    x_term, y_term, result = _terms(subscripts)
    if isinstance(x, Var):
        swapped = f"{result},{y_term}->{x_term}"
        return [dot(ct, known("dot", y), subscripts=swapped, precision=precision), None]
    return [None, dot(x, ct, subscripts=f"{x_term},{result}->{y_term}", precision=precision)]


def _batch(size: int, operands: Primals, batched: Flags, subscripts: str, precision: str) -> Array:
    label = fresh_label(subscripts)
    x, y, result = (label * flag + term for flag, term in zip((*batched, True), _terms(subscripts)))
    return dot(*operands, subscripts=f"{x},{y}->{result}", precision=precision)


def _sparsity(x: Reach, y: Reach, subscripts: str, precision: str) -> Reach:
    swap, batch, contracted, free, order = _plan(subscripts)
    operands = (y, x) if swap else (x, y)
    side = int(operands[0].table is None)

    def grouped(array: Value, n: int) -> Value:
        groups = batch[n], free[n], contracted[n]
        sizes = [math.prod(array.shape[axis] for axis in group) for group in groups]
        return array.transpose(sum(groups, ())).reshape(sizes)

    linear = operands[side].moved(partial(grouped, n=side))
    other = operands[1 - side]
    lanes, own, inner = linear.shape
    shape = (lanes, own, math.prod(other.shape[axis] for axis in free[1 - side]))
    nonzero = other.nonzero()
    if nonzero is None or nonzero.all():
        result = linear.merged([2]).stretched(shape)
    else:
        lane, column, k = (index[:, None] for index in grouped(nonzero, 1 - side).nonzero())
        require_room(lane.size * own)
        row = lane * own + np.arange(own)
        result = linear.collected(
            shape, (row * shape[2] + column).ravel(), (row * inner + k).ravel()
        )
    left, right = operands
    lengths = [left.shape[a] for a in batch[0] + free[0]] + [right.shape[a] for a in free[1]]
    return result.moved(lambda rows: rows.swapaxes(1, 1 + side).reshape(lengths).transpose(order))


dot: Primitive = Primitive(
    "dot",
    abstract=_abstract,
    numpy=widening(_numpy),
    xla=_xla,
    jvp=product_rule(lambda: dot),
    transpose=_transpose,
    batch=_batch,
    masking=by_twin(lambda: masked_dot),
    sparsity=_sparsity,
    hints=Hints(inline=_inline, fusible=True, contracts=True),
)


def _reach(operands: Primals, masks: Masks, subscripts: str, precision: str) -> Array:
    *terms, result = _terms(subscripts)

    def spread_out(mask: Array, term: str) -> Array:
        kept = summed(mask, tuple(n for n, label in enumerate(term) if label not in result))
        labels = [label for label in term if label in result]
        lengths = dict(zip(labels, kept.shape))
        kept = permuted(kept, tuple(labels.index(label) for label in result if label in labels))
        return reshaped(kept, tuple(lengths.get(label, 1) for label in result))

    parts = [spread_out(mask, term) for mask, term in zip(masks, terms) if mask is not None]
    shape = np.broadcast_shapes(*(part.shape for part in parts))
    return reduce(bit_and, [stretched(part, shape) for part in parts])


def _xla_aligned(x: jax.Array, term: str, labels: str) -> jax.Array:
    """`x` with an axis for each of the `labels`, which include its own."""
    x = jnp.transpose(x, [term.index(label) for label in labels if label in term])
    return jnp.expand_dims(x, [n for n, label in enumerate(labels) if label not in term])


def _xla_masked(
    values: Sequence[jax.Array], masks: Sequence[jax.Array | None], subscripts: str, precision: str
) -> jax.Array | None:
    """If whole rows are discarded, as is usual, it clears the same rows of the other operand."""
    flags, (mask, *others) = present(masks)
    if others:
        return None
    side = flags.index(True)
    terms, y = _terms(subscripts), values[1 - side]
    own, other = terms[side], terms[1 - side]
    free = [n for n, label in enumerate(own) if label not in other]
    shared = "".join(label for label in own if label in other)

    def product(y: jax.Array) -> jax.Array:
        left, right = (y, values[1]) if side else (values[0], y)
        return _xla(left, right, subscripts, precision)

    def cleared() -> jax.Array:
        return jnp.where(_xla_aligned(mask.any(free), shared, other), y, 0)

    if math.prod(mask.shape[n] for n in free) == 1:
        return product(cleared())

    def carefully() -> jax.Array:
        by_rows = product(cleared())
        params = {"subscripts": subscripts, "precision": precision}
        mended = partial(masked_dot.xla_mended, by_rows, *values, mask, masked=flags, **params)
        result: jax.Array = lax.cond(jnp.isnan(jnp.sum(by_rows)), mended, lambda: by_rows)
        return result

    result: jax.Array = lax.cond(jnp.isfinite(jnp.sum(y)), partial(product, y), carefully)
    return result


masked_dot: Twin = Twin(
    dot,
    reach=_reach,
    mend=partial(without_terms, dot),
    shortcut=_xla_masked,
    hints=Hints(fusible=True, contracts=True),
)


def summed_products(product: Primitive, *operands: Array, **params: object) -> Array:
    """The sum of `dot` or `masked_dot` over the first axis of all its operands."""
    subscripts = str(params["subscripts"])
    label = fresh_label(subscripts)
    params["subscripts"] = label + subscripts.replace(",", f",{label}")
    return product(*operands, **params)
