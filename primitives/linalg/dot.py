"""The product of two arrays, described by subscripts as in `einsum`.

Every label stands in at least two of the three terms, and at most once in each. So a transpose
only swaps an operand's term with the result's, and batching adds a label, which is a
capital.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache, partial, reduce
from itertools import count
from typing import NamedTuple, cast

import numpy as np

from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import Flags, pick, present
from pullback.core.lazy import jax, jnp, lax
from pullback.core.primitive import Hints, Primitive, Tangent
from pullback.core.program import Atom, Var
from pullback.core.trace import Params
from pullback.core.types import ArrayType, Axes, Value, accumulation_dtype
from pullback.interpreters.analysis.reach import Reach, require_room
from pullback.interpreters.backends.xla import on_one_cpu
from pullback.interpreters.passes.switches import switches
from pullback.primitives.accumulation import widening
from pullback.primitives.elementwise.base import product_rule
from pullback.primitives.elementwise.logic import bit_and, keep
from pullback.primitives.linalg.masked import Masks, Twin, by_twin, without_terms
from pullback.primitives.rules import Primals, known
from pullback.primitives.structural.layout import permuted, reshaped
from pullback.primitives.structural.sums import stretched, summed
from pullback.primitives.xla_cpu import xla_sum

# A block of this many entries stays in the cache. With fewer rows, its product would be slow.
_BLOCK, _FEWEST_ROWS = 1 << 15, 32
_FEW_TERMS = 4


def fresh_label(used: str, kind: Callable[[str], bool] = str.islower) -> str:
    return next(c for c in map(chr, count(ord("A"))) if kind(c) and c not in used)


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
    if not contracted[0]:
        return f"{left}{'[:, None]' * bool(free[0] and free[1])} * {right}"
    if len(contracted[0]) != 1:
        return None
    return f"{left}{'.T' * (free[0] == (1,))}.dot({right}{'.T' * (free[1] == (0,))})"


def _xla(x: jax.Array, y: jax.Array, subscripts: str, precision: str) -> jax.Array:
    swap, batch, contracted, _, order = _plan(subscripts)
    if swap:
        x, y = y, x
    # On the CPU, XLA widens bfloat16 anyway, and picks quicker kernels if that is left to it.
    is_widened = x.dtype.name == "bfloat16" and switches.tune_for_cpu and on_one_cpu()
    dtype = x.dtype if is_widened else accumulation_dtype(x.dtype)
    product = lax.dot_general(x, y, (contracted, batch), lax.Precision[precision.upper()], dtype)
    return lax.transpose(product.astype(x.dtype), order)


def _transpose(ct: Array, x: Atom, y: Atom, subscripts: str, precision: str) -> list[Tangent]:
    x_term, y_term, result = _terms(subscripts)
    if isinstance(x, Var):
        swapped = f"{result},{y_term}->{x_term}"
        return [dot(ct, known("dot", y), subscripts=swapped, precision=precision), None]
    return [None, dot(x, ct, subscripts=f"{x_term},{result}->{y_term}", precision=precision)]


def _batch(size: int, operands: Primals, batched: Flags, subscripts: str, precision: str) -> Array:
    label = fresh_label(subscripts, str.isupper)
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


def _anywhere_in(mask: Array, term: str, target: str) -> Array:
    """A mask with the axes of another term: summed over the labels that it lacks, and broadcast."""
    kept = summed(mask, tuple(n for n, label in enumerate(term) if label not in target))
    labels = [label for label in term if label in target]
    lengths = dict(zip(labels, kept.shape))
    kept = permuted(kept, tuple(labels.index(label) for label in target if label in labels))
    return reshaped(kept, tuple(lengths.get(label, 1) for label in target))


def _reach(operands: Primals, masks: Masks, subscripts: str, precision: str) -> Array:
    *terms, result = _terms(subscripts)
    parts = [_anywhere_in(m, term, result) for m, term in zip(masks, terms) if m is not None]
    shape = np.broadcast_shapes(*(part.shape for part in parts))
    return reduce(bit_and, [stretched(part, shape) for part in parts])


def _shares_rows(masked: Flags, subscripts: str) -> bool:
    """Whether lanes of a batch, each with its own mask, sum over rows of one operand."""
    x, y, result = _terms(subscripts)
    lanes = [set(filter(str.isupper, own)) - set(other) for own, other in ((x, y), (y, x))]
    return any(pick(map(bool, lanes), masked)) and not set(x) <= set(result)


def _mend(plain: Array, operands: Primals, masks: Masks, **params: str) -> Array:
    """Where a mask discards a whole row, the same row of the other operand is cleared."""
    *terms, _ = _terms(params["subscripts"])
    if _shares_rows(present(masks)[0], params["subscripts"]):
        return without_terms(dot, plain, operands, masks, **params)
    cleared = [
        x if mask is None else keep(stretched(_anywhere_in(mask, other, own), x.shape), x)
        for x, own, mask, other in zip(operands, terms, masks[::-1], terms[::-1])
    ]
    return keep(stretched(_reach(operands, masks, **params), plain.shape), dot(*cleared, **params))


def _xla_term_by_term(*operands: jax.Array, masked: Flags, subscripts: str) -> jax.Array | None:
    """A short sum of masked terms, which fuses and needs no branch. None if the sum is long."""
    *terms, result = _terms(subscripts)
    inner = [label for label in terms[0] if label not in result]
    labels = [*result, *inner]
    lengths = dict(zip(terms[0] + terms[1], operands[0].shape + operands[1].shape))
    if math.prod(lengths[label] for label in inner) > _FEW_TERMS or operands[0].dtype.itemsize < 4:
        return None

    def spread(x: jax.Array, term: str) -> jax.Array:
        axes = list(map(labels.index, term))
        shape = [lengths[label] for label in labels]
        return lax.broadcast_in_dim(lax.transpose(x, np.argsort(axes)), shape, sorted(axes))

    x, y, *masks = map(spread, operands, terms + pick(terms, masked))
    products, axes = lax.mul(x, y), tuple(range(len(result), len(labels)))
    total = xla_sum(lax.select(reduce(lax.bitwise_and, masks), products, lax.full_like(x, 0)), axes)
    # As in `without_terms`, the plain result stands where a mask keeps a factor of the other
    # operand that is not finite.
    flags = [mask & ~jnp.isfinite(other) for mask, other in zip(masks, pick((y, x), masked))]
    count = xla_sum(reduce(lax.bitwise_or, flags).astype(x.dtype), axes)
    return lax.select(count == 0, total, xla_sum(products, axes))


def _xla_masked(*operands: jax.Array, masked: Flags, **params: str) -> jax.Array | None:
    """Clearing rows at once is quicker to compile than testing first, and quicker if one is NaN.

    It copies the other operand, though. A large one is taken in blocks that stay in the cache.
    """
    if _shares_rows(masked, params["subscripts"]):
        return _xla_term_by_term(*operands, masked=masked, subscripts=params["subscripts"])
    *terms, result = _terms(params["subscripts"])
    terms += pick(terms, masked)
    left, right = (ArrayType(x.shape, x.dtype) for x in operands[:2])
    type = _abstract(left, right, **params)
    blank = lax.full(type.shape, 0, type.dtype)
    mended = partial(masked_dot.xla_mended, blank, masked=masked, **params)
    side = int(masked[0])
    x, y, label = operands[1 - side], operands[side], terms[side][:1]
    if y.size <= max(2 * (x.size + type.size), _BLOCK) or not on_one_cpu():
        return mended(*operands)
    rows = _BLOCK * len(y) // y.size
    if label in result or rows < _FEWEST_ROWS or y.dtype.itemsize < 4:
        return None

    def block(start: jax.Array | int, length: int) -> jax.Array:
        parts = zip(operands, (term.index(label) for term in terms))
        return mended(*(lax.dynamic_slice_in_dim(x, start, length, axis) for x, axis in parts))

    blocks, rest = divmod(len(y), rows)
    last = block(blocks * rows, rest) if rest else blank
    total: jax.Array = lax.fori_loop(0, blocks, lambda n, sum: sum + block(n * rows, rows), last)
    return total


masked_dot: Twin = Twin(
    dot, reach=_reach, mend=_mend, shortcut=_xla_masked, hints=Hints(fusible=True, contracts=True)
)


def by_rows(operands: Primals, even: Flags, params: Params) -> Array | None:
    """`masked_dot` as a plain product, if its one mask is `even` along enough axes; else None."""
    (*values, mask), side = operands, cast(Flags, params["masked"]).index(True)
    subscripts, precision = str(params["subscripts"]), str(params["precision"])
    *terms, result = _terms(subscripts)
    own, other, y = terms[side], terms[1 - side], values[1 - side]
    varying = {label for label, flag in zip(own, even, strict=True) if not flag}
    if varying <= set(result):
        product = dot(*values, subscripts=subscripts, precision=precision)
        return keep(stretched(_anywhere_in(mask, own, result), product.shape), product)
    if varying <= set(other):
        values[1 - side] = keep(stretched(_anywhere_in(mask, own, other), y.shape), y)
        return dot(*values, subscripts=subscripts, precision=precision)
    return None


def summed_products(product: Primitive, *operands: Array, **params: object) -> Array:
    """The sum of `dot` or `masked_dot` over the first axis of all its operands."""
    subscripts = str(params["subscripts"])
    label = fresh_label(subscripts)
    params["subscripts"] = label + subscripts.replace(",", f",{label}")
    return product(*operands, **params)
