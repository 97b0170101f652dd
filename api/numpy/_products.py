"""Matrix products and `einsum`, all reduced to the `dot` primitive."""

from collections import Counter
from collections.abc import Callable, Sequence
from string import ascii_letters
from typing import TypeAlias
from typing import cast as cast_type

from numpy.typing import DTypeLike

from pullback import _dtypes
from pullback._arrays import ArrayLike, common_shape, promoted
from pullback._axes import refuse
from pullback._boundary import public
from pullback._operation import operation
from pullback.core.array import Array
from pullback.core.config import CHOICES, options
from pullback.core.errors import ShapeError
from pullback.core.lazy import opt_einsum
from pullback.core.types import BOOL, INDEX, Axes, DType
from pullback.numpy._elementwise import multiply
from pullback.numpy._shapes import ravel
from pullback.primitives.casts import cast
from pullback.primitives.dot import dot as dot_primitive
from pullback.primitives.dot import fresh_label
from pullback.primitives.gather import gather
from pullback.primitives.layout import iota, permuted, reshaped
from pullback.primitives.sums import summed

__all__ = ["dot", "einsum", "matmul", "outer"]

# An array, and a label for each of its axes.
_Term: TypeAlias = tuple[Array, str]
_JAX_PRECISIONS = {
    "float32": "highest",
    "tensorfloat32": "high",
    "bfloat16": "default",
    "fastest": "default",
}


def _settings(name: str, precision: object, dtype: DTypeLike | None) -> dict[str, object]:
    if precision is None:
        chosen = options.matmul_precision
    else:
        chosen = str(getattr(precision, "name", precision)).lower()
        chosen = _JAX_PRECISIONS.get(chosen, chosen)
        if chosen not in CHOICES["matmul_precision"]:
            raise ValueError(
                f"{name}: precision must be one of {CHOICES['matmul_precision']}, not "
                f"{precision!r}."
            )
    return {"precision": chosen, "dtype": None if dtype is None else _dtypes.resolve(dtype, name)}


def _arranged(term: _Term, labels: str) -> Array:
    return permuted(term[0], tuple(map(term[1].index, labels)))


def _summed_down(term: _Term, needed: str) -> _Term:
    x, labels = term
    axes = tuple(axis for axis, label in enumerate(labels) if label not in needed)
    return summed(x, axes), "".join(label for label in labels if label in needed)


def _diagonals(term: _Term) -> _Term:
    """A term without repeated labels."""
    x, labels = term
    for label, count in Counter(labels).items():
        if count > 1:
            order = tuple(sorted(range(len(labels)), key=lambda axis: labels[axis] != label))
            positions = iota(shape=(x.shape[order[0]],), axis=0, dtype=INDEX)
            x, labels = (
                gather(permuted(x, order), *[positions] * count),
                label + labels.replace(label, ""),
            )
    return x, labels


def _unstretched(terms: Sequence[_Term]) -> list[_Term]:
    """The terms without the axes of length 1 that broadcast against longer ones."""
    longer = {label for x, labels in terms for label, n in zip(labels, x.shape) if n != 1}
    result = []
    for x, labels in terms:
        kept = [(label, n) for label, n in zip(labels, x.shape) if n != 1 or label not in longer]
        result.append((reshaped(x, tuple(n for _, n in kept)), "".join(label for label, _ in kept)))
    return result


def _product(left: _Term, right: _Term, result: str, precision: str) -> Array:
    (x, x_labels), (y, y_labels) = (
        _summed_down(left, right[1] + result),
        _summed_down(right, left[1] + result),
    )
    subscripts = f"{x_labels},{y_labels}->{result}"
    if x.dtype == BOOL:
        counts = dot_primitive(
            cast(x, INDEX), cast(y, INDEX), subscripts=subscripts, precision=precision
        )
        return cast(counts, BOOL)
    return dot_primitive(x, y, subscripts=subscripts, precision=precision)


def _operands(arrays: Sequence[Array], dtype: DType | None) -> list[Array]:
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
    x, y = _operands([x, y], dtype)
    lanes = ascii_letters[26:][: len(common_shape([x.shape[:-2], y.shape[:-2]], "matmul"))]
    left, right = _unstretched(
        [(x, (lanes + "ij")[-x.ndim :]), (y, (lanes + "jk")[-y.ndim :] if y.ndim > 1 else "j")]
    )
    return _product(left, right, lanes + "i" * (x.ndim > 1) + "k" * (y.ndim > 1), precision)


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
    return _matmul(a, b, **_settings("matmul", precision, preferred_element_type))


@operation
def _dot(x: Array, y: Array, /, *, precision: str, dtype: DType | None) -> Array:
    x, y = _operands([x, y], dtype)
    if not x.ndim or not y.ndim:
        return multiply(x, y)
    _check_inner("dot", x, y)
    rows, columns = ascii_letters[: x.ndim - 1], ascii_letters[26:][: y.ndim - 1]
    right = (y, columns[:-1] + "z" + columns[-1:])
    return _product((x, rows + "z"), right, rows + columns, precision)


@public
def dot(
    a: ArrayLike,
    b: ArrayLike,
    *,
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """The sum of products over the last axis of `a` and the last but one of `b`."""
    return _dot(a, b, **_settings("dot", precision, preferred_element_type))


@public
def outer(a: ArrayLike, b: ArrayLike, out: None = None) -> Array:
    """The product of every entry of `a` with every entry of `b`, as a matrix."""
    refuse("outer", out=out)
    return multiply(ravel(a)[:, None], ravel(b))


def _parse(subscripts: str, arrays: Sequence[Array]) -> tuple[list[_Term], str]:
    """The terms and the result's labels, with each ellipsis spelled out."""
    text, arrow, result = subscripts.replace(" ", "").partition("->")
    written = text.split(",")
    if len(written) != len(arrays):
        raise ValueError(
            f"einsum: {subscripts!r} has {len(written)} terms, for {len(arrays)} operands."
        )
    hidden = [x.ndim - len(term.replace("...", "")) for term, x in zip(written, arrays)]
    spare = ""
    for _ in range(max(hidden)):
        spare += fresh_label(subscripts + spare)
    terms = []
    for term, x, count in zip(written, arrays, hidden):
        labels = term.replace("...", spare[len(spare) - count :], 1)
        if len(labels) != x.ndim or not all(map(str.isalpha, labels)):
            raise ShapeError(
                f"einsum: the term {term!r} must have a letter for each axis of {x.type}."
            )
        terms.append((x, labels))
    if not arrow:
        result = "..." + "".join(sorted(c for c in text if c.isalpha() and text.count(c) == 1))
    result = result.replace("...", spare, 1)
    if len(set(result)) < len(result) or not set(result) <= {
        c for _, labels in terms for c in labels
    }:
        raise ValueError(
            f"einsum: each label after -> must stand there once, and in an operand: {subscripts!r}."
        )
    return terms, result


def _check_lengths(terms: Sequence[_Term], subscripts: str) -> None:
    lengths: dict[str, int] = {}
    for x, labels in terms:
        for label, n in zip(labels, x.shape):
            if lengths.setdefault(label, n) != n:
                shown = repr(label) if label in subscripts else "'...'"
                raise ShapeError(
                    f"einsum: in {subscripts!r}, {shown} has both length {lengths[label]} and "
                    f"length {n}."
                )


@operation
def _einsum(
    *arrays: Array, subscripts: str, optimize: object, precision: str, dtype: DType | None
) -> Array:
    terms, result = _parse(subscripts, _operands(arrays, dtype))
    for term in terms:
        _check_lengths([term], subscripts)
    terms = _unstretched([_diagonals(term) for term in terms])
    _check_lengths(terms, subscripts)
    for step in _contraction_order(terms, result, optimize):
        chosen = [terms.pop(position) for position in sorted(step, reverse=True)]
        while len(chosen) > 1:
            left, right = chosen.pop(), chosen.pop()
            later = result + "".join(labels for _, labels in terms + chosen)
            labels = "".join(c for c in dict.fromkeys(left[1] + right[1]) if c in later)
            labels = labels if terms or chosen else result
            chosen.append((_product(left, right, labels, precision), labels))
        terms += chosen
    return _arranged(_summed_down(terms[0], result), result)


def _contraction_order(
    terms: Sequence[_Term], result: str, optimize: object
) -> Sequence[Sequence[int]]:
    if len(terms) < 3 or optimize is False:
        return [range(len(terms))]
    if isinstance(optimize, tuple):
        return [step for step in optimize if step != "einsum_path"]
    search = cast_type(Callable[..., tuple[list[Axes], object]], opt_einsum.contract_path)
    equation = f"{','.join(labels for _, labels in terms)}->{result}"
    return search(equation, *(x.shape for x, _ in terms), shapes=True, optimize=optimize)[0]


def _spell(labels: object) -> str:
    if not isinstance(labels, Sequence):
        raise TypeError(
            "einsum: expected a string of subscripts first, or a list after each operand."
        )
    return "".join(
        "..." if label is ... else (ascii_letters[26:] + ascii_letters)[label] for label in labels
    )


@public
def einsum(
    subscripts: str | ArrayLike,
    /,
    *operands: ArrayLike,
    out: None = None,
    optimize: str | bool | Sequence[Sequence[int]] = "auto",
    precision: object = None,
    preferred_element_type: DTypeLike | None = None,
) -> Array:
    """A sum of products, written in Einstein's notation, with any number of operands.

    A label that is repeated in one operand takes its diagonal, and `...` stands for broadcast axes.

    >>> pnp.einsum("ii,...j->...", pnp.eye(3), pnp.ones((2, 2)))
    Array([6., 6.])
    """
    refuse("einsum", out=out)
    if not isinstance(subscripts, str):
        items = (subscripts, *operands)
        result = f"->{_spell(items[-1])}" if len(items) % 2 else ""
        subscripts, operands = ",".join(map(_spell, items[1::2])) + result, items[:-1:2]
    order = optimize if isinstance(optimize, str | bool) else tuple(optimize)
    settings = _settings("einsum", precision, preferred_element_type)
    return _einsum(*operands, subscripts=subscripts, optimize=order, **settings)
