"""`einsum`, as a sequence of products of two arrays."""

from collections import Counter
from collections.abc import Callable, Sequence
from string import ascii_letters
from typing import cast as cast_type

from numpy.typing import DTypeLike

from pullback._frontend.arrays import ArrayLike, as_array
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import public
from pullback._frontend.operations import operation
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.lazy import opt_einsum
from pullback.core.types import INDEX, Axes, DType, Shape
from pullback.numpy._products import (
    Term,
    common_operands,
    product_settings,
    summed_down,
    term_product,
    unstretched,
)
from pullback.primitives.indexing.gather import gather
from pullback.primitives.linalg.dot import fresh_label
from pullback.primitives.structural.layout import iota, permuted

__all__ = ["einsum", "einsum_path"]


def _arranged(term: Term, labels: str) -> Array:
    return permuted(term[0], tuple(map(term[1].index, labels)))


def _diagonals(term: Term) -> Term:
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


def _parse(subscripts: str, arrays: Sequence[Array]) -> tuple[list[Term], str]:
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


def _check_lengths(terms: Sequence[Term], subscripts: str) -> None:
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
    terms, result = _parse(subscripts, common_operands(arrays, dtype))
    for term in terms:
        _check_lengths([term], subscripts)
    terms = unstretched([_diagonals(term) for term in terms])
    _check_lengths(terms, subscripts)
    for step in _contraction_order(terms, result, optimize):
        chosen = [terms.pop(position) for position in sorted(step, reverse=True)]
        while len(chosen) > 1:
            left, right = chosen.pop(), chosen.pop()
            later = result + "".join(labels for _, labels in terms + chosen)
            labels = "".join(c for c in dict.fromkeys(left[1] + right[1]) if c in later)
            labels = labels if terms or chosen else result
            chosen.append((term_product(left, right, labels, precision), labels))
        terms += chosen
    return _arranged(summed_down(terms[0], result), result)


def _contraction_order(
    terms: Sequence[Term], result: str, optimize: object
) -> Sequence[Sequence[int]]:
    if len(terms) < 3 or optimize is False:
        return [range(len(terms))]
    if isinstance(optimize, tuple):
        return optimize
    equation = f"{','.join(labels for _, labels in terms)}->{result}"
    return _search(equation, [x.shape for x, _ in terms], optimize)[0]


def _search(equation: str, shapes: Sequence[Shape], optimize: object) -> tuple[list[Axes], object]:
    search = cast_type(Callable[..., tuple[list[Axes], object]], opt_einsum.contract_path)
    return search(equation, *shapes, shapes=True, optimize=optimize)


def _spell(labels: object) -> str:
    if not isinstance(labels, Sequence):
        raise TypeError(
            "einsum: expected a string of subscripts first, or a list after each operand."
        )
    return "".join(
        "..." if label is ... else (ascii_letters[26:] + ascii_letters)[label] for label in labels
    )


def _written_out(
    first: str | ArrayLike, rest: tuple[ArrayLike, ...]
) -> tuple[str, tuple[ArrayLike, ...]]:
    """Subscripts and operands, from arguments that may instead give a list after each operand."""
    if isinstance(first, str):
        return first, rest
    items = (first, *rest)
    result = f"->{_spell(items[-1])}" if len(items) % 2 else ""
    return ",".join(map(_spell, items[1::2])) + result, items[:-1:2]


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
    subscripts, operands = _written_out(subscripts, operands)
    order = (
        optimize
        if isinstance(optimize, str | bool)
        else tuple(tuple(step) for step in optimize if not isinstance(step, str))
    )
    settings = product_settings("einsum", precision, preferred_element_type)
    return _einsum(*operands, subscripts=subscripts, optimize=order, **settings)


@public
def einsum_path(
    subscripts: str | ArrayLike,
    /,
    *operands: ArrayLike,
    optimize: str | bool | Sequence[Sequence[int]] = "auto",
) -> tuple[list[Axes], object]:
    """The order in which `einsum` would multiply, which it takes as `optimize`, and a report."""
    subscripts, operands = _written_out(subscripts, operands)
    shapes = [as_array(x, "einsum_path").shape for x in operands]
    return _search(subscripts, shapes, optimize)
