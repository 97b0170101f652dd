"""Communication along a named axis of `vmap` or `shard_map`. Each function takes a tree of arrays.

An `axis_name` may be a tuple of names, whose lanes are then numbered with the last the quickest.
"""

import operator
from collections.abc import Callable, Hashable, Iterable
from functools import reduce

import numpy as np

import pullback.numpy as pnp
from pullback._frontend.axes import one_axis, refuse
from pullback._frontend.boundary import composite, public
from pullback._frontend.trees import FlatTree
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.named_axes import NamedAxes
from pullback.core.trace import active
from pullback.core.types import BOOL
from pullback.primitives.elementwise.casts import cast
from pullback.primitives.parallel import collectives, replication
from pullback.primitives.parallel.blocks import lanes_of
from pullback.primitives.structural.layout import move_axis, reshaped

__all__ = [
    "all_gather", "all_to_all", "axis_index", "axis_size", "pcast", "pmax", "pmean", "pmin",
    "ppermute", "psum", "psum_scatter",
]  # fmt: skip

Names = Hashable | list[Hashable]


def _axes(axis_name: Names, name: str, groups: object = None) -> NamedAxes:
    refuse(name, axis_index_groups=groups)
    names = axis_name if isinstance(axis_name, tuple | list) else [axis_name]
    bound = {axis.name: axis for axis in active.axes}
    for one in names:
        if one not in bound:
            raise NameError(
                f"{name}: unbound axis name {one!r}; the names here are {list(bound)}. Call it "
                f"inside vmap(f, axis_name={one!r}), or a shard_map whose mesh has that axis."
            )
    if len(set(names)) < len(names):
        raise ValueError(f"{name}: an axis is repeated in {axis_name}.")
    return tuple(bound[one] for one in names)


def _each(x: object, name: str, function: Callable[[Array, int], Array]) -> object:
    """The function of each array and its number of axes, of which a key's words have one more."""
    given = FlatTree.of(x, f"{name}: x")
    hidden = tree.key_words(given.structure)
    return given.holding([function(y, y.ndim - flag) for y, flag in zip(given.arrays, hidden)])


def _numbers(x: object, name: str, function: Callable[[Array], Array]) -> object:
    if any(tree.key_words(tree.flatten(x)[1])):
        raise TypeError(f"{name}: random keys cannot be combined. Move them with all_gather.")
    return _each(x, name, lambda y, _: function(y))


def _countable(x: Array) -> Array:
    return cast(x, np.dtype(np.int32)) if x.dtype == BOOL else x


@public
def axis_size(axis_name: Names) -> int:
    """The number of lanes or devices along the axis, as a Python integer."""
    return lanes_of(_axes(axis_name, "axis_size"))


@public
def axis_index(axis_name: Names) -> Array:
    """This lane's or device's position along the axis."""
    index = pnp.zeros((), np.int32)
    for axis in _axes(axis_name, "axis_index"):
        index = index * axis.size + collectives.axis_index(axes=(axis,))
    return index


@composite
def psum(x: object, axis_name: Names, *, axis_index_groups: None = None) -> object:
    """The sum over the axis, in every lane. Booleans are counted.

    >>> pb.vmap(lambda x: x / pb.lax.psum(x, "i"), axis_name="i")(pnp.array([1.0, 3.0]))
    Array([0.25, 0.75])
    """
    axes = _axes(axis_name, "psum", axis_index_groups)
    if type(x) is int or type(x) is float:
        # `psum(1, name)` is an older way to write `axis_size`, so must serve as a shape.
        return x * lanes_of(axes)
    return _numbers(x, "psum", lambda y: collectives.summed_over(_countable(y), axes))


@composite
def pmean(x: object, axis_name: Names, *, axis_index_groups: None = None) -> object:
    """The mean over the axis, in every lane."""
    axes = _axes(axis_name, "pmean", axis_index_groups)
    return _numbers(
        x, "pmean", lambda y: collectives.summed_over(_countable(y), axes) / lanes_of(axes)
    )


def _gathered(x: Array, axes: NamedAxes, varying: bool) -> Array:
    stacked = reduce(lambda y, axis: collectives.all_gather(y, axes=(axis,)), reversed(axes), x)
    stacked = reshaped(stacked, (lanes_of(axes), *x.shape))
    return stacked if varying else replication.pcast(stacked, axes=axes, varying=False)


@composite
def pmax(x: object, axis_name: Names, *, axis_index_groups: None = None) -> object:
    """The `max` of an `all_gather`, so it keeps NaN, and ties share its derivative."""
    axes = _axes(axis_name, "pmax", axis_index_groups)
    return _numbers(x, "pmax", lambda y: _gathered(y, axes, varying=False).max(0))


@composite
def pmin(x: object, axis_name: Names, *, axis_index_groups: None = None) -> object:
    """The smallest over the axis, like `pmax`."""
    axes = _axes(axis_name, "pmin", axis_index_groups)
    return _numbers(x, "pmin", lambda y: _gathered(y, axes, varying=False).min(0))


def _joined(parts: Array, axis: int, tiled: bool) -> Array:
    """The parts along the first axis, stacked at `axis` or if `tiled` concatenated along it."""
    y = move_axis(parts, 0, axis)
    if not tiled:
        return y
    return reshaped(y, (*y.shape[:axis], y.shape[axis] * y.shape[axis + 1], *y.shape[axis + 2 :]))


def _parts(x: Array, axis: int, axes: NamedAxes, tiled: bool, name: str) -> Array:
    """Undo `_joined`, with a first axis for each of the named axes."""
    count, length = lanes_of(axes), x.shape[axis]
    if length % count if tiled else length != count:
        raise ShapeError(
            f"{name}: axis {axis} of {x.type} must be {'a multiple of ' * tiled}{count}, the size "
            f"of {list(axes)}{'' if tiled else ', unless tiled=True'}."
        )
    if tiled:
        x = reshaped(x, (*x.shape[:axis], count, length // count, *x.shape[axis + 1 :]))
    x = move_axis(x, axis, 0)
    return reshaped(x, (*(named.size for named in axes), *x.shape[1:]))


@composite
def all_gather(
    x: object,
    axis_name: Names,
    *,
    axis_index_groups: None = None,
    axis: int = 0,
    tiled: bool = False,
    to: str = "varying",
) -> object:
    """All the lanes' values, stacked along a new `axis`, or if `tiled` concatenated along it.

    As in JAX, `shard_map` counts the result as replicated only if `to` is "invarying".
    """
    axes = _axes(axis_name, "all_gather", axis_index_groups)
    if to not in ("varying", "invarying"):
        raise ValueError(f"all_gather: `to` must be 'varying' or 'invarying', not {to!r}.")

    def gather(y: Array, ndim: int) -> Array:
        position = one_axis(axis, ndim + (not tiled), "all_gather")
        return _joined(_gathered(y, axes, to == "varying"), position, tiled)

    return _each(x, "all_gather", gather)


@composite
def psum_scatter(
    x: object,
    axis_name: Names,
    *,
    scatter_dimension: int = 0,
    axis_index_groups: None = None,
    tiled: bool = False,
) -> object:
    """This lane's part of the sum: an entry along `scatter_dimension`, or if `tiled` a block."""
    name = "psum_scatter"
    axes = _axes(axis_name, name, axis_index_groups)

    def scatter(y: Array) -> Array:
        y = _parts(
            _countable(y), one_axis(scatter_dimension, y.ndim, name), axes, bool(tiled), name
        )
        return reduce(lambda y, axis: collectives.psum_scatter(y, axes=(axis,)), axes, y)

    return _numbers(x, name, scatter)


@composite
def all_to_all(
    x: object,
    axis_name: Names,
    split_axis: int,
    concat_axis: int,
    *,
    axis_index_groups: None = None,
    tiled: bool = False,
) -> object:
    """Each lane sends part `i` along `split_axis` to lane `i`, and stacks what it gets.

    If `tiled`, the parts are blocks, and are concatenated along `concat_axis`.
    """
    name = "all_to_all"
    axes = _axes(axis_name, name, axis_index_groups)

    def exchange(y: Array, ndim: int) -> Array:
        y = _parts(y, one_axis(split_axis, ndim, name), axes, bool(tiled), name)
        for position, axis in enumerate(axes):
            y = collectives.all_to_all(move_axis(y, position, 0), axes=(axis,))
            y = move_axis(y, 0, position)
        y = reshaped(y, (lanes_of(axes), *y.shape[len(axes) :]))
        return _joined(y, one_axis(concat_axis, ndim, name), tiled)

    return _each(x, name, exchange)


@composite
def ppermute(x: object, axis_name: Names, perm: Iterable[tuple[int, int]]) -> object:
    """Values sent along pairs `(source, destination)` of one axis. Other lanes get zeros.

    >>> shift = lambda x: pb.lax.ppermute(x, "i", [(0, 1), (1, 2)])
    >>> pb.vmap(shift, axis_name="i")(pnp.array([5, 6, 7]))
    Array([0, 5, 6])
    """
    axes = _axes(axis_name, "ppermute")
    if len(axes) != 1:
        raise NotImplementedError("ppermute: takes one axis. Permute along each in turn.")
    routes = tuple((operator.index(a), operator.index(b)) for a, b in perm)
    for ends in zip(*routes):
        if len(set(ends) & set(range(axes[0].size))) < len(routes):
            raise ValueError(
                f"ppermute: the sources must be distinct positions below {axes[0].size}, and so "
                f"must the destinations, but the pairs are {list(routes)}."
            )
    return _each(x, "ppermute", lambda y, _: collectives.ppermute(y, axes=axes, routes=routes))


@composite
def pcast(x: object, axis_name: Names, *, to: str) -> object:
    """The same values, counted as `to="varying"`: each device then gets its own gradient."""
    if to != "varying":
        raise NotImplementedError(f"pcast: `to` can only be 'varying', not {to!r}.")
    axes = _axes(axis_name, "pcast")
    return _each(x, "pcast", lambda y, _: replication.pcast(y, axes=axes, varying=True))
