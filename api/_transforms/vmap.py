"""Mapping a function over an axis of its arguments."""

import operator
from collections.abc import Callable, Hashable, Sequence

import numpy as np

from pullback._frontend.axes import one_axis
from pullback._frontend.boundary import (
    Function,
    call_with,
    check_callable,
    name_of,
    named_like,
    public,
)
from pullback._frontend.stand_ins import NDARRAY, kinds_of
from pullback._frontend.trees import Flattened, argument_path, checked, leaf_arrays, weak_types
from pullback._transforms.chunks import checked_chunk_size, map_in_chunks
from pullback._transforms.entry import transformed
from pullback.core import tree
from pullback.core.array import Array
from pullback.core.errors import ShapeError
from pullback.core.flags import merge, omit, pick
from pullback.core.named_axes import Axis
from pullback.core.tree import PyTreeDef
from pullback.primitives.structural.layout import move_axis
from pullback.primitives.structural.sums import repeat


def _check_axes(axes: object, what: str) -> None:
    for axis in tree.flatten(axes)[0]:
        if isinstance(axis, bool) or not isinstance(axis, int | np.integer):
            raise TypeError(f"vmap: {what} must hold integers and None, but holds {axis!r}.")


def _index(axis: object) -> int:
    assert isinstance(axis, int | np.integer)
    return int(axis)


def _hidden_axes(structure: PyTreeDef, axes: Sequence[object]) -> list[bool]:
    """Which leaves are keys' words, if any axis is not the first, so that it matters."""
    return tree.key_words(structure) if any(axes) else [False] * len(axes)


def _common_size(lanes: Sequence[Array], names: Callable[[int], str], axis_size: int | None) -> int:
    sizes = {x.shape[0]: position for position, x in enumerate(lanes)}
    if axis_size is not None:
        sizes[operator.index(axis_size)] = -1
    if not sizes:
        raise ValueError(
            "vmap: no argument is mapped. Give one an axis in in_axes, or pass axis_size."
        )
    if len(sizes) > 1:
        found = ", ".join(
            f"{size} for {names(n) if n >= 0 else 'axis_size'}" for size, n in sizes.items()
        )
        raise ShapeError(
            f"vmap: the mapped axes must have one length, but have {found}. "
            "Put None in in_axes for an argument that all lanes share."
        )
    return next(iter(sizes))


@public
def vmap(
    fun: Function,
    in_axes: object = 0,
    out_axes: object = 0,
    axis_name: Hashable = None,
    axis_size: int | None = None,
    *,
    chunk_size: int | None = None,
) -> Function:
    """The function that applies `fun` to each lane of its arguments, all at once.

    Args:
        in_axes: the axis to map over, or None for an argument that all lanes share. Give one for
            all, or a tuple with an entry for each argument; an entry may be a tree that matches
            the top of its argument. Keyword arguments are mapped over their first axis.
        out_axes: likewise, where the mapped axis goes in the result.
        axis_name: a name for the lanes, by which `lax.psum` and the like work across them.
        axis_size: the number of lanes, if no argument shows it.
        chunk_size: the most lanes to run at once, which bounds memory.

    >>> pb.vmap(pnp.dot, in_axes=(0, None))(pnp.eye(2), pnp.array([3.0, 4.0]))
    Array([3., 4.])
    """
    check_callable(fun, "vmap")
    if axis_name is not None and chunk_size is not None:
        raise ValueError(
            "vmap: the lanes of a named axis must all run at once, so drop chunk_size."
        )
    _check_axes(in_axes, "in_axes")
    _check_axes(out_axes, "out_axes")
    chunk = checked_chunk_size(chunk_size, "vmap")
    name = f"vmap of {name_of(fun)}"
    argument_axes = tuple(in_axes) if isinstance(in_axes, list) else in_axes

    def mapped(*args: object, **kwargs: object) -> object:
        leaves, structure = tree.flatten((args, kwargs))
        axes = tree.expand_prefix(argument_axes, args, "vmap: the arguments must match in_axes")
        axes += [0] * (len(leaves) - len(axes))
        batched = [axis is not None for axis in axes]
        positions = pick(range(len(leaves)), batched)

        def locate(position: int) -> str:
            return argument_path(structure, positions[position])

        advice = "Put None in in_axes for it."
        arrays = leaf_arrays(pick(leaves, batched), lambda n: f"vmap: {locate(n)}", advice)
        lanes = []
        hidden = pick(_hidden_axes(structure, axes), batched)
        for position, (x, axis) in enumerate(zip(arrays, pick(axes, batched))):
            if not -(ndim := x.ndim - hidden[position]) <= _index(axis) < ndim:
                shown = f"keys of shape {x.shape[:-1]}" if hidden[position] else x.type
                raise ShapeError(
                    f"vmap: {locate(position)} is {shown}, which has no axis {axis}. {advice}"
                )
            lanes.append(move_axis(checked(x._kept()), _index(axis) % ndim, 0))
        size = _common_size(lanes, locate, axis_size)

        def on_lanes(*tracers: Array) -> object:
            arguments = structure.unflatten(merge(batched, tracers, omit(leaves, batched)))
            return call_with(fun, arguments)

        # A lane of a pandas object has lost its labels, and one of a vector is a scalar.
        kinds = [
            kind if getattr(kind, "overlaps", False) else kind and NDARRAY
            for kind in kinds_of(pick(leaves, batched), omit(leaves, batched))
        ]
        lane_tree = tree.flatten(tuple(lanes))[1]
        function = Flattened(on_lanes, lane_tree, weak_types(arrays), "vmap", kinds)
        named = None if axis_name is None else Axis(axis_name, size)
        outputs, found = map_in_chunks(name, function, lanes, size, chunk, calls=True, axis=named)
        return function.result(_placed(outputs, found, size, out_axes, function.structure))

    return named_like(fun, transformed(mapped))


def _placed(
    outputs: Sequence[Array],
    batched: Sequence[bool],
    size: int,
    out_axes: object,
    structure: PyTreeDef,
) -> list[Array]:
    """The outputs, with the mapped axis where `out_axes` wants it."""
    axes = [out_axes] * len(outputs)
    if not isinstance(out_axes, int | None):
        axes = tree.expand_prefix(
            out_axes, structure.unflatten(outputs), "vmap: the result must match out_axes"
        )
    placed, hidden = [], _hidden_axes(structure, axes)
    for position, (y, is_batched, axis) in enumerate(zip(outputs, batched, axes)):
        if axis is not None:
            y = y if is_batched else repeat(y, size)
            y = move_axis(y, 0, one_axis(_index(axis), y.ndim - hidden[position], "vmap: out_axes"))
        elif is_batched:
            raise ValueError(
                f"vmap: out_axes is None for result{tree.leaf_path(structure, position)}, "
                "but it differs between lanes. Give it an axis."
            )
        placed.append(y)
    return placed
