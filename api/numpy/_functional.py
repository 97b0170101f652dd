"""Applying a function of your own over an array, by `vmap` rather than a Python loop."""

import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from numpy.typing import DTypeLike

import pullback.numpy as pnp
from pullback._arrays import ArrayLike, as_array, common_shape, describe
from pullback._axes import Ints, as_ints, distinct_axes, one_axis
from pullback._boundary import Function, check_callable, named_like, public
from pullback._plain import composite
from pullback._vmap import vmap
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import merge, omit, pick

__all__ = ["apply_along_axis", "apply_over_axes", "fromfunction", "piecewise", "vectorize"]

_CORE = re.compile(r"\(([\w,]*)\)")


def _core_axes(signature: str | None, count: int) -> list[list[str]]:
    if signature is None:
        return [[]] * count
    terms = _CORE.findall(signature.replace(" ", "").partition("->")[0])
    if "->" not in signature or len(terms) != count:
        raise TypeError(
            f'vectorize: {signature!r} is not a signature like "(m,n),(n)->(m)" for {count} '
            "arguments."
        )
    return [term.split(",") if term else [] for term in terms]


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

    def vectorized(*args: object, **kwargs: object) -> object:
        if names := sorted(set(kwargs) - fixed):
            raise TypeError(f"vectorize: pass {names} by position, or name them in `excluded`.")
        mapped = [n not in fixed and x is not None for n, x in enumerate(args)]
        arrays = [as_array(x, "vectorize") for x in pick(args, mapped)]
        lengths: dict[str, int] = {}
        outer = []
        for x, labels in zip(arrays, _core_axes(signature, len(arrays))):
            split = x.ndim - len(labels)
            if split < 0 or any(
                lengths.setdefault(*pair) != pair[1] for pair in zip(labels, x.shape[split:])
            ):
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
            return pyfunc(*merge(mapped, chosen, omit(args, mapped)), **kwargs)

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
    each = vectorize(
        lambda line: pnp.asarray(as_array(func1d(line, *args, **kwargs), "apply_along_axis")),
        signature="(n)->()",
    )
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
