"""Running Python code from inside transformed and compiled functions."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from pullback._frontend import dtypes
from pullback._frontend.axes import refuse
from pullback._frontend.boundary import Function, call_with, check_callable, name_of, public
from pullback._frontend.placeholders import placeholders
from pullback._frontend.trees import flatten_arrays
from pullback.core import tree
from pullback.core.errors import ShapeError
from pullback.core.primitive import Primitive
from pullback.core.tree import PyTreeDef
from pullback.core.types import ArrayType, Value
from pullback.primitives.control import callbacks as primitives
from pullback.primitives.control.callbacks import Host

_LANES = {
    None: "sequential",
    "sequential": "sequential",
    "sequential_unrolled": "sequential",
    "expand_dims": "expand_dims",
    "broadcast_all": "broadcast_all",
}


def checked_values(
    result: object, structure: PyTreeDef, types: Sequence[ArrayType], what: str
) -> list[Value]:
    """Copies of what host code returned, which must have the types that were promised."""
    leaves = tree.match(structure, result, f"{what} must return the structure that was declared")
    values = []
    for position, (leaf, type) in enumerate(zip(leaves, types)):
        value = np.array(leaf)
        # A Python number has no precision of its own, and 32-bit mode narrows everything.
        adapts = not hasattr(leaf, "dtype") or dtypes.narrowed(value.dtype) == type.dtype
        if adapts and np.can_cast(value.dtype, type.dtype, "same_kind"):
            value = value.astype(type.dtype)
        if (found := ArrayType(value.shape, value.dtype)) != type:
            raise ShapeError(
                f"{what} returned {found} as result{tree.leaf_path(structure, position)}, but "
                f"{type} was declared. Convert it with .astype or .reshape, or declare that."
            )
        values.append(value)
    return values


class _HostCall(NamedTuple):
    name: str
    callback: Function
    declared: object
    arguments: object

    def bind(self, primitive: Primitive, **params: object) -> object:
        name, callback = self.name, self.callback
        arrays, arguments = flatten_arrays(self.arguments, f"{name}: (args, kwargs)")
        (declared,) = placeholders([self.declared])
        likes, structure = flatten_arrays(declared, f"{name}: result_shape_dtypes")

        def run(types: Sequence[ArrayType], *values: Value) -> list[Value]:
            result = call_with(callback, arguments.unflatten(values))
            return checked_values(result, structure, types, f"{name}: {name_of(callback)}")

        host, types = Host(name_of(callback), run), tuple(x.type for x in likes)
        return structure.unflatten(primitive.bind(arrays, {"host": host, "types": types, **params}))


@public
def pure_callback(
    callback: Function,
    result_shape_dtypes: object,
    *args: object,
    sharding: None = None,
    vmap_method: str | None = None,
    **kwargs: object,
) -> object:
    """`callback(*args, **kwargs)` on NumPy arrays, even under `jit`.

    It must be pure, as it may be skipped or repeated. For a derivative, wrap it in `custom_jvp`.

    Args:
        result_shape_dtypes: a tree like its result, of anything that has a shape and a dtype.
        vmap_method: under `vmap` it is called for each lane, or else once, with a new first axis.
            An argument that all lanes share has length 1 there for "expand_dims", and is repeated
            for "broadcast_all".

    >>> pb.jit(lambda x: pb.pure_callback(np.sort, x, x))(pnp.array([2.0, 1.0]))
    Array([1., 2.])
    """
    check_callable(callback, "pure_callback")
    refuse("pure_callback", sharding=sharding)
    if vmap_method not in _LANES:
        raise ValueError(f"pure_callback: vmap_method must be one of {list(_LANES)}.")
    call = _HostCall("pure_callback", callback, result_shape_dtypes, (args, kwargs))
    return call.bind(primitives.callback, lanes=_LANES[vmap_method])


@public
def io_callback(
    callback: Function,
    result_shape_dtypes: object,
    *args: object,
    sharding: None = None,
    ordered: bool = False,
    **kwargs: object,
) -> object:
    """Like `pure_callback`, for a function that has effects, such as reading the next batch.

    It runs exactly once for each call and each lane of a `vmap`, in program order whatever
    `ordered` says. It has no derivative.

    >>> tickets = iter(range(5, 9))
    >>> draw = pb.jit(lambda: pb.io_callback(lambda: next(tickets), np.int64(0)))
    >>> draw(), draw()
    (Array(5), Array(6))
    """
    check_callable(callback, "io_callback")
    refuse("io_callback", sharding=sharding)
    call = _HostCall("io_callback", callback, result_shape_dtypes, (args, kwargs))
    return call.bind(primitives.io_callback)
