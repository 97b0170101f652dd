"""Applying a function of your own over an array, by `vmap` rather than a Python loop."""

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import repeat

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._frontend.arrays import ArrayLike, as_array, common_shape, describe
from pullback._frontend.axes import Ints, as_ints, distinct_axes, one_axis
from pullback._frontend.boundary import Function, check_callable, composite, named_like, public
from pullback._transforms.vmap import vmap
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import merge, omit, pick
from pullback.core.types import Shape

__all__ = ["apply_along_axis", "apply_over_axes", "fromfunction", "piecewise", "vectorize"]

_TERM = r"\((?:\w+(?:,\w+)*,?)?\)"
_TERMS = f"(?:{_TERM}(?:,{_TERM})*)?"
_Terms = list[list[str]]


def _parse(signature: str) -> tuple[_Terms, _Terms]:
    """The labels of the core axes of each argument, and of each result."""
    text = signature.replace(" ", "")
    if not re.fullmatch(f"{_TERMS}->{_TERMS}", text):
        raise ValueError(f'vectorize: {signature!r} is not a signature like "(m,n),(n)->(m)".')
    inputs, outputs = (
        [re.findall(r"\w+", term) for term in re.findall(_TERM, side)] for side in text.split("->")
    )
    return inputs, outputs


def _fits(shape: Shape, labels: Sequence[str], lengths: dict[str, int]) -> bool:
    """Whether each label has the length that it had before. This records those that are new."""
    return len(shape) == len(labels) and all(
        lengths.setdefault(label, length) == length for label, length in zip(labels, shape)
    )


def _check_results(
    result: object, outputs: _Terms, lengths: dict[str, int], signature: str
) -> None:
    results = result if isinstance(result, tuple) else (result,)
    if len(results) != len(outputs):
        raise TypeError(
            f"vectorize: the signature {signature!r} has {len(outputs)} results, but the function "
            f"returned {len(results)}. Return several as a tuple."
        )
    arrays = [as_array(x, "vectorize") for x in results]
    if not all(_fits(x.shape, labels, lengths) for x, labels in zip(arrays, outputs)):
        raise ShapeError(
            f"vectorize: the function returned {describe(arrays)}, which does not fit the "
            f"signature {signature!r} with lengths {lengths}."
        )


@public
def vectorize(
    pyfunc: Function, *, excluded: Iterable[int | str] = (), signature: str | None = None
) -> Function:
    """A function of scalars, or of the core axes in `signature`, that broadcasts like a ufunc.

    >>> pnp.vectorize(pnp.dot, signature="(n),(n)->()")(pnp.eye(2), pnp.array([3.0, 4.0]))
    Array([3., 4.])
    """
    check_callable(pyfunc, "vectorize")
    fixed = frozenset(excluded)
    if not all(isinstance(x, str) or operator.index(x) >= 0 for x in fixed):
        raise ValueError(f"vectorize: `excluded` counts positions from 0, but is {set(fixed)}.")
    inputs, outputs = (None, []) if signature is None else _parse(signature)

    def vectorized(*args: object, **kwargs: object) -> object:
        if names := sorted(set(kwargs) - fixed):
            raise TypeError(f"vectorize: pass {names} by position, or name them in `excluded`.")
        mapped = [n not in fixed and x is not None for n, x in enumerate(args)]
        arrays = [as_array(x, "vectorize") for x in pick(args, mapped)]
        lengths: dict[str, int] = {}
        outer = []
        if inputs is not None and len(inputs) != len(arrays):
            raise TypeError(
                f"vectorize: the signature {signature!r} has {len(inputs)} arguments, but the call "
                f"has {len(arrays)}."
            )
        for x, labels in zip(arrays, inputs or repeat(())):
            split = max(x.ndim - len(labels), 0)
            if not _fits(x.shape[split:], labels, lengths):
                raise ShapeError(
                    f"vectorize: {describe(arrays)} do not fit the signature {signature!r}."
                )
            outer.append(x.shape[:split])
        shape = common_shape(outer, "vectorize")
        # An argument is not mapped over an axis that it lacks, so it is never copied.
        spans = [
            [a == b for a, b in zip((None,) * (len(shape) - len(own)) + own, shape)]
            for own in outer
        ]
        arrays = [
            x.reshape(*pick(shape, span), *x.shape[len(own) :])
            for x, span, own in zip(arrays, spans, outer)
        ]

        def core(*chosen: object) -> object:
            result = pyfunc(*merge(mapped, chosen, omit(args, mapped)), **kwargs)
            if signature is not None:
                _check_results(result, outputs, lengths, signature)
            return result

        function: Function = core
        for flags in reversed(list(zip(*spans))):
            function = vmap(function, tuple(0 if flag else None for flag in flags))
        return function(*arrays)

    return named_like(pyfunc, public(vectorized))


@composite
def apply_along_axis(
    func1d: Function, axis: int, arr: ArrayLike, *args: object, **kwargs: object
) -> Array:
    """A function of vectors applied along an axis, which the axes of its result replace."""
    x = as_array(arr, "apply_along_axis")
    position = one_axis(axis, x.ndim, "apply_along_axis")

    def one(line: Array) -> Array:
        return as_array(func1d(line, *args, **kwargs), "apply_along_axis")._kept()

    each: Function = one
    for _ in range(x.ndim - 1):
        each = vmap(each)
    result = as_array(each(pnp.moveaxis(x, position, -1)), "apply_along_axis")
    new = range(x.ndim - 1, result.ndim)
    return pnp.moveaxis(result, new, range(position, position + len(new)))


@composite
def apply_over_axes(func: Callable[[Array, int], Array], a: ArrayLike, axes: Ints) -> Array:
    """`func(a, axis)` for each axis in turn, keeping those that it removes."""
    x = as_array(a, "apply_over_axes")
    for axis in distinct_axes(as_ints(axes), x.ndim, "apply_over_axes"):
        y = func(x, axis)
        x = y if y.ndim == x.ndim else pnp.expand_dims(y, axis)
    return x


@composite
def fromfunction(
    function: Function, shape: Ints, *, dtype: DTypeLike = float, **kwargs: object
) -> object:
    """The array of `function(i, j, ...)` at each position."""
    return vectorize(partial(function, **kwargs))(*pnp.indices(shape, dtype, sparse=True))


@composite
def piecewise(
    x: ArrayLike,
    condlist: ArrayLike,
    funclist: Sequence[Function | ArrayLike],
    *args: object,
    **kw: object,
) -> Array:
    """Each elementwise function, or value, where its condition is the last to hold.

    One function more than conditions is the default. The others cannot make a derivative NaN.
    """
    points, conditions = as_array(x, "piecewise"), as_array(condlist, "piecewise")
    masks = list(conditions) if conditions.ndim > points.ndim else [conditions]
    if len(funclist) - len(masks) not in (0, 1):
        raise ValueError(f"piecewise: {len(masks)} conditions need as many functions, or one more.")
    pieces = [as_array(f(points, *args, **kw) if callable(f) else f, "piecewise") for f in funclist]
    return pnp.select(
        masks[::-1], pieces[: len(masks)][::-1], pieces[-1] if pieces[len(masks) :] else 0
    ).astype(points.dtype)
