"""Reading users' axes and shapes."""

import operator
from collections.abc import Iterable
from typing import SupportsIndex, TypeAlias

import numpy as np

from pullback.core.types import Axes, Shape

Ints: TypeAlias = SupportsIndex | Iterable[SupportsIndex]


def as_ints(value: Ints) -> tuple[int, ...]:
    """One integer or several, as a tuple."""
    if type(value) is int:
        return (value,)
    if isinstance(value, Iterable) and getattr(value, "ndim", None) != 0:
        return tuple(map(operator.index, value))
    assert not isinstance(value, Iterable) or isinstance(value, SupportsIndex)
    return (operator.index(value),)


def optional_ints(value: Ints | None) -> tuple[int, ...] | None:
    return None if value is None else as_ints(value)


def as_shape(value: Ints, name: str) -> Shape:
    shape = as_ints(value)
    if any(length < 0 for length in shape):
        raise ValueError(f"{name}: a shape cannot have a negative length, but got {shape}.")
    return shape


def one_axis(axis: SupportsIndex, ndim: int, name: str) -> int:
    """An axis, counted from the start."""
    position = operator.index(axis)
    if not -ndim <= position < ndim:
        raise np.exceptions.AxisError(position, ndim, name)
    return position % ndim


def distinct_axes(axes: Axes, ndim: int, name: str) -> Axes:
    positions = tuple([one_axis(axis, ndim, name) for axis in axes])
    if len(set(positions)) < len(positions):
        raise ValueError(f"{name}: an axis is repeated in {axes}.")
    return positions


def reduction_axes(axes: Axes | None, ndim: int, name: str) -> Axes:
    """Sorted axes, where None means all."""
    return tuple(range(ndim)) if axes is None else tuple(sorted(distinct_axes(axes, ndim, name)))


def refuse(name: str, **unsupported: object) -> None:
    """Raise if any of these parameters, which NumPy or JAX has, was given."""
    for parameter, value in unsupported.items():
        if value is not None:
            advice = " Arrays are immutable: use the result." if parameter == "out" else ""
            raise NotImplementedError(f"{name}: `{parameter}` is not supported.{advice}")
