"""Products of vectors, matrices and tensors."""

import operator
from collections.abc import Sequence
from string import ascii_letters
from typing import SupportsIndex, TypeAlias
from typing import cast as cast_type

from numpy.typing import DTypeLike

from pullback._frontend import dtypes
from pullback._frontend.arrays import ArrayLike, as_array, common_shape, promoted
from pullback._frontend.axes import Ints, as_ints, as_shape, distinct_axes, one_axis, refuse
from pullback._frontend.boundary import public
from pullback._frontend.config import CHOICES
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.options import options
from pullback.core.types import BOOL, INDEX, Axes, DType, accumulation_dtype
from pullback.numpy._elementwise import conjugate, multiply
from pullback.numpy._selecting import flat_or_along
from pullback.numpy._shapes import expand_dims, ndim, ravel, stack, with_rank
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.linalg.dot import dot as dot_primitive
from pullback.primitives.structural.layout import move_axis, reshaped
from pullback.primitives.structural.sums import summed

__all__ = [
    "cross", "dot", "inner", "kron", "matmul", "matvec", "outer", "tensordot", "vdot", "vecdot",
    "vecmat",
]  # fmt: skip

# An array, and a label for each of its axes.
Term: TypeAlias = tuple[Array, str]
_JAX_PRECISIONS = {
    "float32": "highest",
    "tensorfloat32": "high",
    "bfloat16": "default",
    "fastest": "default",
}


def _precision(name: str, precision: object) -> str:
    chosen = str(getattr(precision, "name", precision)).lower()
    chosen = _JAX_PRECISIONS.get(chosen, chosen)
    if chosen not in CHOICES["matmul_precision"]:
        raise ValueError(
            f"{name}: precision must be one of {CHOICES['matmul_precision']}, not {precision!r}."
        )
    return chosen


def product_settings(name: str, precision: object, dtype: DTypeLike | None) -> dict[str, object]:
    if precision is None:
        chosen = options.matmul_precision
    elif isinstance(precision, tuple | list) and len(precision) == 2:
        # JAX takes one for each operand.
        pair = (_precision(name, one) for one in precision)
        chosen = max(pair, key=("default", "high", "highest").index)
    else:
        chosen = _precision(name, precision)
    return {"precision": chosen, "dtype": None if dtype is None else dtypes.resolve(dtype, name)}


def summed_down(term: Term, needed: str) -> Term:
    x, labels = term
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    return summed(x, axes), "".join(label for label in labels if label in needed)


def unstretched(terms: Sequence[Term]) -> list[Term]:
    """The terms without the axes of length 1 that broadcast against longer ones."""
    longer = {label for x, labels in terms for label, n in zip(labels, x.shape) if n != 1}
    result = []
    for x, labels in terms:
        kept = [(label, n) for label, n in zip(labels, x.shape) if n != 1 or label not in longer]
        result.append((reshaped(x, tuple(n for _, n in kept)), "".join(label for label, _ in kept)))
    return result


def term_product(left: Term, right: Term, result: str, precision: str) -> Array:
    (x, x_labels), (y, y_labels) = (
        summed_down(left, right[1] + result),
        summed_down(right, left[1] + result),
    )
    subscripts = f"{x_labels},{y_labels}->{result}"
    if x.dtype == BOOL:
        counts = dot_primitive(
            cast(x, INDEX), cast(y, INDEX), subscripts=subscripts, precision=precision
        )
        return cast(counts, BOOL)
    return dot_primitive(x, y, subscripts=subscripts, precision=precision)


def common_operands(arrays: Sequence[Array], dtype: DType | None) -> list[Array]:
    return [cast(x, dtype) for x in arrays] if dtype else promoted(arrays)


def _check_inner(name: str, x: Array, y: Array) -> None:
    if x.shape[-1] != y.shape[-min(y.ndim, 2)]:
        raise ShapeError(
            f"{name}: cannot multiply shapes {x.shape} and {y.shape}: the rows of the first have "
            f"{x.shape[-1]} entries, and the columns of the second {y.shape[-min(y.ndim, 2)]}. "
            "Transpose one, or exchange them."
        )


@operation
def _matmul(x: Array, y: Array, /, *, precision: str, dtype: DType | None) -> Array:
    if not x.ndim or not y.ndim:
        raise ShapeError(
            f"matmul: got shapes {x.shape} and {y.shape}. Multiply by a scalar with *."
        )
    _check_inner("matmul", x, y)
    x, y = common_operands([x, y], dtype)
    lanes = ascii_letters[26:][: len(common_shape([x.shape[:-2], y.shape[:-2]], "matmul"))]
    left, right = unstretched(
        [(x, (lanes + "ij")[-x.ndim :]), (y, (lanes + "jk")[-y.ndim :] if y.ndim > 1 else "j")]
    )
    return term_product(left, right, lanes + "i" * (x.ndim > 1) + "k" * (y.ndim > 1), precision)


@public
def matmul(
    a: ArrayLike,
    b: ArrayLike,
    *,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """`a @ b`: the matrix product of the last two axes, broadcast over the others.

    `precision` is "highest", "high" or "default"; without it, `config.matmul_precision` decides.
    """
    return _matmul(a, b, **product_settings("matmul", precision, preferred_element_type))


@operation
def _dot(x: Array, y: Array, /, *, precision: str, dtype: DType | None) -> Array:
    x, y = common_operands([x, y], dtype)
    if not x.ndim or not y.ndim:
        return multiply(x, y)
    _check_inner("dot", x, y)
    rows, columns = ascii_letters[: x.ndim - 1], ascii_letters[26:][: y.ndim - 1]
    right = (y, columns[:-1] + "z" + columns[-1:])
    return term_product((x, rows + "z"), right, rows + columns, precision)


@public
def dot(
    a: ArrayLike,
    b: ArrayLike,
    *,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """The sum of products over the last axis of `a` and the last but one of `b`."""
    return _dot(a, b, **product_settings("dot", precision, preferred_element_type))


@public
def outer(a: ArrayLike, b: ArrayLike, out: None = None) -> Array:
    """The product of every entry of `a` with every entry of `b`, as a matrix."""
    refuse("outer", out=out)
    return multiply(ravel(a)[:, None], ravel(b))


@operation
def _tensordot(
    x: Array,
    y: Array,
    /,
    *,
    name: str,
    axes: tuple[Axes, Axes],
    precision: str,
    dtype: DType | None,
) -> Array:
    x_axes, y_axes = (distinct_axes(chosen, z.ndim, name) for chosen, z in zip(axes, (x, y)))
    if [x.shape[axis] for axis in x_axes] != [y.shape[axis] for axis in y_axes]:
        raise ShapeError(
            f"{name}: axes {x_axes} of {x.type} and {y_axes} of {y.type} must have equal lengths."
        )
    x, y = common_operands([x, y], dtype)
    x_labels, y_labels = ascii_letters[: x.ndim], list(ascii_letters[26:][: y.ndim])
    for x_axis, y_axis in zip(x_axes, y_axes):
        y_labels[y_axis] = x_labels[x_axis]
    labels = x_labels + "".join(y_labels)
    result = "".join(label for label in labels if labels.count(label) == 1)
    return term_product((x, x_labels), (y, "".join(y_labels)), result, precision)


@public
def tensordot(
    a: ArrayLike,
    b: ArrayLike,
    axes: SupportsIndex | Sequence[Ints] = 2,
    *,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """The sum of products over pairs of axes.

    `axes` is a list for `a` and one for `b`, or a number: the last so many of `a`, and the first of
    `b`.

    >>> pnp.tensordot(pnp.ones((2, 3, 4)), pnp.ones((3, 5)), ([1], [0])).shape
    (2, 4, 5)
    """
    if isinstance(axes, SupportsIndex) and not getattr(axes, "ndim", 0):
        (count,) = as_shape(axes, "tensordot")
        axes = range(-count, 0), range(count)
    pairs = tuple(map(as_ints, cast_type(Sequence[Ints], axes)))
    if len(pairs) != 2:
        raise ValueError(f"tensordot: axes must be a number or a pair of lists, not {axes}.")
    settings = product_settings("tensordot", precision, preferred_element_type)
    return _tensordot(a, b, name="tensordot", axes=pairs, **settings)


@public
def inner(
    a: ArrayLike,
    b: ArrayLike,
    *,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """The sum of products over the last axis of both arrays, with no conjugate."""
    last = (-1,) if ndim(a) and ndim(b) else ()
    settings = product_settings("inner", precision, preferred_element_type)
    return _tensordot(a, b, name="inner", axes=(last, last), **settings)


@operation
def _vecdot(
    x: Array, y: Array, /, *, name: str, axis: int, precision: str, dtype: DType | None
) -> Array:
    x, y = (
        move_axis(z, one_axis(axis, z.ndim, name), z.ndim - 1)
        for z in common_operands([x, y], dtype)
    )
    if x.shape[-1] != y.shape[-1]:
        raise ShapeError(f"{name}: the vectors have {x.shape[-1]} and {y.shape[-1]} entries.")
    lanes = ascii_letters[26:][: len(common_shape([x.shape[:-1], y.shape[:-1]], name))]
    left, right = unstretched([(z, (lanes + "i")[-z.ndim :]) for z in (conjugate(x), y)])
    return term_product(left, right, lanes, precision)


@public
def vecdot(
    x1: ArrayLike,
    x2: ArrayLike,
    /,
    *,
    axis: SupportsIndex = -1,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """The sum of `conj(x1) * x2` along `axis`, broadcast over the other axes."""
    settings = product_settings("vecdot", precision, preferred_element_type)
    return _vecdot(x1, x2, name="vecdot", axis=operator.index(axis), **settings)


@public
def vdot(
    a: ArrayLike,
    b: ArrayLike,
    *,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """The sum of `conj(a) * b`, with both flattened."""
    x, y = (flat_or_along(z, None, "vdot")[0] for z in (a, b))
    settings = product_settings("vdot", precision, preferred_element_type)
    return _vecdot(x, y, name="vdot", axis=0, **settings)


def _require_ranks(name: str, matrix: Array, vector: Array) -> None:
    if matrix.ndim < 2 or vector.ndim < 1:
        raise ShapeError(
            f"{name}: needs a matrix and a vector, not {matrix.type} and {vector.type}."
        )


@public
def matvec(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Matrices in the last two axes of `x1`, times vectors in the last axis of `x2`."""
    matrix, vector = as_array(x1, "matvec"), as_array(x2, "matvec")
    _require_ranks("matvec", matrix, vector)
    return matmul(matrix, vector[..., None])[..., 0]


@public
def vecmat(x1: ArrayLike, x2: ArrayLike, /) -> Array:
    """Conjugated vectors in the last axis of `x1`, times matrices in the last two axes of `x2`."""
    vector, matrix = as_array(x1, "vecmat"), as_array(x2, "vecmat")
    _require_ranks("vecmat", matrix, vector)
    return matmul(conjugate(vector)[..., None, :], matrix)[..., 0, :]


@operation
def _kron(x: Array, y: Array, /) -> Array:
    rank = max(x.ndim, y.ndim)
    x, y = with_rank(x, rank), with_rank(y, rank)
    blocks = expand_dims(x, range(1, 2 * rank, 2)) * expand_dims(y, range(0, 2 * rank, 2))
    return reshaped(blocks, tuple(map(operator.mul, x.shape, y.shape)))


@public
def kron(a: ArrayLike, b: ArrayLike) -> Array:
    """The Kronecker product: a block `a[i, j] * b` for each entry of `a`."""
    return _kron(a, b)


@operation
def _cross(x: Array, y: Array, /, *, axes: Axes) -> Array:
    dtype = dtypes.result_dtype([x, y])
    u, v = (
        list(move_axis(cast(z, accumulation_dtype(dtype)), one_axis(axis, z.ndim, "cross"), 0))
        for z, axis in zip(promoted([x, y]), axes)
    )
    if not {len(u), len(v)} <= {2, 3}:
        raise ShapeError(f"cross: needs vectors of 2 or 3 entries, not {len(u)} and {len(v)}.")
    if len(u) == len(v) == 2:
        return cast(u[0] * v[1] - u[1] * v[0], dtype)

    def component(i: int, j: int) -> Array:
        """`u[i] * v[j] - u[j] * v[i]`, where a third entry that is missing is zero."""
        if i >= len(u) or j >= len(v):
            return -(u[j] * v[i])
        return u[i] * v[j] if j >= len(u) or i >= len(v) else u[i] * v[j] - u[j] * v[i]

    return stack([component(1, 2), component(2, 0), component(0, 1)], axes[2], dtype=dtype)


@public
def cross(
    a: ArrayLike,
    b: ArrayLike,
    axisa: SupportsIndex = -1,
    axisb: SupportsIndex = -1,
    axisc: SupportsIndex = -1,
    axis: SupportsIndex | None = None,
) -> Array:
    """The cross product of vectors along the given axes, all of which `axis` overrides.

    A vector of two entries lies in the plane, and two such give only the third component.
    """
    return _cross(a, b, axes=as_ints((axisa, axisb, axisc) if axis is None else (axis,) * 3))
