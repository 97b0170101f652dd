"""JAX's low-level spellings of array functions. Unlike JAX's, they promote and broadcast."""

import enum
import operator
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import TypeAlias

import numpy as np
from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import Ints, as_ints, as_shape, distinct_axes, one_axis
from pullback._frontend.boundary import composite, documented
from pullback._frontend.operations import binary
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.lazy import opt_einsum
from pullback.core.primitive import Primitive
from pullback.core.types import is_inexact
from pullback.lax._associative import associative_scan
from pullback.numpy import (
    abs,
    acos,
    acosh,
    add,
    asin,
    asinh,
    atan,
    atan2,
    atanh,
    bitwise_and,
    bitwise_not,
    bitwise_or,
    bitwise_xor,
    broadcast_shapes,
    cbrt,
    ceil,
    conj,
    cos,
    cosh,
    exp,
    exp2,
    expm1,
    floor,
    full,
    full_like,
    imag,
    log,
    log1p,
    nextafter,
    pow,
    real,
    reciprocal,
    sign,
    sin,
    sinh,
    sqrt,
    square,
    tan,
    tanh,
)
from pullback.numpy._elementwise import floating
from pullback.primitives.elementwise import bits
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.indexing.gather import gather_along
from pullback.primitives.indexing.ordering import top_positions
from pullback.primitives.reductions import cumulative
from pullback.scipy import special
from pullback.scipy.special import digamma, erf, erfc, polygamma

__all__ = [
    "Precision", "RoundingMethod", "abs", "acos", "acosh", "add", "argmax", "argmin", "asin",
    "asinh", "atan", "atan2", "atanh", "batch_matmul", "bessel_i0e", "bessel_i1e",
    "bitcast_convert_type", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "broadcast",
    "broadcast_in_dim", "broadcast_shapes", "broadcasted_iota", "cbrt", "ceil", "clamp",
    "concatenate", "conj", "convert_element_type", "cos", "cosh", "cumlogsumexp", "cummax",
    "cummin", "cumprod", "cumsum", "digamma", "div", "dot", "dot_general", "eq", "erf", "erf_inv",
    "erfc", "exp", "exp2", "expand_dims", "expm1", "floor", "full", "full_like", "ge", "gt",
    "igamma", "igammac", "imag", "integer_pow", "iota", "is_finite", "le", "lgamma", "log", "log1p",
    "lt", "max", "min", "ne", "neg", "nextafter", "polygamma", "population_count", "pow", "real",
    "reciprocal", "reduce_max", "reduce_min", "reduce_prod", "reduce_sum", "rem", "reshape", "rev",
    "round", "select", "select_n", "shift_left", "shift_right_arithmetic", "sign", "sin", "sinh",
    "sort", "sort_key_val", "split", "sqrt", "square", "squeeze", "sub", "tan", "tanh", "top_k",
    "transpose",
]  # fmt: skip

sub, neg, rem = pnp.subtract, pnp.negative, pnp.fmod
max, min, integer_pow, is_finite = pnp.maximum, pnp.minimum, pnp.power, pnp.isfinite
eq, ne, lt, le, gt, ge = (
    pnp.equal,
    pnp.not_equal,
    pnp.less,
    pnp.less_equal,
    pnp.greater,
    pnp.greater_equal,
)
shift_left, shift_right_arithmetic, population_count = (
    pnp.left_shift,
    pnp.right_shift,
    pnp.bitwise_count,
)
erf_inv, lgamma, igamma, igammac = (
    special.erfinv,
    special.gammaln,
    special.gammainc,
    special.gammaincc,
)
bessel_i0e, bessel_i1e = special.i0e, special.i1e
batch_matmul = pnp.matmul

DotAxes: TypeAlias = tuple[tuple[Ints, Ints], tuple[Ints, Ints]]


class Precision(enum.Enum):
    """The precision of a matrix product on an accelerator."""

    DEFAULT, HIGH, HIGHEST = range(3)


class RoundingMethod(enum.IntEnum):
    """Where `round` takes a half."""

    AWAY_FROM_ZERO, TO_NEAREST_EVEN = range(2)


@composite
def convert_element_type(operand: ArrayLike, new_dtype: DTypeLike) -> Array:
    """`astype`, except that a Python integer that does not fit wraps round as an array's does."""
    return pnp.astype(as_array(operand, "convert_element_type")._with_weak_type(False), new_dtype)


@composite
def bitcast_convert_type(operand: ArrayLike, new_dtype: DTypeLike) -> Array:
    """The same bits as another real dtype. A last axis comes or goes if the widths differ."""
    x, dtype = (
        as_array(operand, "bitcast_convert_type"),
        dtypes.resolve(new_dtype, "bitcast_convert_type"),
    )
    old, new = np.dtype(f"u{x.itemsize}"), np.dtype(f"u{dtype.itemsize}")
    words = bits.bitcast(x, dtype=old)
    if old.itemsize > new.itemsize:
        words = cast(
            words[..., None] >> np.arange(0, 8 * old.itemsize, 8 * new.itemsize, dtype=old), new
        )
    elif old.itemsize < new.itemsize:
        ratio = new.itemsize // old.itemsize
        parts = words.reshape(*x.shape[:-1], sum(x.shape[-1:]) // ratio, ratio).astype(new)
        words = pnp.sum(
            parts << np.arange(0, 8 * new.itemsize, 8 * old.itemsize, dtype=new), -1, new
        )
        words = words.squeeze(-1) if words.shape[-1] == 1 else words
    return bits.bitcast(words, dtype=dtype)


@binary
def div(x: Array, y: Array, /) -> Array:
    """`x / y`, which for integers rounds towards zero."""
    return x / y if is_inexact(pnp.result_type(x, y)) else (x - pnp.fmod(x, y)) // y


@composite
def round(x: ArrayLike, rounding_method: int = RoundingMethod.AWAY_FROM_ZERO) -> Array:
    """The nearest whole number. By default, a half goes away from zero."""
    if RoundingMethod(rounding_method) is RoundingMethod.TO_NEAREST_EVEN:
        return pnp.round(x)
    whole = pnp.trunc(x)
    return pnp.where(abs(pnp.subtract(x, whole)) == 0.5, whole + sign(x), pnp.round(x))


@composite
def clamp(min: ArrayLike, x: ArrayLike, max: ArrayLike) -> Array:
    """`x` between two limits, or `max` if they cross. At a limit, its derivative is zero."""
    raised = pnp.where(pnp.greater(x, min) | pnp.isnan(x), x, min)
    return pnp.where(pnp.less(raised, max) | pnp.isnan(raised), raised, max)


@composite
def select(pred: ArrayLike, on_true: ArrayLike, on_false: ArrayLike) -> Array:
    """`where`."""
    return pnp.where(pred, on_true, on_false)


@composite
def select_n(which: ArrayLike, *cases: ArrayLike) -> Array:
    """Entry by entry, the case that `which` numbers."""
    return pnp.choose(pnp.astype(which, int), cases, mode="clip")


@composite
def broadcast(operand: ArrayLike, sizes: Ints) -> Array:
    """The array repeated along new leading axes."""
    return pnp.broadcast_to(operand, as_ints(sizes) + pnp.shape(operand))


@composite
def broadcast_in_dim(operand: ArrayLike, shape: Ints, broadcast_dimensions: Ints) -> Array:
    """The array stretched to a shape, in which its axes stand at `broadcast_dimensions`."""
    name = "broadcast_in_dim"
    x, lengths = as_array(operand, name), as_shape(shape, name)
    own = distinct_axes(as_ints(broadcast_dimensions), len(lengths), name)
    if len(own) != x.ndim:
        raise ShapeError(f"{name}: {x.type} needs a place for each axis, but got {own}.")
    ordered = pnp.transpose(x, sorted(range(x.ndim), key=own.__getitem__))
    new = [axis for axis in range(len(lengths)) if axis not in own]
    return pnp.broadcast_to(pnp.expand_dims(ordered, new), lengths)


@composite
def reshape(operand: ArrayLike, new_sizes: Ints, dimensions: Ints | None = None) -> Array:
    """`reshape`, after putting the axes in the order `dimensions`."""
    return pnp.reshape(
        operand if dimensions is None else pnp.transpose(operand, dimensions), new_sizes
    )


@composite
def transpose(operand: ArrayLike, permutation: Ints) -> Array:
    """The axes in this order."""
    return pnp.transpose(operand, permutation)


@composite
def rev(operand: ArrayLike, dimensions: Ints) -> Array:
    """These axes reversed."""
    return pnp.flip(operand, dimensions)


@composite
def squeeze(array: ArrayLike, dimensions: Ints) -> Array:
    """Without these axes of length 1."""
    return pnp.squeeze(array, dimensions)


@composite
def expand_dims(array: ArrayLike, dimensions: Ints) -> Array:
    """With new axes of length 1 at these places."""
    return pnp.expand_dims(array, dimensions)


@composite
def concatenate(operands: Sequence[ArrayLike], dimension: int) -> Array:
    """The arrays joined along an axis."""
    return pnp.concatenate(operands, dimension)


@composite
def iota(dtype: DTypeLike, size: int) -> Array:
    """`arange`."""
    return pnp.arange(size, dtype=dtype)


@composite
def broadcasted_iota(dtype: DTypeLike, shape: Ints, dimension: int) -> Array:
    """Each entry's position along one axis."""
    return broadcast_in_dim(iota(dtype, as_ints(shape)[dimension]), shape, (dimension,))


@composite
def dot_general(
    lhs: ArrayLike,
    rhs: ArrayLike,
    dimension_numbers: DotAxes,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """A product given by `(contracted, batch)`, each a pair of the two arrays' axes."""
    left = [opt_einsum.get_symbol(n) for n in range(pnp.ndim(lhs))]
    right = [opt_einsum.get_symbol(len(left) + n) for n in range(pnp.ndim(rhs))]
    for ours, theirs in dimension_numbers:
        for a, b in zip(as_ints(ours), as_ints(theirs), strict=True):
            right[b] = left[a]
    batch = [left[axis] for axis in as_ints(dimension_numbers[1][0])]
    free = [label for label in left + right if (label in left) != (label in right)]
    subscripts = f"{''.join(left)},{''.join(right)}->{''.join(batch + free)}"
    return pnp.einsum(
        subscripts, lhs, rhs, precision=precision, preferred_element_type=preferred_element_type
    )


@composite
def dot(
    lhs: ArrayLike,
    rhs: ArrayLike,
    *,
    dimension_numbers: DotAxes | None = None,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """`pnp.dot`, or `dot_general` if there are `dimension_numbers`."""
    if dimension_numbers is None:
        return pnp.dot(lhs, rhs, precision=precision, preferred_element_type=preferred_element_type)
    return dot_general(lhs, rhs, dimension_numbers, precision, preferred_element_type)


def _reducing(name: str) -> Callable[[ArrayLike, Ints], Array]:
    def reduce(operand: ArrayLike, axes: Ints) -> Array:
        return pnp.astype(getattr(pnp, name)(operand, axes), pnp.result_type(operand))

    return documented(reduce, f"reduce_{name}", f"`{name}` over these axes, in the same dtype.")


def _running(primitive: Primitive) -> Callable[..., Array]:
    def run(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
        x = as_array(operand, primitive.name)
        return primitive(x, axis=one_axis(axis, x.ndim, primitive.name), reverse=bool(reverse))

    return documented(run, primitive.name, f"The running `{primitive.name[3:]}` along an axis.")


reduce_sum, reduce_prod, reduce_max, reduce_min = map(_reducing, ["sum", "prod", "max", "min"])
cumsum, cumprod = _running(cumulative.cumsum), _running(cumulative.cumprod)
cummax, cummin = _running(cumulative.cummax), _running(cumulative.cummin)


@composite
def cumlogsumexp(operand: ArrayLike, axis: int = 0, reverse: bool = False) -> Array:
    """The running `logsumexp` along an axis."""
    x = floating(as_array(operand, "cumlogsumexp"))
    return as_array(associative_scan(pnp.logaddexp, x, reverse, axis), "cumlogsumexp")


@composite
def argmax(operand: ArrayLike, axis: int, index_dtype: DTypeLike) -> Array:
    """The position of the first largest entry along an axis."""
    return pnp.argmax(operand, axis).astype(index_dtype)


@composite
def argmin(operand: ArrayLike, axis: int, index_dtype: DTypeLike) -> Array:
    """The position of the first smallest entry along an axis."""
    return pnp.argmin(operand, axis).astype(index_dtype)


@composite
def sort(
    operand: ArrayLike | Sequence[ArrayLike],
    dimension: int = -1,
    is_stable: bool = True,
    num_keys: int = 1,
) -> Array | tuple[Array, ...]:
    """An array in order, or a tuple of arrays in the order of the first `num_keys`."""
    if not isinstance(operand, tuple | list):
        return pnp.sort(operand, dimension)
    order = pnp.lexsort(operand[:num_keys][::-1], dimension)
    return tuple(pnp.take_along_axis(x, order, dimension) for x in operand)


@composite
def sort_key_val(
    keys: ArrayLike, values: ArrayLike, dimension: int = -1, is_stable: bool = True
) -> tuple[Array, Array]:
    """Both arrays, in the order of the keys."""
    if pnp.shape(keys) != pnp.shape(values):
        raise ShapeError(
            f"sort_key_val: the shapes {pnp.shape(keys)} and {pnp.shape(values)} differ."
        )
    first, second = sort((keys, values), dimension)
    return first, second


@composite
def split(operand: ArrayLike, sizes: Ints, axis: int = 0) -> list[Array]:
    """Consecutive parts of these lengths, which make up the whole axis."""
    lengths, shape = as_shape(sizes, "split"), pnp.shape(operand)
    if not lengths or sum(lengths) != shape[one_axis(axis, len(shape), "split")]:
        raise ShapeError(f"split: the sizes {lengths} do not add up to axis {axis} of {shape}.")
    return pnp.split(operand, list(accumulate(lengths[:-1])), axis)


@composite
def top_k(operand: ArrayLike, k: int, *, axis: int = -1) -> tuple[Array, Array]:
    """The `k` largest entries along an axis, from the largest down, and their positions.

    >>> pb.lax.top_k(pnp.array([1.0, 7.0, 3.0]), 2)
    (Array([7., 3.]), Array([1, 2], dtype=int32))
    """
    x = pnp.moveaxis(operand, axis, -1)
    if not 0 <= k <= x.shape[-1] or x.dtype.kind == "c":
        raise ValueError(f"top_k: cannot take {k} of the {x.shape[-1]} entries of {x.dtype.name}.")
    if x.shape[-1] > 2**31:
        raise ValueError(f"top_k: its int32 positions cannot count {x.shape[-1]} entries.")
    positions = top_positions(x, k=operator.index(k))
    values = gather_along(x, positions, x.ndim - 1)
    return pnp.moveaxis(values, -1, axis), pnp.moveaxis(
        cast(positions, np.dtype(np.int32)), -1, axis
    )
