"""The product of two arrays, described by subscripts as in `einsum`.

Every label stands in at least two of the three terms, and at most once in each. So a transpose
only swaps an operand's term with the result's, and batching adds a label.
"""

from __future__ import annotations

import math
from functools import lru_cache, partial
from itertools import count
from typing import NamedTuple

import numpy as np

from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags
from pullback.core.lazy import jax, lax
from pullback.core.primitive import Hints, Primitive, Tangent
from pullback.core.program import Atom, Var
from pullback.core.types import ArrayType, Axes, Value, accumulation_dtype
from pullback.interpreters.analysis.reach import Reach, require_room
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.base import product_rule
from pullback.primitives.rules import Primals, known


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
    sparsity=_sparsity,
    hints=Hints(inline=_inline, fusible=True, contracts=True),
)


def summed_products(x: Array, y: Array, **params: object) -> Array:
    """The sum of `dot` over the first axis of both operands."""
    subscripts = str(params["subscripts"])
    label = fresh_label(subscripts)
    return dot(x, y, **{**params, "subscripts": label + subscripts.replace(",", f",{label}")})
